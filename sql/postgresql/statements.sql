-- name: begin_write
BEGIN ISOLATION LEVEL READ COMMITTED;

-- name: begin_read
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;

-- name: begin_table_read
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;

-- name: begin_snapshot
BEGIN ISOLATION LEVEL REPEATABLE READ;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: insert_events
INSERT INTO public.TimedEvent (Event, Host, DateTime, Value, Tags)
SELECT e, h, t, v, g
FROM json_to_recordset(CAST(? AS json)) AS given (e text, h text, t timestamp, v float8, g jsonb);

-- name: insert_series
INSERT INTO timebuckets.Series (Host, Event)
SELECT h, e FROM json_to_recordset(CAST(? AS json)) AS given (h text, e text)
ON CONFLICT DO NOTHING;

-- name: insert_receipts
INSERT INTO timebuckets.Receipt (KeyDigest, Fingerprint, Answer, Expires)
SELECT decode(k, 'hex'), decode(f, 'hex'), a, x
FROM json_to_recordset(CAST(? AS json)) AS given (k text, f text, a text, x timestamp);

-- name: listed_keys
SELECT decode(digest, 'hex') FROM json_array_elements_text(CAST(? AS json)) AS digest

-- name: expire_receipts
WITH expired AS (
    DELETE FROM timebuckets.Receipt
    WHERE Expires <= {now} AND KeyDigest IN (
        SELECT KeyDigest FROM timebuckets.Receipt WHERE Expires <= {now} LIMIT {most}
    )
    RETURNING 1
)
SELECT count(*) FROM expired;

-- name: outermost_time
-- The first or last second, by the index; and the time within it.
SELECT {pick}(DateTime)
FROM (
    SELECT DateTime FROM public.TimedEvent WHERE {condition}
    ORDER BY {order} FETCH FIRST 1 ROW WITH TIES
) AS Outermost;

-- name: tags_by_hour
SELECT (DateTime::date - DATE '0001-01-01') * 24 + HH AS Slot, pair.key COLLATE "C" AS Tag,
       min(DateTime) AS FirstTime, max(DateTime) AS LastTime
FROM public.TimedEvent CROSS JOIN jsonb_each_text(Tags) AS pair
WHERE {condition} AND Tags IS NOT NULL AND pair.value IS NOT NULL AND length(pair.key) <= 64
GROUP BY 1, 2

-- name: idle_triggers
SELECT 5 - count(*) FROM pg_trigger AS t JOIN pg_proc AS f ON f.oid = t.tgfoid
WHERE t.tgrelid = 'public.timedevent'::regclass AND t.tgenabled IN ('O', 'A')
  AND f.pronamespace = 'timebuckets'::regnamespace;

-- name: merge_tier
INSERT INTO timebuckets.{table} AS stored
    (HH, Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
{totals}
ORDER BY Slot
ON CONFLICT (HH, Slot, Host, Event) DO UPDATE SET
    Events = stored.Events + excluded.Events,
    Valued = stored.Valued + excluded.Valued,
    Total = stored.Total + excluded.Total,
    Smallest = least(stored.Smallest, excluded.Smallest),
    Largest = greatest(stored.Largest, excluded.Largest),
    FirstTime = least(stored.FirstTime, excluded.FirstTime),
    LastTime = greatest(stored.LastTime, excluded.LastTime);

-- name: merge_profiles
INSERT INTO timebuckets.DayProfile AS stored (Slot, Host, Event, {columns})
{rows}
ORDER BY Slot
ON CONFLICT (Slot, Host, Event) DO UPDATE SET {additions};

-- name: profile_addition
{column} = stored.{column} + excluded.{column}

-- name: merge_tags
INSERT INTO timebuckets.TagSummary AS stored (Slot, Tag, FirstTime, LastTime)
{sightings}
ON CONFLICT (Slot, Tag) DO UPDATE SET
    FirstTime = least(stored.FirstTime, excluded.FirstTime),
    LastTime = greatest(stored.LastTime, excluded.LastTime);

-- name: tidy_summaries
-- After a bulk load, queries would wade through dead rows with old statistics until autovacuum
-- came. A role that does not own the tables gets a warning, and waits for it.
VACUUM (ANALYZE, SKIP_LOCKED) timebuckets.PendingSummary, timebuckets.PendingTag,
    timebuckets.QuarterHourSummary, timebuckets.HourSummary, timebuckets.DaySummary,
    timebuckets.DayProfile;
