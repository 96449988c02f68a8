-- name: drop_tier
DROP TABLE IF EXISTS {table};

-- name: register
INSERT INTO SummarizedTag (Id, Tag, Batch, Tiers)
SELECT $number, $tag, 0, Tiers FROM SummaryWatermark;

-- name: unregister
DELETE FROM SummarizedTag WHERE Id = $number;

-- name: known_tags
SELECT count(*) FROM TagSummary WHERE Tag NOT IN (SELECT Tag FROM SummarizedTag);

-- name: newest_row
SELECT max(rowid) FROM TimedEvent WHERE Batch >= $watermark;

-- name: sampled_tags
-- The commonest of those with few values, in a sample of the events.
SELECT entry.key FROM (
    SELECT unnest(map_entries(Tags)) AS entry FROM (SELECT Tags FROM TimedEvent {sample})
) GROUP BY entry.key
HAVING count(*) >= {fewest_events} AND count(DISTINCT entry.value) <= {most_values}
ORDER BY count(*) DESC, count(DISTINCT entry.value) = 1, entry.key LIMIT 100;

-- name: values_in_a_day
-- The most, among the days that have just been added to.
SELECT coalesce(max(Found), 0) FROM (
    SELECT count(DISTINCT TagValue) AS Found FROM {table}
    WHERE Slot BETWEEN (SELECT min(Slot) FROM Gathered) AND (SELECT max(Slot) FROM Gathered)
    GROUP BY Slot
);
