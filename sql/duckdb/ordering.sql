-- name: mark
SELECT Batch FROM OrderMark;

-- name: overlap
-- In how many groups an instant lies, on average.
SELECT sum(Last - First) / (max(Last) - min(First) + 1) FROM (
    SELECT epoch_us(min(DateTime)) AS First, epoch_us(max(DateTime)) AS Last FROM TimedEvent
    WHERE Batch > {after} AND Batch <= {upto} GROUP BY rowid // {rows}
);

-- name: rewrite
INSERT INTO TimedEvent (Event, Host, DateTime, Value, Tags, Batch)
SELECT Event, Host, DateTime, Value, Tags, {upto} FROM TimedEvent
WHERE Batch > {after} AND Batch <= {upto} ORDER BY DateTime;

DELETE FROM TimedEvent WHERE Batch > {after} AND Batch <= {upto} AND rowid <= {last_row};

-- name: last_row
SELECT max(rowid) FROM TimedEvent WHERE Batch > {after} AND Batch <= {upto};

-- name: move_mark
UPDATE OrderMark SET Batch = {upto};
