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
-- For each series and day, Qn counts the events of its first n quarter hours. The count between any
-- two is a subtraction, so a graph in any time zone reads one row a day.
CREATE TABLE timebuckets.DayProfile (
    Slot  int NOT NULL,
    Host  nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Q1 bigint,  Q2 bigint,  Q3 bigint,  Q4 bigint,  Q5 bigint,  Q6 bigint,  Q7 bigint,  Q8 bigint,
    Q9 bigint,  Q10 bigint, Q11 bigint, Q12 bigint, Q13 bigint, Q14 bigint, Q15 bigint, Q16 bigint,
    Q17 bigint, Q18 bigint, Q19 bigint, Q20 bigint, Q21 bigint, Q22 bigint, Q23 bigint, Q24 bigint,
    Q25 bigint, Q26 bigint, Q27 bigint, Q28 bigint, Q29 bigint, Q30 bigint, Q31 bigint, Q32 bigint,
    Q33 bigint, Q34 bigint, Q35 bigint, Q36 bigint, Q37 bigint, Q38 bigint, Q39 bigint, Q40 bigint,
    Q41 bigint, Q42 bigint, Q43 bigint, Q44 bigint, Q45 bigint, Q46 bigint, Q47 bigint, Q48 bigint,
    Q49 bigint, Q50 bigint, Q51 bigint, Q52 bigint, Q53 bigint, Q54 bigint, Q55 bigint, Q56 bigint,
    Q57 bigint, Q58 bigint, Q59 bigint, Q60 bigint, Q61 bigint, Q62 bigint, Q63 bigint, Q64 bigint,
    Q65 bigint, Q66 bigint, Q67 bigint, Q68 bigint, Q69 bigint, Q70 bigint, Q71 bigint, Q72 bigint,
    Q73 bigint, Q74 bigint, Q75 bigint, Q76 bigint, Q77 bigint, Q78 bigint, Q79 bigint, Q80 bigint,
    Q81 bigint, Q82 bigint, Q83 bigint, Q84 bigint, Q85 bigint, Q86 bigint, Q87 bigint, Q88 bigint,
    Q89 bigint, Q90 bigint, Q91 bigint, Q92 bigint, Q93 bigint, Q94 bigint, Q95 bigint, Q96 bigint,
    CONSTRAINT PK_DayProfile PRIMARY KEY CLUSTERED (Slot, Host, Event)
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

    -- No aggregate meets a null here: its warning would reach the writer, and confuse some drivers.
    INSERT INTO timebuckets.PendingSummary
        (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
    SELECT DATEDIFF(day, DATEFROMPARTS(1, 1, 1), DATEFROMPARTS(YYYY, MM, DD)) * 96
               + HH * 4 + NN / 15,
           Host, Event, COUNT_BIG(*), COUNT_BIG(*) * HasValue,
           SUM(CASE WHEN ABS(Value) < 1e280 THEN Value ELSE 0 END),
           CASE WHEN HasValue = 1 THEN MIN(ISNULL(Value, 0)) END,
           CASE WHEN HasValue = 1 THEN MAX(ISNULL(Value, 0)) END,
           MIN(DateTime), MAX(DateTime)
    FROM inserted
    CROSS APPLY (SELECT CASE WHEN Value IS NULL THEN 0 ELSE 1 END AS HasValue) AS flag
    GROUP BY YYYY, MM, DD, HH, NN / 15, Host, Event, HasValue;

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
