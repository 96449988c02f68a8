-- No insert may still be running the former trigger once this has committed.
LOCK TABLE public.TimedEvent IN SHARE ROW EXCLUSIVE MODE;

-- Each inserting statement appends its values here, for each series and quarter hour. Putting them
-- into bins is left to compaction, so that no writer waits for it.
CREATE TABLE timebuckets.PendingValues (
    Slot      integer NOT NULL,
    Valued    integer NOT NULL,
    Host      varchar(255) COLLATE "C" NOT NULL,
    Event     varchar(128) COLLATE "C" NOT NULL,
    ValueList double precision[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, toast_tuple_target = 8160);
ALTER TABLE timebuckets.PendingValues ALTER ValueList SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;

-- The bins of the values and the count in each, as in ExpiredSummary. A series may have several rows
-- for one slot. A row that fits a page is not compressed, which would take longer than writing it.
CREATE TABLE timebuckets.HourBins (
    Slot   integer NOT NULL,
    Host   varchar(255) COLLATE "C" NOT NULL,
    Event  varchar(128) COLLATE "C" NOT NULL,
    Bins   text NOT NULL,
    Counts text NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE TABLE timebuckets.DayBins (LIKE timebuckets.HourBins) WITH (toast_tuple_target = 8160);
CREATE INDEX IX_HourBins ON timebuckets.HourBins (Slot);
CREATE INDEX IX_DayBins ON timebuckets.DayBins (Slot);
ALTER TABLE timebuckets.HourBins REPLICA IDENTITY FULL;
ALTER TABLE timebuckets.DayBins REPLICA IDENTITY FULL;

-- Totals like those of QuarterHourSummary, for recent times only.
CREATE TABLE timebuckets.MinuteSummary (
    HH        smallint,
    Slot      bigint,
    Host      varchar(255) COLLATE "C",
    Event     varchar(128) COLLATE "C",
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     double precision NOT NULL,
    Smallest  double precision,
    Largest   double precision,
    FirstTime timestamp(6) NOT NULL,
    LastTime  timestamp(6) NOT NULL,
    PRIMARY KEY (HH, Slot, Host, Event)
);
CREATE TABLE timebuckets.FiveSecondSummary (LIKE timebuckets.MinuteSummary INCLUDING INDEXES);
CREATE TABLE timebuckets.SecondSummary (LIKE timebuckets.MinuteSummary INCLUDING INDEXES);

-- Each recent tier holds the events from its start on. A start is a whole quarter hour, and only
-- ever moves forward. No new tier is read until DetailsReady is 1.
ALTER TABLE timebuckets.KeptTiers
    ADD DetailsReady integer NOT NULL DEFAULT 1,
    ADD RecentReviewed timestamp NOT NULL DEFAULT '1900-01-01',
    ADD MinuteStart timestamp,
    ADD FiveSecondStart timestamp,
    ADD SecondStart timestamp;
UPDATE timebuckets.KeptTiers
SET MinuteStart = ThisHour - INTERVAL '8 days', FiveSecondStart = ThisHour - INTERVAL '7 hours',
    SecondStart = ThisHour - INTERVAL '2 hours'
FROM date_trunc('hour', now() AT TIME ZONE 'UTC') AS ThisHour;

-- A rebuild fills the new tiers in the background. The other tiers stay in use meanwhile.
UPDATE timebuckets.KeptTiers
SET DetailsReady = 0, NextSlot = (DATE '1900-01-01' - DATE '0001-01-01') * 24
WHERE EXISTS (SELECT 1 FROM public.TimedEvent) OR EXISTS (SELECT 1 FROM timebuckets.ExpiredSummary)
   OR EXISTS (SELECT 1 FROM timebuckets.PendingSummary);

-- A service of an earlier release that is still running would compact without the new tiers, and
-- so lose their events. It counts only Steps, and this check stops it. Its answers stay exact.
ALTER TABLE timebuckets.SummaryLock ADD DetailSteps bigint;
UPDATE timebuckets.SummaryLock SET DetailSteps = Steps;
ALTER TABLE timebuckets.SummaryLock ADD CONSTRAINT Upgrade_this_service CHECK (DetailSteps = Steps);

-- A session keeps the plan of its first insert, however small, so sorting is ruled out.
CREATE OR REPLACE FUNCTION timebuckets.NoteInserted() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_sort = off AS $$
DECLARE
    minute_start timestamp;
    five_second_start timestamp;
    second_start timestamp;
BEGIN
    -- So many values could outgrow an array. Their hours are summarized again instead.
    IF EXISTS (SELECT FROM inserted OFFSET 10000000) THEN
        INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot)
        SELECT (DateTime::date - DATE '0001-01-01') * 24 + min(HH),
               (DateTime::date - DATE '0001-01-01') * 24 + max(HH) + 1
        FROM inserted
        GROUP BY DateTime::date;
        RETURN NULL;
    END IF;

    -- A row of PendingSummary lies within one slot of every tier that holds its time. A snapshot
    -- from before this migration sees no starts, and then every row lies within a second.
    SELECT MinuteStart, FiveSecondStart, SecondStart INTO minute_start, five_second_start, second_start
    FROM timebuckets.KeptTiers;

    WITH Grouped AS (
        SELECT (DateTime::date - DATE '0001-01-01') * 96 + HH * 4 + NN / 15 AS Slot, Host, Event,
               count(*) AS Events, count(Value) AS Valued,
               sum(CASE WHEN abs(Value) < 1e280 THEN Value ELSE 0 END) AS Total,
               min(Value) AS Smallest, max(Value) AS Largest,
               min(DateTime) AS FirstTime, max(DateTime) AS LastTime,
               array_agg(Value) FILTER (WHERE Value IS NOT NULL) AS ValueList
        FROM inserted
        GROUP BY 1, 2, 3,
                 CASE WHEN second_start IS NULL OR DateTime >= second_start THEN NN * 60 + SS
                      WHEN DateTime >= five_second_start THEN NN * 60 + SS / 5 * 5
                      WHEN DateTime >= minute_start THEN NN * 60 END
    ), Listed AS (
        INSERT INTO timebuckets.PendingValues (Slot, Valued, Host, Event, ValueList)
        SELECT Slot, Valued, Host, Event, ValueList FROM Grouped WHERE Valued > 0
    )
    INSERT INTO timebuckets.PendingSummary
        (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
    SELECT Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime
    FROM Grouped;

    INSERT INTO timebuckets.PendingTag (Slot, Tag, FirstTime, LastTime)
    SELECT (DateTime::date - DATE '0001-01-01') * 24 + HH, pair.key, min(DateTime), max(DateTime)
    FROM inserted CROSS JOIN jsonb_each_text(Tags) AS pair
    WHERE Tags IS NOT NULL AND pair.value IS NOT NULL AND length(pair.key) <= 64
    GROUP BY 1, 2;
    RETURN NULL;
END $$;
