-- name: begin_write
BEGIN ISOLATION LEVEL READ COMMITTED;

-- name: begin_read
-- Behind a table lock, a query should say so, and not run into its time limit.
-- Parallel workers take over 10 ms to start, and by default are started to save far less.
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL lock_timeout = '2s';
SET LOCAL parallel_setup_cost = 10000;

-- name: begin_table_read
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL lock_timeout = '2s';

-- name: begin_snapshot
BEGIN ISOLATION LEVEL REPEATABLE READ;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: packed_cells
SELECT {columns} FROM ({rows}) AS Cells ({names})

-- name: packed_numbers
CAST(array_agg(CAST({column} AS {type})) AS text)

-- name: packed_texts
CAST(array_to_json(array_agg(CAST({column} AS text))) AS text)

-- name: insert_events
-- The arrays are read in step, and an empty one gives nulls. In FROM, each would first be copied.
-- The product is a float, which is exact for 285 years on either side of 1970.
INSERT INTO public.TimedEvent (Event, Host, DateTime, Value, Tags)
SELECT unnest(CAST(? AS text[])), unnest(CAST(? AS text[])),
       TIMESTAMP 'epoch' + unnest(CAST(? AS bigint[])) * INTERVAL '1 microsecond',
       unnest(CAST(? AS float8[])), unnest(CAST(? AS jsonb[]));

-- name: insert_series
INSERT INTO timebuckets.Series (Host, Event)
SELECT h, e FROM json_to_recordset(CAST(? AS json)) AS given (h text, e text)
ON CONFLICT DO NOTHING;

-- name: insert_idempotency_records
INSERT INTO timebuckets.Receipt (KeyDigest, Fingerprint, Answer, Expires)
SELECT decode(k, 'hex'), decode(f, 'hex'), a, x
FROM json_to_recordset(CAST(? AS json)) AS given (k text, f text, a text, x timestamp);

-- name: listed_keys
SELECT decode(digest, 'hex') FROM json_array_elements_text(CAST(? AS json)) AS digest

-- name: expire_idempotency_records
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
  AND f.pronamespace = 'timebuckets'::regnamespace AND f.proname <> 'notereplicated';

-- name: limit_stalls
SET LOCAL idle_in_transaction_session_timeout = {milliseconds};
SET LOCAL lock_timeout = {milliseconds};

-- name: claim_summaries
SELECT Steps FROM timebuckets.SummaryLock FOR UPDATE SKIP LOCKED;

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
{seen}
ON CONFLICT (Slot, Tag) DO UPDATE SET
    FirstTime = least(stored.FirstTime, excluded.FirstTime),
    LastTime = greatest(stored.LastTime, excluded.LastTime);

-- name: tidy_summaries
-- After a bulk load, queries would wade through dead rows with old statistics until autovacuum
-- came. A role that does not own the tables gets a warning, and waits for it.
VACUUM (ANALYZE, SKIP_LOCKED) timebuckets.PendingSummary, timebuckets.PendingTag,
    timebuckets.QuarterHourSummary, timebuckets.HourSummary, timebuckets.DaySummary,
    timebuckets.DayProfile;

-- name: has_lost_much
SELECT 1 FROM pg_class WHERE oid = 'public.timedevent'::regclass AND reltuples < 4 * {events}::float8;

-- name: tidy_events
VACUUM (ANALYZE, SKIP_LOCKED) public.TimedEvent;

-- name: mostly_empty_tables
-- Those that this role owns, and that have few enough rows to be rewritten in a moment. A row's
-- header and its entry in an index take about 70 bytes.
SELECT t.oid::regclass::text
FROM pg_class AS t JOIN pg_namespace AS n ON n.oid = t.relnamespace
WHERE (t.oid = 'public.timedevent'::regclass AND {events_too} = 1
       OR n.nspname = 'timebuckets' AND t.relname IN (
           'pendingsummary', 'pendingtag', 'quarterhoursummary', 'hoursummary', 'daysummary', 'dayprofile'
       ))
  AND pg_has_role(t.relowner, 'USAGE') AND t.reltuples BETWEEN 0 AND 1000000
  AND pg_total_relation_size(t.oid) > 250000 + 1.3 * t.reltuples * (70 + (
      SELECT coalesce(sum(avg_width * (1 - null_frac)), 0) FROM pg_stats
      WHERE schemaname = n.nspname AND tablename = t.relname
  ));

-- name: limit_rewrite
SET lock_timeout = '250ms';
SET statement_timeout = '3s';

-- name: rewrite_table
VACUUM FULL {table};

-- name: end_rewrite
RESET lock_timeout;
RESET statement_timeout;
