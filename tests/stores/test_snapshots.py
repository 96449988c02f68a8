"""What the embedded store remembers between queries must never show in an answer."""

from datetime import UTC, datetime, timedelta

import pytest

from support.backend import hits, send, totals
from timebuckets.sql.duckdb import batches, catalog, summaries

DAY = datetime(2024, 5, 17, tzinfo=UTC)


def whole_day(offset):
    start = DAY + timedelta(offset)
    return {"start": start.isoformat(), "end": (start + timedelta(1)).isoformat()}


async def store_unsummarized(backend, *times):
    await send(backend, hits(*times))
    await backend.store._empty_inbox()


class Interrupted:
    """A cursor, with something done just before or after one of its methods."""

    def __init__(self, cursor, method, is_before, meanwhile):
        self._cursor, self._method = cursor, method
        self._is_before, self._meanwhile = is_before, meanwhile

    def __getattr__(self, name):
        def call(*arguments):
            if name == self._method and self._is_before:
                self._meanwhile()
            result = getattr(self._cursor, name)(*arguments)
            if name == self._method and not self._is_before:
                self._meanwhile()
            return result

        return call


@pytest.mark.parametrize("moment", ["before begin", "before table", "after table", "afterwards"])
async def test_a_snapshot_has_its_own_state_whenever_upkeep_commits(backend, moment):
    await store_unsummarized(backend, DAY)
    engine = backend.store._engine
    old = engine.known_state._state

    def summarize():
        with engine.cursor() as cursor:
            engine.known_state.changed_by(summaries.extend, cursor)

    with engine.cursor() as cursor:
        side, _, method = moment.partition(" ")
        given = engine.known_state.begin(Interrupted(cursor, method, side == "before", summarize))
        if moment == "afterwards":
            summarize()
        assert given == catalog.read_state(cursor)
    assert engine.known_state._state != old


@pytest.mark.parametrize("remembered", [256, 2])
async def test_late_events_count_before_they_are_summarized(backend, monkeypatch, remembered):
    monkeypatch.setattr(batches, "_MOST_REMEMBERED", remembered)
    await store_unsummarized(backend, *(DAY + timedelta(offset) for offset in range(-5, 6)))
    await backend.catch_up()
    last_instant = DAY + timedelta(days=1, microseconds=-1)
    for moment in (last_instant, DAY + timedelta(2), DAY + timedelta(3), DAY + timedelta(4)):
        await store_unsummarized(backend, moment)
    await send(backend, hits(DAY - timedelta(2)))
    counts = [(await totals(backend, **whole_day(offset)))["a"] for offset in range(-3, 6)]
    assert counts == [1, 2, 1, 2, 1, 2, 2, 2, 1]


async def test_unsummarized_events_count_after_a_restart(open_backend):
    backend = await open_backend()
    await store_unsummarized(backend, DAY, DAY + timedelta(9))
    await backend.catch_up()
    await store_unsummarized(backend, DAY)
    await backend.close()
    backend = await open_backend()
    await store_unsummarized(backend, DAY + timedelta(5))
    assert await totals(backend, **whole_day(0)) == {"a": 2}
