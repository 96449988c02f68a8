-- What DuckDB has of its own for documents and jobs; ../control/portable.sql has the rest.

-- name: schema

-- name: now
make_timestamp(epoch_us(now()))

-- name: later
({now} + to_microseconds(CAST(({seconds}) * 1e6 AS BIGINT)))

-- name: changed
RETURNING 1

-- name: output

-- name: returning
RETURNING id

-- name: unless_duplicate
ON CONFLICT (kind, job_key) DO NOTHING

-- name: text_parameter
?

-- name: lock_schema
-- Nothing: one process has the file, and it migrates in a lane of one.

-- name: type_text
VARCHAR

-- name: type_long_text
VARCHAR

-- name: type_time
TIMESTAMP

-- name: relate_audit
INSERT INTO AuditRelation SELECT unnest(string_split(trim(?, '|'), '|')), {id};

-- name: relate_all_audit
INSERT INTO AuditRelation SELECT unnest(string_split(trim(Related, '|'), '|')), Id FROM AuditEntry;

-- name: related_audit_ids
-- DuckDB uses an index only where its column has the one filter.
WITH related AS MATERIALIZED (SELECT AuditId FROM AuditRelation WHERE RelatedId = {text})
SELECT AuditId FROM related WHERE AuditId < {before} ORDER BY AuditId DESC LIMIT {take};

-- name: before_claim
-- Says when there is nothing to claim, which an idle worker then learns at a fraction of the cost.
SELECT 'nothing' WHERE NOT EXISTS (SELECT 1 FROM Job WHERE in_process = 0 AND due_date <= {now});

-- name: claim_jobs
-- The queue's transactions take turns here, so there is no lock to pass over.
UPDATE Job
SET in_process = 1, attempts = attempts + 1, start_date = {now}, end_date = NULL,
    lease = ?, lease_date = {until}
WHERE in_process = 0 AND id IN (
    SELECT id FROM Job WHERE in_process = 0 AND due_date <= {now} AND kind IN ({kinds})
    ORDER BY queued_date, id LIMIT {take}
)
RETURNING {columns};
