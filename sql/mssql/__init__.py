"""The T-SQL of the store, for SQL Server 2017 and later, and Azure SQL."""
