-- The highest number given out for each kind of id. A process takes 20 at a time.
CREATE TABLE KeyAllocation (
    Prefix    VARCHAR NOT NULL CONSTRAINT PK_KeyAllocation PRIMARY KEY,
    Allocated bigint NOT NULL
);

-- The migrations of users' own document types.
CREATE TABLE AppliedStep (
    Application VARCHAR NOT NULL,
    Step        int NOT NULL,
    Applied     TIMESTAMP NOT NULL,
    CONSTRAINT PK_AppliedStep PRIMARY KEY (Application, Step)
);

CREATE TABLE Report (
    Id      VARCHAR NOT NULL CONSTRAINT PK_Report PRIMARY KEY,
    Version bigint NOT NULL,
    Name    VARCHAR NOT NULL CONSTRAINT UQ_Report_1 UNIQUE,
    JSON    VARCHAR NOT NULL
);

CREATE TABLE Alert (
    Id      VARCHAR NOT NULL CONSTRAINT PK_Alert PRIMARY KEY,
    Version bigint NOT NULL,
    Name    VARCHAR NOT NULL CONSTRAINT UQ_Alert_1 UNIQUE,
    JSON    VARCHAR NOT NULL
);

CREATE TABLE AlertState (
    Id      VARCHAR NOT NULL CONSTRAINT PK_AlertState PRIMARY KEY,
    Version bigint NOT NULL,
    Alerts  VARCHAR NOT NULL,
    JSON    VARCHAR NOT NULL
);

-- Related lists ids as |a|b|. With millions of entries, LIKE would be too slow to find them.
CREATE SEQUENCE AuditIds;
CREATE TABLE AuditEntry (
    Id       bigint NOT NULL DEFAULT nextval('AuditIds'),
    Occurred TIMESTAMP NOT NULL,
    Actor    VARCHAR NOT NULL,
    Action   varchar(10) NOT NULL,
    Related  VARCHAR NOT NULL,
    JSON     VARCHAR NOT NULL
);

CREATE TABLE AuditRelation (
    RelatedId VARCHAR NOT NULL,
    AuditId   bigint NOT NULL
);

CREATE INDEX IX_AuditEntry ON AuditEntry (Id);
CREATE INDEX IX_AuditRelation ON AuditRelation (RelatedId);

-- in_process is 0 for pending, 1 for running, 2 for done and 3 for failed. It leads the key, so
-- finished rows never lie in a claim's way. queued_date is when the row was added or last ended.
CREATE SEQUENCE JobIds;
CREATE TABLE Job (
    id              bigint NOT NULL DEFAULT nextval('JobIds'),
    in_process      tinyint NOT NULL DEFAULT 0,
    kind            VARCHAR NOT NULL,
    job_key         VARCHAR NOT NULL,
    payload         VARCHAR NOT NULL,
    attempts        int NOT NULL DEFAULT 0,
    max_attempts    int NOT NULL,
    backoff_seconds double precision NOT NULL,
    every_seconds   double precision NULL,  -- for a reusable row
    queued_date     TIMESTAMP NOT NULL,
    due_date        TIMESTAMP NOT NULL,
    start_date      TIMESTAMP NULL,
    end_date        TIMESTAMP NULL,
    lease           bigint NULL,
    lease_date      TIMESTAMP NULL,
    error           VARCHAR NULL,
    duration_milliseconds bigint GENERATED ALWAYS AS (date_sub('millisecond', start_date, end_date)),
    CONSTRAINT PK_Job PRIMARY KEY (in_process, id),
    CONSTRAINT UQ_Job_Key UNIQUE (kind, job_key)
);
