-- Work on many events, a chunk at a time.

-- name: begin_expiry
-- Only in a snapshot can no query see an event twice: in TimedEvent, and then in its total.
IF NOT EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND snapshot_isolation_state = 1)
    THROW 50000, N'retention needs snapshots: run ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON', 1;
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET LOCK_TIMEOUT -1;
BEGIN TRANSACTION;

-- name: expire_events
DECLARE @gone TABLE (
    Host nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    DateTime datetime2(6) NOT NULL, Value float NULL, Tags nvarchar(max) NULL, Slot int NOT NULL
);
DELETE TOP ({most}) FROM dbo.TimedEvent
OUTPUT deleted.Host, deleted.Event, deleted.DateTime, deleted.Value, deleted.Tags,
       DATEDIFF(day, DATEFROMPARTS(1, 1, 1), deleted.DateTime) * 96 + deleted.HH * 4 + deleted.NN / 15
INTO @gone (Host, Event, DateTime, Value, Tags, Slot)
WHERE {condition}
OPTION (RECOMPILE);
INSERT INTO timebuckets.ExpiredSummary
    (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime, Bins, Counts)
SELECT Slot, Host, Event, SUM(Events), SUM(Valued), SUM(Total),
       MIN(Smallest), MAX(Largest), MIN(FirstTime), MAX(LastTime),
       STRING_AGG(CAST(Bin AS varchar(max)), ',') WITHIN GROUP (ORDER BY Bin),
       STRING_AGG(CAST(NULLIF(Valued, 0) AS varchar(max)), ',') WITHIN GROUP (ORDER BY Bin)
FROM (
    SELECT Slot, Host, Event, Bin, COUNT_BIG(*) AS Events, COUNT_BIG(Value) AS Valued,
           SUM({summed}) AS Total, MIN(Value) AS Smallest, MAX(Value) AS Largest,
           MIN(DateTime) AS FirstTime, MAX(DateTime) AS LastTime
    FROM (SELECT Slot, Host, Event, DateTime, Value, {bin} AS Bin FROM @gone) AS Placed
    GROUP BY Slot, Host, Event, Bin
) AS Binned
GROUP BY Slot, Host, Event;
-- Comparison ignores spaces at the end, so the length keeps such texts apart.
INSERT INTO timebuckets.ExpiredTagSummary
    (Slot, Host, Event, Tag, TagValue, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
SELECT Slot, Host, Event, Tag, TagValue, COUNT_BIG(*), COUNT_BIG(Value), SUM({summed}),
       MIN(Value), MAX(Value), MIN(DateTime), MAX(DateTime)
FROM (
    SELECT Slot, Host, Event, DateTime, Value, Tag COLLATE Latin1_General_100_BIN2 AS Tag,
           JSON_VALUE(Tags, CONCAT(N'$."', Tag, N'"')) COLLATE Latin1_General_100_BIN2 AS TagValue
    FROM @gone
    CROSS JOIN OPENJSON(CAST({tags} AS nvarchar(max))) WITH (Tag nvarchar(64) '$') AS Named
) AS Tagged
GROUP BY Slot, Host, Event, Tag, TagValue, DATALENGTH(TagValue);
SELECT COUNT(*), MAX(DateTime) FROM @gone;

-- name: delete_events
DECLARE @gone TABLE (DateTime datetime2(6) NOT NULL);
WITH Oldest AS (
    SELECT TOP ({most}) DateTime FROM dbo.TimedEvent WHERE {condition}
    ORDER BY YYYY, MM, DD, HH, NN, SS
)
DELETE FROM Oldest OUTPUT deleted.DateTime INTO @gone (DateTime)
OPTION (RECOMPILE);
SELECT COUNT(*), MAX(DateTime) FROM @gone;

-- name: delete_expired
DECLARE @gone TABLE (Events bigint NOT NULL, Slot int NOT NULL);
DELETE TOP ({most}) FROM {table}
OUTPUT deleted.Events, deleted.Slot INTO @gone (Events, Slot)
WHERE {condition}
OPTION (RECOMPILE);
SELECT SUM(Events), MIN(Slot), MAX(Slot) FROM @gone;

-- name: first_rows
SELECT TOP ({most}) WITH TIES {columns} FROM {table} WHERE {condition} ORDER BY {order}
OPTION (RECOMPILE);

-- name: open_events
-- The server sends rows as they are fetched, so there is no cursor to fetch from or to close.
SELECT {columns} FROM dbo.TimedEvent WHERE {condition} ORDER BY DateTime
OPTION (RECOMPILE);

-- name: fetch_events

-- name: close_events

-- name: is_snapshot
SELECT COUNT(*) FROM sys.databases WHERE name = DB_NAME() AND snapshot_isolation_state = 1;

-- name: insert_expired
INSERT INTO timebuckets.ExpiredSummary
    (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime, Bins, Counts)
SELECT Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime, Bins, Counts
FROM OPENJSON(CAST(? AS nvarchar(max))) WITH (
    Slot int, Host nvarchar(255), Event nvarchar(128), Events bigint, Valued bigint, Total float,
    Smallest float, Largest float, FirstTime datetime2(6), LastTime datetime2(6),
    Bins varchar(max), Counts varchar(max)
);

-- name: insert_expired_tags
INSERT INTO timebuckets.ExpiredTagSummary
    (Slot, Host, Event, Tag, TagValue, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
SELECT Slot, Host, Event, Tag, TagValue, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime
FROM OPENJSON(CAST(? AS nvarchar(max))) WITH (
    Slot int, Host nvarchar(255), Event nvarchar(128), Tag nvarchar(64), TagValue nvarchar(4000),
    Events bigint, Valued bigint, Total float,
    Smallest float, Largest float, FirstTime datetime2(6), LastTime datetime2(6)
);
