"""Background work on the summaries: watching their lag, and checking them a slice at a time."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import pairwise

from timebuckets.core.backend import Mismatch
from timebuckets.core.clock import DAY, format_instant
from timebuckets.core.errors import TimebucketsError
from timebuckets.core.events import ALL_TIME
from timebuckets.core.grid import Grid, Run
from timebuckets.sql.store import EventStore, Selection, count_events

log = logging.getLogger(__name__)

_EVENTS_IN_A_SLICE = 100_000
_FIRST_ROUND_SECONDS = 2
_BETWEEN_ROUNDS_SECONDS = 60
_REST_PER_SECOND_OF_WORK = 19
_WARNING_SECONDS = 20
_HEAVY_EVENTS_A_SECOND = 100_000
_LOOK_SECONDS = 1


class Lag:
    """The time since this process last found no work left on the summaries."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._caught_up = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._caught_up

    async def keep_warning(self) -> None:
        while True:
            await asyncio.sleep(_WARNING_SECONDS)
            if (seconds := self.seconds()) > _WARNING_SECONDS:
                log.warning("Summaries have been behind for %.0f s; graphs are slower", seconds)


class Load:
    """How fast this process has lately committed events."""

    def __init__(self) -> None:
        self._events, self._since = 0, time.monotonic()

    def add(self, events: int) -> None:
        self._events += events

    async def until_light(self) -> None:
        while True:
            events, seconds = self._events, time.monotonic() - self._since
            self._events, self._since = 0, time.monotonic()
            if events <= _HEAVY_EVENTS_A_SECOND * seconds:
                return
            await asyncio.sleep(_LOOK_SECONDS)


async def slices(store: EventStore) -> list[tuple[int, int]]:
    """Spans of whole days that take in all time, since damage may lie where no event shows."""
    start, end = ALL_TIME
    days = Grid([Run(start, DAY, (end - start) // DAY, 0)])
    _, cells = await count_events(store, Selection(), grid=days)
    edges, gathered = [start], 0
    for day, events in sorted(zip(cells.bucket.tolist(), cells.value.tolist(), strict=True)):
        if gathered and gathered + events > _EVENTS_IN_A_SLICE:
            edges.append(start + day * DAY)
            gathered = 0
        gathered += events
    return list(pairwise([*edges, end]))


async def check_round(
    store: EventStore, rest: float = _REST_PER_SECOND_OF_WORK, load: Load | None = None
) -> None:
    """Checks the slices in random order, so that a service that often restarts reaches all.

    It waits out heavy ingest, whose day would be one slice of millions of events.
    """

    @asynccontextmanager
    async def resting() -> AsyncIterator[None]:
        if load:
            await load.until_light()
        began = time.monotonic()
        yield
        await asyncio.sleep((time.monotonic() - began) * rest)

    async with resting():
        spans = await slices(store)
    random.shuffle(spans)
    for start, end in spans:
        async with resting():
            facts = {"from": format_instant(start), "to": format_instant(end)}
            _tell_of(await store.rebuild_days(start, end), facts)
    async with resting():
        _tell_of(await store.rebuild_the_rest(), {})


def _tell_of(wrong: list[Mismatch], facts: dict[str, str]) -> None:
    if wrong:
        names = ", ".join(mismatch.summary for mismatch in wrong)
        log.warning("Rebuilding summaries that differ from the events: %s", names, extra=facts)


async def keep_checking(store: EventStore, load: Load) -> None:
    await asyncio.sleep(_FIRST_ROUND_SECONDS)
    while True:
        try:
            await check_round(store, load=load)
        except Exception as error:
            is_foreseen = isinstance(error, TimebucketsError)
            log.warning("The summaries were not checked: %s", error, exc_info=not is_foreseen)
        await asyncio.sleep(_BETWEEN_ROUNDS_SECONDS)
