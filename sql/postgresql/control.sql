-- What PostgreSQL has of its own for documents and jobs; ../control/portable.sql has the rest.

-- name: schema
timebuckets.

-- name: now
(statement_timestamp() AT TIME ZONE 'UTC')

-- name: later
({now} + ({seconds}) * INTERVAL '1 second')

-- name: changed
RETURNING 1

-- name: output

-- name: returning
RETURNING id

-- name: unless_duplicate
ON CONFLICT (kind, job_key) DO NOTHING

-- name: begin_serializable
BEGIN ISOLATION LEVEL SERIALIZABLE;

-- name: type_text
varchar({length}) COLLATE "C"

-- name: type_long_text
text COLLATE "C"

-- name: type_time
timestamp(6)

-- name: relate_all_audit

-- name: relate_audit
-- Nothing: a trigger does it.

-- name: before_claim
-- With statistics from before a burst of jobs, the planner would sort them all for every claim.
SET LOCAL enable_sort = off;

-- name: claim_jobs
-- Only the inner query names the state, or the outer one might walk every pending job.
UPDATE timebuckets.Job
SET in_process = 1, attempts = attempts + 1, start_date = {now}, end_date = NULL,
    lease = ?, lease_date = {until}
WHERE id = ANY (ARRAY(
    SELECT id FROM timebuckets.Job
    WHERE in_process = 0 AND due_date <= {now} AND kind IN ({kinds})
    ORDER BY queued_date, id LIMIT {take} FOR UPDATE SKIP LOCKED
))
RETURNING {columns};
