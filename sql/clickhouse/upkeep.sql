-- name: count_rows
SELECT {measure} FROM {db}.{table} WHERE {condition}

-- name: delete_rows
ALTER TABLE {db}.{table}{local} {on_cluster} DELETE WHERE {condition}

-- name: await_deletions
-- A server goes on with a deletion whose client has died. A table's mutations end in order.
ALTER TABLE {db}.TimedEvent{local} {on_cluster} DELETE WHERE 0

-- name: slot_of_event
intDiv(toUnixTimestamp64Micro(DateTime) - ({origin}), {width})

-- name: totals_of_events
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT {slot} AS Slot, Host, Event, Epoch,
       toInt64(count()) AS Events, toInt64(count(Value)) AS Valued, sum(ifNull(Value, 0)) AS Total,
       min(Value) AS Smallest, max(Value) AS Largest, min(Time) AS FirstTime, max(Time) AS LastTime
       {bins}
FROM {db}.TimedEvent WHERE {condition} GROUP BY ALL

-- name: tag_days_of_events
WITH toUnixTimestamp64Micro(DateTime) AS Time
SELECT {slot} AS Slot, Tag, Epoch,
       toInt64(count()) AS Events, min(Time) AS FirstTime, max(Time) AS LastTime
FROM {db}.TimedEvent ARRAY JOIN mapKeys(Tags) AS Tag WHERE {condition} GROUP BY ALL

-- name: coarser_than_quarters
SELECT toInt32(intDiv(Part.Slot, {factor})) AS Slot, {keys}, Epoch, {merged} {bins}
FROM (SELECT * FROM {db}.QuarterHourSummary WHERE {condition}) AS Part GROUP BY ALL

-- name: bins_of_events
, toInt64(count(Value)) AS Binned,
sumMapIf(map(assumeNotNull({bin}), toInt64(1)), Value IS NOT NULL) AS BinCounts

-- name: bins_of_quarters
, sum(Part.Binned) AS Binned, sumMap(Part.BinCounts) AS BinCounts

-- name: checksum_of_row
-- Bins are compared by a sum of hashes, which adds up as they do and takes no memory.
arraySum((bin, events) -> intHash64(bin) * toUInt64(events), mapKeys(BinCounts), mapValues(BinCounts))
+ toUInt64(Binned)

-- name: checksum_of_events
, sumIf(intHash64(assumeNotNull({bin})), Value IS NOT NULL) + count(Value) AS Checksum

-- name: checksum_of_quarters
, sum({checksum_of_row}) AS Checksum

-- name: values_by_day
SELECT Day, sum(Size) FROM (
    SELECT {day} AS Day, toInt64(count(Value)) AS Size FROM {db}.TimedEvent WHERE {events} GROUP BY Day
    UNION ALL
    SELECT intDiv(Slot, 96) AS Day, sum(Binned) FROM {db}.QuarterHourSummary WHERE {quarters} GROUP BY Day
) GROUP BY Day ORDER BY Day

-- name: unfilled_days
SELECT Slot, if(Slot >= {recent}, sum(Events), sum(Valued) - sum(Binned))
FROM {db}.DaySummary WHERE Slot >= {first} GROUP BY Slot ORDER BY Slot

-- name: add_missing_bins
-- The events' bins less those that are stored, in rows that change no total.
INSERT INTO {db}.QuarterHourSummary (Slot, Host, Event, Epoch, FirstTime, LastTime, BinCounts, Binned)
SELECT Slot, Host, Event, Epoch, min(Earliest), max(Latest),
       mapFilter((bin, events) -> events > 0, sumMap(Change)) AS Missing, arraySum(mapValues(Missing))
FROM (
    SELECT toInt32({slot}) AS Slot, Host, Event, Epoch,
           toUnixTimestamp64Micro(DateTime) AS Earliest, Earliest AS Latest,
           map(assumeNotNull({bin}), toInt64(1)) AS Change
    FROM {db}.TimedEvent WHERE {events} AND Value IS NOT NULL
    UNION ALL
    SELECT Slot, Host, Event, Epoch, FirstTime, LastTime,
           mapApply((bin, events) -> (bin, -events), BinCounts)
    FROM {db}.QuarterHourSummary WHERE {quarters} AND Binned > 0
) GROUP BY Slot, Host, Event, Epoch HAVING notEmpty(Missing)

-- name: add_rows
INSERT INTO {db}.{table} ({columns}) SELECT {columns} FROM ({rows})

-- name: differences
SELECT Slot, cityHash64({keys}), sumIf(Events, IsStored) - sumIf(Events, NOT IsStored)
FROM (
    SELECT 0 AS IsStored, Slot, {keys}, {columns} FROM ({expected})
    UNION ALL
    SELECT 1 AS IsStored, Slot, {keys}, {stored} FROM {db}.{table} WHERE {condition}
) GROUP BY Slot, {keys} HAVING {differs} LIMIT {rows}

-- name: total_differs
-- Sums taken in another order differ by rounding, and may overflow differently.
abs(sumIf(Total, IsStored) - sumIf(Total, NOT IsStored))
> 1e-9 * (sum(Valued) * max(greatest(abs(Smallest), abs(Largest))))

-- name: set_ttl
-- In whole numbers, which stop at the ends of DateTime where its own arithmetic would wrap.
ALTER TABLE {db}.TimedEvent{local} {on_cluster} MODIFY TTL
toDateTime(least(greatest(toUnixTimestamp64Second(DateTime) + {seconds}, 1), 4294967295))

-- name: has_ttl
SELECT count() FROM system.tables
WHERE database = '{db}' AND name = 'TimedEvent{local}' AND engine_full LIKE '% TTL %'

-- name: remove_ttl
ALTER TABLE {db}.TimedEvent{local} {on_cluster} REMOVE TTL

-- name: sync_replicas
SYSTEM SYNC REPLICA {on_cluster} {db}.{table}{local} LIGHTWEIGHT

-- name: rebuild_marker
/* mending {db} */

-- name: stop_rebuilds
-- A server goes on with an INSERT whose client has died.
KILL QUERY {on_cluster} WHERE query LIKE concat('%/* mending ', '{db} */%') SYNC
