-- Only PostgreSQL has a change here. Both servers' formats keep the same numbers.
SELECT 1;
