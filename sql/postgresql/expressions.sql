-- The words in which PostgreSQL differs, for the statements in ../odbc/portable.sql.

-- name: events
public.TimedEvent

-- name: top

-- name: limit
LIMIT {rows}

-- name: hints

-- name: count
count

-- name: ln
ln

-- name: time
TIMESTAMP '{iso}'

-- name: day_number
(make_date({parts}) - DATE '0001-01-01')

-- name: text_parameter
CAST(? AS text)

-- name: tag
(Tags ->> '{name}')

-- name: tag_label
-- A mark follows the text, so that a missing tag can be empty rather than null, and be joined on.
coalesce({text} || chr(1), '') COLLATE "C"

-- name: shown_label
{label}

-- name: kept_label
Kept.{label} COLLATE "C"

-- name: kept_column
{key} text

-- name: kept_series
json_to_recordset(CAST(? AS json)) AS Kept (series integer{columns})
