"""Answering an aggregation: in one pass if it is small, or else by choosing its series first."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from timebuckets.core.grid import Grid
from timebuckets.core.query.measures import COUNT, Aggregate, Stat
from timebuckets.core.query.model import Labels
from timebuckets.core.query.predicates import NAMES, Match, Not
from timebuckets.core.result import Cells, Series
from timebuckets.sql.query import cells, extents, percentiles
from timebuckets.sql.query.compiler import Compiler, scans_of
from timebuckets.sql.query.planner import plan, summaries_for
from timebuckets.sql.query.requests import Aggregation
from timebuckets.sql.query.shape import Shape, bins_in_bucket
from timebuckets.sql.query.sources import Sources
from timebuckets.sql.query.statement import Steps, fetch

_MOST_BUCKETS_IN_ONE_PASS = 20_000  # where the number of series is not known
_MOST_MEMBERS = 20_000
_MOST_HOSTS_APART = 50

_Totals = tuple[list[Series], cells.Columns]


def aggregate(request: Aggregation, sources: Sources) -> Steps[tuple[list[Series], Cells]]:
    """The series, by name with the rest last, and their cells. For `rate` those hold counts.

    Raises DetailExpiredError if the totals of expired events cannot give an exact answer.
    """
    shape = _shape(request, request.stats, sources)
    yield from extents.refuse_if_expired(shape, sources)
    found = yield from _in_one_pass(request, shape, sources)
    series, totals = found or (yield from _in_two_passes(request, shape, sources))
    return series, cells.as_cells(sources.dialect, request, totals)


def _shape(request: Aggregation, stats: Iterable[Stat], sources: Sources) -> Shape:
    needed = cells.aggregates_for(sources.dialect, stats)
    return Shape(
        request.start,
        request.end,
        request.grid,
        request.by,
        request.filters,
        totals=[total for total in cells.STORED if Aggregate(total) in needed],
        derived=[each for each in needed if not each.is_stored],
        bins=request.bins,
        window=request.window,
    )


def _compiler(shape: Shape, sources: Sources, kept: list[Labels] | None = None) -> Compiler | None:
    scans = scans_of(shape, plan(shape, sources))
    return Compiler(sources.dialect, shape, scans, kept) if scans else None


def _most_cells(shape: Shape, sources: Sources) -> int | None:
    """About how many there are at most, if that is known."""
    has_few_series = NAMES.issuperset(shape.by) or summaries_for(shape, sources) is not None
    if sources.series_count is None or not has_few_series:
        return None
    return shape.grid.size * bins_in_bucket(shape.bins) * (sources.series_count if shape.by else 1)


def _may_fit_in_one_pass(shape: Shape, sources: Sources) -> bool:
    if sources.series_count is None:
        return shape.grid.size * bins_in_bucket(shape.bins) <= _MOST_BUCKETS_IN_ONE_PASS
    most_cells = _most_cells(shape, sources)
    return most_cells is not None and most_cells <= sources.dialect.most_cells_in_one_pass


def _in_one_pass(request: Aggregation, shown: Shape, sources: Sources) -> Steps[_Totals | None]:
    """Fetches every series, which is quicker than first asking which. None if it cannot."""
    dialect, most = sources.dialect, sources.dialect.most_cells_in_one_pass
    shape = _shape(request, [*request.stats, request.rank], sources) if request.top else shown
    # The rest and the ranks are merged here. A rank on further fields may need slower sources.
    merges = shape.window == 1 and all(each.merges for each in shape.derived)
    ranks_freely = (shape.fields, shape.clocks) == (shown.fields, shown.clocks)
    if not (merges and ranks_freely and _may_fit_in_one_pass(shape, sources)):
        return None
    if not (compiler := _compiler(shape, sources)):
        return None
    columns = {"Bucket": pa.int64(), **dict.fromkeys(shape.labels, pa.string())}
    columns |= cells.types(shape)
    likely = _most_cells(shape, sources)
    table = yield from fetch(dialect, compiler.totals(), columns, most + 1, likely_rows=likely)
    if len(table) > most:
        return None
    return cells.numbered(dialect, request, shape, table)


def _can_sort(shape: Shape, events: int, sources: Sources) -> bool:
    """Whether the percentiles can be exact."""
    fields = {each.field for each in shape.derived if each.quantile is not None}
    return events * shape.window * len(fields) <= sources.most_sorted_values


def _leading(
    request: Aggregation, rank: Stat, start: int, most: int, sources: Sources, events: int = 0
) -> Steps[tuple[list[Labels], int]]:
    """Up to `most` series, the best first, and the number of all events."""
    dialect, grid = sources.dialect, Grid.single(start, request.end)
    shape = _shape(replace(request, start=start, grid=grid, bins=(), window=1), [rank], sources)
    if shape.derived or start != request.start:
        yield from extents.refuse_if_expired(shape, sources)
    in_bins = yield from percentiles.in_bins_if_better(shape, events, sources)
    if not (compiler := _compiler(in_bins or shape, sources)):
        return [], 0
    if in_bins:
        rows = compiler.bins_of_percentiles()  # bins rise with their values
    elif _can_sort(shape, events, sources):
        rows = compiler.totals()
    else:
        rows = compiler.binned_percentiles()
    order = ["Events DESC"]
    if not rank.counts_events:
        value = shape.column(rank.measured)
        if rank.divisor:
            value = f"CAST({value} AS double precision) / NULLIF({shape.column(rank.divisor)}, 0)"
        order.insert(0, f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END, {value} DESC")
    order += [f"CASE WHEN {label} IS NULL THEN 1 ELSE 0 END, {label}" for label in shape.labels]
    table = yield from fetch(
        dialect,
        rows,
        {**dict.fromkeys(shape.labels, pa.string()), "AllEvents": pa.int64()},
        most,
        order=order,
        formulas={"AllEvents": "CAST(SUM(Events) OVER () AS bigint)"},
    )
    found = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    best = cells.all_as_given(dialect, shape.by, [row[:-1] for row in found])
    return best, found[0][-1] if found else 0


def _choose(
    request: Aggregation, sources: Sources
) -> Steps[tuple[list[Labels], Series | None, int]]:
    """The kept series, the rest if there is one, and the number of all events."""
    enough = cells.most_kept(request) + 1
    most = max(enough, _MOST_MEMBERS) if request.names_the_rest else enough
    seen, events = yield from _leading(request, COUNT, request.start, most, sources)
    busiest = seen[:enough]
    kept, has_rest = cells.keep(request, busiest)
    start = request.start if request.ranked_from is None else request.ranked_from
    has_choice = has_rest and len(request.pinned) < len(kept)
    if has_choice and (start != request.start or not request.rank.counts_events):
        best, _ = yield from _leading(request, request.rank, start, enough, sources, events)
        kept, _ = cells.keep(request, [*best, *busiest])
    members = frozenset(seen if len(seen) < most else ()).difference(kept)
    return kept, Series({}, True, members) if has_rest else None, events


def _statements(
    shape: Shape, events: int, in_bins: Shape | None, sources: Sources
) -> Iterator[tuple[Shape, bool]]:
    """The shape of each, and whether that is one of percentiles binned as they are read."""
    if not in_bins and _can_sort(shape, events, sources):
        yield shape, False
        return
    plain, *others = shape.parts
    if in_bins:
        needed = {*plain.totals, *percentiles.TOTALS_NEEDED}
        plain = replace(plain, totals=[total for total in cells.STORED if total in needed])
    if plain.derived or list(plain.totals) != ["Events"]:
        yield plain, False
    yield from ((part, True) for part in others if not (in_bins and part.in_bins))


def _cells_of(
    request: Aggregation,
    shape: Shape,
    kept: list[Labels],
    sources: Sources,
    *,
    is_binned: bool = False,
) -> Steps[cells.Columns]:
    """Series count from 0 among the kept ones, and the rest comes last."""
    compiler = _compiler(shape, sources, kept)
    assert compiler
    rows = compiler.binned_percentiles() if is_binned else compiler.totals()
    columns = cells.KEYS | cells.types(shape)
    table = yield from fetch(sources.dialect, rows, columns, request.most_cells + 1)
    return cells.Columns.of(shape, table, cells.series_positions(table, kept))


def _split_by_host(
    shape: Shape, kept: list[Labels], sources: Sources
) -> tuple[Shape, Shape] | None:
    """The kept series' hosts, and the others, if those have smaller sources as a single series."""
    if "host" not in shape.by or shape.window > 1 or not all(e.merges for e in shape.derived):
        return None
    if sources.expired and shape.needs_detail:  # other totals of expired events, with other ends
        return None
    hosts = dict.fromkeys(labels[shape.by.index("host")] for labels in kept)
    if None in hosts or len(hosts) > _MOST_HOSTS_APART:
        return None
    theirs = Match("host", tuple((host,) for host in hosts if host is not None))
    others = replace(shape, by=(), filters=[*shape.filters, Not(theirs)])
    if plan(others, sources) == plan(shape, sources):
        return None
    return replace(shape, filters=[*shape.filters, theirs]), others


