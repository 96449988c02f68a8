-- name: hide_date_parts
-- An insert works out TimedEvent's generated columns only to see that they can be, and binds them
-- anew for every 2,048 rows, which is a third of its time. They are not stored, and no time that
-- the table allows makes one fail. These hide the real functions from this cursor alone.
CREATE TEMP MACRO year(t) AS 0;
CREATE TEMP MACRO month(t) AS 0;
CREATE TEMP MACRO day(t) AS 0;
CREATE TEMP MACRO hour(t) AS 0;
CREATE TEMP MACRO minute(t) AS 0;
CREATE TEMP MACRO second(t) AS 0;
CREATE TEMP MACRO dayofweek(t) AS 0;

-- name: restore_date_parts
DROP MACRO temp.year;
DROP MACRO temp.month;
DROP MACRO temp.day;
DROP MACRO temp.hour;
DROP MACRO temp.minute;
DROP MACRO temp.second;
DROP MACRO temp.dayofweek;
