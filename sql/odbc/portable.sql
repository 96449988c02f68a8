-- Statements that read the same on both servers. {events}, {top}, {limit}, {hints}, {count} and
-- {ln} are in each server's expressions.sql. Spans and slots are filled in as literals, so that the
-- optimizer sees them; what users type arrives as parameters.

-- name: ping
SELECT 1;

-- name: ping_for_writing
-- Fails as an insert would: on a standby, behind a lock, or without the privilege.
INSERT INTO {events} (Event, DateTime) SELECT Event, DateTime FROM {events} WHERE 1 = 0;

-- name: versions
SELECT Track, MAX(Version) FROM timebuckets.SchemaJournal GROUP BY Track;

-- name: record_migration
INSERT INTO timebuckets.SchemaJournal (Track, Version, Name) VALUES ('{track}', {version}, '{name}');

-- name: find_idempotency_records
SELECT KeyDigest, Fingerprint, Answer, Expires FROM timebuckets.Receipt
WHERE KeyDigest IN ({keys}) AND (Expires IS NULL OR Expires > {now})
{hints};

-- name: free_keys
DELETE FROM timebuckets.Receipt WHERE KeyDigest IN ({keys}) AND Expires <= {now}
{hints};

-- name: series_keys
SELECT Host, Event FROM timebuckets.Series;

-- name: prune_series
DELETE FROM timebuckets.Series
WHERE NOT EXISTS (
    SELECT 1 FROM {events} AS e
    WHERE e.Host = timebuckets.Series.Host AND e.Event = timebuckets.Series.Event
) AND NOT EXISTS (
    SELECT 1 FROM timebuckets.ExpiredSummary AS x
    WHERE x.Host = timebuckets.Series.Host AND x.Event = timebuckets.Series.Event
);

-- name: outermost_expired
SELECT {top} {pick} FROM timebuckets.ExpiredSummary WHERE {condition}
GROUP BY Slot ORDER BY Slot {direction} {limit}
{hints};

-- name: count_events
SELECT {count}(*) FROM {events};

-- name: summarized_tags
SELECT Slot, Tag, FirstTime, LastTime
FROM (
    SELECT Slot, Tag, FirstTime, LastTime FROM timebuckets.TagSummary
    UNION ALL
    SELECT Slot, Tag, FirstTime, LastTime FROM timebuckets.PendingTag
) AS Summarized
WHERE NOT EXISTS (
    SELECT 1 FROM timebuckets.StaleSpan WHERE StartSlot <= Summarized.Slot AND Summarized.Slot < EndSlot
)

-- name: stale_spans
SELECT {top} StartSlot, MAX(EndSlot) FROM timebuckets.StaleSpan
GROUP BY StartSlot ORDER BY StartSlot {limit};

-- name: has_work
SELECT CASE WHEN EXISTS (SELECT 1 FROM timebuckets.PendingSummary)
              OR EXISTS (SELECT 1 FROM timebuckets.PendingTag)
              OR EXISTS (SELECT 1 FROM timebuckets.StaleSpan)
              OR EXISTS (SELECT 1 FROM timebuckets.KeptTiers
                         WHERE NextSlot IS NOT NULL OR EventsUntilReview <= 0) THEN 1 ELSE 0 END;

-- name: kept_tiers
SELECT Kept, Ready, NextSlot, EventsUntilReview, (SELECT MAX(Slot) FROM timebuckets.ExpiredSummary)
FROM timebuckets.KeptTiers;

-- name: count_towards_review
UPDATE timebuckets.KeptTiers SET EventsUntilReview = EventsUntilReview - (
    SELECT SUM(Events) FROM timebuckets.PendingSummary WHERE Id <= {upto}
);

-- name: plan_review
UPDATE timebuckets.KeptTiers SET EventsUntilReview = {events};

-- name: density
-- From the count of each series and day: the events, and the most rows that each tier can have.
SELECT SUM(Events), {count}(*), SUM(CASE WHEN Events < 24 THEN Events ELSE 24 END),
       SUM(CASE WHEN Events < 96 THEN Events ELSE 96 END)
FROM ({totals}) AS Totals
{hints};

-- name: begin_rebuild
UPDATE timebuckets.KeptTiers SET Kept = {kept}, Ready = {ready}, NextSlot = {slot};

-- name: advance_rebuild
UPDATE timebuckets.KeptTiers SET NextSlot = {slot};

-- name: end_rebuild
UPDATE timebuckets.KeptTiers SET Ready = Kept, NextSlot = NULL;

-- name: count_up_to
SELECT COUNT(*) FROM (SELECT {top} 1 AS Found FROM {table} WHERE {condition} {limit}) AS Counted
{hints};

-- name: lock_summaries
UPDATE timebuckets.SummaryLock SET Steps = Steps + 1;

-- name: next_pending
SELECT MAX(Id), COUNT(*) FROM (SELECT {top} Id FROM timebuckets.{table} ORDER BY Id {limit}) AS Oldest;

-- name: pending_tags
SELECT Slot, Tag, MIN(FirstTime) AS FirstTime, MAX(LastTime) AS LastTime
FROM timebuckets.PendingTag WHERE Id <= {upto}
GROUP BY Slot, Tag

