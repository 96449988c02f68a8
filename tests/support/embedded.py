import duckdb


def sql(database, statement):
    with duckdb.connect(database) as connection:
        return connection.execute(statement).fetchall()
