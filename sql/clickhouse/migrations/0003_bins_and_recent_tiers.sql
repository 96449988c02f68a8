-- Percentiles come from bins. BinCounts says how many of a row's values lie in each bin, and Binned
-- is the sum of those counts. Binned is less than Valued where the events are older than the column.
ALTER TABLE {db}.QuarterHourSummary{local} {on_cluster}
ADD COLUMN IF NOT EXISTS Binned SimpleAggregateFunction(sum, Int64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS BinCounts SimpleAggregateFunction(sumMap, Map(Int32, Int64))
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS Bins Array(Int32) ALIAS mapKeys(BinCounts),
ADD COLUMN IF NOT EXISTS Counts Array(Int64) ALIAS mapValues(BinCounts);

ALTER TABLE {db}.HourSummary{local} {on_cluster}
ADD COLUMN IF NOT EXISTS Binned SimpleAggregateFunction(sum, Int64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS BinCounts SimpleAggregateFunction(sumMap, Map(Int32, Int64))
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS Bins Array(Int32) ALIAS mapKeys(BinCounts),
ADD COLUMN IF NOT EXISTS Counts Array(Int64) ALIAS mapValues(BinCounts);

ALTER TABLE {db}.DaySummary{local} {on_cluster}
ADD COLUMN IF NOT EXISTS Binned SimpleAggregateFunction(sum, Int64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS BinCounts SimpleAggregateFunction(sumMap, Map(Int32, Int64))
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS Bins Array(Int32) ALIAS mapKeys(BinCounts),
ADD COLUMN IF NOT EXISTS Counts Array(Int64) ALIAS mapValues(BinCounts);

-- The Distributed tables of a cluster. On one server, these three change nothing.
ALTER TABLE {db}.QuarterHourSummary {on_cluster}
ADD COLUMN IF NOT EXISTS Binned SimpleAggregateFunction(sum, Int64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS BinCounts SimpleAggregateFunction(sumMap, Map(Int32, Int64))
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS Bins Array(Int32) ALIAS mapKeys(BinCounts),
ADD COLUMN IF NOT EXISTS Counts Array(Int64) ALIAS mapValues(BinCounts);

ALTER TABLE {db}.HourSummary {on_cluster}
ADD COLUMN IF NOT EXISTS Binned SimpleAggregateFunction(sum, Int64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS BinCounts SimpleAggregateFunction(sumMap, Map(Int32, Int64))
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS Bins Array(Int32) ALIAS mapKeys(BinCounts),
ADD COLUMN IF NOT EXISTS Counts Array(Int64) ALIAS mapValues(BinCounts);

ALTER TABLE {db}.DaySummary {on_cluster}
ADD COLUMN IF NOT EXISTS Binned SimpleAggregateFunction(sum, Int64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS BinCounts SimpleAggregateFunction(sumMap, Map(Int32, Int64))
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS Bins Array(Int32) ALIAS mapKeys(BinCounts),
ADD COLUMN IF NOT EXISTS Counts Array(Int64) ALIAS mapValues(BinCounts);

-- The coarser views change first, so that no quarter hour has bins that its hour and day lack.
ALTER TABLE {db}.ToHourSummary {on_cluster} MODIFY QUERY
SELECT toInt32(intDiv(Quarter.Slot, 4)) AS Slot, Host, Event, Epoch,
       sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
       min(Smallest) AS Smallest, max(Largest) AS Largest,
       min(FirstTime) AS FirstTime, max(LastTime) AS LastTime,
       sum(Binned) AS Binned, sumMap(BinCounts) AS BinCounts
FROM {db}.QuarterHourSummary{local} AS Quarter GROUP BY ALL;

ALTER TABLE {db}.ToDaySummary {on_cluster} MODIFY QUERY
SELECT toInt32(intDiv(Quarter.Slot, 96)) AS Slot, Host, Event, Epoch,
       sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
       min(Smallest) AS Smallest, max(Largest) AS Largest,
       min(FirstTime) AS FirstTime, max(LastTime) AS LastTime,
       sum(Binned) AS Binned, sumMap(BinCounts) AS BinCounts
FROM {db}.QuarterHourSummary{local} AS Quarter GROUP BY ALL;

-- Sorting a group's bins and measuring each run costs an insert far less than sumMap would.
ALTER TABLE {db}.ToQuarterHourSummary {on_cluster} MODIFY QUERY
WITH toUnixTimestamp64Micro(DateTime) AS Time,
     toInt32(sign(Value) * (ifNotFinite(floor(log(abs(Value)) * 101), 71688) + 80000)) AS Bin
SELECT Slot, Host, Event, Epoch, LateBatch, Events, Valued, Total, Smallest, Largest,
       FirstTime, LastTime, Valued AS Binned,
       mapFromArrays(arrayCompact(Sorted), arrayMap(
           run -> toInt64(length(run)),
           arraySplit((bin, step) -> step != 0, Sorted, arrayDifference(Sorted))
       )) AS BinCounts
FROM (
    SELECT toInt32(intDiv(Time + 62135596800000000, 900000000)) AS Slot, Host, Event, Epoch, LateBatch,
           toInt64(count()) AS Events, toInt64(count(Value)) AS Valued, sum(ifNull(Value, 0)) AS Total,
           min(Value) AS Smallest, max(Value) AS Largest, min(Time) AS FirstTime, max(Time) AS LastTime,
           arraySort(groupArray(Bin)) AS Sorted
    FROM {db}.TimedEvent{local} GROUP BY ALL
);

-- Expired events once more, by the value of one tag. Only a copy from another store brings these.
CREATE TABLE IF NOT EXISTS {db}.ExpiredTagSummary{local} {on_cluster} (
    Slot      Int32,
    Host      LowCardinality(String),
    Event     LowCardinality(String),
    Tag       LowCardinality(String),
    TagValue  Nullable(String),  -- NULL for the events without the tag
    Epoch     Int64,
    LateBatch UInt64,
    Events    Int64,
    Valued    Int64,
    Total     Float64,
    Smallest  Nullable(Float64),
    Largest   Nullable(Float64),
    FirstTime Int64,
    LastTime  Int64
) ENGINE = {replicated}MergeTree{replica}
ORDER BY (Tag, Slot, Host, Event) SETTINGS {durable}, {keeps_repeats};

-- For graphs of the last minutes and hours. ../tiers.py says how much of each table is read.
CREATE TABLE IF NOT EXISTS {db}.SecondSummary{local} {on_cluster} (
    Slot      Int64,
    Host      LowCardinality(String),
    Event     LowCardinality(String),
    Epoch     Int64,
    Events    SimpleAggregateFunction(sum, Int64),
    Valued    SimpleAggregateFunction(sum, Int64),
    Total     SimpleAggregateFunction(sum, Float64),
    Smallest  SimpleAggregateFunction(min, Nullable(Float64)),
    Largest   SimpleAggregateFunction(max, Nullable(Float64)),
    FirstTime SimpleAggregateFunction(min, Int64),
    LastTime  SimpleAggregateFunction(max, Int64)
) ENGINE = {replicated}AggregatingMergeTree{replica}
ORDER BY (Slot, Host, Event, Epoch)
TTL toDateTime(least(Slot - 62135596800 + 9 * 3600, 4294967295))
SETTINGS {durable}, {keeps_repeats};

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToSecondSummary {on_cluster}
TO {db}.SecondSummary{local} AS
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT intDiv(Time + 62135596800000000, 1000000) AS Slot, Host, Event, Epoch,
       toInt64(count()) AS Events, toInt64(count(Value)) AS Valued, sum(ifNull(Value, 0)) AS Total,
       min(Value) AS Smallest, max(Value) AS Largest, min(Time) AS FirstTime, max(Time) AS LastTime
FROM {db}.TimedEvent{local} WHERE DateTime >= now() - INTERVAL 9 HOUR GROUP BY ALL;

CREATE TABLE IF NOT EXISTS {db}.MinuteSummary{local} {on_cluster} (
    Slot      Int64,
    Host      LowCardinality(String),
    Event     LowCardinality(String),
    Epoch     Int64,
    Events    SimpleAggregateFunction(sum, Int64),
    Valued    SimpleAggregateFunction(sum, Int64),
    Total     SimpleAggregateFunction(sum, Float64),
    Smallest  SimpleAggregateFunction(min, Nullable(Float64)),
    Largest   SimpleAggregateFunction(max, Nullable(Float64)),
    FirstTime SimpleAggregateFunction(min, Int64),
    LastTime  SimpleAggregateFunction(max, Int64)
) ENGINE = {replicated}AggregatingMergeTree{replica}
ORDER BY (Slot, Host, Event, Epoch)
TTL toDateTime(least(Slot * 60 - 62135596800 + 195 * 3600, 4294967295))
SETTINGS {durable}, {keeps_repeats};

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToMinuteSummary {on_cluster}
TO {db}.MinuteSummary{local} AS
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT intDiv(Time + 62135596800000000, 60000000) AS Slot, Host, Event, Epoch,
       toInt64(count()) AS Events, toInt64(count(Value)) AS Valued, sum(ifNull(Value, 0)) AS Total,
       min(Value) AS Smallest, max(Value) AS Largest, min(Time) AS FirstTime, max(Time) AS LastTime
FROM {db}.TimedEvent{local} WHERE DateTime >= now() - INTERVAL 195 HOUR GROUP BY ALL;

-- A user's own INSERT names no Epoch. From here on it gets -1 in place of 0, by which the fill
-- knows that the new views have counted it.
ALTER TABLE {db}.TimedEvent{local} {on_cluster} MODIFY COLUMN Epoch DEFAULT -1;
ALTER TABLE {db}.TimedEvent {on_cluster} MODIFY COLUMN Epoch DEFAULT -1;

-- If there are events already, a new epoch begins, and ../filling.py adds those of earlier epochs
-- to the bins and the recent tiers. Since starts at 1900, and Until is the new epoch.
INSERT INTO {db}.Mark (Kind, Id, Since, Until, IsOver)
SELECT arrayJoin(['epoch', 'unfilled']), 0, -2208988800000000,
       greatest(maxIf(Until, Kind = 'epoch') + 1, toUnixTimestamp64Micro(now64(6))), 0
FROM {db}.Mark HAVING (SELECT count() FROM {db}.QuarterHourSummary) > 0;
