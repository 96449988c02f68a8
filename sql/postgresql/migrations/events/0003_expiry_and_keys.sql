-- What is left of expired events: totals, in any number of rows for each series and quarter hour.
-- Nothing else holds them. Slot counts quarter hours since 0001-01-01 UTC.
CREATE TABLE timebuckets.ExpiredSummary (
    Slot      int NOT NULL,
    Host      varchar(255) COLLATE "C" NOT NULL,
    Event     varchar(128) COLLATE "C" NOT NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     double precision NOT NULL,
    Smallest  double precision NULL,
    Largest   double precision NULL,
    FirstTime timestamp(6) NOT NULL,
    LastTime  timestamp(6) NOT NULL
);
CREATE INDEX IX_ExpiredSummary ON timebuckets.ExpiredSummary (Slot);
ALTER TABLE timebuckets.ExpiredSummary REPLICA IDENTITY FULL;

CREATE TABLE timebuckets.AccessKey (
    Id      varchar(100) COLLATE "C" NOT NULL CONSTRAINT PK_AccessKey PRIMARY KEY,
    Version bigint NOT NULL,
    Revoked timestamp(6) NULL,
    JSON    text NOT NULL
);

-- The columns and constraints of users' own document types, by which another store can make them.
CREATE TABLE timebuckets.DocumentType (
    TableName varchar(50) COLLATE "C" NOT NULL CONSTRAINT PK_DocumentType PRIMARY KEY,
    Layout    text NOT NULL
);
