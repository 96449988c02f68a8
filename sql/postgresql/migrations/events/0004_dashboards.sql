CREATE TABLE timebuckets.Dashboard (
    Id      varchar(100) COLLATE "C" NOT NULL CONSTRAINT PK_Dashboard PRIMARY KEY,
    Version bigint NOT NULL,
    Name    varchar(200) COLLATE "C" NOT NULL CONSTRAINT UQ_Dashboard_1 UNIQUE,
    JSON    text NOT NULL
);
