-- The words for the detail of expired events. Bins and Counts are integers with commas between,
-- here and in the tiers of bins: the driver fetches arrays only as text, which would have to be written.

-- name: unpacked
(SELECT {columns},
        CAST(unnest(string_to_array(Bins, ',')) AS integer) AS Bin,
        CAST(unnest(string_to_array(Counts, ',')) AS bigint) AS Events
 FROM {table} WHERE {condition}) AS Unpacked

-- name: lacks_bins
(Bins IS NULL AND Valued > 0)

-- name: stored_tag
-- With the mark that `label` puts after an event's tag.
({text} || chr(1)) COLLATE "C"
