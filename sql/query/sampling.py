"""A bounded sample of the events themselves, with some of their fields."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import SECOND
from timebuckets.core.grid import Grid, Run
from timebuckets.core.query.measures import Aggregate
from timebuckets.core.query.predicates import Predicate, tag_of
from timebuckets.sql.query import extents
from timebuckets.sql.query.compiler import scans_of, union
from timebuckets.sql.query.conditions import ColumnOf, all_of, columns_of, condition, number_of
from timebuckets.sql.query.dialect import Dialect
from timebuckets.sql.query.numbering import bucket_number
from timebuckets.sql.query.planner import plan
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Sources
from timebuckets.sql.query.statement import Steps, fetch

DRAWS = 2**20
PARTS = 16


@dataclass(frozen=True, slots=True)
class Sampling:
    """Each event draws a number below DRAWS, and is taken if that is below its kind's limit."""

    start: int
    end: int
    filters: Sequence[Predicate]
    labels: Sequence[str]
    numbers: str | None  # the field whose numbers are wanted
    rare: Predicate | None
    limit: int
    rare_limit: int
    most: int
    # A draw follows from the event's time, so that a question gets the same answer again.
    # Where many events share each time, it has to be random.
    is_random: bool = False


def _shape(request: Sampling) -> Shape:
    since = request.start - request.start % SECOND
    width = -((since - request.end) // (PARTS * SECOND)) * SECOND
    read = [Aggregate("Percentile", request.numbers or "value")]  # which no summary can give
    read += [Aggregate("Meeting", request.rare.field, request.rare)] if request.rare else []
    grid = Grid([Run(since, width, PARTS)])
    return Shape(request.start, request.end, grid, request.labels, request.filters, derived=read)


def _taken(request: Sampling, dialect: Dialect, draw: str, column_of: ColumnOf) -> str:
    if min(request.limit, request.rare_limit) >= DRAWS:
        return "1 = 1"
    if not request.rare:
        return f"{draw} < {request.limit}"
    rare = condition(dialect, request.rare, column_of)
    return f"{draw} < CASE WHEN {rare} THEN {request.rare_limit} ELSE {request.limit} END"


def sample(request: Sampling, sources: Sources) -> Steps[pa.Table]:
    """The columns are Part (of the span), Draw, IsRare, Amount, and the labels by their names."""
    dialect, shape = sources.dialect, _shape(request)
    yield from extents.refuse_if_any_expired(shape, sources)
    names = {field: f"Field{at}" for at, field in enumerate([*shape.fields, *shape.clocks])}
    selects, word = [], "random_draw" if request.is_random else "draw"
    for scan in scans_of(shape, plan(shape, sources)):
        if scan.time:
            column_of = columns_of(dialect, scan, shape)
            draw = dialect.sql(word, time=scan.time, draws=DRAWS)
            part = bucket_number(dialect, shape.grid, scan.start, scan.end, scan.timeline)
            columns = [f"{part} AS Part", f"{draw} AS Draw"]
            columns += [f"{column_of(field)} AS {name}" for field, name in names.items()]
            # Tested here, only the events that are taken have all their tags read.
            taken = "1 = 1" if request.is_random else _taken(request, dialect, draw, column_of)
            where = f"({scan.condition}) AND {taken}"
            selects.append(f"SELECT {', '.join(columns)} FROM {scan.table} WHERE {where}")
    rare = condition(dialect, request.rare, names.__getitem__) if request.rare else "1 = 0"
    numbers = request.numbers or "value"
    shown = {
        "IsRare": f"CASE WHEN {rare} THEN 1 ELSE 0 END",
        "Amount": number_of(dialect, numbers, names[numbers]),
    } | dict(zip(shape.labels, map(names.__getitem__, shape.by), strict=True))
    tests = [all_of(dialect, shape.filters, names.__getitem__)]
    if request.is_random:  # which would draw again, were it written twice
        tests.append(_taken(request, dialect, "Draw", names.__getitem__))
    rows = dialect.sql(
        "placed",
        columns=", ".join(["Part", "Draw", *(f"{sql} AS {name}" for name, sql in shown.items())]),
        pieces=union(selects),
        condition=" AND ".join(tests),
    )
    types = dict.fromkeys(["Part", "Draw", "IsRare"], pa.int64()) | {"Amount": pa.float64()}
    table = yield from fetch(
        dialect, rows, types | dict.fromkeys(shape.labels, pa.string()), request.most
    )
    labels = [
        pc.utf8_slice_codeunits(table[name], 0, -1)
        if dialect.tag_end and tag_of(label)
        else table[name]
        for name, label in zip(shape.labels, shape.by, strict=True)
    ]
    return pa.table([*table.columns[: len(types)], *labels], [*types, *shape.by])
