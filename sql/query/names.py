"""Quick looks at which names there are. Each statement stops as soon as it has enough rows."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from timebuckets.core.clock import DAY
from timebuckets.core.events import ALL_TIME
from timebuckets.core.grid import Grid
from timebuckets.core.query.predicates import NAMES, Predicate
from timebuckets.sql.query.cells import as_given
from timebuckets.sql.query.compiler import scans_of, union
from timebuckets.sql.query.conditions import all_of
from timebuckets.sql.query.extents import over_all_time
from timebuckets.sql.query.planner import plan, summaries_for
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Sources
from timebuckets.sql.query.statement import Steps, fetch
from timebuckets.sql.tiers import Span

_MOST_NAMES = 2000
_LONGEST_STALE = 2 * DAY  # the events of stale spans are read one by one


class Sample(NamedTuple):
    names: dict[str, None]  # the commonest first
    is_whole: bool


def is_summarized(field: str, sources: Sources) -> bool:
    """Whether all of time is cheap to search for the field's values."""
    stale = sum(end - start for start, end in sources.stale)
    return stale <= _LONGEST_STALE and summaries_for(over_span(field), sources) is not None


def over_span(field: str, span: Span = ALL_TIME) -> Shape:
    return Shape(*span, Grid.single(*span), [field])


def _first_rows(
    field: str, span: Span, filters: Sequence[Predicate], most: int, sources: Sources
) -> str | None:
    dialect, is_overall = sources.dialect, field in NAMES and span == ALL_TIME
    shape = over_all_time([field]) if is_overall else over_span(field, span)
    selects = [
        f"SELECT {scan.column_of(field)} AS Label0 FROM {scan.table} WHERE {scan.condition}"
        for scan in scans_of(shape, plan(shape, sources))
    ]
    if not selects:
        return None
    condition = f"Label0 IS NOT NULL AND {all_of(dialect, filters, lambda _: 'Label0')}"
    return dialect.sql("first_labels", rows=union(selects), condition=condition, most=most)


def occurs(predicate: Predicate, span: Span, sources: Sources) -> Steps[bool]:
    """Whether any event meets a condition on its host, its name or a tag."""
    if not (rows := _first_rows(predicate.field, span, [predicate], 1, sources)):
        return False
    return len((yield from fetch(sources.dialect, rows, {"Label0": pa.string()}, 1))) > 0


def sample(field: str, span: Span, most_rows: int, sources: Sources) -> Steps[Sample]:
    """The values of a field in the first rows that have it."""
    dialect = sources.dialect
    if not (rows := _first_rows(field, span, (), most_rows, sources)):
        return Sample({}, True)
    counted = f"Label0, {dialect.sql('count')}(*) AS Seen"
    rows = dialect.sql("grouped", columns=counted, rows=rows, keys="Label0")
    columns = {"Label0": pa.string(), "Seen": pa.int64()}
    table = yield from fetch(dialect, rows, columns, _MOST_NAMES, order=["Seen DESC", "Label0"])
    names = (as_given(dialect, [field], (each,))[0] or "" for each in table["Label0"].to_pylist())
    is_whole = len(table) < _MOST_NAMES and sum(table["Seen"].to_pylist()) < most_rows
    return Sample(dict.fromkeys(names), is_whole)


def tag_names(span: Span, sources: Sources) -> Steps[Sample]:
    """Those of the span's events, expired or not, and any others that the summaries know."""
    dialect, expired, names = sources.dialect, sources.expired, list[str]()
    if not (seen := sources.tags_seen(span)):
        return Sample({}, True)
    selects = [dialect.sql("tags_seen", seen=seen)]
    if expired and span[0] < expired.until:
        slots = expired.tier.slots(*span)
        selects.append(f"SELECT DISTINCT Tag FROM {expired.tags_table} WHERE {slots}")
    for rows in selects:
        table = yield from fetch(dialect, rows, {"Tag": pa.string()}, _MOST_NAMES, order=["Tag"])
        names += table["Tag"].to_pylist()
    return Sample(dict.fromkeys(names), len(names) < _MOST_NAMES)


def tags_within(span: Span, most: int, sources: Sources) -> Steps[list[str]]:
    """In order. It may name some whose events lie just before and after the span."""
    if not (seen := sources.tags_seen(span)):
        return []
    rows = sources.dialect.sql("tags_seen", seen=seen)
    columns = {"Tag": pa.string(), "FirstTime": pa.int64(), "LastTime": pa.int64()}
    table = yield from fetch(sources.dialect, rows, columns, _MOST_NAMES, order=["Tag"])
    found = (row.values() for row in table.to_pylist())
    return [tag for tag, first, last in found if first < span[1] and last >= span[0]][:most]