-- name: tier_rows
-- The buckets of these totals are the tier's slots, of which {slots} take {hours} hours.
SELECT Bucket * {hours} / {slots} % 24 AS HH, Bucket AS Slot, Label0 AS Host, Label1 AS Event,
       Events, Valued, Total, Smallest, Largest, FirstTime, LastTime
FROM ({totals}) AS Totals

-- name: profile_rows
SELECT Slot, Host, Event, {sums}
FROM (
    SELECT Slot / 96 AS Slot, Slot % 96 AS QuarterOfDay, Host, Event, Events
    FROM ({quarters}) AS Given
) AS Quarters
GROUP BY Slot, Host, Event
HAVING SUM(Events) <> 0

-- name: without_pending
SELECT Slot, Host, Event, Events FROM ({quarters}) AS Counted
UNION ALL
SELECT Slot, Host, Event, -Events FROM timebuckets.PendingSummary WHERE {condition}

-- name: profile_parts
(SELECT Slot * 96 + StartQuarter AS QuarterSlot{keys}, {part} AS Events
 FROM (
     SELECT Slot{keys}, {sums} FROM timebuckets.DayProfile WHERE {condition} GROUP BY Slot{keys}
 ) AS Profiles
 CROSS JOIN (VALUES {cuts}) AS Cuts (StartQuarter)) AS Parts

-- name: compare_profiles
SELECT {count}(*)
FROM ({expected}) AS e
FULL JOIN (SELECT * FROM timebuckets.DayProfile WHERE {condition}) AS s
ON s.Slot = e.Slot AND s.Host = e.Host AND s.Event = e.Event
WHERE (e.Slot IS NULL OR s.Slot IS NULL OR {differs})
  AND NOT EXISTS (
      SELECT 1 FROM timebuckets.StaleSpan
      WHERE StartSlot < (COALESCE(e.Slot, s.Slot) + 1) * 24 AND COALESCE(e.Slot, s.Slot) * 24 < EndSlot
  )
{hints};

-- name: delete_rows
DELETE FROM timebuckets.{table} WHERE {condition}
{hints};

-- name: mark_stale
INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot) VALUES ({start}, {end});

-- name: mark_fresh
-- No span starts before the one that was just summarized.
DELETE FROM timebuckets.StaleSpan WHERE StartSlot < {end} AND EndSlot <= {end};
UPDATE timebuckets.StaleSpan SET StartSlot = {end} WHERE StartSlot < {end};

-- name: compare_tier
-- Sums taken in another order differ by rounding.
SELECT {count}(*)
FROM ({expected}) AS e
FULL JOIN ({stored}) AS s ON s.Bucket = e.Bucket AND s.Label0 = e.Label0 AND s.Label1 = e.Label1
WHERE (e.Events IS NULL OR s.Events IS NULL OR e.Events <> s.Events OR e.Valued <> s.Valued
       OR e.FirstTime <> s.FirstTime OR e.LastTime <> s.LastTime
       OR COALESCE(e.Smallest, 0) <> COALESCE(s.Smallest, 0)
       OR COALESCE(e.Largest, 0) <> COALESCE(s.Largest, 0)
       OR (ABS(e.Total - s.Total) > 1e-9 * e.Valued * (1e-200 + ABS(COALESCE(e.Smallest, 0)))
           AND ABS(e.Total - s.Total) > 1e-9 * e.Valued * (1e-200 + ABS(COALESCE(e.Largest, 0)))))
  AND NOT EXISTS (
      SELECT 1 FROM timebuckets.StaleSpan
      WHERE CAST(StartSlot AS bigint) * {slots} < (COALESCE(e.Bucket, s.Bucket) + 1) * {hours}
        AND COALESCE(e.Bucket, s.Bucket) * {hours} < CAST(EndSlot AS bigint) * {slots}
  )
{hints};

-- name: compare_tags
SELECT {count}(*)
FROM ({expected}) AS e
FULL JOIN (
    SELECT Slot, Tag, MIN(FirstTime) AS FirstTime, MAX(LastTime) AS LastTime
    FROM ({stored}) AS Seen WHERE {condition} GROUP BY Slot, Tag
) AS s ON s.Slot = e.Slot AND s.Tag = e.Tag
WHERE (e.Slot IS NULL OR s.Slot IS NULL OR e.FirstTime <> s.FirstTime OR e.LastTime <> s.LastTime)
  AND NOT EXISTS (
      SELECT 1 FROM timebuckets.StaleSpan WHERE StartSlot <= e.Slot AND e.Slot < EndSlot
  );

-- name: any_rows
SELECT {top} 1 AS Found FROM {table} WHERE {condition} {limit};

-- name: window_end
SELECT {count}(*), MAX(DateTime) FROM (
    SELECT {top} DateTime FROM {events} WHERE {condition} ORDER BY YYYY, MM, DD, HH, NN, SS {limit}
) AS Earliest
{hints};

-- name: count_matching
SELECT {count}(*) FROM {events} WHERE {condition}
{hints};
