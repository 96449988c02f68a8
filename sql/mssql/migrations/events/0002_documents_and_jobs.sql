-- The highest number given out for each kind of id. A process takes 20 at a time.
CREATE TABLE timebuckets.KeyAllocation (
    Prefix    nvarchar(60) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_KeyAllocation PRIMARY KEY,
    Allocated bigint NOT NULL
);
GO
-- The migrations of users' own document types.
CREATE TABLE timebuckets.AppliedStep (
    Application nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Step        int NOT NULL,
    Applied     datetime2(6) NOT NULL,
    CONSTRAINT PK_AppliedStep PRIMARY KEY (Application, Step)
);
GO
CREATE TABLE timebuckets.Report (
    Id      nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_Report PRIMARY KEY,
    Version bigint NOT NULL,
    Name    nvarchar(200) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT UQ_Report_1 UNIQUE,
    JSON    nvarchar(max) NOT NULL
);
GO
CREATE TABLE timebuckets.Alert (
    Id      nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_Alert PRIMARY KEY,
    Version bigint NOT NULL,
    Name    nvarchar(200) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT UQ_Alert_1 UNIQUE,
    JSON    nvarchar(max) NOT NULL
);
GO
CREATE TABLE timebuckets.AlertState (
    Id      nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_AlertState PRIMARY KEY,
    Version bigint NOT NULL,
    Alerts  nvarchar(max) NOT NULL,
    JSON    nvarchar(max) NOT NULL
);
GO
-- Related lists ids as |a|b|. With millions of entries, LIKE would be too slow to find them.
CREATE TABLE timebuckets.AuditEntry (
    Id       bigint IDENTITY NOT NULL CONSTRAINT PK_AuditEntry PRIMARY KEY,
    Occurred datetime2(6) NOT NULL,
    Actor    nvarchar(200) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Action   varchar(10) NOT NULL,
    Related  nvarchar(max) NOT NULL,
    JSON     nvarchar(max) NOT NULL
);
GO
CREATE TABLE timebuckets.AuditRelation (
    RelatedId nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
    AuditId   bigint NOT NULL,
    CONSTRAINT PK_AuditRelation PRIMARY KEY (RelatedId, AuditId)
);
GO
CREATE TRIGGER timebuckets.AuditEntry_Inserted ON timebuckets.AuditEntry AFTER INSERT AS
BEGIN
    SET NOCOUNT ON;

    INSERT INTO timebuckets.AuditRelation (RelatedId, AuditId)
    SELECT DISTINCT part.value COLLATE Latin1_General_100_BIN2, entry.Id
    FROM inserted AS entry
    CROSS APPLY STRING_SPLIT(entry.Related, N'|') AS part
    WHERE DATALENGTH(part.value) > 0;
END;
GO
-- in_process is 0 for pending, 1 for running, 2 for done and 3 for failed. It leads the key, so
-- finished rows never lie in a claim's way. queued_date is when the row was added or last ended.
CREATE TABLE timebuckets.Job (
    id              bigint IDENTITY NOT NULL,
    in_process      tinyint NOT NULL CONSTRAINT DF_Job_in_process DEFAULT 0,
    kind            nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
    job_key         nvarchar(300) COLLATE Latin1_General_100_BIN2 NOT NULL,
    payload         nvarchar(max) NOT NULL,
    attempts        int NOT NULL CONSTRAINT DF_Job_attempts DEFAULT 0,
    max_attempts    int NOT NULL,
    backoff_seconds double precision NOT NULL,
    every_seconds   double precision NULL,  -- for a reusable row
    queued_date     datetime2(6) NOT NULL,
    due_date        datetime2(6) NOT NULL,
    start_date      datetime2(6) NULL,
    end_date        datetime2(6) NULL,
    lease           bigint NULL,
    lease_date      datetime2(6) NULL,
    error           nvarchar(max) NULL,
    duration_milliseconds AS DATEDIFF_BIG(millisecond, start_date, end_date),
    CONSTRAINT PK_Job PRIMARY KEY CLUSTERED (in_process, id),
    CONSTRAINT UQ_Job_Key UNIQUE (kind, job_key) WITH (IGNORE_DUP_KEY = ON)
);
GO
CREATE UNIQUE INDEX IX_Job_Id ON timebuckets.Job (id);
GO
CREATE INDEX IX_Job_Turn ON timebuckets.Job (in_process, queued_date, id) INCLUDE (due_date, kind);
GO
-- READPAST passes over row locks only. With page locks off, use REBUILD rather than REORGANIZE.
ALTER INDEX ALL ON timebuckets.Job SET (ALLOW_PAGE_LOCKS = OFF);
GO
ALTER TABLE timebuckets.Job SET (LOCK_ESCALATION = DISABLE);
