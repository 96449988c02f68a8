-- The statements of every store. Spans and slots are filled in as literals, so that the optimizer
-- sees them; what users type arrives as parameters. Each level names its source, since ClickHouse
-- would otherwise take a column for the alias of the same name.

-- name: placed
-- Each piece has a Bucket, the fields that the query reads, and the totals that summaries store.
SELECT {columns}
FROM (
{pieces}
) AS Piece
WHERE {condition}

-- name: numbered
-- The kept series count from 1, and all others are 0.
SELECT Bucket, COALESCE(Kept.Series, 0) AS Series, {columns}
FROM ({rows}) AS Labelled
LEFT JOIN {kept} ON {same_series}

-- name: grouped
SELECT {columns} FROM ({rows}) AS Part GROUP BY {keys}

-- name: grouped_pieces
SELECT {columns}
FROM (
{pieces}
) AS Part
WHERE {condition} GROUP BY {keys}

-- name: BinSign
SIGN({value})

-- name: BinNumber
-- Values fall into bins less than 1% wide, so the work can spill to disk, as a sort could not.
FLOOR({ln}(NULLIF(ABS({value}), 0)) * 101)

-- name: ranked_bins
SELECT Bins.*,
       SUM(Valued) OVER (PARTITION BY {keys} ORDER BY Smallest ROWS UNBOUNDED PRECEDING) AS Reached,
       CAST(SUM(Valued) OVER (PARTITION BY {keys}) AS bigint) AS AllValued
FROM ({rows}) AS Bins

-- name: percentile_of_bins
-- A real value from the bin that holds the nearest rank.
MIN(CASE WHEN Reached = {rank} THEN Part.Largest WHEN Reached > {rank} THEN Part.Smallest END)

-- name: bin
-- A stored format: 0 for 0, and otherwise one number for each bin of less than 1%, rising with
-- the value. The least positive float is in bin 4,811.
CASE WHEN {value} = 0 THEN 0
     ELSE CAST(SIGN({value}) * (FLOOR({ln}(ABS(NULLIF({value}, 0))) * 101) + 80000) AS integer) END

-- name: counted_bins
SELECT Counted.*,
       SUM(Events) OVER (PARTITION BY {keys} ORDER BY Bin ROWS UNBOUNDED PRECEDING) AS Reached,
       CAST(SUM(Events) OVER (PARTITION BY {keys}) AS bigint) AS AllValued
FROM ({rows}) AS Counted WHERE Bin IS NOT NULL

-- name: bin_of_rank
MIN(CASE WHEN Reached >= {rank} THEN CAST(Part.Bin AS double precision) END)

-- name: lacking_tag
-- The quarter hours in which a tag's totals do not have all the expired events.
SELECT MIN(Quarter.Earliest) AS FirstTime, MAX(Quarter.Latest) AS LastTime
FROM (
    SELECT MIN(Part.FirstTime) AS Earliest, MAX(Part.LastTime) AS Latest, 0 AS Everything
    FROM (
        SELECT Slot, Events AS Lacking, FirstTime, LastTime FROM {table} WHERE {condition}
        UNION ALL
        SELECT Slot, -Events AS Lacking, FirstTime, LastTime FROM {tags} WHERE {condition} AND {tag}
    ) AS Part GROUP BY Slot HAVING SUM(Part.Lacking) <> 0
) AS Quarter GROUP BY Everything

-- name: spread
SELECT {bucket} AS Bucket, {columns}
FROM ({rows}) AS Part CROSS JOIN {steps}
WHERE {bucket} >= 0 AND {bucket} < {buckets}

-- name: projected
SELECT {columns} FROM ({rows}) AS Part

-- name: fetch
SELECT {top} {columns} FROM ({rows}) AS Found {order} {limit}
{hints}

-- name: first_labels
SELECT {top} Label0 FROM ({rows}) AS Part WHERE {condition} {limit}

-- name: tags_seen
SELECT Tag, MIN(Part.FirstTime) AS FirstTime, MAX(Part.LastTime) AS LastTime
FROM ({seen}) AS Part GROUP BY Tag

-- name: marked_events
SELECT Instant, Host, Event, Value, Tags, {mark} AS Mark, {size} AS Bytes
FROM (SELECT Instant, Host, Event, Value, TagText AS Tags FROM ({rows}) AS Matching) AS Written

-- name: identical_events
SELECT Instant, Host, Event, Value, Tags, Mark, Bytes, {count}(*) AS Events
FROM ({rows}) AS Marked WHERE Mark = {mark}
GROUP BY Instant, Host, Event, Value, Tags, Mark, Bytes

-- name: page_of_events
-- The event that fills the room is the last.
SELECT * FROM (
    SELECT Foremost.*, {count}(*) OVER () AS Events,
           SUM(Bytes) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS Reached
    FROM (
        SELECT {top} {columns} FROM ({rows}) AS Marked WHERE {condition} ORDER BY {order} {limit}
    ) AS Foremost
) AS Weighed
WHERE Reached - Bytes < {room}

-- The words that most databases share. A dialect's expressions.sql has those that differ.

-- name: top

-- name: limit
LIMIT {rows}

-- name: hints

-- name: count
COUNT

-- name: ln
LN

-- name: divide
{dividend} / {divisor}

-- name: parameter
{marker}

-- name: one
CAST(1 AS bigint)

-- name: integer
{number}

-- name: sum_of_counts
CAST(SUM({counts}) AS bigint)

-- name: label
{text}

-- name: list_tail
{list}

-- name: stored_tag
{text}

-- name: shown_label
{label}

-- name: bytes
octet_length({text})

-- name: like
{column} LIKE {pattern} ESCAPE '!'

-- name: steps
(VALUES {listed}) AS Steps (Step)
