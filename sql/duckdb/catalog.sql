-- name: state
SELECT Batch, Tiers, (SELECT count(*) FROM SeriesSummary), EXISTS (FROM ExpiredSummary),
       (SELECT list((Batch, Tag, Id, Tiers)) FROM SummarizedTag)
FROM SummaryWatermark;

-- name: tags_in_inbox
SELECT unnest(Tags).key, DateTime, DateTime FROM Waiting

-- name: tag_spans
SELECT Tag, FirstTime, LastTime FROM TagSummary WHERE {watermark} > 0
UNION ALL
SELECT unnest(map_keys(Tags)), DateTime, DateTime FROM TimedEvent
WHERE Batch > {watermark} AND {within}
