-- The words in which DuckDB differs, for the statements in ../query/statements.sql.

-- name: time
make_timestamp({micros}::BIGINT)

-- name: microseconds
epoch_us(DateTime)

-- name: event_time
DateTime

-- name: divide
{dividend} // {divisor}

-- name: tag
Tags['{name}']

-- name: tag_in_list
list_filter(Tags, lambda entry: entry.key = '{name}')[1].value

-- name: regex
regexp_full_match({column}, {pattern})

-- name: sorted_percentile
-- A field's percentiles name the same list, so that its numbers are held and sorted once.
quantile_disc({numbers}, [{shares}])[{position}]

-- name: bin
-- As in the other stores. Your own INSERT may store an infinity or NaN, which gets the last bin.
CASE WHEN {value} = 0 THEN 0 ELSE (
    CASE WHEN {value} > 0 THEN 1 WHEN {value} < 0 THEN -1 END
    * (least(floor(ln(abs(nullif({value}, 0))) * 101), 71688) + 80000)
)::INTEGER END

-- name: unpacked
(SELECT {columns}, unnest(Bins) AS Bin, unnest(Counts) AS Events FROM {table} WHERE {condition})

-- name: list_tail
{list}[-({length}):]

-- name: lacks_bins
Valued > 0 AND NOT HasBins

-- name: tag_number
CASE WHEN strlen({text}) <= {longest} AND regexp_full_match({text}, '{pattern}')
     THEN TRY_CAST({text} AS DOUBLE) END

-- name: kept_column
"{key}": "VARCHAR"

-- name: kept_series
(SELECT unnest(from_json({series}, '[{{"series": "BIGINT", {columns}}}]'), max_depth := 2)) AS Kept

-- name: place_in_list
list_position(from_json({names}, '["VARCHAR"]'), {label})

-- name: same_label
Labelled.{label} IS NOT DISTINCT FROM Kept.{label}

-- name: tags_as_text
CAST(to_json({tags}) AS VARCHAR)

-- name: bytes
strlen({text})

-- name: row_mark
-- Unlike hash(), this is the same in every version, so a cursor outlasts an upgrade.
CAST(md5_number_lower(concat_ws(chr(1), Event, Host, Value, md5(Tags))) >> 1 AS BIGINT)

-- name: draw
CAST(hash({time}) % {draws} AS INTEGER)

-- name: random_draw
CAST(floor(random() * {draws}) AS INTEGER)