def _cells_in_halves(
    request: Aggregation, halves: tuple[Shape, Shape], kept: list[Labels], sources: Sources
) -> Steps[cells.Columns]:
    theirs = yield from _cells_of(request, halves[0], kept, sources)
    others = yield from _cells_of(request, halves[1], [()], sources)
    in_rest = replace(others, series=np.full_like(others.series, len(kept)))
    return theirs.followed_by(in_rest).with_one_cell_a_bucket(len(kept))


def _in_two_passes(request: Aggregation, shape: Shape, sources: Sources) -> Steps[_Totals]:
    """Learns the size of a result that may be large, before fetching it."""
    kept, rest, events = yield from _choose(request, sources)
    series = cells.as_series(request, kept) + ([rest] if rest else [])
    if not events:
        nothing = pa.schema((cells.KEYS | cells.types(shape)).items()).empty_table()
        return series, cells.Columns.of(shape, nothing)
    of_value = next((part for part in shape.parts if part.in_bins), None)
    in_bins = of_value and (yield from percentiles.in_bins_if_better(of_value, events, sources))
    found = None
    for part, is_binned in _statements(shape, events, in_bins, sources):
        if rest and (halves := _split_by_host(part, kept, sources)):
            own = yield from _cells_in_halves(request, halves, kept, sources)
        else:
            own = yield from _cells_of(request, part, kept, sources, is_binned=is_binned)
        if not rest:  # with no snapshot, a series may have begun since they were chosen
            own = own.take(own.series < len(kept))
        found = found.joined(own) if found else own
    assert found
    if in_bins and len(found.bucket) <= request.most_cells:
        found = yield from percentiles.added(found, in_bins, kept, sources)
    return series, found
