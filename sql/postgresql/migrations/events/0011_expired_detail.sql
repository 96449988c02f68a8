-- The bins of expired values, and the count in each: two lists of integers with commas between.
-- Both are null where no event has a value, or the bins were not kept.
ALTER TABLE timebuckets.ExpiredSummary ADD Bins text NULL, ADD Counts text NULL;

-- The same expired events again, for one tag. TagValue is null for those without it.
CREATE TABLE timebuckets.ExpiredTagSummary (
    Slot      int NOT NULL,
    Host      varchar(255) COLLATE "C" NOT NULL,
    Event     varchar(128) COLLATE "C" NOT NULL,
    Tag       varchar(64) COLLATE "C" NOT NULL,
    TagValue  text NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     double precision NOT NULL,
    Smallest  double precision NULL,
    Largest   double precision NULL,
    FirstTime timestamp(6) NOT NULL,
    LastTime  timestamp(6) NOT NULL
);
CREATE INDEX IX_ExpiredTagSummary ON timebuckets.ExpiredTagSummary (Slot);
ALTER TABLE timebuckets.ExpiredTagSummary REPLICA IDENTITY FULL;
