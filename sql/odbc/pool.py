"""Connections and transactions: healing after an outage, running again after a deadlock.

aioodbc's own pool neither rolls back nor tests a connection, and its waiters can hang.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Literal, TypeVar

from timebuckets.core.errors import TimebucketsError, UnavailableError
from timebuckets.sql.control.link import MOST_ATTEMPTS, ContentionError, pause_after
from timebuckets.sql.odbc.address import Address
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.faults import InDoubtError, LinkError
from timebuckets.sql.odbc.session import Session

T = TypeVar("T")
PoolLane = Literal["write", "lookup", "upkeep", "read", "documents", "keys", "queue"]
Mode = Literal["begin_write", "begin_read", "begin_table_read", "begin_snapshot", "begin_expiry"]
Work = Callable[[Session], Awaitable[T]]

# Each kind of work has connections of its own, so that none waits for another.
_LANES: dict[PoolLane, int] = {"write": 1, "lookup": 2, "upkeep": 1}
_LANES |= {"documents": 2, "keys": 1, "queue": 2}
_CLOSING_SECONDS = 5


class Pool:
    def __init__(self, address: Address, queries: int = 4) -> None:
        self.address = address
        sizes: dict[PoolLane, int] = _LANES | {"read": queries + 1}  # one more, for a check
        self._lanes = {lane: asyncio.Semaphore(size) for lane, size in sizes.items()}
        # A second thread for each connection is there to cancel what the first is running.
        self._threads = ThreadPoolExecutor(2 * sum(sizes.values()), "odbc")
        self._idle: list[Session] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._is_closed = False
        self._dialect: Dialect | None = None

    async def dialect(self) -> Dialect:
        """With an odbc: address, only the server can tell."""
        if self._dialect is None:
            async with self.session("lookup") as session:
                return session.dialect
        return self._dialect

    async def transact(
        self, lane: PoolLane, mode: Mode | None, work: Work[T], seconds: float | None = None
    ) -> T:
        """Run `work` in a transaction (with no mode, outside any), perhaps more than once.

        After any error but InDoubtError, nothing of it was committed.
        """
        may_reconnect = True
        for attempt in range(1, MOST_ATTEMPTS):
            try:
                return await self._attempt(lane, mode, work, seconds)
            except ContentionError:
                await pause_after(attempt)
            except LinkError:
                if not may_reconnect:
                    raise
                may_reconnect = False
        return await self._attempt(lane, mode, work, seconds)

    async def _attempt(
        self, lane: PoolLane, mode: Mode | None, work: Work[T], seconds: float | None
    ) -> T:
        is_committing = False
        try:
            async with asyncio.timeout(seconds), self.session(lane) as session:
                if mode:
                    await session.run(mode)
                result = await work(session)
                if mode:
                    is_committing = not mode.endswith("read")
                    await session.run("commit")
                return result
        except TimeoutError:
            kind = InDoubtError if is_committing else UnavailableError
            message = f"the database did not answer within {seconds:g} s; look for blocking locks"
            raise kind(message, code="database_unavailable") from None
        except LinkError as error:
            if is_committing:
                raise InDoubtError(f"the connection failed during a commit: {error}") from None
            raise

    @asynccontextmanager
    async def session(self, lane: PoolLane) -> AsyncIterator[Session]:
        turns = self._lanes[lane]
        await turns.acquire()
        session, is_sound = self._idle.pop() if self._idle else None, False
        try:
            if session is None:
                session = await Session.connect(self.address, self._threads)
                self._dialect = session.dialect
                await session.run("session_settings")
            try:
                yield session
            except Exception as error:
                await self._roll_back(session, error)
                is_sound = True
                raise
            is_sound = True
        except LinkError:
            while self._idle:  # what ended one connection has most likely ended all
                self._discard(self._idle.pop())
            raise
        finally:
            if session and is_sound and not self._is_closed:
                self._idle.append(session)
            elif session:
                # Its turn lasts until it has stopped, which keeps the connections bounded.
                self._discard(session).add_done_callback(lambda _: turns.release())
            if not session or (is_sound and not self._is_closed):
                turns.release()

    @staticmethod
    async def _roll_back(session: Session, error: Exception) -> None:
        """Rolls back, which also tells a refusal from a dead connection, however it is worded."""
        if isinstance(error, LinkError):
            raise error
        try:
            await session.run("rollback")
        except TimebucketsError:
            raise LinkError(f"the connection to the database was lost ({error})") from None

    def _discard(self, session: Session) -> asyncio.Task[None]:
        closing = asyncio.create_task(session.close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        return closing

    async def aclose(self) -> None:
        self._is_closed = True
        while self._idle:
            self._discard(self._idle.pop())
        if self._closing:
            await asyncio.wait(self._closing, timeout=_CLOSING_SECONDS)
        self._threads.shutdown(wait=False)
