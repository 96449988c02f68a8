"""Percentiles of the value from summaries of its bins, each of which is less than 1% wide."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import Integers
from timebuckets.core.query.measures import Aggregate, Total
from timebuckets.core.query.model import Labels
from timebuckets.sql.query import extents, packed
from timebuckets.sql.query.cells import Columns
from timebuckets.sql.query.compiler import Compiler, scans_of
from timebuckets.sql.query.planner import plan
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Scan, Sources
from timebuckets.sql.query.statement import Steps, fetch
from timebuckets.sql.tiers import Span

FEW_EVENTS = 100_000  # so many are quick to read one by one, which gives real values
MOST_BINS_AT_ONCE = 6_000_000  # each takes 20 bytes of memory
TOTALS_NEEDED: tuple[Total, ...] = ("Valued", "Smallest", "Largest")

_BINS_PER_E, _BIN_OF_ONE = 101, 80_000  # as in the statement `bin`
_KEYS = {"Bucket": pa.int64(), "Series": pa.int64()}

# A cell is a bucket times the number of series, plus a series. Each percentile has a bin in each.
_Found = tuple[Integers, list[Integers]]


def in_bins_if_better(part: Shape, events: int, sources: Sources) -> Steps[Shape | None]:
    """The part in bins, if some of its events have expired, or are many and summarized."""
    shape = part.in_bins
    if not (shape and any(scan.is_packed for scan in _scans(shape, sources))):
        return None
    if events > FEW_EVENTS:
        return shape
    has_expired = yield from extents.has_expired((part.start, part.end), part.filters, sources)
    return shape if has_expired else None


def value_of(number: int) -> float:
    """The number with the fewest digits in a bin, so that a value such as 250 comes back as is."""
    if number <= 0:
        return -value_of(-number) if number else 0.0
    exponents = ((number - _BIN_OF_ONE + part) / _BINS_PER_E for part in (0, 0.5, 1))
    low, middle, high = (math.exp(min(each, math.log(sys.float_info.max))) for each in exponents)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 5))
    return next((each for each in rounded if low <= each < high), middle)


def added(
    totals: Columns, shape: Shape, kept: Sequence[Labels], sources: Sources
) -> Steps[Columns]:
    """`totals`, which has TOTALS_NEEDED, with the percentiles of a shape in bins."""
    valued, smallest, largest = (totals.found[Aggregate(each)] for each in TOTALS_NEEDED)
    found = yield from _in_memory(shape, kept, int(valued.sum()), sources)
    cells, bins = found or (yield from _in_the_database(shape, kept, sources))
    own = totals.bucket * (len(kept) + 1) + totals.series
    _, ours, theirs = np.intersect1d(own, cells, assume_unique=True, return_indices=True)
    columns = dict(totals.found)
    for aggregate, numbers in zip(shape.derived, bins, strict=True):
        distinct, which = np.unique(numbers[theirs], return_inverse=True)
        values = np.full(len(own), np.nan)
        values[ours] = np.array([value_of(each) for each in distinct.tolist()])[which]
        columns[replace(aggregate, field="value")] = np.clip(values, smallest, largest)
    return replace(totals, found=columns)


def _scans(shape: Shape, sources: Sources) -> list[Scan]:
    return scans_of(shape, plan(shape, sources))


def _cells(table: pa.Table, kept: Sequence[Labels]) -> Integers:
    width = len(kept) + 1
    positions = (table["Series"].to_numpy() - 1) % width  # the rest, 0, goes last
    return np.asarray(table["Bucket"].to_numpy() * width + positions)


def _in_the_database(shape: Shape, kept: Sequence[Labels], sources: Sources) -> Steps[_Found]:
    rows = Compiler(sources.dialect, shape, _scans(shape, sources), kept).bins_of_percentiles()
    names = [shape.column(each) for each in shape.derived]
    columns = _KEYS | dict.fromkeys(names, pa.float64())
    table = yield from fetch(sources.dialect, rows, columns, shape.grid.size * (len(kept) + 1))
    return _cells(table, kept), [table[name].to_numpy().astype(np.int64) for name in names]


def _in_memory(
    shape: Shape, kept: Sequence[Labels], valued: int, sources: Sources
) -> Steps[_Found | None]:
    """Some buckets at a time. None if the store cannot send lists, or they would not fit."""
    if not sources.dialect.fetches_lists or shape.window > 1:
        return None
    spans: list[Span] | None = [(shape.start, shape.end)]
    if valued > MOST_BINS_AT_ONCE:
        spans = yield from _spans_that_fit(shape, sources)
    found = []
    for start, end in spans or ():
        own = yield from _in_one_go(replace(shape, start=start, end=end), kept, sources)
        if own is None:
            return None
        found.append(own)
    if not found:
        return None
    cells, bins = zip(*found, strict=True)
    return np.concatenate(cells), [np.concatenate(each) for each in zip(*bins, strict=True)]


def _spans_that_fit(shape: Shape, sources: Sources) -> Steps[list[Span] | None]:
    scans = [scan for scan in _scans(shape, sources) if scan.is_packed]
    rows = Compiler(sources.dialect, shape, scans).packed_sizes()
    columns = {"Bucket": pa.int64(), "Events": pa.int64()}
    table = yield from fetch(sources.dialect, rows, columns, shape.grid.size, order=["Bucket"])
    firsts, size = [], 0
    for bucket, own in zip(*table.to_pydict().values(), strict=True):
        if size + own > MOST_BINS_AT_ONCE:
            if own > MOST_BINS_AT_ONCE or shape.grid.cycle:
                return None
            firsts.append(bucket)
            size = 0
        size += own
    edges = shape.grid.bounds(np.array(firsts, np.int64))[0].tolist()
    return list(pairwise([shape.start, *edges, shape.end]))


def _in_one_go(shape: Shape, kept: Sequence[Labels], sources: Sources) -> Steps[_Found | None]:
    dialect, scans, groups = sources.dialect, _scans(shape, sources), []
    if unpacked := [scan for scan in scans if not scan.is_packed]:
        rows, most = Compiler(dialect, shape, unpacked, kept).bins(), MOST_BINS_AT_ONCE // 4
        columns = _KEYS | {"Bin": pa.int32(), "Events": pa.int64()}
        table = yield from fetch(dialect, rows, columns, most + 1)
        if len(table) > most:
            return None
        table = table.filter(pc.field("Bin").is_valid())
        groups.append(packed.Rows.of_single_bins(_cells(table, kept), table))
    if lists := [scan for scan in scans if scan.is_packed]:
        rows = Compiler(dialect, shape, lists, kept).packed_rows()
        table = yield from fetch(dialect, rows, _KEYS | packed.COLUMNS, 2**31 - 1)
        groups.append(packed.Rows.of_lists(_cells(table, kept), table))
    quantiles = [each.quantile for each in shape.derived if each.quantile is not None]
    return packed.bins_of_percentiles(groups, quantiles)
