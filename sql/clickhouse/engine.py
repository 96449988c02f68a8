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
from clickhouse_connect.driver.exceptions import (
    ClickHouseError,
    ProgrammingError,
    StreamFailureError,
)

from timebuckets.core.errors import (
    InvalidInputError,
    StoreError,
    TimebucketsError,
    UnavailableError,
    quote,
)
from timebuckets.sql.clickhouse.address import ClickHouseAddress
from timebuckets.sql.query.dialect import Dialect, replace_marks
from timebuckets.sql.templates import Templates

T = TypeVar("T")
ClickHouseLane = Literal["write", "upkeep", "read", "brief"]

# It logs each failure without its cause, which we report anyway.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)

SQL = Templates("clickhouse", [("clickhouse", "statements.sql"), ("clickhouse", "upkeep.sql")])
TOO_MANY_PARTS = 252
INSERT_SECONDS = 50
OLDEST_VERSION = "26.3"

_OUT_OF_MEMORY = 241
_NO_ACCESS = (192, 194, 497, 516)
# Time-outs, the network, Keeper, a quorum, a shutdown: the statement may have taken effect, or yet
# may.
_IN_DOUBT = (32, 159, 209, 210, 236, 244, 279, 319, 341, 394, 999)
_BUSY = (201, 202, 203, _OUT_OF_MEMORY, TOO_MANY_PARTS, 439, 473, 692, 745)
_DISK_FULL = (75, 243)
_REPLICAS_AWAY = (225, 242, 254, 285, 286, 369, 517)
_PASSING = (*_BUSY, *_DISK_FULL, *_REPLICAS_AWAY)
_LONGEST_STATEMENT_SECONDS = 6 * 3600
_SETTINGS: dict[str, Any] = {
    # Or a statement that fails late has been answered with 200 already.
    "wait_end_of_query": 1,
    # An insert returns once it is stored.
    "async_insert": 0,
    "distributed_foreground_insert": 1,
    "insert_quorum": "auto",
    "max_partitions_per_insert_block": 0,  # or one stray time could sink a batch for good
    "optimize_on_insert": 0,  # the views have grouped their rows already
    "input_format_null_as_default": 0,
    "mutations_sync": 2,
    "distributed_ddl_task_timeout": _LONGEST_STATEMENT_SECONDS,
    # A query sees all of that, or fails.
    "use_query_cache": 0,
    "skip_unavailable_shards": 0,
    "max_replica_delay_for_distributed_queries": 1,
    # With a fallback, ClickHouse may read a stale replica and another as well (its issue 79638).
    "fallback_to_stale_replicas_for_distributed_queries": 0,
    "precise_float_parsing": 1,  # or a tag's 0.3 may not equal the number 0.3
    "max_query_size": 2**28,  # for the names of 100,000 series
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
    "output_format_arrow_string_as_string": 1,
}


class _Dialect(Dialect):
    fetches_lists = True
    has_snapshots = False

    def total_time(self, instant: int) -> str:
        return str(instant)


DIALECT = _Dialect("clickhouse")
MUTATION_DIALECT = _Dialect("clickhouse", [("clickhouse", "mutations.sql")])


class RefusedError(UnavailableError):
    """ClickHouse has answered that it cannot do this now."""

    code = "database_unavailable"
    number: int | None = None


class InDoubtError(UnavailableError):
    code = "database_unavailable"


def _cause(error: Exception) -> str:
    return str(error).rpartition("DB::Exception: ")[2].strip().partition("\n")[0][:300]


def _explain(
    error: Exception, address: ClickHouseAddress, lane: ClickHouseLane
) -> TimebucketsError:
    number, cause = getattr(error, "code", None), _cause(error)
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
        # As hexadecimal, users' text can be nothing but text. Parameters would go in the URL.
        filled = replace_marks(statement, lambda digits: f"x'{digits}'" if digits else "''")
        return f"{self.mark} {filled}"

    def table(self, statement: str) -> pa.Table:
        return self._client().query_arrow(self._marked(statement))

    def stream(self, statement: str, take: Callable[[Any], None]) -> None:
        """Hands over each block's columns. The embedded engine cannot stream Arrow."""
        try:
            with self._client().query_column_block_stream(self._marked(statement)) as blocks:
                for columns in blocks:
                    take(columns)
        except StreamFailureError as error:
            raise RefusedError(f"ClickHouse broke off its answer: {error}") from None

    def rows(self, template: str, /, **fields: object) -> list[tuple[Any, ...]]:
        columns = self.table(self.sql(template, **fields)).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def command(self, statement: str, **settings: str) -> None:
        self._client().command(self._marked(statement), settings=settings)

    def run(self, template: str, /, **fields: object) -> None:
        if "{on_cluster}" in SQL.templates[template]:
            self.require_every_host(self._words["cluster"])
        self.command(self.sql(template, **fields))

    def require_every_host(self, cluster: str | None) -> None:
        """ON CLUSTER would wait for one that is offline, as long as for the longest mutation."""
        if cluster:
            try:
                self.rows("every_host", name=cluster)
            except ClickHouseError as error:
                if getattr(error, "code", None) not in (*_IN_DOUBT, *_REPLICAS_AWAY):
                    raise
                message = f"a host of the cluster {quote(cluster)} is offline, and this needs all"
                raise RefusedError(f"{message}; start it: {_cause(error)}") from None

    def sync_replicas(self, *tables: str) -> None:
        """A replica outside the quorum may lack an insert that has been acknowledged."""
        for table in tables if self._words["replicated"] else ():
            self.run("sync_replicas", table=table)

    def insert(self, table: str, rows: pa.Table) -> None:
        """Sends it once. The client would send bytes again after a reset, but not a generator."""
        file, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_file(file, rows.schema, options=options) as writer:
            writer.write(rows)
        self._client().raw_insert(
            f"{self._words['db']}.{table}",
            rows.column_names,
            (body for body in [file.getvalue().to_pybytes()]),
            settings={"max_execution_time": INSERT_SECONDS},
            fmt="Arrow",
        )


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
            self._own.client = self._connect(seconds)
            self._clients.append(self._own.client)
        client: Client = self._own.client
        return client

    def _connect(self, seconds: int) -> Client:
        client: Client = clickhouse_connect.get_client(**self._connection(seconds))
        if not client.min_version(OLDEST_VERSION):
            client.close()
            raise StoreError(
                f"{self.address.shown} is ClickHouse {client.server_version}, and was left "
                f"untouched. Upgrade it to {OLDEST_VERSION} or later",
                code="database_too_old",
            )
        for name, value in _SETTINGS.items():
            client.set_client_setting(name, value)
        if "kill_throw_if_noop" in client.server_settings:  # since 26.10
            client.set_client_setting("kill_throw_if_noop", 0)
        return client

    def _connection(self, seconds: int) -> dict[str, Any]:
        if self.address.folder:
            return {"interface": "chdb", "path": str(self.address.folder)}
        limits = {"connect_timeout": 5, "send_receive_timeout": seconds}
        return {"autogenerate_session_id": False, **limits, **self.address.connection}

    def _session(self, lane: str) -> Session:
        seconds = {"write": INSERT_SECONDS + 5, "brief": 5}.get(lane, _LONGEST_STATEMENT_SECONDS)
        return Session(lambda: self._client(seconds), self.words)

    async def run(self, lane: ClickHouseLane, work: Callable[[Session], T]) -> T:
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
