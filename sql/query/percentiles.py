"""Percentiles of the value from summaries of its bins, each of which is less than 1% wide."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from timebuckets.core.clock import Integers
from timebuckets.core.query.measures import Aggregate, Total
from timebuckets.core.query.model import Labels
from timebuckets.sql.query import extents, packed
from timebuckets.sql.query.cells import KEYS, Columns, series_positions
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
_SPARE_BINS = 4

_Bins = list[NDArray[np.float64]]  # for each percentile, its bin in each cell; NaN without values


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
    search = _Search(totals, shape, kept, sources)
    found = (yield from search.in_memory()) or (yield from search.in_the_database())
    columns = dict(totals.found)
    smallest = columns[Aggregate("Smallest")]
    largest = np.fmin(columns[Aggregate("Largest")], np.inf)  # to a database, NaN is the greatest
    for aggregate, bins in zip(shape.derived, found, strict=True):
        distinct, which = np.unique(bins, return_inverse=True)
        values = np.array([each if math.isnan(each) else value_of(int(each)) for each in distinct])
        columns[replace(aggregate, field="value")] = np.clip(values[which], smallest, largest)
    return replace(totals, found=columns)


def _scans(shape: Shape, sources: Sources) -> list[Scan]:
    return scans_of(shape, plan(shape, sources))


class _Search:
    """Finds the bin of each percentile, for each cell of the totals."""

    def __init__(
        self, totals: Columns, shape: Shape, kept: Sequence[Labels], sources: Sources
    ) -> None:
        self._totals, self._shape, self._kept, self._sources = totals, shape, kept, sources
        self._cells = pa.array(totals.bucket * (len(kept) + 1) + totals.series)
        self._valued = totals.found[Aggregate("Valued")]

    def _in_cells(self, table: pa.Table) -> tuple[Integers, pa.Table]:
        """Each row's place among the cells. Only a store with no snapshot has rows to leave out."""
        width = len(self._kept) + 1
        series = series_positions(table, self._kept)
        places = pc.index_in(table["Bucket"].to_numpy() * width + series, self._cells)
        if places.null_count:
            table, places = table.filter(places.is_valid()), places.drop_null()
        return places.to_numpy().astype(np.int64), table

    def _compiler(self, shape: Shape, scans: Sequence[Scan]) -> Compiler:
        return Compiler(self._sources.dialect, shape, scans, self._kept)

    def in_the_database(self) -> Steps[_Bins]:
        shape, sources = self._shape, self._sources
        rows = self._compiler(shape, _scans(shape, sources)).bins_of_percentiles()
        names = [shape.column(each) for each in shape.derived]
        columns, most = KEYS | dict.fromkeys(names, pa.float64()), 2 * len(self._cells) + 1000
        cells, table = self._in_cells((yield from fetch(sources.dialect, rows, columns, most)))
        found = [np.full(len(self._cells), np.nan) for _ in names]
        for bins, name in zip(found, names, strict=True):
            bins[cells] = table[name].to_numpy()
        return found

    def in_memory(self) -> Steps[_Bins | None]:
        """Some buckets at a time. None if the store cannot send lists, or they would not fit."""
        if not self._sources.dialect.fetches_lists or self._shape.window > 1:
            return None
        if not (spans := (yield from self._spans_that_fit())):
            return None
        places = self._places(self._valued)
        tails = self._tails(places)
        if not (has_snapshots := self._sources.dialect.has_snapshots):
            tails = 2 * tails + _SPARE_BINS  # for the values that arrive meanwhile
        found = [np.full(len(self._cells), np.nan) for _ in places]
        for start, end in spans:
            table = yield from self._rows(replace(self._shape, start=start, end=end), tails)
            if table is None:
                return None
            cells, table = self._in_cells(table)
            if not has_snapshots:  # so the totals may have counted other values than these
                valued = np.zeros_like(self._valued)
                np.add.at(valued, cells, table["Valued"].to_numpy())
                places = self._places(valued)
                if (self._tails(places) > tails).any():
                    return None
            rows = packed.Rows.of(cells, table)
            found = [
                np.fmax(*pair) for pair in zip(found, map(rows.bins_from_top, places), strict=True)
            ]
        return found

    def _spans_that_fit(self) -> Steps[list[Span] | None]:
        shape, dialect = self._shape, self._sources.dialect
        if self._valued.sum() <= MOST_BINS_AT_ONCE:
            return [(shape.start, shape.end)]
        scans = [scan for scan in _scans(shape, self._sources) if scan.is_packed]
        rows = Compiler(dialect, shape, scans).packed_sizes()
        columns = {"Bucket": pa.int64(), "Events": pa.int64()}
        table = yield from fetch(dialect, rows, columns, shape.grid.size, order=["Bucket"])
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

    def _places(self, valued: Integers) -> list[Integers]:
        return [_places_from_top(valued, each) for each in self._shape.derived]

    def _tails(self, places: Sequence[Integers]) -> Integers:
        """How many bins to fetch of each row: of a kept series, and of the rest.

        The tenth greatest value of a cell is in the last ten bins of one of its rows.
        """
        deepest, is_rest = np.max(places, axis=0), self._totals.series == len(self._kept)
        return np.array([deepest[each].max(initial=1) for each in (~is_rest, is_rest)])

    def _rows(self, shape: Shape, tails: Integers) -> Steps[pa.Table | None]:
        dialect, scans = self._sources.dialect, _scans(shape, self._sources)
        wanted = KEYS | packed.COLUMNS | ({} if dialect.has_snapshots else {"Valued": pa.int64()})
        tables = [pa.schema(wanted.items()).empty_table()]
        if of_events := [scan for scan in scans if not scan.is_packed]:
            rows, most = self._compiler(shape, of_events).bins(), MOST_BINS_AT_ONCE // 6
            columns = KEYS | {"Bin": pa.int32(), "Events": pa.int64()}
            table = yield from fetch(dialect, rows, columns, most + 1)
            if len(table) > most:
                return None
            table = table.filter(table["Bin"].is_valid())
            lists = packed.as_lists(table).append_column("Valued", table["Events"])
            tables.append(lists.select(list(wanted)))
        if of_lists := [scan for scan in scans if scan.is_packed]:
            rows = self._compiler(shape, of_lists).packed_rows(*tails.tolist())
            tables.append((yield from fetch(dialect, rows, wanted, 2**31 - 1)))
        return pa.concat_tables(tables)


def _places_from_top(valued: Integers, percentile: Aggregate) -> Integers:
    """Of the nearest rank. In Python's integers, since a count times a numerator may overflow."""
    assert percentile.quantile is not None
    above = 1 - percentile.quantile
    counts, which = np.unique(valued, return_inverse=True)
    places = [count * above.numerator // above.denominator + 1 for count in counts.tolist()]
    return np.array(places, np.int64)[which]
