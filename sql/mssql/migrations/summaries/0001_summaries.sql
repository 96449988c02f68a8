-- Totals for each series and slot. Slot counts the tier's widths since 0001-01-01 UTC, and HH is
-- the hour in which it starts; HH leads the key so that some hours of every day can be sought.
-- Valued counts the events that have a value. Total leaves out values from 1e280 up, since an
-- overflow would fail the writer's statement.
CREATE TABLE timebuckets.QuarterHourSummary (
    HH        tinyint NOT NULL,
    Slot      int NOT NULL,
    Host      nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event     nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     float NOT NULL,
    Smallest  float NULL,
    Largest   float NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL,
    CONSTRAINT PK_QuarterHourSummary PRIMARY KEY CLUSTERED (HH, Slot, Host, Event),
    CONSTRAINT CK_QuarterHourSummary_HH CHECK (HH = Slot / 4 % 24)
);
GO
CREATE TABLE timebuckets.HourSummary (
    HH        tinyint NOT NULL,
    Slot      int NOT NULL,
    Host      nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event     nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     float NOT NULL,
    Smallest  float NULL,
    Largest   float NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL,
    CONSTRAINT PK_HourSummary PRIMARY KEY CLUSTERED (HH, Slot, Host, Event),
    CONSTRAINT CK_HourSummary_HH CHECK (HH = Slot % 24)
);
GO
CREATE TABLE timebuckets.DaySummary (
    HH        tinyint NOT NULL,
    Slot      int NOT NULL,
    Host      nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event     nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     float NOT NULL,
    Smallest  float NULL,
    Largest   float NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL,
    CONSTRAINT PK_DaySummary PRIMARY KEY CLUSTERED (HH, Slot, Host, Event),
    CONSTRAINT CK_DaySummary_HH CHECK (HH = 0)
);
GO
-- The tag names of each hour.
CREATE TABLE timebuckets.TagSummary (
    Slot      int NOT NULL,
    Tag       nvarchar(64) COLLATE Latin1_General_100_BIN2 NOT NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL,
    CONSTRAINT PK_TagSummary PRIMARY KEY CLUSTERED (Slot, Tag)
);
GO
-- Each inserting statement appends its own totals to these two, so writers never contend.
CREATE TABLE timebuckets.PendingSummary (
    Id        bigint IDENTITY NOT NULL CONSTRAINT PK_PendingSummary PRIMARY KEY CLUSTERED,
    Slot      int NOT NULL,  -- a quarter hour
    Host      nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event     nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     float NOT NULL,
    Smallest  float NULL,
    Largest   float NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL
);
GO
CREATE TABLE timebuckets.PendingTag (
    Id        bigint IDENTITY NOT NULL CONSTRAINT PK_PendingTag PRIMARY KEY CLUSTERED,
    Slot      int NOT NULL,
    Tag       nvarchar(64) COLLATE Latin1_General_100_BIN2 NOT NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL
);
GO
-- The hours from StartSlot up to EndSlot have had updates or deletes. Queries read them from
-- TimedEvent until they are summarized again.
CREATE TABLE timebuckets.StaleSpan (
    StartSlot int NOT NULL,
    EndSlot   int NOT NULL
);
GO
CREATE CLUSTERED INDEX IX_StaleSpan ON timebuckets.StaleSpan (StartSlot);
GO
-- A table lock taken by compaction would hold up the triggers.
ALTER TABLE timebuckets.PendingSummary SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE timebuckets.PendingTag SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE timebuckets.StaleSpan SET (LOCK_ESCALATION = DISABLE);
GO
-- Compaction begins by updating this row, so of two that overlap, one fails and starts again.
CREATE TABLE timebuckets.SummaryLock (Steps bigint NOT NULL);
GO
INSERT INTO timebuckets.SummaryLock (Steps) VALUES (0);
GO
CREATE TRIGGER dbo.TimedEvent_Inserted ON dbo.TimedEvent AFTER INSERT AS
BEGIN
    SET NOCOUNT ON;

    INSERT INTO timebuckets.PendingSummary
        (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
    SELECT DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(YYYY, MM, DD)) * 96
               + HH * 4 + NN / 15,
           Host, Event, COUNT_BIG(*), SUM(CASE WHEN Value IS NULL THEN 0 ELSE 1 END),
           SUM(CASE WHEN ABS(Value) < 1e280 THEN Value ELSE 0 END),
           MIN(Value), MAX(Value), MIN(DateTime), MAX(DateTime)
    FROM inserted
    GROUP BY YYYY, MM, DD, HH, NN / 15, Host, Event;

    INSERT INTO timebuckets.PendingTag (Slot, Tag, FirstTime, LastTime)
    SELECT DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(e.YYYY, e.MM, e.DD)) * 24 + e.HH,
           pair.[key], MIN(e.DateTime), MAX(e.DateTime)
    FROM inserted AS e
    CROSS APPLY OPENJSON(e.Tags) AS pair
    WHERE e.Tags IS NOT NULL AND pair.[value] IS NOT NULL AND DATALENGTH(pair.[key]) <= 128
    GROUP BY e.YYYY, e.MM, e.DD, e.HH, pair.[key];
END;
GO
CREATE TRIGGER dbo.TimedEvent_Changed ON dbo.TimedEvent AFTER UPDATE, DELETE AS
BEGIN
    SET NOCOUNT ON;

    INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot)
    SELECT DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(YYYY, MM, DD)) * 24 + MIN(HH),
           DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(YYYY, MM, DD)) * 24 + MAX(HH) + 1
    FROM (
        SELECT YYYY, MM, DD, HH FROM deleted
        UNION ALL
        SELECT YYYY, MM, DD, HH FROM inserted
    ) AS changed
    GROUP BY YYYY, MM, DD;
END;
GO
-- The events that are here already have no summaries yet.
INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot)
SELECT DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(1900, 1, 1)) * 24,
       DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(2200, 1, 1)) * 24
WHERE EXISTS (SELECT 1 FROM dbo.TimedEvent);
