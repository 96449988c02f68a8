-- The words in which ClickHouse differs, for the statements in ../query/statements.sql.

-- name: time
fromUnixTimestamp64Micro(toInt64({micros}), 'UTC')

-- name: microseconds
toUnixTimestamp64Micro(DateTime)

-- name: event_time
toUnixTimestamp64Micro(DateTime)

-- name: divide
{dividend} DIV {divisor}

-- name: integer
toInt64({number})

-- name: tag
if(mapContains(Tags, '{name}'), Tags['{name}'], NULL)

-- name: bin
-- Only a user's own INSERT can store infinity or NaN. They share the bin of the largest float.
toInt32(sign({value}) * (ifNotFinite(floor(log(abs({value})) * 101), 71688) + 80000))

-- name: unpacked
(SELECT {columns}, Bin, InBin AS Events FROM (
    SELECT {columns}, Bin, InBin FROM {table} ARRAY JOIN Bins AS Bin, Counts AS InBin
    WHERE {condition}
)) AS Unpacked

-- name: list_tail
arraySlice(Part.{list}, -least(length(Part.{list}), {length}))

-- name: list_sum
arraySum(Part.{list})

-- name: lacks_bins
MayLackBins AND Binned < Valued

-- name: regex
match({column}, {pattern})

-- name: kept_column
JSONExtract(Item, '{key}', 'Nullable(String)') AS {label}

-- name: kept_series
(SELECT JSONExtractInt(Item, 'series') AS Series, {columns}
 FROM (SELECT arrayJoin(JSONExtractArrayRaw({series})) AS Item)) AS Kept

-- name: place_in_list
toInt64(indexOf(JSONExtract({names}, 'Array(String)'), {label}))

-- name: same_label
isNotDistinctFrom(Labelled.{label}, Kept.{label})

-- name: tag_number
if(length({text}) <= {longest} AND match({text}, '^{pattern}$'), toFloat64OrNull({text}), NULL)

-- name: steps
(SELECT toInt64(number) AS Step FROM numbers({window})) AS Steps

-- name: tags_as_text
toJSONString({tags})

-- name: row_mark
toInt64(sipHash64(Event, Host, ifNull(toString(Value), ''), Tags))

-- name: draw
toInt64(intHash64({time}) % {draws})

-- name: random_draw
toInt64(rand() % {draws})
