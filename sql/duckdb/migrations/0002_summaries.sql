-- Every summary covers exactly the events whose Batch is at most this.
CREATE TABLE SummaryWatermark (Batch BIGINT NOT NULL);
INSERT INTO SummaryWatermark VALUES (0);

-- Totals for each series and slot. Slot counts the tier's widths since 0001-01-01 UTC, and HH is
-- the UTC hour in which it starts. Valued counts the events that have a value.
CREATE TABLE QuarterHourSummary (
    Slot     INTEGER NOT NULL,
    HH       TINYINT NOT NULL,
    Host     VARCHAR NOT NULL,
    Event    VARCHAR NOT NULL,
    Events   BIGINT NOT NULL,
    Valued   BIGINT NOT NULL,
    Total    DOUBLE NOT NULL,
    Smallest DOUBLE,
    Largest  DOUBLE
);

CREATE TABLE HourSummary (
    Slot     INTEGER NOT NULL,
    HH       TINYINT NOT NULL,
    Host     VARCHAR NOT NULL,
    Event    VARCHAR NOT NULL,
    Events   BIGINT NOT NULL,
    Valued   BIGINT NOT NULL,
    Total    DOUBLE NOT NULL,
    Smallest DOUBLE,
    Largest  DOUBLE
);

CREATE TABLE DaySummary (
    Slot     INTEGER NOT NULL,
    HH       TINYINT NOT NULL,
    Host     VARCHAR NOT NULL,
    Event    VARCHAR NOT NULL,
    Events   BIGINT NOT NULL,
    Valued   BIGINT NOT NULL,
    Total    DOUBLE NOT NULL,
    Smallest DOUBLE,
    Largest  DOUBLE
);

CREATE TABLE SeriesSummary (
    Host      VARCHAR NOT NULL,
    Event     VARCHAR NOT NULL,
    FirstTime TIMESTAMP NOT NULL,
    LastTime  TIMESTAMP NOT NULL
);

CREATE TABLE TagSummary (
    Tag       VARCHAR NOT NULL,
    FirstTime TIMESTAMP NOT NULL,
    LastTime  TIMESTAMP NOT NULL
);
