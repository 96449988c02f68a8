-- What is left of expired events: totals, in any number of rows for each series and quarter hour.
-- Nothing else holds them. Slot counts quarter hours since 0001-01-01 UTC.
CREATE TABLE timebuckets.ExpiredSummary (
    Slot      int NOT NULL,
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
CREATE CLUSTERED INDEX IX_ExpiredSummary ON timebuckets.ExpiredSummary (Slot);
GO
CREATE TABLE timebuckets.AccessKey (
    Id      nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_AccessKey PRIMARY KEY,
    Version bigint NOT NULL,
    Revoked datetime2(6) NULL,
    JSON    nvarchar(max) NOT NULL
);
GO
-- The columns and constraints of users' own document types, by which another store can make them.
CREATE TABLE timebuckets.DocumentType (
    TableName nvarchar(50) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_DocumentType PRIMARY KEY,
    Layout    nvarchar(max) NOT NULL
);
