"""A query as one SELECT on TimedEvent, for people to read, run and change. We never run it."""

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from timebuckets.core.clock import SECOND, stretches, to_datetime
from timebuckets.core.errors import bad_parameter
from timebuckets.core.grid import Grid
from timebuckets.core.parts import PARTS
from timebuckets.core.query import Filter, Query, tag_of
from timebuckets.core.result import Span
from timebuckets.core.widths import Fold, Resolution
from timebuckets.sql.templates import Templates

Sql = Callable[..., str]

_MEASURES = {"sum": "COALESCE(SUM(Value), 0)", "mean": "AVG(Value)", "min": "MIN(Value)",
             "max": "MAX(Value)"}  # fmt: skip


def statement(dialect: str | None, query: Query, span: Span, every: Resolution, grid: Grid) -> str:
    if dialect is None:
        raise bad_parameter("format", "sql is written for TimedEvent, not for a table in place")
    sql = Templates(dialect, [(dialect, "plain.sql")]).sql
    keys = _buckets(sql, query, span, every, grid)
    keys |= {_column(sql, label): _label(sql, label) for label in query.by}
    names, stat = ", ".join(keys), query.stat
    measure = _MEASURES.get(stat.name, sql("count"))
    if stat.quantile is not None:
        measure = sql("percentile", share=f"{float(stat.quantile):.6f}".rstrip("0") + "0")
    selected = [name if name == value else f"{value} AS {name}" for name, value in keys.items()]
    tests = [f"DateTime >= {_time(sql, span.start)}", f"DateTime < {_time(sql, span.end)}"]
    tests += _seek(span) if dialect in ("mssql", "postgresql") else []
    tests += [
        _matching(sql, each, uses_backslash=dialect == "clickhouse") for each in query.filters
    ]
    remarks = ["Times are in UTC. Empty buckets and expired events are left out."]
    remarks += ["For the rate, divide by each bucket's seconds."] * (stat.name == "rate")
    return "\n".join(
        [
            *(f"-- {remark}" for remark in remarks),
            f"SELECT {names}, {measure} AS {'Events' if stat.counts_events else 'Result'}",
            "FROM (",
            "    SELECT " + ",\n           ".join([*selected, "Value"]),
            f"    FROM {sql('events')}",
            "    WHERE " + "\n      AND ".join(tests),
            ") AS Chosen",
            f"GROUP BY {names}",
            f"ORDER BY {names};\n",
        ]
    )


def _time(sql: Sql, instant: int) -> str:
    return sql("time", iso=to_datetime(instant).isoformat())


def _by_stretch(sql: Sql, choices: list[tuple[int, str]]) -> str:
    """Each choice holds until its time."""
    *others, (_, last) = choices
    cases = [f"WHEN DateTime < {_time(sql, end)} THEN {value}" for end, value in others]
    return "\n               ".join(["CASE", *cases, f"ELSE {last} END"]) if cases else last


def _buckets(sql: Sql, query: Query, span: Span, every: Resolution, grid: Grid) -> dict[str, str]:
    if isinstance(every, Fold):
        shifts = [
            (until, sql("shifted", seconds=offset // SECOND) if offset else "DateTime")
            for _, until, offset in stretches(query.calendar.zone, span.start, span.end)
        ]
        wall = _by_stretch(sql, shifts)
        wanted = ["Weekday"] * every.has_weekday + ["Hour"] * every.has_hour
        return {sql("name", name=name): sql(name.lower(), wall=wall) for name in wanted}
    starts = []
    for run in grid.runs:
        start = _time(sql, run.start)
        stepped = sql("bucket", origin=start, seconds=run.width // SECOND)
        starts.append((run.end, stepped if run.buckets > 1 else start))
    return {"Bucket": _by_stretch(sql, starts)}


def _seek(span: Span) -> list[str]:
    """The same span again, roughly, in the columns of the index."""
    ends = (to_datetime(instant).timetuple() for instant in (span.start, span.end))
    parts = list(zip(PARTS, *ends, strict=False))
    same = list(takewhile(lambda part: part[1] == part[2], parts))
    tests = [f"{name} = {low}" for name, low, _ in same]
    tests += [f"{name} BETWEEN {low} AND {high}" for name, low, high in parts[len(same) :][:1]]
    return [" AND ".join(tests)]


def _column(sql: Sql, label: str) -> str:
    return sql("name", name=label) if tag_of(label) else label.title()


def _label(sql: Sql, label: str) -> str:
    return sql("tag", name=tag) if (tag := tag_of(label)) else label.title()


def _matching(sql: Sql, wanted: Filter, *, uses_backslash: bool) -> str:
    """ClickHouse escapes with a backslash, in texts as in patterns."""

    def text(value: str) -> str:
        value = value.replace("\\", "\\\\") if uses_backslash else value
        return sql("text", text=value.replace("'", "''"))

    column, escaped = _label(sql, wanted.label), partial(re.sub, r"([!%_[])", r"!\1")
    ending = "" if uses_backslash else " ESCAPE '!'"
    if uses_backslash:
        escaped = partial(re.sub, r"([\\%_])", r"\\\1")
    tests = [
        f"{column} = {text(parts[0])}"
        if len(parts) == 1
        else f"{column} LIKE {text('%'.join(map(escaped, parts)))}{ending}"
        for parts in wanted.patterns
    ]
    return tests[0] if len(tests) == 1 else f"({' OR '.join(tests)})"
