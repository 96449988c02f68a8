"""The event store on a DuckDB file."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import duckdb

from timebuckets.core import clock
from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.errors import UnavailableError
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.sql import expiry
from timebuckets.sql.control.link import Control
from timebuckets.sql.duckdb import (
    bulk,
    expiring,
    files,
    ordering,
    recent,
    review,
    scanning,
    summaries,
)
from timebuckets.sql.duckdb.control import DuckDbControl
from timebuckets.sql.duckdb.engine import Engine
from timebuckets.sql.duckdb.inbox import Inbox
from timebuckets.sql.duckdb.opening import connect, explain, open_migrated
from timebuckets.sql.duckdb.reader import Reader
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, scalar
from timebuckets.sql.duckdb.tag_summaries import TagSummaries
from timebuckets.sql.duckdb.writer import Writer, number_foreign_rows
from timebuckets.sql.paging import Pages, paged
from timebuckets.sql.query import extents
from timebuckets.sql.query.sources import Work
from timebuckets.sql.store import (
    Access,
    IdempotencyRecord,
    Page,
    Selection,
    StoreOptions,
)

T = TypeVar("T")

log = logging.getLogger(__name__)

_EXPIRY_INTERVAL = 10 * clock.MINUTE
_MOVES_PER_SUMMARY = 3
_BUSY_SECONDS = 1
_WATCHED_SECONDS = 10


def _is_over(task: asyncio.Task[None] | None) -> bool:
    return task is None or task.done()


def _left_to_maintain() -> suppress:
    """`maintain` meets the same fault, and its caller reports it."""
    return suppress(UnavailableError, duckdb.Error)


class DuckDbStore:
    def __init__(self, path: Path, access: Access, options: StoreOptions) -> None:
        self._path = path
        self._options = options
        self._read_only = access == "read"
        connection = open_migrated(path, access, options)
        self._engine = Engine(connection, self._reconnect, options.queries, self._hide_logs)
        try:
            self._inbox = Inbox(connection)
        except duckdb.Error as error:
            connection.close()
            raise explain(path, str(error)) from error
        self._writer = Writer(self._engine, self._inbox, options.memory_bytes // 8)
        self._moving: asyncio.Task[None] | None = None
        self._summarizing: asyncio.Task[None] | None = None
        self._moves = 0
        self._is_closed = False
        self._busy_until = self._watched_until = 0.0
        self._reader = Reader(options, self._inbox, self._writer.batches, self._engine.known_state)
        self._control = DuckDbControl(self._engine)
        self._tag_summaries = TagSummaries(options.summary_tags)
        self._next_expiry = 0
        self._spill_folder = files.spill_folder(path, read_only=self._read_only)
        files.make_spill_folder(self._spill_folder)
        self._take_over(connection)
        self._hide_logs()

    @classmethod
    async def open(cls, path: Path, access: Access, options: StoreOptions) -> "DuckDbStore":
        return await asyncio.to_thread(cls, path, access, options)

    def _take_over(self, connection: Cursor) -> None:
        if self._read_only:
            watermark = scalar(connection, STATEMENTS["watermark"])
            newest = scalar(connection, STATEMENTS["highest_batch"], watermark=watermark)
        else:
            newest = number_foreign_rows(connection)
        self._writer.batches.go_on_after(newest)

    def _hide_logs(self) -> None:
        if not self._read_only:
            files.hide_logs(self._path)

    def _reconnect(self) -> Cursor:
        connection = connect(self._path, self._options, read_only=self._read_only)
        try:
            self._take_over(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    async def append(self, batch: Batch, records: Sequence[IdempotencyRecord] = ()) -> None:
        await self._engine.write(partial(self._writer.append, batch, records))
        if _is_over(self._moving) and self._writer.is_move_due:
            self._moving = asyncio.create_task(self._move_while_due())

    async def _move_while_due(self) -> None:
        with _left_to_maintain():
            while self._writer.is_move_due:
                self._busy_until = time.monotonic() + _BUSY_SECONDS
                await self._engine.move(self._writer.move_some)
                self._moves += 1
                is_due = (
                    self._moves >= _MOVES_PER_SUMMARY and time.monotonic() < self._watched_until
                )
                if is_due and _is_over(self._summarizing):
                    self._moves, self._summarizing = 0, asyncio.create_task(self._summarize())

    async def _summarize(self) -> None:
        """Sooner than `maintain` would, while queries come: each reads all that is left over."""
        with _left_to_maintain():
            await self._engine.upkeep(partial(self._maintain, is_busy=True))

    async def _read(self, work: Callable[[Cursor], T]) -> T:
        return await self._engine.read(partial(self._inbox.overlaid, work))

    async def _empty_inbox(self) -> None:
        if not (self._read_only or self._inbox.is_empty):
            await self._engine.move(self._writer.move_all)

    async def idempotency_records(self, keys: Collection[bytes]) -> dict[bytes, IdempotencyRecord]:
        def find(cursor: Cursor) -> dict[bytes, IdempotencyRecord]:
            self._inbox.settle(cursor)  # an idempotency record says that its events count
            return self._writer.finder.find(keys, cursor)

        return await self._engine.read_for_writer(find)

    async def series_keys(self) -> set[SeriesKey]:
        return await self._engine.read_for_writer(partial(self._reader.read, extents.series_keys))

    async def read(self, work: Work[T]) -> T:
        self._watched_until = time.monotonic() + _WATCHED_SECONDS
        return await self._engine.read(partial(self._reader.read, work))

    def scan(self, selection: Selection) -> Pages:
        read = partial(scanning.scan, selection, self._options.memory_bytes)
        return paged(lambda outlet: self._read(partial(read, outlet)))

    async def expire(self, before: int) -> int:
        await self._empty_inbox()
        step = partial(expiring.step, before, self._tag_summaries)
        while (count := await self._engine.upkeep(step)) is None:
            pass
        return count

    async def scan_expired(self, selection: Selection) -> Page:
        return await self._read(partial(bulk.scan_expired, selection))

    async def append_expired(self, totals: expiry.Totals, record: IdempotencyRecord) -> None:
        await self._engine.write(partial(self._writer.finder.note, [record.key]))
        await self._engine.upkeep(partial(bulk.append_expired, totals, record))

    async def delete(self, selection: Selection) -> int:
        await self._empty_inbox()
        total = 0
        while deleted := await self._engine.upkeep(partial(bulk.delete, selection)):
            total += deleted
        return total

    async def backup(self, path: Path) -> None:
        with _left_to_maintain():  # a backup is whole either way
            await self._empty_inbox()
        await self._engine.read(partial(bulk.backup, path))

    async def maintain(self) -> bool:
        if self._read_only:
            return False
        is_busy = time.monotonic() < self._busy_until
        if not is_busy:
            await self._empty_inbox()
        return await self._engine.upkeep(partial(self._maintain, is_busy=is_busy))

    def _maintain(self, cursor: Cursor, *, is_busy: bool) -> bool:
        now = clock.now()
        if now >= self._next_expiry:
            scalar(cursor, STATEMENTS["expire_idempotency_records"], now=now)
            self._next_expiry = now + _EXPIRY_INTERVAL
        if self._options.summaries is False:
            return False
        if summaries.extend(cursor) | self._tag_summaries.extend(cursor):
            return True
        review.if_due(cursor)
        fewest_rows = summaries.ROWS_PER_STEP if is_busy else summaries.FEWEST_ROWS_FOR_BINS
        is_behind = recent.step(cursor, now) | summaries.extend_bins(cursor, fewest_rows)
        return is_behind or (not is_busy and ordering.step(cursor))

    async def check(self, *, repair: bool) -> CheckReport:
        report = await self._read(summaries.compare)
        if not (repair and report.mismatches):
            return report
        await self._engine.upkeep(summaries.rebuild)
        while await self._engine.upkeep(self._tag_summaries.extend):
            pass
        while await self._engine.upkeep(partial(summaries.extend_bins, fewest_rows=1)):
            pass
        afterwards = await self._read(summaries.compare)
        return replace(report, repaired=not afterwards.mismatches)

    async def rebuild_days(self, start: int, end: int) -> list[Mismatch]:
        if wrong := await self._read(partial(summaries.compare_days, start, end)):
            await self._engine.upkeep(partial(summaries.rebuild_days, start, end))
        return wrong

    async def rebuild_the_rest(self) -> list[Mismatch]:
        if wrong := await self._read(summaries.compare_lists):
            await self._engine.upkeep(summaries.rebuild_lists)
        await self._engine.upkeep(review.run)
        return wrong

    async def ping(self) -> None:
        await self._engine.read_for_writer(partial(scalar, statement=STATEMENTS["ping"]))

    def control(self) -> Control:
        return self._control

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        await asyncio.gather(*filter(None, [self._moving]))
        await asyncio.gather(*filter(None, [self._summarizing]))
        try:
            await self._empty_inbox()
        except UnavailableError as error:
            log.warning("Some events stay in the inbox until the next start: %s", error)
        await self._control.close()
        await self._engine.close()
        with suppress(OSError):
            self._spill_folder.rmdir()
