"""The last hours have finer summaries than the rest, and the same answers."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from support.backend import pairs, send
from support.queries import assert_agrees, near, random_event
from support.removal import expire
from support.stores import only_counts

MINUTE = timedelta(minutes=1)
REACHES = {"1s": 0.1, "5s": 0.3, "15s": 1, "1m": 7, "5m": 30, "2h": 250, "all": 2}  # in hours

pytestmark = [only_counts, pytest.mark.usefixtures("bins_for_few_events")]


async def test_recent_graphs_are_exact(open_backend):
    chance, events, now = random.Random(9), [], datetime.now(UTC)
    backend = await open_backend(summary_tags="status")

    async def add_events():
        around = (near(now, chance.choice(list(REACHES.values())), chance) for _ in range(150))
        times = (now - abs(time - now) for time in around)
        events.extend(more := [random_event(now, chance) | {"time": time} for time in times])
        await send(backend, more)

    async def compare(since=now - timedelta(days=30)):
        for every, hours in REACHES.items():
            start = max(since, now - timedelta(hours=hours * chance.uniform(0.5, 1)))
            end = now + timedelta(hours=hours * chance.uniform(-0.4, 0.2))  # some after all events
            stat, by = chance.choice([("p95", "host"), ("sum", "event"), ("count", "tag.status")])
            span = {"from": start.isoformat(), "to": max(end, start + MINUTE).isoformat()}
            query = span | {"every": every, "stat": stat, "by": by}
            await assert_agrees(backend, events, query | {"tz": "UTC", "week_start": "monday"})
        assert not (await backend.check(repair=False)).mismatches

    for _ in range(2):
        await add_events()
        await backend.catch_up()
    await add_events()
    await compare()
    await backend.delete(pairs({"host": "a"}), dry_run=False)
    events[:] = [each for each in events if each["host"] != "a"]
    horizon = now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)
    await expire(backend, horizon)
    await backend.catch_up()
    await compare(since=horizon)
