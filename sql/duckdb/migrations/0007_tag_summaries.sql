-- The tags that have summaries of their own: tables named like DaySummary_1, after the Id, with a
-- TagValue column. They cover exactly the events whose Batch is at most this row's.
CREATE TABLE SummarizedTag (Id INTEGER NOT NULL, Tag VARCHAR NOT NULL, Batch BIGINT NOT NULL);

-- The events up to this Batch have been put in order of time, where they needed it.
CREATE TABLE OrderMark (Batch BIGINT NOT NULL);
INSERT INTO OrderMark VALUES (0);
