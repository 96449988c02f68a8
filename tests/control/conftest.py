"""The conformance suite of documents and jobs. Every test here runs on every store."""

import pytest

from support.servers import SERVERS
from support.shop import ORDERS


@pytest.fixture(params=["duckdb", *SERVERS])
def database(request, tmp_path, new_server_database):
    is_file = request.param == "duckdb"
    return (
        str(tmp_path / "timebuckets.duckdb") if is_file else new_server_database(request.param).url
    )


@pytest.fixture
async def shop(backend):
    await backend.database.migrate("shop", [ORDERS])
    return backend.database
