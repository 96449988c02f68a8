-- What T-SQL has of its own for documents and jobs; ../control/portable.sql has the rest.

-- name: schema
timebuckets.

-- name: now
-- Cast as the columns round it, or a job could be due a moment after the time it was added.
CAST(SYSUTCDATETIME() AS datetime2(6))

-- name: later
-- In two steps, since DATEADD takes an int, which holds only 24 days of milliseconds.
DATEADD(millisecond, CAST(({seconds}) * 1000 AS bigint) % 1000, DATEADD(second, CAST({seconds} AS int), {now}))

-- name: changed
; SELECT 1 WHERE @@ROWCOUNT > 0

-- name: output
OUTPUT inserted.id

-- name: returning

-- name: unless_duplicate
-- Nothing: the index has IGNORE_DUP_KEY.

-- name: begin_serializable
SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;
SET LOCK_TIMEOUT -1;
BEGIN TRANSACTION;

-- name: type_text
nvarchar({length}) COLLATE Latin1_General_100_BIN2

-- name: type_long_text
nvarchar(max) COLLATE Latin1_General_100_BIN2

-- name: type_time
datetime2(6)

-- name: relate_all_audit

-- name: relate_audit
-- Nothing: a trigger does it.

-- name: document_columns
-- In a Turkish collation, the lower case of Id is not id.
SELECT LOWER(name COLLATE Latin1_General_100_BIN2) FROM sys.columns
WHERE object_id = OBJECT_ID(N'{schema_name}.{table}');

-- name: before_claim

-- name: claim_jobs
-- READPAST passes over what others are claiming. It needs READCOMMITTEDLOCK where the database has
-- READ_COMMITTED_SNAPSHOT on, and that may not stand beside ROWLOCK. Any other index
-- would mean a sort, and a lock on every job that is due.
DECLARE @lease bigint = ?;
WITH next_jobs AS (
    SELECT TOP ({take}) *
    FROM timebuckets.Job WITH (UPDLOCK, READPAST, READCOMMITTEDLOCK, INDEX (IX_Job_Turn))
    WHERE in_process = 0 AND due_date <= {now} AND kind IN ({kinds})
    ORDER BY queued_date, id
)
UPDATE next_jobs
SET in_process = 1, attempts = attempts + 1, start_date = {now}, end_date = NULL,
    lease = @lease, lease_date = {until}
OUTPUT {inserted_columns};
