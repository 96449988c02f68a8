-- The tiers that only PostgreSQL has: those of bins, and the recent ones.

-- name: kept_tiers
-- These three take the place of the statements in ../odbc/portable.sql.
SELECT Kept, Ready, NextSlot, EventsUntilReview, (SELECT max(Slot) FROM timebuckets.ExpiredSummary),
       DetailsReady, RecentReviewed, MinuteStart, FiveSecondStart, SecondStart
FROM timebuckets.KeptTiers;

-- name: end_rebuild
UPDATE timebuckets.KeptTiers SET Ready = Kept, NextSlot = NULL, DetailsReady = 1;

-- name: lock_summaries
UPDATE timebuckets.SummaryLock SET Steps = Steps + 1, DetailSteps = DetailSteps + 1;

-- name: tidy_details
VACUUM (ANALYZE, SKIP_LOCKED) timebuckets.PendingValues, timebuckets.HourBins, timebuckets.DayBins,
    timebuckets.MinuteSummary, timebuckets.FiveSecondSummary, timebuckets.SecondSummary;

-- Each bins_of statement has a Slot that counts quarter hours, Host, Event, Bin and Events.

-- name: bins_of_events
SELECT (DateTime::date - DATE '0001-01-01') * 96 + HH * 4 + NN / 15 AS Slot, Host, Event,
       {bin} AS Bin, 1 AS Events
FROM public.TimedEvent WHERE {condition} AND Value IS NOT NULL

-- name: bins_of_values
SELECT Slot, Host, Event, {bin} AS Bin, 1 AS Events
FROM (SELECT Slot, Host, Event, unnest(ValueList) AS Value FROM {table} WHERE {condition}) AS Listed

-- name: bins_of_packed
SELECT Slot * {quarters} AS Slot, Host, Event, Bin, Events FROM {unpacked}

-- name: add_bins
-- Counted stands apart so that it is hashed. The planner would rather sort every value.
INSERT INTO timebuckets.{table} (Slot, Host, Event, Bins, Counts)
WITH Counted AS MATERIALIZED (
    SELECT Slot / {quarters} AS Slot, Host, Event, Bin, sum(Events) AS Events
    FROM ({rows}) AS Binned GROUP BY 1, 2, 3, 4
)
SELECT Slot, Host, Event,
       string_agg(Bin::text, ',' ORDER BY Bin), string_agg(Events::text, ',' ORDER BY Bin)
FROM Counted GROUP BY Slot, Host, Event ORDER BY Slot;

-- name: add_taken_bins
-- The rows of Taken are grouped before their lists are opened, so that no bin costs a comparison of
-- names. {rows} has the bins of one group's Members.
INSERT INTO timebuckets.{table} (Slot, Host, Event, Bins, Counts)
SELECT Slot, Host, Event, Bins, Counts
FROM (
    SELECT Slot / {slots_in_one} AS Slot, Host, Event, array_agg(Member) AS Members
    FROM Taken GROUP BY 1, 2, 3 ORDER BY 1
) AS Grouped
CROSS JOIN LATERAL (
    SELECT string_agg(Bin::text, ',' ORDER BY Bin) AS Bins,
           string_agg(Events::text, ',' ORDER BY Bin) AS Counts
    FROM (SELECT Bin, sum(Events) AS Events FROM ({rows}) AS Binned GROUP BY Bin) AS Counted
) AS Packed

-- name: bins_added
, Added{table} AS ({insert})

-- name: fold_values
-- Takes pending rows until it has {values} values, and gives the quarter hours that they lie in.
WITH Taken AS (
    DELETE FROM timebuckets.PendingValues AS Member WHERE ctid = ANY (ARRAY(
        SELECT Place FROM (
            SELECT ctid AS Place, sum(Valued) OVER (ROWS UNBOUNDED PRECEDING) - Valued AS Earlier
            FROM timebuckets.PendingValues LIMIT {most}
        ) AS Foremost
        WHERE Earlier < {values}
    ))
    RETURNING Slot, Host, Event, Member
){inserts}
SELECT DISTINCT Slot FROM Taken;

-- name: merge_bins
-- In a slot that is still growing, a series' rows are merged once they are many, or hold twice as
-- much as the largest. In a slot that has stopped growing, they always are.
WITH Crowded AS (
    SELECT array_agg(ctid) AS Places FROM timebuckets.{table}
    WHERE Slot = ANY (CAST('{{{slots}}}' AS integer[]))
    GROUP BY Slot, Host, Event
    HAVING count(*) > 1 AND (
        count(*) > {most_rows} OR sum(octet_length(Bins)) > 2 * max(octet_length(Bins))
        OR Slot IN (SELECT unnest(CAST('{{{finished}}}' AS integer[])))
    )
), Taken AS (
    DELETE FROM timebuckets.{table} AS Member
    WHERE ctid = ANY (ARRAY(SELECT unnest(Places) FROM Crowded))
    RETURNING Slot, Host, Event, Member
)
{insert};

-- name: compare_bins
SELECT count(DISTINCT (Slot, Host, Event)) FROM (
    SELECT Slot / {quarters} AS Slot, Host, Event FROM (
        SELECT Slot, Host, Event, Bin, Events FROM ({expected}) AS Expected
        UNION ALL
        SELECT Slot, Host, Event, Bin, -Events FROM ({stored}) AS Stored
    ) AS Signed
    GROUP BY 1, 2, 3, Bin HAVING sum(Events) IS DISTINCT FROM 0
) AS Wrong
WHERE NOT EXISTS (
    SELECT 1 FROM timebuckets.StaleSpan
    WHERE StartSlot * 4 < (Wrong.Slot + 1) * {quarters} AND Wrong.Slot * {quarters} < EndSlot * 4
);

-- name: list_tail
-- Cutting pays only where it leaves about a tenth. A bin takes 6 characters, and no entry over 20.
CASE WHEN octet_length(Bins) / 60 <= {length} THEN {list} ELSE reverse(array_to_string(
    (string_to_array(reverse(right({list}, 20 * least({length}, 100000))), ','))[:least({length}, 100000)], ','
)) END

-- name: pending_second
CAST(date_part('epoch', date_trunc('second', FirstTime)) AS bigint)

-- name: move_forward
UPDATE timebuckets.KeptTiers SET {column} = greatest({column}, {time});

-- name: sample_tier
SELECT coalesce(sum(Events), 0), count(*) FROM timebuckets.{table} TABLESAMPLE SYSTEM ({percent});

-- name: prune_tier
DELETE FROM timebuckets.{table} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM timebuckets.{table} WHERE {condition} ORDER BY HH, Slot LIMIT {most}
));
