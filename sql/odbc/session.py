"""One connection. Transactions are written out as SQL, so the driver's own are off."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any

import aioodbc
import pyodbc

from timebuckets.core.errors import StoreError
from timebuckets.sql.control.link import Rows
from timebuckets.sql.odbc import faults
from timebuckets.sql.odbc.address import Address
from timebuckets.sql.odbc.binding import input_sizes, with_nulls_written
from timebuckets.sql.odbc.dialect import Dialect, batches_of, dialect_named
from timebuckets.sql.query.dialect import with_parameters

_LOGIN_SECONDS = 5
_ENTRA_LOGIN_SECONDS = 20
_CANCEL_AGAIN_SECONDS = 0.1
_DIALECT_OF_SERVER = {"PostgreSQL": "postgresql", "Microsoft SQL Server": "mssql"}

pyodbc.pooling = False  # the driver manager would hand back dead connections


class Session:
    def __init__(
        self, address: Address, dialect: Dialect, connection: Any, cursor: Any, threads: Executor
    ) -> None:
        self.dialect = dialect
        self._address = address
        self._connection = connection
        self._cursor = cursor
        self._threads = threads
        self._driver = ""
        self._running: asyncio.Task[Rows] | None = None

    @classmethod
    async def connect(cls, address: Address, threads: Executor) -> "Session":
        drivers = await asyncio.wrap_future(threads.submit(pyodbc.drivers))
        try:
            connection = await aioodbc.connect(
                dsn=address.connection_string(drivers),
                autocommit=True,
                timeout=_LOGIN_SECONDS if address.dialect == "postgresql" else _ENTRA_LOGIN_SECONDS,
                executor=threads,
            )
        except pyodbc.Error as error:
            raise faults.of_login(error, address) from None
        try:
            server = await connection.getinfo(pyodbc.SQL_DBMS_NAME)
            if server not in _DIALECT_OF_SERVER:
                raise StoreError(f"{address.shown} is {server}; use SQL Server or PostgreSQL")
            dialect = dialect_named(_DIALECT_OF_SERVER[server])
            session = cls(address, dialect, connection, await connection.cursor(), threads)
            session._driver = await connection.getinfo(pyodbc.SQL_DRIVER_NAME)
            return session
        except BaseException as error:
            await connection.close()
            if isinstance(error, pyodbc.Error):
                raise faults.of_login(error, address) from None
            raise

    async def run(self, template: str, /, *parameters: str, **fields: Any) -> Rows:
        return await self.rows(self.dialect.sql(template, **fields), parameters)

    async def script(self, text: str) -> None:
        for batch in batches_of(text):
            await self.rows(batch)

    async def rows(self, statement: str, parameters: Sequence[object] = ()) -> Rows:
        """The last result's rows. If this is cancelled, the session is good only for `close`."""
        return await self._on_thread(partial(self._execute, statement, parameters))

    async def stream(self, query: str, size: int) -> AsyncIterator[Rows]:
        """One SELECT's rows, `size` at a time."""

        def go_on(cursor: Any) -> Rows:
            return list(cursor.fetchmany(size))

        def begin(cursor: Any) -> Rows:
            self._start(query, (), cursor)
            return go_on(cursor)

        rows = await self._on_thread(begin)
        while rows:
            yield rows
            rows = await self._on_thread(go_on)

    async def _on_thread(self, work: Callable[[Any], Rows]) -> Rows:
        """All the driver's calls in one go, since a busy event loop is slow to make the next."""
        if self._connection.closed:  # aioodbc closes one whose link has failed
            raise faults.LinkError("the connection to the database was lost")
        self._running = asyncio.create_task(self._cursor._run_operation(work, self._cursor._impl))
        try:
            return await asyncio.shield(self._running)
        except pyodbc.Error as error:
            raise faults.of_statement(error, self._address) from None

    def _start(self, statement: str, parameters: Sequence[object], cursor: Any) -> None:
        if not parameters:
            statement, parameters = with_parameters(statement)
        if self.dialect.is_sql_server:
            statement, parameters = with_nulls_written(statement, parameters)
        if parameters:
            cursor.setinputsizes(input_sizes(parameters, self._driver))
        cursor.execute(statement, *parameters)

    def _execute(self, statement: str, parameters: Sequence[object], cursor: Any) -> Rows:
        self._start(statement, parameters, cursor)
        rows = []
        # An error in a later statement of a batch shows only when its result is reached.
        while True:
            if cursor.description:
                rows = cursor.fetchall()
            if not cursor.nextset():
                return rows

    async def close(self) -> None:
        """Stops what is running. The server rolls back what is uncommitted."""
        if running := self._running:
            while not running.done():
                # aioodbc has no cancel, and one that comes between two calls is lost.
                with suppress(pyodbc.Error):
                    await asyncio.wrap_future(self._threads.submit(self._cursor._impl.cancel))
                await asyncio.wait([running], timeout=_CANCEL_AGAIN_SECONDS)
            if not running.cancelled():
                running.exception()  # marks it as seen
        with suppress(pyodbc.Error):
            await self._connection.close()
