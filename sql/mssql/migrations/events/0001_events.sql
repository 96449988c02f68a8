-- The truth: one row for each event. DateTime is in UTC.
-- The binary collation keeps "Login" and "login" apart, whatever the database's own is.
CREATE TABLE dbo.TimedEvent (
    Event    nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Host     nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL
             CONSTRAINT DF_TimedEvent_Host DEFAULT N'-',
    DateTime datetime2(6) NOT NULL,
    Value    float NULL,
    Tags     nvarchar(max) COLLATE Latin1_General_100_BIN2 NULL,
    YYYY AS CAST(DATEPART(year, DateTime) AS smallint) PERSISTED NOT NULL,
    MM   AS CAST(DATEPART(month, DateTime) AS tinyint) PERSISTED NOT NULL,
    DD   AS CAST(DATEPART(day, DateTime) AS tinyint) PERSISTED NOT NULL,
    HH   AS CAST(DATEPART(hour, DateTime) AS tinyint) PERSISTED NOT NULL,
    NN   AS CAST(DATEPART(minute, DateTime) AS tinyint) PERSISTED NOT NULL,
    SS   AS CAST(DATEPART(second, DateTime) AS tinyint) PERSISTED NOT NULL,
    -- Sunday is 1. DATEPART(weekday) follows SET DATEFIRST, so it could not be persisted.
    DW   AS CAST(DATEDIFF(day, CONVERT(date, '18991231', 112), DateTime) % 7 + 1 AS tinyint)
         PERSISTED NOT NULL,
    CONSTRAINT CK_TimedEvent_DateTime
        CHECK (DateTime >= CONVERT(datetime2(6), '19000101', 112)
           AND DateTime < CONVERT(datetime2(6), '22000101', 112)),
    CONSTRAINT CK_TimedEvent_Tags CHECK (Tags IS NULL OR ISJSON(Tags) = 1)
);
GO
CREATE CLUSTERED INDEX IX_TimedEvent ON dbo.TimedEvent (YYYY, MM, DD, HH, NN, SS);
GO
-- A batch of over 5,000 events would otherwise lock out every other writer until its commit.
ALTER TABLE dbo.TimedEvent SET (LOCK_ESCALATION = DISABLE);
GO
-- The answers given under idempotency keys, and a mark for each commit. Null never expires.
CREATE TABLE timebuckets.Receipt (
    KeyDigest   binary(16) NOT NULL CONSTRAINT PK_Receipt PRIMARY KEY NONCLUSTERED,
    Fingerprint binary(16) NOT NULL,
    Answer      nvarchar(max) NOT NULL,
    Expires     datetime2(6) NULL
);
GO
CREATE CLUSTERED INDEX IX_Receipt_Expires ON timebuckets.Receipt (Expires);
GO
-- The pairs that the service has stored, so that their limit needs no scan of TimedEvent.
CREATE TABLE timebuckets.Series (
    Host  nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    CONSTRAINT PK_Series PRIMARY KEY CLUSTERED (Host, Event) WITH (IGNORE_DUP_KEY = ON)
);
GO
-- Each backfill has copied its table's rows before Reached, in microseconds since 1970.
CREATE TABLE timebuckets.Backfill (
    Digest  char(64) NOT NULL CONSTRAINT PK_Backfill PRIMARY KEY CLUSTERED,
    Source  nvarchar(max) NOT NULL,
    Reached bigint NOT NULL,
    Copied  bigint NOT NULL
);
