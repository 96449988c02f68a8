"""The threads that talk to ClickHouse: their clients, cancelling their work, and its errors."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal, TypeVar

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, ProgrammingError

from timebuckets.core.errors import (
    InvalidInputError,
    StoreError,
    TimebucketsError,
    UnavailableError,
)
from timebuckets.sql.clickhouse.address import ClickHouseAddress
from timebuckets.sql.templates import Templates

T = TypeVar("T")
Lane = Literal["write", "upkeep", "read", "brief"]

# It logs each failure without its cause, which we report anyway.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)

SQL = Templates("clickhouse", [("clickhouse", "statements.sql"), ("clickhouse", "upkeep.sql")])
TOO_MANY_PARTS = 252
INSERT_SECONDS = 50

_OUT_OF_MEMORY = 241
_NO_ACCESS = (192, 194, 497, 516)
# Time-outs, the network, Keeper, a quorum: the statement may have taken effect, or yet may.
_IN_DOUBT = (32, 159, 209, 210, 279, 319, 394, 999)
_PASSING = (202, 242, 243, TOO_MANY_PARTS, 285, 286, 369, _OUT_OF_MEMORY)
_LONGEST_STATEMENT_SECONDS = 6 * 3600
_SETTINGS: dict[str, Any] = {
    # An insert returns once it is stored, and a repeat of its token is dropped by every view too.
    "async_insert": 0,
    "distributed_foreground_insert": 1,
    "insert_quorum": "auto",
    "insert_deduplicate": 1,
    "deduplicate_blocks_in_dependent_materialized_views": 1,
    "max_partitions_per_insert_block": 0,  # or one stray time could sink a batch for good
    "input_format_null_as_default": 0,
    "mutations_sync": 2,
    "distributed_ddl_task_timeout": _LONGEST_STATEMENT_SECONDS,
    # A query sees all of that, or fails.
    "use_query_cache": 0,
    "skip_unavailable_shards": 0,
    "max_replica_delay_for_distributed_queries": 1,
    "fallback_to_stale_replicas_for_distributed_queries": 0,
    "max_query_size": 2**28,  # for the names of 100,000 series
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
    "output_format_arrow_string_as_string": 1,
}


class RefusedError(UnavailableError):
    """ClickHouse has answered that it cannot do this now."""

    code = "database_unavailable"
    number: int | None = None


class InDoubtError(UnavailableError):
    code = "database_unavailable"


def _explain(error: Exception, address: ClickHouseAddress, lane: Lane) -> TimebucketsError:
    number = getattr(error, "code", None)
    cause = str(error).rpartition("DB::Exception: ")[2].strip().partition("\n")[0][:300]
    # With no number, the answer is not ClickHouse's own: a proxy may have given up on it.
    is_unanswered = number is None and not (address.folder or isinstance(error, ProgrammingError))
    if number in _IN_DOUBT or is_unanswered:
        return InDoubtError(f"{address.shown} does not answer: {cause}")
    if number == _OUT_OF_MEMORY and lane == "read":
        message = "the query needs more memory than ClickHouse allows; narrow it"
        return InvalidInputError(message, code="result_too_large")
    if number in _PASSING:
        what = "is behind with its merges" if number == TOO_MANY_PARTS else "cannot do this now"
        refusal = RefusedError(f"{address.shown} {what}; try again shortly: {cause}")
        refusal.number = number
        return refusal
    if number in _NO_ACCESS:
        return StoreError(f"{address.shown} refused the user; check --db and its grants: {cause}")
    if address.folder and "Unable to open the chdb engine" in cause:
        return StoreError(
            f"{address.shown} cannot be opened. One process at a time can have such a folder, and "
            "only one: if a service has it, give --db that service's http:// address",
            code="database_locked",
        )
    return StoreError(f"{address.shown} refused: {cause}")


class Session:
    """One piece of work. Its statements carry a mark by which they can be stopped."""

    def __init__(self, client: Callable[[], Client], words: dict[str, str]) -> None:
        self._client = client
        self._words = words
        self.mark = f"/* timebuckets {secrets.token_hex(8)} */"
        self.is_cancelled = False

    def sql(self, template: str, /, **fields: object) -> str:
        return SQL.sql(template, **self._words, **fields)

    def _marked(self, statement: str) -> str:
        if self.is_cancelled:
            raise InDoubtError("the work was cancelled")
        return f"{self.mark} {statement}"

    def table(self, statement: str) -> pa.Table:
        return self._client().query_arrow(self._marked(statement))

    def rows(self, template: str, /, **fields: object) -> list[tuple[Any, ...]]:
        columns = self.table(self.sql(template, **fields)).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def command(self, statement: str, **settings: str) -> None:
        self._client().command(self._marked(statement), settings=settings)

    def run(self, template: str, /, **fields: object) -> None:
        self.command(self.sql(template, **fields))

    def sync_replicas(self, *tables: str) -> None:
        """A replica outside the quorum may lack an insert that has been acknowledged."""
        for table in tables if self._words["replicated"] else ():
            self.run("sync_replicas", table=table)

    def insert(self, table: str, rows: pa.Table, token: str | None = None) -> None:
        """Without a token of its own, ClickHouse would drop a batch that equals an earlier one."""
        settings = {
            "insert_deduplication_token": token or secrets.token_hex(16),
            "max_execution_time": INSERT_SECONDS,
        }
        self._client().insert_arrow(table, rows, self._words["db"], settings=settings)


class Engine:
    def __init__(self, address: ClickHouseAddress, queries: int) -> None:
        self.address = address
        self.words = {"db": address.database}  # what every statement may use
        self._own = threading.local()
        self._clients: list[Client] = []
        sizes = {"write": 1, "upkeep": 2, "read": queries + 2, "brief": 2}
        self._threads = {
            lane: ThreadPoolExecutor(size, f"clickhouse-{lane}") for lane, size in sizes.items()
        }

    def _client(self, seconds: int) -> Client:
        if not hasattr(self._own, "client"):
            self._own.client = clickhouse_connect.get_client(
                settings=dict(_SETTINGS), **self._connection(seconds)
            )
            self._clients.append(self._own.client)
        client: Client = self._own.client
        return client

    def _connection(self, seconds: int) -> dict[str, Any]:
        if self.address.folder:
            return {"interface": "chdb", "path": str(self.address.folder)}
        limits = {"connect_timeout": 5, "send_receive_timeout": seconds}
        return {"autogenerate_session_id": False, **limits, **self.address.connection}

    def _session(self, lane: str) -> Session:
        seconds = {"write": INSERT_SECONDS + 5, "brief": 5}.get(lane, _LONGEST_STATEMENT_SECONDS)
        return Session(lambda: self._client(seconds), self.words)

    async def run(self, lane: Lane, work: Callable[[Session], T]) -> T:
        session = self._session(lane)
        future = self._threads[lane].submit(work, session)
        try:
            return await asyncio.wrap_future(future)
        except ClickHouseError as error:
            raise _explain(error, self.address, lane) from None
        except asyncio.CancelledError:
            session.is_cancelled = True
            if lane == "read" and not future.done():
                self._threads["brief"].submit(self._stop, session.mark)
            raise

    def _stop(self, mark: str) -> None:
        with suppress(ClickHouseError):
            self._session("brief").run("stop_queries", mark=mark)

    async def close(self) -> None:
        def close() -> None:
            for threads in self._threads.values():
                threads.shutdown()
            while self._clients:
                self._clients.pop().close()

        await asyncio.to_thread(close)
