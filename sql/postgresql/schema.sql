-- What surrounds the migrations.

-- name: session_settings
-- An acknowledgement means on disk, whatever the server's default. Compiling a query to machine
-- code takes longer than a whole graph should.
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
SET jit = off;
SET work_mem = '32MB';
SET standard_conforming_strings = on;

-- name: script_preamble
\set ON_ERROR_STOP on

-- name: lock_schema
SELECT 1 FROM pg_advisory_xact_lock(hashtext('timebuckets.migrate'));
-- DDL that queues behind a long transaction would hold up everyone behind it.
SET LOCAL lock_timeout = '2s';

-- name: find_tables
-- Not to_regclass: its cache may be from before the lock was granted.
SELECT (SELECT count(*) FROM pg_tables WHERE schemaname = 'timebuckets' AND tablename = 'schemajournal'),
       (SELECT count(*) FROM pg_tables WHERE schemaname = 'public' AND tablename = 'timedevent');

-- name: create_journal
DO $$ BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE 'names may be any Unicode, so create the database with ENCODING UTF8';
    END IF;
END $$;
CREATE SCHEMA IF NOT EXISTS timebuckets;
CREATE TABLE timebuckets.SchemaJournal (
    Track   varchar(20),
    Version integer,
    Name    varchar(100) NOT NULL,
    Applied timestamp(0) NOT NULL DEFAULT (now() AT TIME ZONE 'UTC'),
    PRIMARY KEY (Track, Version)
);

-- name: prepare_summaries
-- Nothing: snapshots are always available.

-- name: drop_summaries
DROP FUNCTION timebuckets.NoteInserted, timebuckets.NoteChanged, timebuckets.NoteTruncated,
              timebuckets.NoteReplicated CASCADE;
DROP TABLE timebuckets.QuarterHourSummary, timebuckets.HourSummary, timebuckets.DaySummary,
           timebuckets.TagSummary, timebuckets.PendingSummary, timebuckets.PendingTag,
           timebuckets.DayProfile, timebuckets.StaleSpan, timebuckets.SummaryLock,
           timebuckets.KeptTiers;
DROP TABLE IF EXISTS timebuckets.PendingValues, timebuckets.HourBins, timebuckets.DayBins,
           timebuckets.MinuteSummary, timebuckets.FiveSecondSummary, timebuckets.SecondSummary;
DELETE FROM timebuckets.SchemaJournal WHERE Track = 'summaries';
