"""The store on a database server, through ODBC. SQL Server and PostgreSQL share all of it."""
