"""Live queries. All viewers of one share a feed, which polls the store and words each change once.

A feed keeps only its newest snapshot and update. So a viewer who has fallen behind costs no memory
and holds up nobody: it skips to the snapshot.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from typing import Annotated

import msgspec

from timebuckets.analytics.dashboards import MOST_PANELS
from timebuckets.analytics.live import changes
from timebuckets.analytics.live.work import WorkClock
from timebuckets.analytics.output.answers import as_document, as_view
from timebuckets.analytics.output.json_lists import encode
from timebuckets.analytics.query.queries import Queries
from timebuckets.core import clock
from timebuckets.core.errors import (
    InvalidInputError,
    TimebucketsError,
    UnavailableError,
    setting_hint,
)
from timebuckets.core.parameters import Pairs, Parameters
from timebuckets.core.query.parsing import parse_query
from timebuckets.core.result import Result
from timebuckets.core.saved_queries import QueryFields

log = logging.getLogger(__name__)

_MOST_FEEDS = 100
_MOST_CELLS = 150_000
_HEARTBEAT_SECONDS = 2
_SHORTEST_PAUSE = 0.35
_LONGEST_PAUSE = 60
# Feeds rest this many times as long as they work, and longer while the process is busy.
_REST, _REST_WHEN_BUSY = 3, 20
_BUSY_CORES = 0.7


class LiveQueries(msgspec.Struct):
    """What one stream may follow: as many queries as a dashboard has panels."""

    queries: Annotated[list[QueryFields], msgspec.Meta(min_length=1, max_length=MOST_PANELS)]


def _message(event: str, content: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event.encode(), encode(content))


def _problem_message(error: TimebucketsError) -> bytes:
    facts = {"code": error.code, "detail": str(error), "status": error.status}
    return _message("problem", facts | {"errors": list(error.errors)})


class Feed:
    def __init__(self, queries: Queries, parameters: Pairs, feeds: Sized, work: WorkClock) -> None:
        self._queries, self._parameters, self._feeds = queries, parameters, feeds
        self._work = work
        self.viewers = 0
        self.listeners: set[asyncio.Event] = set()
        self.version = 0
        self.is_closed = False
        self._snapshot = self._update = b""
        self._last: tuple[Result, changes.Json] | None = None
        self._problem: TimebucketsError | None = None
        self._asked = time.monotonic()
        self._polling = asyncio.create_task(self._keep_polling())

    async def wait_for_first_answer(self) -> None:
        if not (self.version or self.is_closed):
            with _listening([self]) as news:
                await news.wait()
        if self._problem:
            raise self._problem

    def message_after(self, seen: int) -> bytes:
        """What brings a viewer from the version that it has seen to the newest."""
        return self._update if seen > 0 and seen + 1 == self.version else self._snapshot

    def heartbeat(self) -> bytes:
        return _message("alive", {"age": round(time.monotonic() - self._asked, 1)})

    def _tell_listeners(self) -> None:
        for listener in self.listeners:
            listener.set()

    def close(self) -> None:
        self._polling.cancel()
        self._problem = UnavailableError("the service is stopping; try again", code="shutting_down")
        self.is_closed = True
        self._tell_listeners()

    async def _keep_polling(self) -> None:
        while True:
            with self._work.working() as began:
                await self._poll()
            worked = (self._work.read() - began) * len(self._feeds)
            cpu = time.process_time()
            await asyncio.sleep(_SHORTEST_PAUSE)
            is_busy = time.process_time() - cpu > _BUSY_CORES * _SHORTEST_PAUSE
            pause = worked * (_REST_WHEN_BUSY if is_busy else _REST)
            pause = max(pause, _HEARTBEAT_SECONDS) if self._problem else pause
            await asyncio.sleep(min(pause, _LONGEST_PAUSE) - _SHORTEST_PAUSE)

    async def _poll(self) -> None:
        asked = time.monotonic()
        try:
            now = clock.now() + 1
            query = await asyncio.to_thread(parse_query, self._parameters, now)
            news = await self._queries.run(query, self._word, now=now, with_hints=True)
        except Exception as error:
            if not isinstance(error, TimebucketsError):
                log.exception("A live query failed")
                error = TimebucketsError("the service failed; its log has the cause")
            self._problem, self._last = error, None
            self._snapshot = self._update = _problem_message(error)
        else:
            self._problem, self._asked = None, asked
            if news is None:
                return
            self._last, self._snapshot, self._update = news
        self.version += 1
        self._tell_listeners()

    def _word(self, result: Result) -> tuple[tuple[Result, changes.Json], bytes, bytes] | None:
        """The new state, snapshot and update; or None if nothing has changed."""
        lines = max(1, len(result.series)) * len(result.query.stats)
        if len(result.buckets) * lines > _MOST_CELLS:
            raise InvalidInputError(
                f"a live result may have {_MOST_CELLS:,} cells; use a wider every, or top",
                code="result_too_large",
            )
        is_view = result.query.format == "view"
        document = as_view(result) if is_view else as_document(result)
        update: object = None
        if self._last and (dropped := changes.dropped_buckets(self._last[0], result)) is not None:
            if is_view:
                update = changes.changed_view(self._last[1], document, dropped)
            else:
                update = changes.changed_buckets(self._last[0], result, dropped)
            if update is None:
                return None
        snapshot = _message("snapshot", document)
        return (result, document), snapshot, _message("update", update) if update else snapshot


async def interleaved(feeds: Sequence[Feed], *, with_places: bool) -> AsyncGenerator[bytes, None]:
    """The messages of all feeds as they come, perhaps each after a line with its feed's place."""
    places = [b"query: %d\n" % place if with_places else b"" for place in range(len(feeds))]
    seen, last_sent = [0] * len(feeds), [time.monotonic()] * len(feeds)
    with _listening(feeds) as news:
        while not any(feed.is_closed for feed in feeds):
            news.clear()
            now = time.monotonic()
            is_beat_due = now - min(last_sent) >= _HEARTBEAT_SECONDS
            beats = []  # those that are nearly due go along, in one write
            for place, feed in enumerate(feeds):
                if seen[place] != feed.version:
                    message = feed.message_after(seen[place])
                    seen[place], last_sent[place] = feed.version, now
                    yield places[place] + message
                elif is_beat_due and now - last_sent[place] >= _HEARTBEAT_SECONDS / 2:
                    beats.append(places[place] + feed.heartbeat())
                    last_sent[place] = now
            if beats:
                yield b"".join(beats)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(last_sent) + _HEARTBEAT_SECONDS - time.monotonic()):
                    await news.wait()


