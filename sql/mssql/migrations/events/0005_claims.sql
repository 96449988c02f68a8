-- For a store that has no transactions, and uses this one as its control store: its commits that
-- have not ended, and the turn to mend its summaries. A claim that is not renewed lapses.
CREATE TABLE timebuckets.Claim (
    Id      nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT PK_Claim PRIMARY KEY,
    Holder  nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
    Expires datetime2(6) NOT NULL,
    JSON    nvarchar(max) NOT NULL
);
