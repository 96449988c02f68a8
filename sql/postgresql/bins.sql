-- Percentile bins. Bins and Counts are text, which the driver fetches much faster than arrays.

-- name: unpacked
(SELECT {columns},
        CAST(unnest(string_to_array(Bins, ',')) AS integer) AS Bin,
        CAST(unnest(string_to_array(Counts, ',')) AS bigint) AS Events
 FROM {table} WHERE {condition}) AS Unpacked

-- name: lacks_bins
(Bins IS NULL AND Valued > 0)
