-- Committed events on their way to TimedEvent, as one Arrow stream for each commit. Start counts
-- the events that came before. The two tables take turns, so that each can be emptied whole.
CREATE TABLE Inbox0 (Start BIGINT NOT NULL, Events BLOB NOT NULL);
CREATE TABLE Inbox1 (Start BIGINT NOT NULL, Events BLOB NOT NULL);

-- So many of them have been moved.
CREATE TABLE InboxMark (Moved BIGINT NOT NULL);
INSERT INTO InboxMark VALUES (0);
