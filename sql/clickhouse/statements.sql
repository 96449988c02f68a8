-- name: create_journal
CREATE DATABASE IF NOT EXISTS {db} {on_cluster};
CREATE TABLE IF NOT EXISTS {db}.SchemaJournal{local} {on_cluster} (
    Version Int32, Name String, Cluster String, Applied DateTime('UTC')
) ENGINE = {replicated}MergeTree{replica} ORDER BY Version SETTINGS {durable};

-- name: distribute
CREATE TABLE IF NOT EXISTS {db}.{table} {on_cluster} AS {db}.{table}{local}
ENGINE = Distributed('{cluster}', {db}, {table}{local}, {key})

-- name: has_journal
SELECT count() FROM system.tables WHERE database = '{db}' AND name = 'SchemaJournal'

-- name: schema_version
SELECT max(Version), argMax(Cluster, Version) FROM {db}.SchemaJournal

-- name: record_migration
INSERT INTO {db}.SchemaJournal VALUES ({version}, '{name}', '{cluster}', now())

-- name: every_host
SELECT count() FROM clusterAllReplicas('{name}', system.one)

-- name: failed_writes
SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'

-- name: stop_queries
KILL QUERY WHERE startsWith(query, '{mark}') ASYNC

-- name: marks
SELECT Kind, Id, max(Since), max(Until) FROM {db}.Mark GROUP BY Kind, Id HAVING max(IsOver) = 0
UNION ALL SELECT 'now', 0, 0, toUnixTimestamp64Micro(now64(6))

-- name: table_name
{db}.{table}

-- name: expired
-- As merges will leave them, so that no answer depends on how far those have come.
(SELECT Slot, Host, Event, {merged}, sum(Part.Binned) AS Binned, {may_lack_bins} AS MayLackBins,
        mapKeys(sumMap(BinCounts)) AS Bins, mapValues(sumMap(BinCounts)) AS Counts
 FROM {db}.QuarterHourSummary AS Part WHERE Slot < {horizon} GROUP BY Slot, Host, Event) AS Expired

-- name: in_days_that_lack_bins
-- Spares a percentile the grouping of every expired quarter hour.
intDiv(Slot, 96) IN (SELECT Slot FROM {db}.DaySummary GROUP BY Slot HAVING sum(Binned) < sum(Valued))

-- name: expired_totals
SELECT {columns} FROM {table} WHERE {condition} ORDER BY Slot

-- name: tags_of_events
SELECT Tag, toUnixTimestamp64Micro(DateTime) AS FirstTime, FirstTime AS LastTime
FROM {db}.TimedEvent ARRAY JOIN mapKeys(Tags) AS Tag WHERE {condition}

-- name: tags_of_summary
SELECT Tag, greatest(Source.FirstTime, {horizon}) AS FirstTime, LastTime
FROM {db}.TagSummary AS Source WHERE {condition} AND LastTime >= {horizon}

-- name: events
-- Small blocks, since an event may have 32 long tags; and no part is read before its turn.
SELECT Event, Host, toUnixTimestamp64Micro(DateTime), Value, Tags
FROM {db}.TimedEvent WHERE {condition} ORDER BY DateTime
SETTINGS max_block_size = 1024, max_threads = 1, read_in_order_use_virtual_row = 1,
         read_in_order_use_buffering = 0

-- name: page_end
SELECT max(Slot), count() FROM (
    SELECT Slot FROM (
        SELECT Slot FROM {db}.QuarterHourSummary WHERE {condition} AND Slot < {horizon}
        UNION ALL
        SELECT Slot FROM {db}.ExpiredTagSummary WHERE {condition}
    ) ORDER BY Slot LIMIT {rows}
)
