-- Percentile bins. Bins and Counts are lists of integers with commas between.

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