@contextmanager
def _listening(feeds: Sequence[Feed]) -> Iterator[asyncio.Event]:
    """An event that is set whenever one of the feeds has news, or closes."""
    news = asyncio.Event()
    for feed in feeds:
        feed.listeners.add(news)
    try:
        yield news
    finally:
        for feed in feeds:
            feed.listeners.discard(news)


class Live:
    def __init__(self, queries: Queries, most_viewers: int) -> None:
        self._queries = queries
        self._most_viewers = most_viewers
        self._work = WorkClock()
        self.feeds: dict[tuple[tuple[str, str], ...], Feed] = {}
        self.viewers = 0

    @contextmanager
    def watching(self, parameters: Pairs) -> Iterator[Feed]:
        Parameters(parameters).choice("format", ("json", "view"))
        key = tuple(sorted(parameters, key=lambda pair: pair[0]))
        if self.viewers >= self._most_viewers:
            raise UnavailableError(
                f"there are {self.viewers:,} live viewers already; try again later, "
                f"or raise {setting_hint('max_viewers')}",
                code="too_many_viewers",
            )
        if key not in self.feeds:
            if len(self.feeds) >= _MOST_FEEDS:
                message = f"{_MOST_FEEDS} different queries are live already; try again later"
                raise UnavailableError(message, code="too_many_viewers")
            self.feeds[key] = Feed(self._queries, key, self.feeds, self._work)
        feed = self.feeds[key]
        feed.viewers += 1
        self.viewers += 1
        try:
            yield feed
        finally:
            feed.viewers -= 1
            self.viewers -= 1
            if not feed.viewers:
                self.feeds.pop(key).close()

    def close(self) -> None:
        for feed in self.feeds.values():
            feed.close()
