-- name: create
CREATE TABLE {table} (
    Slot     {slot} NOT NULL,
    HH       TINYINT NOT NULL,
    {keys},
    Events   BIGINT NOT NULL,
    Valued   BIGINT NOT NULL,
    Total    DOUBLE NOT NULL,
    Smallest DOUBLE,
    Largest  DOUBLE
);

-- name: gather_events
CREATE OR REPLACE TEMP TABLE Gathered AS
SELECT ((epoch_us(DateTime) - ({origin})) // {width})::INTEGER AS Slot, {second} AS Second, {keys},
       count(*) AS Events, count(Value) AS Valued, coalesce(sum(Value), 0) AS Total,
       min(Value) AS Smallest, max(Value) AS Largest,
       min(DateTime) AS FirstTime, max(DateTime) AS LastTime
FROM TimedEvent WHERE {condition}
GROUP BY ALL;

-- name: gather_expired
CREATE OR REPLACE TEMP TABLE Gathered AS
SELECT Slot, NULL::BIGINT AS Second, {keys}, Events, Valued, Total, Smallest, Largest,
       FirstTime, LastTime
FROM {rows};

-- name: gathered
SELECT min(Slot), max(Slot), min(Second), max(Second) FROM Gathered;

-- name: recent
(
    SELECT Second // {seconds} AS Slot, {keys}, sum(Events)::BIGINT AS Events,
           sum(Valued)::BIGINT AS Valued, sum(Total) AS Total,
           min(Smallest) AS Smallest, max(Largest) AS Largest
    FROM (SELECT * EXCLUDE (Slot) FROM Gathered WHERE Second >= {since}) GROUP BY ALL
)

-- name: append
INSERT INTO {table}
SELECT Slot, Slot // 3600 % 24, {keys}, Events, Valued, Total, Smallest, Largest
FROM {delta} ORDER BY Slot;

-- name: coarsen
CREATE OR REPLACE TEMP TABLE Gathered AS
SELECT Slot // {factor} AS Slot, {keys}, sum(Events)::BIGINT AS Events,
       sum(Valued)::BIGINT AS Valued, sum(Total) AS Total,
       min(Smallest) AS Smallest, max(Largest) AS Largest,
       min(FirstTime) AS FirstTime, max(LastTime) AS LastTime
FROM Gathered GROUP BY ALL;

-- name: extend
UPDATE {table} AS old
SET Events = old.Events + Delta.Events, Valued = old.Valued + Delta.Valued,
    Total = old.Total + Delta.Total, Smallest = least(old.Smallest, Delta.Smallest),
    Largest = greatest(old.Largest, Delta.Largest)
FROM {delta} AS Delta
WHERE old.Slot BETWEEN {first} AND {last} AND old.Slot = Delta.Slot AND {same_keys};

-- Not a MERGE: new rows must go in by time, so that min/max zones can skip them.
INSERT INTO {table}
SELECT Slot, Slot::BIGINT * {seconds} // 3600 % 24, {keys},
       Events, Valued, Total, Smallest, Largest
FROM {delta} AS Delta
ANTI JOIN (SELECT * FROM {table} WHERE Slot BETWEEN {first} AND {last}) AS old
ON old.Slot = Delta.Slot AND {same_keys}
ORDER BY Slot;

-- name: per_host
(
    SELECT Slot, {keys}, sum(Events)::BIGINT AS Events, sum(Valued)::BIGINT AS Valued,
           sum(Total) AS Total, min(Smallest) AS Smallest, max(Largest) AS Largest
    FROM Gathered GROUP BY ALL
)

-- name: extend_series
MERGE INTO SeriesSummary AS old
USING (
    SELECT Host, Event, min(FirstTime) AS FirstTime, max(LastTime) AS LastTime
    FROM Gathered GROUP BY ALL
) AS new USING (Host, Event)
WHEN MATCHED THEN UPDATE SET FirstTime = least(old.FirstTime, new.FirstTime),
                             LastTime = greatest(old.LastTime, new.LastTime)
WHEN NOT MATCHED THEN INSERT;

-- name: counts_by_day
SELECT Slot, sum(Events) AS Events FROM ({totals}) GROUP BY Slot, {keys}

-- name: events_in_tier
SELECT (epoch_us(DateTime) - ({origin})) // {width} AS Slot, {keys_of_events}, 1 AS Events,
       (Value IS NOT NULL)::BIGINT AS Valued, coalesce(Value, 0) AS Total,
       Value AS Smallest, Value AS Largest
FROM TimedEvent WHERE Batch <= {watermark} AND {condition}
{expired}

-- name: expired_in_tier
UNION ALL
SELECT Slot // {quarters}, {keys}, Events, Valued, Total, Smallest, Largest
FROM {rows}

-- name: after_tagless
-- The release that kept no bins left a tag's summaries as they were when its events expired.
-- No query reads those.
Slot > (
    SELECT coalesce(max(Slot), 0) // {quarters} FROM ExpiredSummary WHERE NOT HasBins AND {condition}
)

-- name: compare
WITH expected AS (
    SELECT Slot, {keys}, sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
           min(Smallest) AS Smallest, max(Largest) AS Largest
    FROM ({truth}) WHERE {compared} GROUP BY ALL
), stored AS (
    SELECT Slot, {keys}, sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
           min(Smallest) AS Smallest, max(Largest) AS Largest,
           bool_and(HH = Slot::BIGINT * {seconds} // 3600 % 24) AS HasRightHour
    FROM {table} WHERE {condition} AND {compared} GROUP BY ALL
)
SELECT count(*) FROM expected AS e FULL JOIN stored AS s
ON e.Slot = s.Slot AND {same_keys}
WHERE e.Events IS DISTINCT FROM s.Events OR e.Valued IS DISTINCT FROM s.Valued
   OR e.Smallest IS DISTINCT FROM s.Smallest OR e.Largest IS DISTINCT FROM s.Largest
   OR NOT s.HasRightHour
   -- Sums taken in another order differ by rounding, and may overflow differently.
   OR (e.Total <> s.Total AND NOT isinf(e.Valued * greatest(abs(e.Smallest), abs(e.Largest)))
       AND abs(e.Total - s.Total) > 1e-9 * e.Valued * greatest(abs(e.Smallest), abs(e.Largest)));
