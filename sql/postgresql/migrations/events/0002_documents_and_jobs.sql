-- The highest number given out for each kind of id. A process takes 20 at a time.
CREATE TABLE timebuckets.KeyAllocation (
    Prefix    varchar(60) COLLATE "C" NOT NULL CONSTRAINT PK_KeyAllocation PRIMARY KEY,
    Allocated bigint NOT NULL
);

-- The migrations of users' own document types.
CREATE TABLE timebuckets.AppliedStep (
    Application varchar(100) COLLATE "C" NOT NULL,
    Step        int NOT NULL,
    Applied     timestamp(6) NOT NULL,
    CONSTRAINT PK_AppliedStep PRIMARY KEY (Application, Step)
);

CREATE TABLE timebuckets.Report (
    Id      varchar(100) COLLATE "C" NOT NULL CONSTRAINT PK_Report PRIMARY KEY,
    Version bigint NOT NULL,
    Name    varchar(200) COLLATE "C" NOT NULL CONSTRAINT UQ_Report_1 UNIQUE,
    JSON    text NOT NULL
);

CREATE TABLE timebuckets.Alert (
    Id      varchar(100) COLLATE "C" NOT NULL CONSTRAINT PK_Alert PRIMARY KEY,
    Version bigint NOT NULL,
    Name    varchar(200) COLLATE "C" NOT NULL CONSTRAINT UQ_Alert_1 UNIQUE,
    JSON    text NOT NULL
);

CREATE TABLE timebuckets.AlertState (
    Id      varchar(100) COLLATE "C" NOT NULL CONSTRAINT PK_AlertState PRIMARY KEY,
    Version bigint NOT NULL,
    Alerts  text NOT NULL,
    JSON    text NOT NULL
);

-- Related lists ids as |a|b|. With millions of entries, LIKE would be too slow to find them.
CREATE TABLE timebuckets.AuditEntry (
    Id       bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT PK_AuditEntry PRIMARY KEY,
    Occurred timestamp(6) NOT NULL,
    Actor    varchar(200) COLLATE "C" NOT NULL,
    Action   varchar(10) NOT NULL,
    Related  text NOT NULL,
    JSON     text NOT NULL
);

CREATE TABLE timebuckets.AuditRelation (
    RelatedId varchar(100) COLLATE "C" NOT NULL,
    AuditId   bigint NOT NULL,
    CONSTRAINT PK_AuditRelation PRIMARY KEY (RelatedId, AuditId)
);

CREATE FUNCTION timebuckets.RelateAudit() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO timebuckets.AuditRelation (RelatedId, AuditId)
    SELECT DISTINCT unnest(string_to_array(btrim(Related, '|'), '|')), Id FROM inserted;
    RETURN NULL;
END $$;

CREATE TRIGGER AuditEntry_Inserted AFTER INSERT ON timebuckets.AuditEntry
    REFERENCING NEW TABLE AS inserted FOR EACH STATEMENT EXECUTE FUNCTION timebuckets.RelateAudit();

-- in_process is 0 for pending, 1 for running, 2 for done and 3 for failed. It leads the key, so
-- finished rows never lie in a claim's way. queued_date is when the row was added or last ended.
CREATE TABLE timebuckets.Job (
    id              bigint GENERATED ALWAYS AS IDENTITY,
    in_process      smallint NOT NULL DEFAULT 0,
    kind            varchar(100) COLLATE "C" NOT NULL,
    job_key         varchar(300) COLLATE "C" NOT NULL,
    payload         text NOT NULL,
    attempts        int NOT NULL DEFAULT 0,
    max_attempts    int NOT NULL,
    backoff_seconds double precision NOT NULL,
    every_seconds   double precision NULL,  -- for a reusable row
    queued_date     timestamp(6) NOT NULL,
    due_date        timestamp(6) NOT NULL,
    start_date      timestamp(6) NULL,
    end_date        timestamp(6) NULL,
    lease           bigint NULL,
    lease_date      timestamp(6) NULL,
    error           text NULL,
    duration_milliseconds bigint GENERATED ALWAYS AS
        (floor(date_part('epoch', end_date - start_date) * 1000)) STORED,
    CONSTRAINT PK_Job PRIMARY KEY (in_process, id),
    CONSTRAINT UQ_Job_Key UNIQUE (kind, job_key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);

ALTER TABLE timebuckets.Job CLUSTER ON PK_Job;
CREATE INDEX IX_Job_Id ON timebuckets.Job (id);
CREATE INDEX IX_Job_Turn ON timebuckets.Job (queued_date, id) WHERE in_process = 0;
