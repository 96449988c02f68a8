"""What a service notices by itself: wrong summaries, their lag, and refused writes."""

import asyncio
import json
from unittest.mock import AsyncMock

import duckdb
import pytest

from support.backend import hits, send, totals
from support.processes import wait_until
from timebuckets import UnavailableError
from timebuckets.backend import upkeep
from timebuckets.sql.density import tiers_worth_keeping
from timebuckets.sql.templates import load_statements

DAYS = [f"2020-01-0{day}T10:00Z" for day in range(1, 7)]


async def store_and_change(backend, database, change):
    await send(backend, hits(*DAYS))
    await backend.catch_up()
    await backend.close()
    with duckdb.connect(database) as sql:
        sql.execute(change)


async def test_a_round_rebuilds_each_slice(backend, open_backend, database, monkeypatch, caplog):
    monkeypatch.setattr(upkeep, "_EVENTS_IN_A_SLICE", 2)
    change = """
        DELETE FROM TimedEvent WHERE DD = 1;
        UPDATE TimedEvent SET DateTime = '1950-01-01', Host = 'b', Tags = MAP {'t': 'x'} WHERE DD = 6
    """  # noqa: E501
    await store_and_change(backend, database, change)
    backend = await open_backend()
    assert len(await upkeep.slices(backend.store)) == 3
    await upkeep.check_round(backend.store, rest=0)
    assert await totals(backend) == {"a": 4, "b": 1}
    assert [tag["name"] for tag in json.loads(await backend.series())["tags"]] == ["t"]
    assert not (await backend.check(repair=False)).mismatches
    assert caplog.text.count("differ from the events") == 3  # two slices, and the lists


async def test_a_service_checks_unasked(backend, database, start_service):
    await store_and_change(backend, database, "DELETE FROM TimedEvent WHERE DD = 3")
    service = start_service()
    wait_until(lambda: service.totals() == {"a": 5})


async def test_lag_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(upkeep, "_WARNING_SECONDS", 0.01)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(upkeep.Lag().keep_warning(), 0.1)
    assert "have been behind" in caplog.text


@pytest.mark.parametrize(
    ("events", "kept", "expected"),
    [(9000, 0, 3), (15_000, 3, 0), (20_000, 3, 1), (20_000, 0, 0), (25_000, 0, 1), (10**6, 1, 3)],
)
def test_a_tier_needs_more_events_to_come_than_to_stay(events, kept, expected):
    assert tiers_worth_keeping(events, [10_000, 15_000, 15_000], kept) == expected


async def test_readiness_returns_by_a_trial_write(http, backend, monkeypatch):
    async def refuse(*_):
        raise UnavailableError("No space left on device")

    monkeypatch.setattr("timebuckets.service.readiness._RETRY_SECONDS", 0)
    with monkeypatch.context() as full:
        full.setattr(backend.store, "append", refuse)
        assert (await http.post("/v1/events", json={"event": "e"})).status == 503
        assert (await http.get("/readyz")).status == 503
    assert (await http.get("/readyz")).status == 200
    assert await totals(backend) == {}


def test_no_shared_statement_hides_another():
    """A server's dialect loads both files into one table of names."""
    events, control = (
        load_statements(f"timebuckets.sql.{part}", "portable.sql") for part in ("odbc", "control")
    )
    assert not events.keys() & control.keys()


async def test_a_round_of_checks_waits_out_heavy_ingest(backend, monkeypatch):
    monkeypatch.setattr(upkeep, "_LOOK_SECONDS", 0.01)
    load, checked = upkeep.Load(), AsyncMock(return_value=[])
    monkeypatch.setattr(backend.store, "rebuild_days", checked)
    checking = asyncio.create_task(upkeep.check_round(backend.store, 0, load))
    for _ in range(200):
        load.add(10**9)
        await asyncio.sleep(0.001)
    assert not checked.called
    await checking
    assert checked.called
