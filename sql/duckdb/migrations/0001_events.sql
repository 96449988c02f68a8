-- The truth: one row for each event. DateTime is in UTC.
CREATE TABLE TimedEvent (
    Event    VARCHAR NOT NULL,
    Host     VARCHAR NOT NULL DEFAULT '-',
    DateTime TIMESTAMP NOT NULL CHECK (DateTime >= '1900-01-01' AND DateTime < '2200-01-01'),
    Value    DOUBLE,
    Tags     MAP(VARCHAR, VARCHAR),
    -- Internal: the commit that stored the row. The default marks a row from another writer;
    -- it is above every watermark, so the row counts at once, and is numbered at the next start.
    Batch    BIGINT NOT NULL DEFAULT 9223372036854775807,
    YYYY     SMALLINT GENERATED ALWAYS AS (year(DateTime)),
    MM       TINYINT GENERATED ALWAYS AS (month(DateTime)),
    DD       TINYINT GENERATED ALWAYS AS (day(DateTime)),
    HH       TINYINT GENERATED ALWAYS AS (hour(DateTime)),
    NN       TINYINT GENERATED ALWAYS AS (minute(DateTime)),
    SS       TINYINT GENERATED ALWAYS AS (second(DateTime)),
    DW       TINYINT GENERATED ALWAYS AS (dayofweek(DateTime) + 1)  -- Sunday is 1
);

-- The answers given under idempotency keys. There is one writer, which looks before it inserts;
-- a primary key would hold all keys in memory and make checkpoints ten times slower.
CREATE TABLE Receipt (
    KeyDigest   BLOB NOT NULL,
    Fingerprint BLOB NOT NULL,
    Answer      VARCHAR NOT NULL,
    Expires     TIMESTAMP  -- null: never
);
