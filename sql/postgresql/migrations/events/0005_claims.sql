-- For a store that has no transactions, and uses this one as its control store: its commits that
-- have not ended, and the turn to mend its summaries. A claim that is not renewed lapses.
CREATE TABLE timebuckets.Claim (
    Id      varchar(100) COLLATE "C" NOT NULL CONSTRAINT PK_Claim PRIMARY KEY,
    Holder  varchar(100) COLLATE "C" NOT NULL,
    Expires timestamp(6) NOT NULL,
    JSON    text NOT NULL
);
