-- What is left of expired events: totals, in any number of rows for each series and quarter hour.
-- Nothing else holds them. The summaries always cover all of these, whatever the watermark.
CREATE TABLE ExpiredSummary (
    Slot      INTEGER NOT NULL,
    Host      VARCHAR NOT NULL,
    Event     VARCHAR NOT NULL,
    Events    BIGINT NOT NULL,
    Valued    BIGINT NOT NULL,
    Total     DOUBLE NOT NULL,
    Smallest  DOUBLE,
    Largest   DOUBLE,
    FirstTime TIMESTAMP NOT NULL,
    LastTime  TIMESTAMP NOT NULL
);

CREATE TABLE AccessKey (
    Id      VARCHAR NOT NULL CONSTRAINT PK_AccessKey PRIMARY KEY,
    Version bigint NOT NULL,
    Revoked TIMESTAMP NULL,
    JSON    VARCHAR NOT NULL
);

-- The columns and constraints of users' own document types, by which another store can make them.
CREATE TABLE DocumentType (
    TableName VARCHAR NOT NULL CONSTRAINT PK_DocumentType PRIMARY KEY,
    Layout    VARCHAR NOT NULL
);
