-- Work on many events, a chunk at a time. The ORDER BY keeps each on its index.

-- name: begin_expiry
BEGIN ISOLATION LEVEL READ COMMITTED;

-- name: expire_events
WITH gone AS (
    DELETE FROM public.TimedEvent WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM public.TimedEvent WHERE {condition}
        ORDER BY YYYY, MM, DD, HH, NN, SS LIMIT {most}
    ))
    RETURNING (DateTime::date - DATE '0001-01-01') * 96 + HH * 4 + NN / 15 AS Slot,
              Host, Event, DateTime, Value, Tags
), binned AS (
    SELECT Slot, Host, Event, {bin} AS Bin,
           count(*) AS Events, count(Value) AS Valued, sum({summed}) AS Total,
           min(Value) AS Smallest, max(Value) AS Largest,
           min(DateTime) AS FirstTime, max(DateTime) AS LastTime
    FROM gone GROUP BY 1, 2, 3, 4
), kept AS (
    INSERT INTO timebuckets.ExpiredSummary
        (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime, Bins, Counts)
    SELECT Slot, Host, Event, sum(Events), sum(Valued), sum(Total),
           min(Smallest), max(Largest), min(FirstTime), max(LastTime),
           string_agg(Bin::text, ',' ORDER BY Bin),
           string_agg(nullif(Valued, 0)::text, ',' ORDER BY Bin)
    FROM binned GROUP BY 1, 2, 3 ORDER BY 1
), kept_by_tag AS (
    INSERT INTO timebuckets.ExpiredTagSummary
        (Slot, Host, Event, Tag, TagValue, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
    SELECT Slot, Host, Event, Tag, Tags ->> Tag, count(*), count(Value), sum({summed}),
           min(Value), max(Value), min(DateTime), max(DateTime)
    FROM gone CROSS JOIN json_array_elements_text(CAST({tags} AS json)) AS named (Tag)
    GROUP BY 1, 2, 3, 4, 5 ORDER BY 1
)
SELECT count(*), max(DateTime) FROM gone;

-- name: delete_events
WITH gone AS (
    DELETE FROM public.TimedEvent WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM public.TimedEvent WHERE {condition}
        ORDER BY YYYY, MM, DD, HH, NN, SS LIMIT {most}
    ))
    RETURNING DateTime
)
SELECT count(*), max(DateTime) FROM gone;

-- name: delete_expired
WITH gone AS (
    DELETE FROM {table} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM {table} WHERE {condition} ORDER BY Slot LIMIT {most}
    ))
    RETURNING Events, Slot
)
SELECT sum(Events), min(Slot), max(Slot) FROM gone;

-- name: first_rows
SELECT {columns} FROM {table} WHERE {condition} ORDER BY {order} FETCH FIRST {most} ROWS WITH TIES;

-- name: open_events
-- Without a cursor, the driver would hold the whole result.
DECLARE Scanned NO SCROLL CURSOR FOR
SELECT {columns} FROM public.TimedEvent WHERE {condition} ORDER BY DateTime;

-- name: fetch_events
FETCH {rows} FROM Scanned;

-- name: close_events
CLOSE Scanned;

-- name: is_snapshot
SELECT (current_setting('transaction_isolation') = 'repeatable read')::integer;

-- name: insert_expired
INSERT INTO timebuckets.ExpiredSummary
    (Slot, Host, Event, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime, Bins, Counts)
SELECT * FROM json_to_recordset(CAST(? AS json)) AS given (
    "Slot" int, "Host" text, "Event" text, "Events" bigint, "Valued" bigint, "Total" float8,
    "Smallest" float8, "Largest" float8, "FirstTime" timestamp, "LastTime" timestamp,
    "Bins" text, "Counts" text
);

-- name: insert_expired_tags
INSERT INTO timebuckets.ExpiredTagSummary
    (Slot, Host, Event, Tag, TagValue, Events, Valued, Total, Smallest, Largest, FirstTime, LastTime)
SELECT * FROM json_to_recordset(CAST(? AS json)) AS given (
    "Slot" int, "Host" text, "Event" text, "Tag" text, "TagValue" text,
    "Events" bigint, "Valued" bigint, "Total" float8,
    "Smallest" float8, "Largest" float8, "FirstTime" timestamp, "LastTime" timestamp
);
