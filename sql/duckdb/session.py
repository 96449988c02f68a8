"""Small helpers for work on one DuckDB cursor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import duckdb
import pyarrow as pa

from timebuckets.sql.query.dialect import Dialect, with_parameters
from timebuckets.sql.templates import load_statements

Cursor = duckdb.DuckDBPyConnection

ROW_GROUP = 122_880  # the rows that DuckDB compresses together, and skips together
UNNUMBERED = 2**63 - 1  # the Batch of another writer's rows, and of those in the inbox
STATEMENTS = load_statements("timebuckets.sql.duckdb", "statements.sql")
DIALECT = Dialect("duckdb")
DIALECT.fetches_lists = True

_commit = ContextVar[Callable[[Cursor], object]]("commit", default=Cursor.commit)


def scalar(cursor: Cursor, statement: str, **parameters: object) -> Any:
    # fetchone() would leave the result, and so the transaction, open.
    return cursor.execute(statement, parameters).fetchall()[0][0]


def literal(text: str) -> str:
    """For a tag's name, in statements that take no parameters."""
    quoted = text.replace("'", "''")
    return f"'{quoted}'"


def execute(cursor: Cursor, statement: str) -> Cursor:
    """Runs a statement that may have parameters marked in it."""
    return cursor.execute(*with_parameters(statement))


def select(cursor: Cursor, statement: str) -> duckdb.DuckDBPyRelation:
    text, parameters = with_parameters(statement)
    return cursor.sql(text, params=parameters or None)


@contextmanager
def transaction(cursor: Cursor) -> Iterator[None]:
    cursor.begin()
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):
            cursor.rollback()
        raise
    _commit.get()(cursor)


@contextmanager
def committing_by(commit: Callable[[Cursor], None]) -> Iterator[None]:
    """Within this, and on this thread, each `transaction` ends by calling `commit`."""
    before = _commit.set(commit)
    try:
        yield
    finally:
        _commit.reset(before)


def run_with_table(cursor: Cursor, statement: str, table: pa.Table) -> Cursor:
    """Run a statement that reads `table` under the name `given`."""
    # DuckDB finds this local by name. That takes half the time of register() and unregister().
    given = table.__arrow_c_stream__()  # noqa: F841
    return cursor.execute(statement)
