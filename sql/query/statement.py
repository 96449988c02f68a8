"""Work that reads a store: a generator that yields statements and is sent their rows.

So the same work runs on a database's own thread or over an async driver, in one snapshot.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import pyarrow as pa

from timebuckets.sql.query.dialect import Dialect

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str  # with its parameters marked in it
    schema: pa.Schema
    likely_rows: int | None = None  # it seldom has more


@dataclass(frozen=True, slots=True)
class Finished(Generic[T]):
    result: T


Steps: TypeAlias = Generator[Statement, pa.Table, T]


def fetch(
    dialect: Dialect,
    rows: str,
    columns: Mapping[str, pa.DataType],
    most: int,
    *,
    order: Sequence[str] = (),
    formulas: Mapping[str, str] | None = None,
    likely_rows: int | None = None,
) -> Steps[pa.Table]:
    """Up to `most` rows of a SELECT. Times come as microseconds."""

    def shown(name: str, kind: pa.DataType) -> str:
        if formulas and name in formulas:
            return formulas[name]
        return dialect.sql("shown_label", label=name) if kind == pa.string() else name

    text = dialect.sql(
        "fetch",
        columns=", ".join(shown(name, kind) for name, kind in columns.items()),
        rows=rows,
        order=f"ORDER BY {', '.join(order)}" if order else "",
        most=most,
    )
    schema = pa.schema(columns.items())
    table = yield Statement(text, schema, likely_rows)
    # Table.cast would call a kernel for each column, and give up the GIL each time.
    pairs = zip(table.columns, schema.types, strict=True)
    cast = [column if column.type == kind else column.cast(kind) for column, kind in pairs]
    return pa.Table.from_arrays(cast, schema=schema)


def advance(steps: Steps[T], rows: pa.Table | None) -> Statement | Finished[T]:
    try:
        return steps.send(rows)
    except StopIteration as end:  # which cannot pass through a future
        return Finished(end.value)


def run_steps(steps: Steps[T], run: Callable[[Statement], pa.Table]) -> T:
    step = advance(steps, None)
    while isinstance(step, Statement):
        step = advance(steps, run(step))
    return step.result
