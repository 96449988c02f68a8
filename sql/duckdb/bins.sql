-- name: create
CREATE TABLE {table} (
    Slot   BIGINT NOT NULL,
    Host   VARCHAR NOT NULL,
    Event  VARCHAR NOT NULL,
    Size   INTEGER NOT NULL,
    Bins   INTEGER[] NOT NULL,
    Counts BIGINT[] NOT NULL
);

-- name: next_chunk
SELECT max(rowid), count(*) FROM (SELECT rowid FROM {table} WHERE {condition} LIMIT {rows});

-- name: of_events
SELECT {second} AS Second, Host, Event, {bin} AS Bin FROM TimedEvent WHERE {condition}

-- name: listed
SELECT Second, Host, Event, list(Bin) AS Bins FROM ({events}) GROUP BY ALL

-- name: packed
SELECT Slot::BIGINT * {seconds} AS Second, {keys}, Bins, Counts FROM {table} WHERE {condition}

-- name: unpacked
SELECT Slot::BIGINT * {seconds} AS Second, {keys}, unnest(Bins) AS Bin, unnest(Counts) AS Events
FROM {table} WHERE {condition}

-- name: choose_merged
-- New bins become a further row, until a slot's rows have a quarter more bins than its largest.
-- Only then are they merged, so that a few late events do not have long lists rewritten.
CREATE OR REPLACE TEMP TABLE Merging AS
SELECT unnest(list(old.rowid)) AS Row
FROM {table} AS old JOIN given USING (Slot, {keys}) WHERE {within}
GROUP BY Slot, {keys} HAVING sum(old.Size) + max(given.Size) >= 1.25 * max(old.Size);

-- name: merged_rows
SELECT Slot, {keys}, Bins, Counts FROM {table} WHERE {within} AND rowid IN (SELECT Row FROM Merging)

-- name: delete_merged
DELETE FROM {table} WHERE {within} AND rowid IN (SELECT Row FROM Merging);

-- name: insert
INSERT INTO {table} SELECT Slot, {keys}, len(Bins), Bins, Counts FROM given;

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
