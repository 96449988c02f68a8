-- name: create
CREATE TABLE {table} (
    Slot   BIGINT NOT NULL,
    Host   VARCHAR NOT NULL,
    Event  VARCHAR NOT NULL,
    Size   INTEGER NOT NULL,
    Bins   INTEGER[] NOT NULL,
    Counts BIGINT[] NOT NULL
);

-- name: of_events
SELECT {second} AS Second, Host, Event, {bin} AS Bin, 1::BIGINT AS Events
FROM TimedEvent WHERE Value IS NOT NULL AND {condition}

-- name: unpacked
SELECT Slot::BIGINT * {seconds} AS Second, Host, Event, unnest(Bins) AS Bin, unnest(Counts) AS Events
FROM {table} WHERE {condition}

-- name: gather
CREATE OR REPLACE TEMP TABLE GatheredBins AS
SELECT Second, Host, Event, Bin, sum(Events)::BIGINT AS Events FROM ({rows}) GROUP BY ALL;

-- name: gathered
SELECT min(Second), max(Second) FROM GatheredBins;

-- name: extend
-- New bins become a further row, until a slot's rows have a quarter more bins than its largest.
-- Only then are they merged, so that a few late events do not have long lists rewritten.
CREATE OR REPLACE TEMP TABLE Merging AS
SELECT Slot, {keys} FROM (
    SELECT Second // {seconds} AS Slot, {keys}, 1 AS Added, 0 AS Size FROM {rows}
    UNION ALL
    SELECT Slot, {keys}, 0, Size FROM {table} WHERE Slot BETWEEN {first} AND {last}
) GROUP BY ALL
HAVING sum(Added) > 0 AND max(Size) > 0 AND sum(Added + Size) >= 1.25 * max(Size);

CREATE OR REPLACE TEMP TABLE Merged AS
SELECT old.rowid AS Row, old.* FROM {table} AS old SEMI JOIN Merging USING (Slot, {keys})
WHERE Slot BETWEEN {first} AND {last};

DELETE FROM {table} WHERE Slot BETWEEN {first} AND {last} AND rowid IN (SELECT Row FROM Merged);

-- A bin and its count are sorted as one number, which is far quicker than list(… ORDER BY …).
INSERT INTO {table}
SELECT Slot, {keys}, len(Pairs), [pair >> 44 FOR pair IN Pairs],
       [pair & ((1::BIGINT << 44) - 1) FOR pair IN Pairs]
FROM (
    SELECT Slot, {keys}, list_sort(list(Bin * (1::BIGINT << 44) + Events)) AS Pairs
    FROM (
        SELECT Slot, {keys}, Bin, sum(Events)::BIGINT AS Events FROM (
            SELECT Second // {seconds} AS Slot, {keys}, Bin, Events FROM {rows} WHERE Slot >= {first}
            UNION ALL
            SELECT Slot, {keys}, unnest(Bins), unnest(Counts) FROM Merged
        ) GROUP BY ALL
    ) GROUP BY ALL
) ORDER BY Slot;

-- name: compare
-- By checksums, since a row for each bin would be nearly one for each event.
WITH expected AS (
    SELECT Second // {seconds} AS Slot, {keys},
           sum(Events) AS Events, sum((hash(Bin) >> 45)::BIGINT * Events) AS Checksum
    FROM ({truth}) GROUP BY ALL
), stored AS (
    SELECT Slot, {keys}, sum(Events) AS Events, sum((hash(Bin) >> 45)::BIGINT * Events) AS Checksum,
           bool_and(IsSound) AS IsSound
    FROM (
        SELECT Slot, {keys}, Size = len(Bins) AND Bins = list_sort(Bins) AS IsSound,
               unnest(Bins) AS Bin, unnest(Counts) AS Events
        FROM {table} WHERE {condition}
    ) GROUP BY ALL
)
SELECT count(*) FROM expected AS e FULL JOIN stored AS s USING (Slot, {keys})
WHERE e.Events IS DISTINCT FROM s.Events OR e.Checksum IS DISTINCT FROM s.Checksum OR NOT s.IsSound;
