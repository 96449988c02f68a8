-- The bins of an expired row's values, rising, and how many values each holds. Rows that expired
-- before this have none. HasBins says so without a read of the lists.
ALTER TABLE ExpiredSummary ADD Bins INTEGER[];
ALTER TABLE ExpiredSummary ADD Counts BIGINT[];
ALTER TABLE ExpiredSummary ADD HasBins BOOLEAN DEFAULT false;

-- The events of ExpiredSummary again, for each tag that was summarized when they expired.
CREATE TABLE ExpiredTagSummary (
    Slot      INTEGER NOT NULL,
    Host      VARCHAR NOT NULL,
    Event     VARCHAR NOT NULL,
    Tag       VARCHAR NOT NULL,
    TagValue  VARCHAR,  -- null: the events without the tag
    Events    BIGINT NOT NULL,
    Valued    BIGINT NOT NULL,
    Total     DOUBLE NOT NULL,
    Smallest  DOUBLE,
    Largest   DOUBLE,
    FirstTime TIMESTAMP NOT NULL,
    LastTime  TIMESTAMP NOT NULL
);

-- Each set of summaries also has two tiers for recent times, which hold its events from these
-- microseconds on. A tier's table is made when it first gets such a time.
ALTER TABLE SummaryWatermark ADD MinutesFrom BIGINT;
ALTER TABLE SummaryWatermark ADD SecondsFrom BIGINT;
ALTER TABLE SummarizedTag ADD MinutesFrom BIGINT;
ALTER TABLE SummarizedTag ADD SecondsFrom BIGINT;

-- The set of summaries that has bins of values. Of days and hours, it has the first Tiers.
CREATE TABLE BinsWatermark (
    Batch       BIGINT NOT NULL,
    Tiers       INTEGER NOT NULL,
    MinutesFrom BIGINT,
    SecondsFrom BIGINT
);
INSERT INTO BinsWatermark SELECT 0, least(Tiers, 2), NULL, NULL FROM SummaryWatermark;

-- Any number of rows for each series and slot. Size is the length of the lists.
CREATE TABLE DayBins (
    Slot   BIGINT NOT NULL,
    Host   VARCHAR NOT NULL,
    Event  VARCHAR NOT NULL,
    Size   INTEGER NOT NULL,
    Bins   INTEGER[] NOT NULL,
    Counts BIGINT[] NOT NULL
);

CREATE TABLE HourBins (
    Slot   BIGINT NOT NULL,
    Host   VARCHAR NOT NULL,
    Event  VARCHAR NOT NULL,
    Size   INTEGER NOT NULL,
    Bins   INTEGER[] NOT NULL,
    Counts BIGINT[] NOT NULL
);

CREATE TABLE HostDayBins (
    Slot   BIGINT NOT NULL,
    Host   VARCHAR NOT NULL,
    Size   INTEGER NOT NULL,
    Bins   INTEGER[] NOT NULL,
    Counts BIGINT[] NOT NULL
);

CREATE TABLE HostMonthBins (
    Slot   BIGINT NOT NULL,  -- counts stretches of 32 days
    Host   VARCHAR NOT NULL,
    Size   INTEGER NOT NULL,
    Bins   INTEGER[] NOT NULL,
    Counts BIGINT[] NOT NULL
);

-- DaySummary with the events of each host merged. It may be worth its space where that is not.
CREATE TABLE HostDaySummary (
    Slot     INTEGER NOT NULL,
    HH       TINYINT NOT NULL,
    Host     VARCHAR NOT NULL,
    Events   BIGINT NOT NULL,
    Valued   BIGINT NOT NULL,
    Total    DOUBLE NOT NULL,
    Smallest DOUBLE,
    Largest  DOUBLE
);

INSERT INTO HostDaySummary
SELECT Slot, HH, Host, sum(Events), sum(Valued), sum(Total), min(Smallest), max(Largest)
FROM DaySummary GROUP BY ALL ORDER BY Slot;

ALTER TABLE SummaryWatermark ADD HasHostDays BOOLEAN;
UPDATE SummaryWatermark SET HasHostDays = Tiers > 0;
UPDATE TierReview SET Events = 0;
