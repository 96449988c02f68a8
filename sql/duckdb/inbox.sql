-- name: put
INSERT INTO Inbox{side} VALUES (?, ?);

-- name: chunks
SELECT 0, * FROM Inbox0 UNION ALL SELECT 1, * FROM Inbox1 ORDER BY Start;

-- name: moved
SELECT Moved FROM InboxMark;

-- name: mark
UPDATE InboxMark SET Moved = {moved};

-- name: empty
-- Deleted rows would still be written by each checkpoint.
CREATE OR REPLACE TABLE Inbox{side} (
    Start BIGINT NOT NULL, Events BLOB NOT NULL USING COMPRESSION uncompressed
);

-- name: overlay
-- Hides the table from one cursor. The waiting rows lie above every watermark.
CREATE TEMP VIEW TimedEvent AS
SELECT Event, Host, DateTime, Value, Tags, Batch FROM "{database}".main.TimedEvent
UNION ALL
SELECT event, host, time, value, tags, 9223372036854775807 FROM waiting;
