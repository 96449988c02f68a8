-- The tags that have summaries of their own: tables named like DaySummary_1, after the Id, with a
-- TagValue column. They cover exactly the events whose Batch is at most this row's.
CREATE TABLE SummarizedTag (Id INTEGER NOT NULL, Tag VARCHAR NOT NULL, Batch BIGINT NOT NULL);

-- The events up to this Batch have been put in order of time, where they needed it.
CREATE TABLE OrderMark (Batch BIGINT NOT NULL);
INSERT INTO OrderMark VALUES (0);

-- HourSummary with the events of each host merged. Outside UTC, days are read from hours, and
-- most graphs are per host.
CREATE TABLE HostHourSummary (
    Slot     INTEGER NOT NULL,
    HH       TINYINT NOT NULL,
    Host     VARCHAR NOT NULL,
    Events   BIGINT NOT NULL,
    Valued   BIGINT NOT NULL,
    Total    DOUBLE NOT NULL,
    Smallest DOUBLE,
    Largest  DOUBLE
);

INSERT INTO HostHourSummary
SELECT Slot, HH, Host, sum(Events), sum(Valued), sum(Total), min(Smallest), max(Largest)
FROM HourSummary GROUP BY ALL ORDER BY Slot;
