-- The words for the detail of expired events. Bins and Counts are integers with commas between.

-- name: unpacked
-- Grouping by position pairs the entries of the two lists. A join would try every pair.
(SELECT {columns}, Paired.Bin, Paired.Events
 FROM (SELECT * FROM {table} WHERE {condition}) AS Packed
 CROSS APPLY (
     SELECT SUM(Bin) AS Bin, SUM(Events) AS Events
     FROM (
         SELECT [key] AS Position, CAST([value] AS int) AS Bin, CAST(0 AS bigint) AS Events
         FROM OPENJSON(CONCAT('[', Packed.Bins, ']'))
         UNION ALL
         SELECT [key], 0, CAST([value] AS bigint) FROM OPENJSON(CONCAT('[', Packed.Counts, ']'))
     ) AS Entries
     GROUP BY Position
 ) AS Paired) AS Unpacked

-- name: lacks_bins
(Bins IS NULL AND Valued > 0)

-- name: stored_tag
-- With the mark that `label` puts after an event's tag.
({text} + NCHAR(1)) COLLATE Latin1_General_100_BIN2
