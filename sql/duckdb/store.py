"""The event store on a DuckDB file."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from timebuckets.core import clock
from timebuckets.core.backend import CheckReport
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.core.query import Filter
from timebuckets.core.result import Cells, Series
from timebuckets.sql.control.link import Control
from timebuckets.sql.duckdb import bulk, summaries
from timebuckets.sql.duckdb.control import DuckDbControl
from timebuckets.sql.duckdb.engine import Engine
from timebuckets.sql.duckdb.opening import connect, open_migrated
from timebuckets.sql.duckdb.reader import Reader
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, scalar
from timebuckets.sql.duckdb.writer import Writer, number_foreign_rows
from timebuckets.sql.store import (
    Access,
    Aggregation,
    Catalog,
    Page,
    Receipt,
    Selection,
    StoreOptions,
)

_EXPIRY_INTERVAL = 10 * clock.MINUTE


class DuckDbStore:
    def __init__(self, path: Path, access: Access, options: StoreOptions) -> None:
        self._path = path
        self._options = options
        self._read_only = access == "read"
        connection = open_migrated(path, access, options)
        self._engine = Engine(connection, self._reconnect, options.queries)
        self._writer = Writer(self._engine)
        self._reader = Reader(use_summaries=options.summaries is not False)
        self._control = DuckDbControl(self._engine)
        self._next_expiry = 0
        self._take_over(connection)

    @classmethod
    async def open(cls, path: Path, access: Access, options: StoreOptions) -> "DuckDbStore":
        return await asyncio.to_thread(cls, path, access, options)

    def _take_over(self, connection: Cursor) -> None:
        if not self._read_only:
            newest = number_foreign_rows(connection)
            self._writer.newest_batch = max(self._writer.newest_batch, newest)

    def _reconnect(self) -> Cursor:
        connection = connect(self._path, self._options, read_only=self._read_only)
        try:
            self._take_over(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    async def append(self, batch: Batch, receipts: Sequence[Receipt] = ()) -> None:
        await self._engine.write(partial(self._writer.append, batch, receipts))

    async def receipts(self, keys: Collection[bytes]) -> dict[bytes, Receipt]:
        return await self._engine.read_for_writer(partial(self._writer.finder.find, keys))

    async def series_keys(self) -> set[SeriesKey]:
        return await self._engine.read_for_writer(self._reader.series_keys)

    async def aggregate(self, request: Aggregation) -> tuple[list[Series], Cells]:
        return await self._engine.read(partial(self._reader.aggregate, request))

    async def extent(self, filters: Sequence[Filter]) -> tuple[int, int] | None:
        return await self._engine.read(partial(self._reader.extent, filters))

    async def series(self, most: int) -> Catalog:
        return await self._engine.read(partial(self._reader.catalog, most))

    async def scan(self, selection: Selection) -> Page:
        return await self._engine.read(partial(bulk.scan, selection, expired=False))

    async def expire(self, before: int) -> int:
        return await self._engine.upkeep(partial(bulk.expire, before))

    async def scan_expired(self, selection: Selection) -> Page:
        return await self._engine.read(partial(bulk.scan, selection, expired=True))

    async def append_expired(self, totals: pa.Table, receipt: Receipt) -> None:
        await self._engine.write(partial(self._writer.finder.note, [receipt.key]))
        await self._engine.upkeep(partial(bulk.append_expired, totals, receipt))

    async def delete(self, selection: Selection) -> int:
        total = 0
        while deleted := await self._engine.upkeep(partial(bulk.delete, selection)):
            total += deleted
        return total

    async def backup(self, path: Path) -> None:
        await self._engine.read(partial(bulk.backup, path))

    async def maintain(self) -> bool:
        return not self._read_only and await self._engine.upkeep(self._maintain)

    def _maintain(self, cursor: Cursor) -> bool:
        now = clock.now()
        if now >= self._next_expiry:
            scalar(cursor, STATEMENTS["expire_receipts"], now=now)
            self._next_expiry = now + _EXPIRY_INTERVAL
        return self._options.summaries is not False and summaries.extend(cursor)

    async def check(self, *, repair: bool) -> CheckReport:
        report = await self._engine.read(summaries.compare)
        if not (repair and report.mismatches):
            return report
        await self._engine.upkeep(summaries.rebuild)
        afterwards = await self._engine.read(summaries.compare)
        return replace(report, repaired=not afterwards.mismatches)

    async def dialect(self) -> str:
        return "duckdb"

    async def ping(self) -> None:
        await self._engine.read_for_writer(partial(scalar, statement=STATEMENTS["ping"]))

    def control(self) -> Control:
        return self._control

    async def close(self) -> None:
        await self._control.close()
        await self._engine.close()
