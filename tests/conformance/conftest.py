"""Every test in this folder runs on every store. A new store adds itself here."""

import pytest

from support.servers import SERVERS


@pytest.fixture(params=["duckdb", *SERVERS, *(f"{kind}-plain" for kind in SERVERS)])
def database(request, tmp_path, monkeypatch, new_server_database):
    kind, _, is_plain = request.param.partition("-")
    monkeypatch.setenv("TIMEBUCKETS_SUMMARIES", str(not is_plain))
    return (
        str(tmp_path / "timebuckets.duckdb") if kind == "duckdb" else new_server_database(kind).url
    )


@pytest.fixture(params=["unsummarized", "summarized"])
def settle(request):
    """Lets a test run both before and after the summaries have caught up."""

    async def settle_backend(backend):
        if request.param == "summarized":
            await backend.catch_up()

    return settle_backend


@pytest.fixture
def small_chunks(monkeypatch, database):
    """So that a few hundred events take many steps."""
    if "://" in database:
        names = ["odbc.bulk.ROWS_AT_ONCE", "odbc.bulk.EXPIRED_ROWS_AT_ONCE", "odbc.bulk.PAGE_ROWS"]
        for name in names:
            monkeypatch.setattr(f"timebuckets.sql.{name}", 23)
    for name in ("EXPIRED_AT_ONCE", "DELETED_AT_ONCE", "PAGE_ROWS"):
        monkeypatch.setattr(f"timebuckets.sql.duckdb.bulk.{name}", 23)
