"""Every test in this folder runs on every store. A new store adds itself to `STORES` and here."""

import os
from contextlib import nullcontext

import pytest

from support import clickhouse
from support.stores import CLICKHOUSES, PLAIN_SERVERS, STORES

# With no summaries, or ones that each insert writes, there is nothing to catch up.
NEVER_BEHIND = [*PLAIN_SERVERS, *CLICKHOUSES]


@pytest.fixture(params=STORES)
def database(request, tmp_path, monkeypatch, new_server_database, templates, uses_templates):
    kind, _, variant = request.param.partition("-")
    monkeypatch.setenv("TIMEBUCKETS_SUMMARIES", str(variant != "plain"))
    if kind == "clickhouse":
        monkeypatch.setenv("TIMEBUCKETS_CONTROL_DB", str(tmp_path / "control.duckdb"))
        monkeypatch.setenv("TIMEBUCKETS_CLUSTER", os.environ.get("TIMEBUCKETS_TEST_CLUSTER", ""))
        place = clickhouse.database_on_server()
    elif kind == "chdb":
        clickhouse.need_engine()
        folder = tmp_path / "chdb"
        place = nullcontext(f"chdb:{folder}")
        place = clickhouse.cluster_of_one(folder, monkeypatch) if variant else place
    elif kind == "duckdb":
        place = nullcontext(str(tmp_path / "timebuckets.duckdb"))
    else:
        made = new_server_database(kind, migrated=True, summaries=variant != "plain")
        place = nullcontext(made.url)
    with place as location:
        if kind == "chdb" and uses_templates:
            templates.copy_chdb(folder, variant)
        yield location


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
    if database.startswith(("chdb:", "clickhouse:")):
        monkeypatch.setattr("timebuckets.sql.clickhouse.reader.PAGE_ROWS", 23)
    elif "://" in database:
        names = ["odbc.bulk.ROWS_AT_ONCE", "odbc.bulk.EXPIRED_ROWS_AT_ONCE", "odbc.bulk.PAGE_ROWS"]
        for name in names:
            monkeypatch.setattr(f"timebuckets.sql.{name}", 23)
    for name in ("paging.PAGE_ROWS", "duckdb.scanning.WINDOW_ROWS"):
        monkeypatch.setattr(f"timebuckets.sql.{name}", 23)
    for name in ("expiring.EXPIRED_AT_ONCE", "bulk.DELETED_AT_ONCE", "bulk.PAGE_ROWS"):
        monkeypatch.setattr(f"timebuckets.sql.duckdb.{name}", 23)


def _is_repeat(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    store = given.get("database")
    if any(store in mark.args for mark in item.iter_markers("repeats_on")):
        return True
    return given.get("settle") == "summarized" and store in NEVER_BEHIND


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not _is_repeat(item)]
