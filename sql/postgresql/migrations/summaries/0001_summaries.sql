-- Each inserting statement appends its own totals here, so writers never contend. Slot counts
-- quarter hours since 0001-01-01 UTC. Valued counts the events that have a value. Total leaves out
-- values from 1e280 up, since an overflow would fail the writer's statement.
CREATE TABLE timebuckets.PendingSummary (
    Slot      integer NOT NULL,
    Host      varchar(255) COLLATE "C" NOT NULL,
    Event     varchar(128) COLLATE "C" NOT NULL,
    Events    bigint NOT NULL,
    Valued    bigint NOT NULL,
    Total     double precision NOT NULL,
    Smallest  double precision,
    Largest   double precision,
    FirstTime timestamp(6) NOT NULL,
    LastTime  timestamp(6) NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

-- Compaction folds those into these. Slot counts the tier's own widths, and HH is the hour in which
-- it starts; HH leads the key so that some hours of every day can be sought.
CREATE TABLE timebuckets.QuarterHourSummary (
    HH smallint CHECK (HH = Slot / 4 % 24),
    LIKE timebuckets.PendingSummary,
    PRIMARY KEY (HH, Slot, Host, Event)
);
CREATE TABLE timebuckets.HourSummary (
    HH smallint CHECK (HH = Slot % 24),
    LIKE timebuckets.PendingSummary,
    PRIMARY KEY (HH, Slot, Host, Event)
);
CREATE TABLE timebuckets.DaySummary (
    HH smallint CHECK (HH = 0),
    LIKE timebuckets.PendingSummary,
    PRIMARY KEY (HH, Slot, Host, Event)
);
ALTER TABLE timebuckets.PendingSummary ADD Id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;

-- The tag names of each hour, likewise.
CREATE TABLE timebuckets.TagSummary (
    Slot      integer,
    Tag       varchar(64) COLLATE "C",
    FirstTime timestamp(6) NOT NULL,
    LastTime  timestamp(6) NOT NULL,
    PRIMARY KEY (Slot, Tag)
);
CREATE TABLE timebuckets.PendingTag (
    Id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    LIKE timebuckets.TagSummary
);

-- The hours from StartSlot up to EndSlot have had updates or deletes. Queries read them from
-- TimedEvent until they are summarized again.
CREATE TABLE timebuckets.StaleSpan (
    StartSlot integer NOT NULL,
    EndSlot   integer NOT NULL
);
CREATE INDEX IX_StaleSpan ON timebuckets.StaleSpan (StartSlot);

-- Compaction begins by updating this row, so of two that overlap, one fails and starts again.
CREATE TABLE timebuckets.SummaryLock (Steps bigint NOT NULL);
INSERT INTO timebuckets.SummaryLock (Steps) VALUES (0);

-- The triggers run as their owner, so a writer needs rights on TimedEvent alone.
CREATE FUNCTION timebuckets.NoteInserted() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    INSERT INTO timebuckets.PendingSummary
        (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
    SELECT (DateTime::date - DATE '0001-01-01') * 96 + HH * 4 + NN / 15,
           Host, Event, count(*), count(Value),
           sum(CASE WHEN abs(Value) < 1e280 THEN Value ELSE 0 END),
           min(Value), max(Value), min(DateTime), max(DateTime)
    FROM inserted
    GROUP BY 1, 2, 3;

    INSERT INTO timebuckets.PendingTag (Slot, Tag, FirstTime, LastTime)
    SELECT (DateTime::date - DATE '0001-01-01') * 24 + HH, pair.key, min(DateTime), max(DateTime)
    FROM inserted CROSS JOIN jsonb_each_text(Tags) AS pair
    WHERE Tags IS NOT NULL AND pair.value IS NOT NULL AND length(pair.key) <= 64
    GROUP BY 1, 2;
    RETURN NULL;
END $$;

CREATE FUNCTION timebuckets.NoteChanged() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot)
    SELECT (DateTime::date - DATE '0001-01-01') * 24 + min(HH),
           (DateTime::date - DATE '0001-01-01') * 24 + max(HH) + 1
    FROM changed
    GROUP BY DateTime::date;
    RETURN NULL;
END $$;

CREATE FUNCTION timebuckets.NoteTruncated() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot)
    VALUES ((DATE '1900-01-01' - DATE '0001-01-01') * 24, (DATE '2200-01-01' - DATE '0001-01-01') * 24);
    RETURN NULL;
END $$;

CREATE TRIGGER TimedEvent_Inserted AFTER INSERT ON public.TimedEvent
    REFERENCING NEW TABLE AS inserted FOR EACH STATEMENT EXECUTE FUNCTION timebuckets.NoteInserted();
CREATE TRIGGER TimedEvent_UpdatedFrom AFTER UPDATE ON public.TimedEvent
    REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION timebuckets.NoteChanged();
CREATE TRIGGER TimedEvent_UpdatedTo AFTER UPDATE ON public.TimedEvent
    REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION timebuckets.NoteChanged();
CREATE TRIGGER TimedEvent_Deleted AFTER DELETE ON public.TimedEvent
    REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION timebuckets.NoteChanged();
CREATE TRIGGER TimedEvent_Truncated AFTER TRUNCATE ON public.TimedEvent
    FOR EACH STATEMENT EXECUTE FUNCTION timebuckets.NoteTruncated();

-- The events that are here already have no summaries yet.
INSERT INTO timebuckets.StaleSpan (StartSlot, EndSlot)
SELECT (DATE '1900-01-01' - DATE '0001-01-01') * 24, (DATE '2200-01-01' - DATE '0001-01-01') * 24
WHERE EXISTS (SELECT 1 FROM public.TimedEvent);
