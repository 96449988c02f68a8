-- name: state
SELECT count(*), epoch_us(max(LastTime)), EXISTS (FROM ExpiredSummary) FROM SeriesSummary;

-- name: tags_in_inbox
SELECT unnest(Tags).key, DateTime, DateTime FROM Waiting

-- name: tag_spans
SELECT Tag, FirstTime, LastTime FROM TagSummary WHERE {watermark} > 0
UNION ALL
SELECT unnest(map_keys(Tags)), DateTime, DateTime FROM TimedEvent
WHERE Batch > {watermark} AND {within}
