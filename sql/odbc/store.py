"""The event store on SQL Server or PostgreSQL. Any number of processes may share one."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

from timebuckets.core import clock
from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.errors import InvalidInputError, TimebucketsError
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.core.phases import phase
from timebuckets.sql.control.link import ContentionError, Control
from timebuckets.sql.density import FEWEST_EVENTS
from timebuckets.sql.expiry import Totals
from timebuckets.sql.odbc import bulk, checking, reader, schema, space, summaries
from timebuckets.sql.odbc.control import ServerControl
from timebuckets.sql.odbc.foreign import ForeignTable
from timebuckets.sql.odbc.pool import Mode, Pool
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.odbc.writer import Writer
from timebuckets.sql.paging import Pages, paged
from timebuckets.sql.query.sources import Sources, Work
from timebuckets.sql.store import (
    Access,
    EventStore,
    IdempotencyRecord,
    Page,
    Selection,
    StoreOptions,
    TableMapping,
    catch_up,
    no_backup,
    writes_refused,
)

T = TypeVar("T")

_PING_SECONDS = 5
_EXPIRY_INTERVAL = clock.MINUTE
_EXPIRED_AT_ONCE = 1000  # well below what makes SQL Server lock the whole table
_BULK_ROWS = 200_000
_STEP_SECONDS = 600
_LOOK_AGAIN_SECONDS = 0.2


async def open_on(pool: Pool, access: Access, options: StoreOptions) -> EventStore:
    try:
        await schema.migrate(pool, access, options.summaries)
        return ServerStore(pool, access, options)
    except BaseException:
        await pool.aclose()
        raise


async def open_in_place(
    pool: Pool, mapping: TableMapping, open_control: Callable[[], Awaitable[EventStore | None]]
) -> EventStore:
    try:
        return TableInPlace(pool, await ForeignTable.describe(pool, mapping), await open_control())
    except BaseException:
        await pool.aclose()
        raise


class _Reading(ABC):
    def __init__(self, pool: Pool, mode: Mode) -> None:
        self._mode = mode
        self._pool = pool

    @abstractmethod
    async def _sources(self, session: Session) -> Sources: ...

    async def read(self, work: Work[T]) -> T:
        async def in_snapshot(session: Session) -> T:
            return await reader.run_steps(session, work(await self._sources(session)))

        return await self._pool.transact("read", self._mode, in_snapshot)

    async def ping(self) -> None:
        await self._probe("ping")

    async def _probe(self, name: str) -> None:
        await self._pool.transact("lookup", None, lambda session: session.run(name), _PING_SECONDS)

    async def backup(self, path: Path) -> None:
        raise no_backup()

    async def close(self) -> None:
        await self._pool.aclose()


class ServerStore(_Reading):
    def __init__(self, pool: Pool, access: Access, options: StoreOptions) -> None:
        super().__init__(pool, "begin_read")
        self._use_summaries = options.summaries is not False
        self._kept_tags = options.summary_tags or ()
        self._read_only = access == "read"
        self._writer = Writer(pool)
        self._next_expiry = 0
        self._compacted = self._expired = 0

    async def ping(self) -> None:
        await super().ping()
        if not self._read_only:
            try:
                await self._probe("ping_for_writing")
            except TimebucketsError as error:
                raise writes_refused(str(error)) from None

    async def append(self, batch: Batch, records: Sequence[IdempotencyRecord] = ()) -> None:
        await self._writer.append(batch, records)

    async def idempotency_records(self, keys: Collection[bytes]) -> dict[bytes, IdempotencyRecord]:
        return await self._writer.idempotency_records(keys)

    async def series_keys(self) -> set[SeriesKey]:
        return await self._writer.series_keys()

    async def _sources(self, session: Session) -> Sources:
        return await reader.sources_of(session, use_summaries=self._use_summaries)

    def scan(self, selection: Selection) -> Pages:
        transact = partial(self._pool.transact, "read", self._mode)
        return paged(lambda outlet: transact(partial(bulk.scan, selection, outlet)))

    async def expire(self, before: int) -> int:
        transact, work = self._pool.transact, partial(bulk.expire, before, self._kept_tags)
        with phase("retention"):
            count = await transact("upkeep", "begin_expiry", work, _STEP_SECONDS)
        self._expired += count
        if self._expired and not count:
            has_lost_much, self._expired = partial(space.has_lost_much, self._expired), 0
            if await transact("upkeep", "begin_read", has_lost_much):
                await catch_up(self)
                await transact("upkeep", None, partial(space.tidy, events_too=True))
        return count

    async def scan_expired(self, selection: Selection) -> Page:
        return await self._pool.transact("read", self._mode, partial(bulk.scan_expired, selection))

    async def append_expired(self, totals: Totals, record: IdempotencyRecord) -> None:
        work = partial(bulk.append_expired, totals, record)
        await self._pool.transact("upkeep", "begin_write", work)

    async def delete(self, selection: Selection) -> int:
        step, total, left = partial(self._pool.transact, "upkeep", "begin_write"), 0, selection
        while chunk := await step(partial(bulk.delete_events, left)):
            total += chunk.events
            left = replace(left, start=max(left.start, chunk.last_second))
        while (deleted := await step(partial(bulk.delete_expired, selection))) is not None:
            total += deleted
        await step(lambda session: session.run("prune_series"))
        return total

    def control(self) -> Control:
        return ServerControl(self._pool)

    async def maintain(self) -> bool:
        """Compacts even where this process does not read the summaries: the triggers still run."""
        if self._read_only:
            return False
        transact = self._pool.transact
        has_expired_keys = await self._expire_idempotency_records()
        if not await transact("upkeep", "begin_read", summaries.has_work):
            return has_expired_keys
        try:
            with phase("compaction"):
                step = await transact("upkeep", "begin_snapshot", summaries.compact, _STEP_SECONDS)
        except ContentionError:
            step = None
        if step is None:  # another process is at it
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            return True
        self._compacted += step.rows
        # A review follows growth by a twentieth, which in a small store is less than a bulk load.
        if step.ends_rebuild or (step.has_reviewed and self._compacted >= FEWEST_EVENTS):
            self._compacted = _BULK_ROWS
        if self._compacted >= _BULK_ROWS and not (
            step.has_more and await transact("upkeep", "begin_read", summaries.has_work)
        ):
            self._compacted = 0
            await transact("upkeep", None, space.tidy)
        return step.has_more or has_expired_keys

    async def _expire_idempotency_records(self) -> bool:
        now = clock.now()
        if now < self._next_expiry:
            return False

        async def expire(session: Session) -> int:
            when = session.dialect.time(now)
            [(count,)] = await session.run(
                "expire_idempotency_records", most=_EXPIRED_AT_ONCE, now=when
            )
            return int(count)

        if await self._pool.transact("upkeep", "begin_write", expire) == _EXPIRED_AT_ONCE:
            return True
        self._next_expiry = now + _EXPIRY_INTERVAL
        return False

    async def check(self, *, repair: bool) -> CheckReport:
        transact = self._pool.transact
        report = await transact("read", "begin_read", checking.compare)
        if repair:
            await transact("upkeep", "begin_write", lambda session: session.run("prune_series"))
        if not (repair and report.mismatches):
            return report
        await transact("upkeep", "begin_write", summaries.mark_stale)
        await catch_up(self)
        afterwards = await transact("read", "begin_read", checking.compare)
        return replace(report, repaired=not afterwards.mismatches)

    async def rebuild_days(self, start: int, end: int) -> list[Mismatch]:
        transact = self._pool.transact
        wrong = await transact("read", "begin_read", partial(checking.compare_days, start, end))
        if wrong:
            mark = partial(summaries.mark_stale, start=start, end=end)
            await transact("upkeep", "begin_write", mark)
        return wrong

    async def rebuild_the_rest(self) -> list[Mismatch]:
        await self._pool.transact("upkeep", "begin_write", summaries.ask_for_review)
        return []


def _only_read() -> InvalidInputError:
    return InvalidInputError(
        "this shows an existing table in place, read-only; to store events, leave out --table",
        code="read_only",
    )


class TableInPlace(_Reading):
    def __init__(self, pool: Pool, table: ForeignTable, control_store: EventStore | None) -> None:
        super().__init__(pool, "begin_table_read")
        self._table = table
        self._control_store = control_store

    async def _sources(self, session: Session) -> Sources:
        return self._table.sources()

    def control(self) -> Control:
        if self._control_store is None:
            raise InvalidInputError(
                "a table in place has no room for dashboards, reports, alerts and keys; "
                "start its service with --control-db FILE, or a server's address",
                code="read_only",
            )
        return self._control_store.control()

    def scan(self, selection: Selection) -> NoReturn:
        raise _only_read()

    async def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise _only_read()

    rebuild_days = rebuild_the_rest = _refuse
    append = idempotency_records = series_keys = check = _refuse
    expire = scan_expired = append_expired = delete = _refuse

    async def backup(self, path: Path) -> None:
        if self._control_store is None:
            raise no_backup()
        await self._control_store.backup(path)

    async def maintain(self) -> bool:
        return self._control_store is not None and await self._control_store.maintain()

    async def ping(self) -> None:
        await super().ping()
        if self._control_store:
            await self._control_store.ping()

    async def close(self) -> None:
        await super().close()
        if self._control_store:
            await self._control_store.close()
