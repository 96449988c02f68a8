"""Building a bucket query from pieces: SELECTs of labelled totals, each with a Moment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from timebuckets.core.clock import SECOND
from timebuckets.core.grid import Grid
from timebuckets.core.parts import PARTS, PartRange
from timebuckets.core.query import Filter, tag_of
from timebuckets.sql.control.query import like_escaped
from timebuckets.sql.numbering import bucket_number, whole
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.plan import SLOT_ORIGIN
from timebuckets.sql.totals import MERGES

TAG_END = "\x01"  # as tag_label in expressions.sql adds it
LARGEST_SUMMED = "1e280"
EACH_VALUE = ("Value",)  # in place of totals: a row for each event


@dataclass(frozen=True, slots=True)
class Shape:
    """What every piece of one query yields, for the events from `start` up to `end`."""

    start: int
    end: int
    grid: Grid
    totals: Sequence[str]
    by: Sequence[str] = ()
    filters: Sequence[Filter] = ()

    @property
    def labels(self) -> dict[str, str]:
        """Each label that is grouped by or filtered on, and its column."""
        labels = dict.fromkeys([*self.by, *(each.label for each in self.filters)])
        return {label: f"Label{position}" for position, label in enumerate(labels)}

    @property
    def keys(self) -> list[str]:
        return list(self.labels.values())[: len(self.by)]

    @property
    def needs_tags(self) -> bool:
        return any(tag_of(label) for label in self.labels)


def moment(instant: int) -> str:
    return whole((instant - SLOT_ORIGIN) // SECOND)


def summed_value(value: str) -> str:
    return f"CASE WHEN ABS({value}) < {LARGEST_SUMMED} THEN {value} ELSE 0 END"


def summed_count(column: str) -> str:
    """Exact up to 2**53. PostgreSQL would sum integers as decimals, which takes twice as long."""
    return f"CAST(SUM(CAST({column} AS double precision)) AS bigint) AS {column}"


def union(selects: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(selects)


def seek(dialect: Dialect, span: PartRange, columns: Sequence[str] = PARTS) -> str:
    """Equality on the index's first columns and a range on the next, which is what it can seek."""
    tests = [f"{column} = {part}" for column, part in zip(columns, span.prefix, strict=False)]
    ranged = columns[len(span.prefix)]
    is_one = span.low == span.high
    tests.append(
        f"{ranged} = {span.low}" if is_one else f"{ranged} BETWEEN {span.low} AND {span.high}"
    )
    if span.is_cut:
        tests.append(
            f"DateTime >= {dialect.time(span.start)} AND DateTime < {dialect.time(span.end)}"
        )
    return " AND ".join(tests)


def condition(
    dialect: Dialect, filters: Sequence[Filter], column_of: Callable[[str], str]
) -> tuple[str, list[str]]:
    """The SQL of the filters, and its parameters."""
    marker, tests, parameters = dialect.sql("text_parameter"), [], []
    for each in filters:
        column, end = column_of(each.label), TAG_END if tag_of(each.label) else ""
        names = [parts[0] + end for parts in each.patterns if len(parts) == 1]
        patterns = [_as_like(parts) + end for parts in each.patterns if len(parts) > 1]
        options = [f"{column} IN ({', '.join([marker] * len(names))})"] if names else []
        options += [f"{column} LIKE {marker} ESCAPE '!'"] * len(patterns)
        tests.append(f"({' OR '.join(options)})")
        parameters += names + patterns
    return " AND ".join(tests) or "1 = 1", parameters


def _as_like(parts: Sequence[str]) -> str:
    return "%".join(map(like_escaped, parts))


def merged(totals: Sequence[str]) -> str:
    return ", ".join(
        summed_count(name)
        if name in ("Events", "Valued")
        else f"{MERGES[name].upper()}({name}) AS {name}"
        for name in totals
    )


def placed(dialect: Dialect, shape: Shape, pieces: Iterable[str]) -> tuple[str, list[str]]:
    """The pieces' rows that pass the filters, each with its Bucket.

    The filters stand once, outside the pieces, since SQL Server takes only 2,100 parameters.
    """
    bucket = bucket_number(
        shape.grid, shape.start, shape.end, "Moment", origin=SLOT_ORIGIN, unit=SECOND, divide="/"
    )
    where, parameters = condition(dialect, shape.filters, shape.labels.__getitem__)
    columns = ", ".join([f"{bucket} AS Bucket", *shape.keys, *shape.totals])
    return dialect.sql("placed", columns=columns, pieces=union(pieces), condition=where), parameters


def totals(dialect: Dialect, shape: Shape, pieces: Iterable[str]) -> tuple[str, list[str]]:
    """A row for each bucket and series."""
    rows, parameters = placed(dialect, shape, pieces)
    keys = ", ".join(["Bucket", *shape.keys])
    return dialect.sql("totals", keys=keys, merged=merged(shape.totals), placed=rows), parameters
