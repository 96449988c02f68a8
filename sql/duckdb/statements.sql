-- name: create_journal
CREATE TABLE IF NOT EXISTS SchemaJournal (
    Version INTEGER PRIMARY KEY,
    Name    VARCHAR NOT NULL,
    Applied TIMESTAMP NOT NULL
);

-- name: has_journal
SELECT count(*) FROM duckdb_tables() WHERE table_name = 'SchemaJournal' AND schema_name = 'main';

-- name: schema_version
SELECT coalesce(max(Version), 0) FROM SchemaJournal;

-- name: record_migration
INSERT INTO SchemaJournal VALUES ($version, $name, make_timestamp($now::BIGINT));

-- name: database_name
SELECT current_database();

-- name: ping
SELECT count(*) FROM SummaryWatermark;

-- name: insert_events
INSERT INTO TimedEvent (Event, Host, DateTime, Value, Tags, Batch)
SELECT event, host, time, value, tags, {batch} FROM given {ending};

-- name: on_one_thread
-- Adds no row, but rules out the parallel insert, which copies and checks a small batch twice.
UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL WHERE random() > 1

-- name: insert_idempotency_records
INSERT INTO Receipt SELECT * FROM given;

-- name: count_batch
SELECT count(*) FROM TimedEvent WHERE Batch = $batch;

-- name: highest_batch
SELECT coalesce(max(Batch), $watermark) FROM TimedEvent WHERE Batch > $watermark;

-- name: newest_batch
SELECT coalesce(max(Batch), $watermark) FROM TimedEvent
WHERE Batch > $watermark AND Batch < 9223372036854775807;

-- name: number_foreign_rows
UPDATE TimedEvent SET Batch = $newest + 1 + rowid // $rows_per_batch
WHERE Batch = 9223372036854775807;

-- name: find_idempotency_records
SELECT KeyDigest, Fingerprint, Answer, epoch_us(Expires) FROM Receipt
WHERE KeyDigest IN (SELECT key FROM given)
  AND (Expires IS NULL OR Expires > make_timestamp({now}::BIGINT));

-- name: idempotency_keys
SELECT KeyDigest FROM Receipt;

-- name: expire_idempotency_records
DELETE FROM Receipt WHERE Expires <= make_timestamp($now::BIGINT);

-- name: watermark
SELECT Batch FROM SummaryWatermark;
