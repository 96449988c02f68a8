-- ClickHouse has no transactions, so every statement here can be run again. The words in braces
-- differ between one server and a cluster; see ../schema.py.

-- The truth: one row for each event.
CREATE TABLE IF NOT EXISTS {db}.TimedEvent{local} {on_cluster} (
    Event    LowCardinality(String),
    Host     LowCardinality(String) DEFAULT '-',
    DateTime DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    Value    Nullable(Float64) CODEC(ZSTD(1)),
    Tags     Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    Batch    UInt64 CODEC(ZSTD(1)),  -- internal: the commit, by which a failed one is undone
    Epoch    Int64 CODEC(ZSTD(1)),   -- internal: the newest stale mark when it was stored
    YYYY     UInt16 ALIAS toYear(DateTime),
    MM       UInt8 ALIAS toMonth(DateTime),
    DD       UInt8 ALIAS toDayOfMonth(DateTime),
    HH       UInt8 ALIAS toHour(DateTime),
    NN       UInt8 ALIAS toMinute(DateTime),
    SS       UInt8 ALIAS toSecond(DateTime),
    DW       UInt8 ALIAS toDayOfWeek(DateTime, 3),  -- Sunday is 1
    CONSTRAINT KnownTime CHECK toYear(DateTime) BETWEEN 1900 AND 2199
) ENGINE = {replicated}MergeTree{replica}
PARTITION BY toYYYYMM(DateTime) ORDER BY DateTime
SETTINGS {durable}, materialize_ttl_recalculate_only = 1;

-- Totals, in any number of rows for each series and slot, which merges bring together. Slot counts
-- the tier's widths since 0001-01-01, and times are microseconds since 1970. Before the horizon,
-- this table is all that is left of the events. HH leads, as half-hour zones read one hour a day.
CREATE TABLE IF NOT EXISTS {db}.QuarterHourSummary{local} {on_cluster} (
    Slot      Int32,
    HH        UInt8 MATERIALIZED intDiv(Slot, 4) % 24,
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
ORDER BY (HH, Slot, Host, Event, Epoch) SETTINGS {durable};

CREATE TABLE IF NOT EXISTS {db}.HourSummary{local} {on_cluster} (
    Slot      Int32,
    HH        UInt8 ALIAS Slot % 24,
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
ORDER BY (Slot, Host, Event, Epoch) SETTINGS {durable};

CREATE TABLE IF NOT EXISTS {db}.HostHourSummary{local} {on_cluster} (
    Slot      Int32,
    HH        UInt8 ALIAS Slot % 24,
    Host      LowCardinality(String),
    Epoch     Int64,
    Events    SimpleAggregateFunction(sum, Int64),
    Valued    SimpleAggregateFunction(sum, Int64),
    Total     SimpleAggregateFunction(sum, Float64),
    Smallest  SimpleAggregateFunction(min, Nullable(Float64)),
    Largest   SimpleAggregateFunction(max, Nullable(Float64)),
    FirstTime SimpleAggregateFunction(min, Int64),
    LastTime  SimpleAggregateFunction(max, Int64)
) ENGINE = {replicated}AggregatingMergeTree{replica}
ORDER BY (Slot, Host, Epoch) SETTINGS {durable};

CREATE TABLE IF NOT EXISTS {db}.DaySummary{local} {on_cluster} (
    Slot      Int32,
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
ORDER BY (Slot, Host, Event, Epoch) SETTINGS {durable};

-- For graphs of a few days, whose events would be millions. Never read before the horizon.
CREATE TABLE IF NOT EXISTS {db}.FiveMinuteSummary{local} {on_cluster} (
    Slot      Int32,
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
ORDER BY (Slot, Host, Event, Epoch) SETTINGS {durable};

CREATE TABLE IF NOT EXISTS {db}.TagSummary{local} {on_cluster} (
    Slot      Int32,  -- the day
    Tag       String,
    Epoch     Int64,
    Events    SimpleAggregateFunction(sum, Int64),
    FirstTime SimpleAggregateFunction(min, Int64),
    LastTime  SimpleAggregateFunction(max, Int64)
) ENGINE = {replicated}AggregatingMergeTree{replica} ORDER BY (Slot, Tag, Epoch) SETTINGS {durable};

-- What ../state.py reads. Each number only ever rises, so that writers need no turns.
CREATE TABLE IF NOT EXISTS {db}.Mark{local} {on_cluster} (
    Kind   String,
    Id     Int64,
    Since  SimpleAggregateFunction(max, Int64),
    Until  SimpleAggregateFunction(max, Int64),
    IsOver SimpleAggregateFunction(max, Int64)
) ENGINE = {replicated}AggregatingMergeTree{replica} ORDER BY (Kind, Id) SETTINGS {durable};

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToHourSummary {on_cluster} TO {db}.HourSummary{local} AS
SELECT toInt32(intDiv(Quarter.Slot, 4)) AS Slot, Host, Event, Epoch,
       sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
       min(Smallest) AS Smallest, max(Largest) AS Largest,
       min(FirstTime) AS FirstTime, max(LastTime) AS LastTime
FROM {db}.QuarterHourSummary{local} AS Quarter GROUP BY ALL;

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToHostHourSummary {on_cluster} TO {db}.HostHourSummary{local} AS
SELECT toInt32(intDiv(Quarter.Slot, 4)) AS Slot, Host, Epoch,
       sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
       min(Smallest) AS Smallest, max(Largest) AS Largest,
       min(FirstTime) AS FirstTime, max(LastTime) AS LastTime
FROM {db}.QuarterHourSummary{local} AS Quarter GROUP BY ALL;

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToDaySummary {on_cluster} TO {db}.DaySummary{local} AS
SELECT toInt32(intDiv(Quarter.Slot, 96)) AS Slot, Host, Event, Epoch,
       sum(Events) AS Events, sum(Valued) AS Valued, sum(Total) AS Total,
       min(Smallest) AS Smallest, max(Largest) AS Largest,
       min(FirstTime) AS FirstTime, max(LastTime) AS LastTime
FROM {db}.QuarterHourSummary{local} AS Quarter GROUP BY ALL;

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToQuarterHourSummary {on_cluster}
TO {db}.QuarterHourSummary{local} AS
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT toInt32(intDiv(Time + 62135596800000000, 900000000)) AS Slot, Host, Event, Epoch,
       toInt64(count()) AS Events, toInt64(count(Value)) AS Valued, sum(ifNull(Value, 0)) AS Total,
       min(Value) AS Smallest, max(Value) AS Largest, min(Time) AS FirstTime, max(Time) AS LastTime
FROM {db}.TimedEvent{local} GROUP BY ALL;

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToFiveMinuteSummary {on_cluster}
TO {db}.FiveMinuteSummary{local} AS
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT toInt32(intDiv(Time + 62135596800000000, 300000000)) AS Slot, Host, Event, Epoch,
       toInt64(count()) AS Events, toInt64(count(Value)) AS Valued, sum(ifNull(Value, 0)) AS Total,
       min(Value) AS Smallest, max(Value) AS Largest, min(Time) AS FirstTime, max(Time) AS LastTime
FROM {db}.TimedEvent{local} GROUP BY ALL;

CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.ToTagSummary {on_cluster} TO {db}.TagSummary{local} AS
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT toInt32(intDiv(Time + 62135596800000000, 86400000000)) AS Slot, Tag, Epoch,
       toInt64(count()) AS Events, min(Time) AS FirstTime, max(Time) AS LastTime
FROM {db}.TimedEvent{local} ARRAY JOIN mapKeys(Tags) AS Tag GROUP BY ALL;
