"""Percentiles that come from bins are within 1%, before and after their events expire."""

import random
import sys
from datetime import UTC, datetime, timedelta

import pytest

from support.backend import ask, by_host, hits, pairs, send
from support.queries import assert_agrees, random_event, random_query
from support.removal import expire, on_quarter_hours
from support.stores import only_counts

MOMENT = datetime(2024, 4, 6, 15, tzinfo=UTC)
DAY = {"start": "2020-01-01", "end": "2020-01-02", "every": "1d"}
USES = [
    {"stat": "p99", "every": "1d", "tz": "UTC", "by": "host"},
    {"stat": ["p0.1", "median", "count", "max"], "by": "event"},
    {"stat": "p95", "by": "host", "top": 2, "rank": "p95"},
    {"stat": "p90", "every": "1w", "transform": "moving(3)"},
    {"stat": "p75", "by": "none", "where": ["hour<9"]},
    {"stat": "p99.9", "tz": "Australia/Lord_Howe"},
]

pytestmark = [only_counts, pytest.mark.usefixtures("bins_for_few_events")]


def on_names(query):
    kept = {name: text for name, text in query.items() if "tag." not in f"{name}{text}"}
    return {"by": "host"} | kept


async def test_bins_follow_new_late_and_deleted_events(backend, monkeypatch):
    chance, events = random.Random(3), []
    for most_bins in (10**6, 200, 20):  # all at once, some buckets at a time, in the database
        monkeypatch.setattr("timebuckets.sql.query.percentiles.MOST_BINS_AT_ONCE", most_bins)
        for settle in (backend.catch_up, backend.store.ping):
            events += (more := [random_event(MOMENT, chance) for _ in range(150)])
            await send(backend, more)
            await settle()
        for use in USES:
            query = on_names(random_query("UTC", MOMENT, chance))
            await assert_agrees(backend, events, query | use)
    since = MOMENT - timedelta(minutes=50)
    await backend.delete(pairs({"event": "miss", "from": since.isoformat()}), dry_run=False)
    events = [each for each in events if each["event"] != "miss" or each["time"] < since]
    await backend.catch_up()
    await assert_agrees(backend, events, on_names(random_query("UTC", MOMENT, chance)) | USES[0])
    assert not (await backend.check(repair=False)).mismatches


async def test_old_percentiles_outlast_expiry_and_repair(backend):
    chance = random.Random(4)
    events = [random_event(MOMENT, chance) for _ in range(400)]
    for part in (events[:300], events[300:]):
        await send(backend, part)
        await expire(backend, MOMENT)
    assert not (await backend.check(repair=True)).mismatches
    await backend.store.rebuild_the_rest()
    for use in USES:
        await assert_agrees(backend, events, on_quarter_hours("UTC", MOMENT, chance) | use)


async def test_round_and_extreme_values_come_back_as_they_were(backend):
    values = [-1e300, -250, -1e-300, 0, 1e-300, 0.5, 1, 7, 99, 250, 1000, sys.float_info.max]
    await send(backend, [e for value in values for e in hits("2020-01-01T10:00Z", value=value)])
    await send(backend, hits("2020-01-01T10:00Z", host="constant", value=253.7))
    await send(backend, hits("2020-01-01T10:00Z", host="none"))
    await expire(backend, MOMENT)
    for rank, value in enumerate(values, 1):
        found = by_host(await ask(backend, **DAY, stat=f"p{100 * (rank - 0.5) / len(values):.2f}"))
        exact = value if abs(value) < 1e200 else pytest.approx(value, 0.01)
        assert found == {"a": [exact], "constant": [253.7], "none": [None]}
