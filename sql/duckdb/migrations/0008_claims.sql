-- For a store that has no transactions, and uses this one as its control store: its commits that
-- have not ended, and the turn to mend its summaries. A claim that is not renewed lapses.
CREATE TABLE Claim (
    Id      VARCHAR NOT NULL CONSTRAINT PK_Claim PRIMARY KEY,
    Holder  VARCHAR NOT NULL,
    Expires TIMESTAMP NOT NULL,
    JSON    VARCHAR NOT NULL
);
