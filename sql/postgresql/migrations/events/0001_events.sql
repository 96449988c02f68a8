-- The truth: one row for each event. DateTime is in UTC.
CREATE TABLE public.TimedEvent (
    Event    varchar(128) COLLATE "C" NOT NULL,
    Host     varchar(255) COLLATE "C" NOT NULL DEFAULT '-',
    DateTime timestamp(6) NOT NULL CHECK (DateTime >= '1900-01-01' AND DateTime < '2200-01-01'),
    Value    double precision CHECK (abs(Value) < 'Infinity'),  -- which refuses NaN too
    Tags     jsonb CHECK (jsonb_typeof(Tags) = 'object'),
    YYYY smallint NOT NULL GENERATED ALWAYS AS (date_part('year', DateTime)) STORED,
    MM   smallint NOT NULL GENERATED ALWAYS AS (date_part('month', DateTime)) STORED,
    DD   smallint NOT NULL GENERATED ALWAYS AS (date_part('day', DateTime)) STORED,
    HH   smallint NOT NULL GENERATED ALWAYS AS (date_part('hour', DateTime)) STORED,
    NN   smallint NOT NULL GENERATED ALWAYS AS (date_part('minute', DateTime)) STORED,
    SS   smallint NOT NULL GENERATED ALWAYS AS (floor(date_part('second', DateTime))) STORED,
    DW   smallint NOT NULL GENERATED ALWAYS AS (date_part('dow', DateTime) + 1) STORED  -- Sunday is 1
);

CREATE INDEX IX_TimedEvent ON public.TimedEvent (YYYY, MM, DD, HH, NN, SS);
-- Rows lie in the order of their arrival. After loading history out of order, CLUSTER sorts them.
ALTER TABLE public.TimedEvent CLUSTER ON IX_TimedEvent;
-- Under a publication, a table with no key could not otherwise be updated or deleted from.
ALTER TABLE public.TimedEvent REPLICA IDENTITY FULL;

-- The answers given under idempotency keys, and a mark for each commit. Null never expires.
CREATE TABLE timebuckets.Receipt (
    KeyDigest   bytea CONSTRAINT PK_Receipt PRIMARY KEY,
    Fingerprint bytea NOT NULL,
    Answer      text NOT NULL,
    Expires     timestamp(6)
);
CREATE INDEX IX_Receipt_Expires ON timebuckets.Receipt (Expires);

-- The pairs that the service has stored, so that their limit needs no scan of TimedEvent.
CREATE TABLE timebuckets.Series (
    Host  varchar(255) COLLATE "C",
    Event varchar(128) COLLATE "C",
    PRIMARY KEY (Host, Event)
);

-- Each backfill has copied its table's rows before Reached, in microseconds since 1970.
CREATE TABLE timebuckets.Backfill (
    Digest  char(64) PRIMARY KEY,
    Source  text NOT NULL,
    Reached bigint NOT NULL,
    Copied  bigint NOT NULL
);
