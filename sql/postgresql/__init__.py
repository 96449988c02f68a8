"""The SQL of the store, for PostgreSQL 13 and later."""
