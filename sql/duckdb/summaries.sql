-- name: sets
-- The main totals, then those of each tag, then the bins.
SELECT 0 AS Place, NULL AS Tag, HasHostDays, Batch, Tiers, MinutesFrom, SecondsFrom
FROM SummaryWatermark
UNION ALL
SELECT Id, Tag, false, Batch, Tiers, MinutesFrom, SecondsFrom FROM SummarizedTag
UNION ALL
SELECT NULL, NULL, false, Batch, Tiers, MinutesFrom, SecondsFrom FROM BinsWatermark
ORDER BY Place NULLS LAST;

-- name: note
UPDATE {table} SET {column} = {number} WHERE {condition};

-- name: count_up_to
SELECT count(*) FROM (SELECT 1 FROM TimedEvent WHERE {condition} LIMIT {most});

-- name: last_expired_slot
SELECT max(Slot) FROM ExpiredSummary;

-- name: next_watermark
SELECT max(Batch), count(*) FROM (
    SELECT Batch FROM TimedEvent WHERE Batch > $watermark AND Batch <= $newest
    LIMIT $rows
);

-- name: batch_that_fills
SELECT min(Batch) FROM (
    SELECT Batch, sum(count(*)) OVER (ORDER BY Batch) AS Reached FROM TimedEvent
    WHERE Batch > $watermark AND Batch <= $newest GROUP BY Batch
) WHERE Reached >= $rows;

-- name: expired_steps
-- The first and last slots of each step.
SELECT min(Slot), max(Slot) FROM (
    SELECT Slot, sum(count(*)) OVER (ORDER BY Slot) // {rows} AS Step
    FROM ExpiredSummary GROUP BY Slot
) GROUP BY Step ORDER BY Step;

-- name: extend_tags
MERGE INTO TagSummary AS old
USING (
    SELECT Tag, min(DateTime) AS FirstTime, max(DateTime) AS LastTime
    FROM (
        SELECT unnest(map_keys(Tags)) AS Tag, DateTime FROM TimedEvent
        WHERE Batch > {after} AND Batch <= {upto}
    ) GROUP BY Tag
) AS new USING (Tag)
WHEN MATCHED THEN UPDATE SET FirstTime = least(old.FirstTime, new.FirstTime),
                             LastTime = greatest(old.LastTime, new.LastTime)
WHEN NOT MATCHED THEN INSERT;

-- name: delete_rows
DELETE FROM {table} WHERE {condition};

-- name: list_series
INSERT INTO SeriesSummary
SELECT Host, Event, min(FirstTime), max(LastTime) FROM ({spans}) WHERE {condition} GROUP BY ALL;

-- name: summarized_spans
SELECT Host, Event, DateTime AS FirstTime, DateTime AS LastTime
FROM TimedEvent WHERE Batch <= {watermark}
UNION ALL
SELECT Host, Event, FirstTime, LastTime FROM ExpiredSummary

-- name: clear
DELETE FROM SeriesSummary;
DELETE FROM TagSummary;
UPDATE SummaryWatermark SET Batch = 0;
UPDATE SummarizedTag SET Batch = 0;
UPDATE BinsWatermark SET Batch = 0;

-- name: count_events
SELECT count(*) FROM TimedEvent;

-- name: reviewed_events
SELECT Events, estimated_size FROM TierReview, duckdb_tables()
WHERE table_name = 'TimedEvent' AND database_name = current_database();

-- name: note_review
UPDATE TierReview SET Events = estimated_size FROM duckdb_tables()
WHERE table_name = 'TimedEvent' AND database_name = current_database() AND Events <> estimated_size;

-- name: density
-- From the count of each series and day: the events, and the rows that each tier would have if
-- they fell at random within their days.
SELECT sum(Events), count(*), sum(24 * (1 - exp(-Events / 24)))::BIGINT,
       sum(96 * (1 - exp(-Events / 96)))::BIGINT, min(Slot), max(Slot)
FROM ({days});

-- name: compare_series
SELECT count(*) FROM (
    SELECT Host, Event, min(FirstTime) AS FirstTime, max(LastTime) AS LastTime
    FROM ({spans}) GROUP BY ALL
) AS e FULL JOIN SeriesSummary AS s USING (Host, Event)
WHERE e.FirstTime IS DISTINCT FROM s.FirstTime OR e.LastTime IS DISTINCT FROM s.LastTime;

-- name: compare_tags
-- A tag's times may be those of expired events: finding the next would take a scan of all tags.
SELECT count(*) FROM (
    SELECT Tag, min(DateTime) AS FirstTime, max(DateTime) AS LastTime
    FROM (SELECT unnest(map_keys(Tags)) AS Tag, DateTime FROM TimedEvent WHERE Batch <= {watermark})
    GROUP BY Tag
) AS e FULL JOIN TagSummary AS s USING (Tag),
(SELECT coalesce(max(LastTime), '-infinity') AS Expired FROM ExpiredSummary)
WHERE s.Tag IS NULL OR e.FirstTime < s.FirstTime OR e.LastTime > s.LastTime
   OR (e.FirstTime IS DISTINCT FROM s.FirstTime AND s.FirstTime > Expired)
   OR (e.LastTime IS DISTINCT FROM s.LastTime AND s.LastTime > Expired);
