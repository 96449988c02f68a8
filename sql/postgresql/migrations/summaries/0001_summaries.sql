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

-- For each series and day, Qn counts the events of its first n quarter hours. The count between any
-- two is a subtraction, so a graph in any time zone reads one row a day.
CREATE TABLE timebuckets.DayProfile (
    Slot  integer,
    Host  varchar(255) COLLATE "C",
    Event varchar(128) COLLATE "C",
    Q1 bigint,  Q2 bigint,  Q3 bigint,  Q4 bigint,  Q5 bigint,  Q6 bigint,  Q7 bigint,  Q8 bigint,
    Q9 bigint,  Q10 bigint, Q11 bigint, Q12 bigint, Q13 bigint, Q14 bigint, Q15 bigint, Q16 bigint,
    Q17 bigint, Q18 bigint, Q19 bigint, Q20 bigint, Q21 bigint, Q22 bigint, Q23 bigint, Q24 bigint,
    Q25 bigint, Q26 bigint, Q27 bigint, Q28 bigint, Q29 bigint, Q30 bigint, Q31 bigint, Q32 bigint,
    Q33 bigint, Q34 bigint, Q35 bigint, Q36 bigint, Q37 bigint, Q38 bigint, Q39 bigint, Q40 bigint,
    Q41 bigint, Q42 bigint, Q43 bigint, Q44 bigint, Q45 bigint, Q46 bigint, Q47 bigint, Q48 bigint,
    Q49 bigint, Q50 bigint, Q51 bigint, Q52 bigint, Q53 bigint, Q54 bigint, Q55 bigint, Q56 bigint,
    Q57 bigint, Q58 bigint, Q59 bigint, Q60 bigint, Q61 bigint, Q62 bigint, Q63 bigint, Q64 bigint,
    Q65 bigint, Q66 bigint, Q67 bigint, Q68 bigint, Q69 bigint, Q70 bigint, Q71 bigint, Q72 bigint,
    Q73 bigint, Q74 bigint, Q75 bigint, Q76 bigint, Q77 bigint, Q78 bigint, Q79 bigint, Q80 bigint,
    Q81 bigint, Q82 bigint, Q83 bigint, Q84 bigint, Q85 bigint, Q86 bigint, Q87 bigint, Q88 bigint,
    Q89 bigint, Q90 bigint, Q91 bigint, Q92 bigint, Q93 bigint, Q94 bigint, Q95 bigint, Q96 bigint,
    PRIMARY KEY (Slot, Host, Event)
);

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

ALTER TABLE timebuckets.StaleSpan REPLICA IDENTITY FULL;
ALTER TABLE timebuckets.SummaryLock REPLICA IDENTITY FULL;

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
