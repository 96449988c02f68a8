import pytest

from support import clickhouse


@pytest.fixture
def database(tmp_path):
    clickhouse.need_engine()
    return f"chdb:{tmp_path / 'chdb'}"


@pytest.fixture
async def backend(open_backend, database, tmp_path, templates):
    if database.startswith("chdb:"):
        templates.copy_chdb(tmp_path / "chdb", "")
    return await open_backend()


@pytest.fixture
def dba(database):
    return lambda statement: clickhouse.sql(database, statement)


@pytest.fixture
def running_engine(database):
    """The engine would otherwise start and stop for each of a DBA's statements."""
    with clickhouse.client_of(database):
        yield
