"""When events happened: the first and last of some, of each name, and of the expired ones."""

from collections.abc import Sequence

import pyarrow as pa

from timebuckets.core.events import ALL_TIME
from timebuckets.core.grid import Grid
from timebuckets.core.query.predicates import CLOCK_FIELDS, Predicate, on_names, tag_of
from timebuckets.sql import expiry
from timebuckets.sql.query.compiler import Compiler, scans_of
from timebuckets.sql.query.conditions import all_of
from timebuckets.sql.query.planner import Plan, plan
from timebuckets.sql.query.requests import Catalog, FirstAndLastSeen
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Piece, Sources, WholeTable
from timebuckets.sql.query.statement import Steps, fetch
from timebuckets.sql.tiers import Span

_TIMES = {"FirstTime": pa.int64(), "LastTime": pa.int64()}


def over_all_time(by: Sequence[str] = (), filters: Sequence[Predicate] = ()) -> Shape:
    return Shape(*ALL_TIME, Grid.single(*ALL_TIME), by, filters, ("FirstTime", "LastTime"))


def first_and_last(shape: Shape, pieces: Plan, sources: Sources, most: int) -> Steps[pa.Table]:
    """When each series was first and last seen, in order of name."""
    columns = dict.fromkeys(shape.labels, pa.string()) | _TIMES
    if not (scans := scans_of(shape, pieces)):
        return pa.schema(columns.items()).empty_table()
    rows = Compiler(sources.dialect, shape, scans).totals()
    return (yield from fetch(sources.dialect, rows, columns, most, order=shape.labels))


def _extent(shape: Shape, pieces: Plan, sources: Sources) -> Steps[Span | None]:
    found = (yield from first_and_last(shape, pieces, sources, 1)).to_pylist()
    return (found[0]["FirstTime"], found[0]["LastTime"]) if found else None


def _expired_extent(
    conditions: Sequence[str], filters: Sequence[Predicate], sources: Sources
) -> Steps[Span | None]:
    if not (sources.expired and conditions):
        return None
    pieces: Plan = [(WholeTable(sources.expired.table, e), Piece(*ALL_TIME)) for e in conditions]
    return (yield from _extent(over_all_time(filters=on_names(filters)), pieces, sources))


def extent(filters: Sequence[Predicate], sources: Sources) -> Steps[Span | None]:
    """The times of the first and last events that match, or that have expired and may have.

    Conditions on the clock are left out, so that `first` is the same for any hour or weekday.
    """
    filters = [each for each in filters if each.field not in CLOCK_FIELDS]
    shape = over_all_time(filters=filters)
    if sources.find_ends and not (filters and not shape.needs_detail and sources.summaries):
        # An index finds the ends at once, unless it has to pass over events that do not match.
        return (yield from sources.find_ends(shape))
    kept = yield from _extent(shape, plan(shape, sources), sources)
    unjudged = ["1 = 1"] if shape.needs_detail else []
    return expiry.joined(kept, (yield from _expired_extent(unjudged, filters, sources)))


def _refuse_among(
    need: expiry.Need, shape: Shape, sources: Sources, condition: str = "1 = 1"
) -> Steps[None]:
    rows = expiry.unusable_rows(need, shape.start, shape.end, sources.dialect.total_time)
    rows = [f"{each} AND {condition}" for each in rows]
    if found := (yield from _expired_extent(rows, shape.filters, sources)):
        raise expiry.DetailExpiredError(need, *found)


def _refuse_if_tag_was_not_kept(tag: str, shape: Shape, sources: Sources) -> Steps[None]:
    dialect, expired = sources.dialect, sources.expired
    assert expired
    [within] = expiry.unusable_rows("tags", shape.start, shape.end, dialect.total_time)
    rows = dialect.sql(
        "lacking_tag",
        table=expired.table,
        tags=expired.tags_table,
        condition=f"{within} AND {all_of(dialect, on_names(shape.filters), str.title)}",
        tag=expired.of_tag(tag),
    )
    for found in (yield from fetch(dialect, rows, _TIMES, 1)).to_pylist():
        raise expiry.DetailExpiredError("tags", found["FirstTime"], found["LastTime"])


def refuse_if_expired(shape: Shape, sources: Sources) -> Steps[None]:
    """Raises if the statement needs what expired events no longer have."""
    expired = sources.expired
    if not (expired and shape.start < expired.until):
        return
    for part in shape.parts:
        if not expired.serves(part.in_bins or part):
            yield from _refuse_among(
                "tags" if any(map(tag_of, part.fields)) else "values", part, sources
            )
        elif part.has_percentiles:
            lacks_bins = f"({sources.dialect.sql('lacks_bins')})"
            yield from _refuse_among("percentiles", part, sources, lacks_bins)
    edges = [*shape.edges, *(grid.runs[0].start for grid in shape.grids if grid.size > 1)]
    is_cut = any(edge % expiry.EXPIRED.width for edge in edges)
    yield from _refuse_among("edges" if is_cut else "ends", shape, sources)
    # Last, since it compares counts that agree only for totals that the span does not cut.
    for tag in dict.fromkeys(filter(None, map(tag_of, shape.fields))):
        yield from _refuse_if_tag_was_not_kept(tag, shape, sources)


def refuse_if_any_expired(shape: Shape, sources: Sources) -> Steps[None]:
    """For a statement that reads the events themselves."""
    if sources.expired and shape.start < sources.expired.until:
        yield from _refuse_among("causes", shape, sources)


def has_expired(span: Span, filters: Sequence[Predicate], sources: Sources) -> Steps[bool]:
    """Whether events in the span that may have matched have expired."""
    dialect, expired = sources.dialect, sources.expired
    if not (expired and span[0] < expired.until):
        return False
    [within] = expiry.unusable_rows("tags", *span, dialect.total_time)
    names = all_of(dialect, on_names(filters), str.title)
    rows = f"SELECT Slot FROM {expired.table} WHERE {within} AND {names}"
    return bool((yield from fetch(dialect, rows, {"Slot": pa.int64()}, 1)))


def catalog(most: int, sources: Sources) -> Steps[Catalog]:
    """Up to `most` names of each kind, in order."""
    tables = []
    for label in ("host", "event"):
        shape = over_all_time([label])
        tables.append((yield from first_and_last(shape, plan(shape, sources), sources, most)))
    tags = []
    if seen := sources.tags_seen(ALL_TIME):
        rows = sources.dialect.sql("tags_seen", seen=seen)
        columns = {"Tag": pa.string()} | _TIMES
        tags = (yield from fetch(sources.dialect, rows, columns, most, order=["Tag"])).to_pylist()
    named = [*(table.to_pylist() for table in tables), tags]
    return Catalog(*([FirstAndLastSeen(*row.values()) for row in rows] for rows in named))


def series_keys(sources: Sources) -> Steps[set[tuple[str, str]]]:
    shape = over_all_time(["host", "event"])
    found = yield from first_and_last(shape, plan(shape, sources), sources, 2**31 - 1)
    return set(zip(*(found[label].to_pylist() for label in shape.labels), strict=True))
