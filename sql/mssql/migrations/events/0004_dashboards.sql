CREATE TABLE timebuckets.Dashboard (
    Id      nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_Dashboard PRIMARY KEY,
    Version bigint NOT NULL,
    Name    nvarchar(200) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT UQ_Dashboard_1 UNIQUE,
    JSON    nvarchar(max) NOT NULL
);
