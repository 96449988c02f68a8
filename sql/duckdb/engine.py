"""The threads that run DuckDB work: cancelling it, and reopening a database that has failed."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

import duckdb

from timebuckets.core.errors import InvalidInputError, UnavailableError, setting_hint
from timebuckets.sql.duckdb.known_state import KnownState
from timebuckets.sql.duckdb.session import Cursor

T = TypeVar("T")

log = logging.getLogger(__name__)

_OTHER_READERS = 3  # a check, a backup and an export
_INTERRUPT_AGAIN_SECONDS = 0.02
OUTAGES = (
    duckdb.FatalException,
    duckdb.IOException,
    duckdb.TransactionException,
    duckdb.ConnectionException,
    duckdb.OutOfMemoryException,
    duckdb.InterruptException,
)


def _is_fatal(error: duckdb.Error) -> bool:
    return isinstance(error, duckdb.FatalException | duckdb.InternalException) or (
        "database has been invalidated" in str(error)
    )


def unavailable(error: Exception) -> UnavailableError:
    cause = str(error).splitlines()[0]
    return UnavailableError(
        f"the database cannot do this now: {cause}", code="database_unavailable"
    )


class _Job:
    """Work on a cursor of its own, which another thread may interrupt."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cursor: Cursor | None = None

    def run(self, cursor: Cursor, work: Callable[[Cursor], T]) -> T:
        self._cursor = cursor
        try:
            return work(cursor)
        finally:
            with self._lock:
                self._cursor = None

    def interrupt(self) -> None:
        with self._lock, suppress(duckdb.Error):
            if self._cursor is not None:
                self._cursor.interrupt()


class Engine:
    """Writes, moves, upkeep and reads each have their own threads, so none waits for another."""

    def __init__(
        self,
        connection: Cursor,
        reconnect: Callable[[], Cursor],
        queries: int,
        after_use: Callable[[], None],
    ) -> None:
        """`after_use` follows all work that may write."""
        self._after_use = after_use
        self._connection: Cursor | None = connection
        self._reconnect = reconnect
        self.known_state = KnownState(connection)
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "duckdb-write")
        self._mover = ThreadPoolExecutor(1, "duckdb-move")
        self._upkeep = ThreadPoolExecutor(1, "duckdb-upkeep")
        self._readers = ThreadPoolExecutor(queries + _OTHER_READERS, "duckdb-read")

    @contextmanager
    def cursor(self) -> Iterator[Cursor]:
        try:
            with self._bare_cursor() as cursor:
                yield cursor
        finally:
            self._after_use()

    @contextmanager
    def _bare_cursor(self) -> Iterator[Cursor]:
        with self._lock:
            if self._connection is None:
                self._connection = self._reconnect()
                log.warning("Reopened the database")
            connection = self._connection
        try:
            with connection.cursor() as cursor:
                yield cursor
        except duckdb.Error as error:
            if _is_fatal(error):
                self._discard(connection)
            raise

    def _discard(self, connection: Cursor) -> None:
        # While the failed instance is open, connecting again would only hand it back.
        with self._lock:
            if self._connection is connection:
                self._connection = None
                connection.close()

    async def write(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._writer.submit(work))
        except OUTAGES as error:
            raise unavailable(error) from error

    async def read_for_writer(self, work: Callable[[Cursor], T]) -> T:
        """A read that ingest waits for, which must not queue behind queries."""

        def run() -> T:
            with self.cursor() as cursor:
                return work(cursor)

        return await self.write(run)

    async def move(self, work: Callable[[Cursor], T]) -> T:
        return await self._change(self._mover, work)

    async def upkeep(self, work: Callable[[Cursor], T]) -> T:
        return await self._change(self._upkeep, partial(self.known_state.changed_by, work))

    async def _change(self, thread: ThreadPoolExecutor, work: Callable[[Cursor], T]) -> T:
        try:
            return await self._run_cancellable(thread, work)
        except OUTAGES as error:
            raise unavailable(error) from error

    async def read(self, work: Callable[[Cursor], T]) -> T:
        try:
            return await self._run_cancellable(self._readers, work)
        except duckdb.OutOfMemoryException as error:
            raise InvalidInputError(
                "the query needs more memory than the database may use; narrow it, "
                f"or raise {setting_hint('database_memory')}",
                code="result_too_large",
            ) from error
        except OUTAGES as error:
            raise unavailable(error) from error

    async def _run_cancellable(self, threads: ThreadPoolExecutor, work: Callable[[Cursor], T]) -> T:
        job = _Job()

        def run() -> T:
            with self._bare_cursor() if threads is self._readers else self.cursor() as cursor:
                return job.run(cursor, work)

        def interrupt_until_done() -> None:
            # An interrupt that arrives between two statements is lost.
            if not future.done():
                job.interrupt()
                loop.call_later(_INTERRUPT_AGAIN_SECONDS, interrupt_until_done)

        loop = asyncio.get_running_loop()
        future = threads.submit(run)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            interrupt_until_done()
            raise

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        for threads in (self._readers, self._upkeep, self._mover, self._writer):
            threads.shutdown()
        if self._connection is not None:
            self._discard(self._connection)
