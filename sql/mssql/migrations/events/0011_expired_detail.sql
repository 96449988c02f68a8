-- The bins of expired values, and the count in each: two lists of integers with commas between.
-- Both are null where no event has a value, or the bins were not kept.
ALTER TABLE timebuckets.ExpiredSummary ADD Bins varchar(max) NULL, Counts varchar(max) NULL;
GO
-- The same expired events again, for one tag. TagValue is null for those without it.
CREATE TABLE timebuckets.ExpiredTagSummary (
    Slot      int NOT NULL,
    Host      nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Event     nvarchar(128) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Tag       nvarchar(64) COLLATE Latin1_General_100_BIN2 NOT NULL,
    TagValue  nvarchar(4000) COLLATE Latin1_General_100_BIN2 NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     float NOT NULL,
    Smallest  float NULL,
    Largest   float NULL,
    FirstTime datetime2(6) NOT NULL,
    LastTime  datetime2(6) NOT NULL
);
GO
CREATE CLUSTERED INDEX IX_ExpiredTagSummary ON timebuckets.ExpiredTagSummary (Slot);
