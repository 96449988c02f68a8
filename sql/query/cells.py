"""From fetched totals to a result's series and cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from timebuckets.core.clock import Integers
from timebuckets.core.query.measures import EVENTS, Aggregate, Stat, Total
from timebuckets.core.query.model import Labels
from timebuckets.core.query.predicates import tag_of
from timebuckets.core.result import Cells, Series
from timebuckets.sql.query.dialect import Dialect
from timebuckets.sql.query.requests import Aggregation, TooManyCellsError, TooManySeriesError
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.totals import COUNTS, merge_of

STORED: tuple[Total, ...] = get_args(Total)
KEYS = {"Bucket": pa.int64(), "Series": pa.int64()}  # of a statement whose series are numbered

_SUM, _EXTREMES = Aggregate("Total"), (Aggregate("Smallest"), Aggregate("Largest"))
_MERGES: dict[str, tuple[np.ufunc, float]] = {
    "SUM": (np.add, 0),
    "MIN": (np.fmin, np.nan),
    "MAX": (np.fmax, np.nan),
}


def _aggregates(shape: Shape) -> list[Aggregate]:
    return [*map(Aggregate, shape.totals), *shape.derived]


def types(shape: Shape) -> dict[str, pa.DataType]:
    return {
        shape.column(each): pa.int64() if each.kind in (*COUNTS, "Distinct") else pa.float64()
        for each in _aggregates(shape)
    }


@dataclass(frozen=True, slots=True)
class Columns:
    """Some aggregates, for each bucket and series with events."""

    bucket: Integers
    series: Integers
    found: dict[Aggregate, NDArray[Any]]

    @classmethod
    def of(cls, shape: Shape, table: pa.Table, series: Integers | None = None) -> "Columns":
        found = {each: table[shape.column(each)].to_numpy() for each in _aggregates(shape)}
        series = table["Series"].to_numpy() if series is None else series
        return cls(table["Bucket"].to_numpy(), series, found)

    def merged(self, groups: Integers, count: int) -> dict[Aggregate, NDArray[Any]]:
        """The aggregates of so many groups, given the group of each cell."""
        merged = {}
        for aggregate, column in self.found.items():
            merge, start = _MERGES[merge_of(aggregate.kind)]
            merged[aggregate] = np.full(count, start, column.dtype)
            with np.errstate(over="ignore", invalid="ignore"):
                merge.at(merged[aggregate], groups, column)
        return merged

    def with_one_cell_a_bucket(self, series: int) -> "Columns":
        """Merges the cells of the series that have come to share this number."""
        own = self.take(self.series == series)
        buckets, groups = _places(own.bucket)
        merged = Columns(buckets, np.full(len(buckets), series), own.merged(groups, len(buckets)))
        return self.take(self.series != series).followed_by(merged)

    def take(self, is_taken: NDArray[np.bool_]) -> "Columns":
        rows = np.flatnonzero(is_taken)
        found = {each: column[rows] for each, column in self.found.items()}
        return Columns(self.bucket[rows], self.series[rows], found)

    def followed_by(self, other: "Columns") -> "Columns":
        return Columns(
            np.concatenate([self.bucket, other.bucket]),
            np.concatenate([self.series, other.series]),
            {each: np.concatenate([own, other.found[each]]) for each, own in self.found.items()},
        )

    def joined(self, other: "Columns") -> "Columns":
        """The cells that both have. Only a store with no snapshot can give them different ones."""
        width = 1 + max(self.series.max(initial=0), other.series.max(initial=0))
        left, right = (each.bucket * width + each.series for each in (self, other))
        _, ours, theirs = np.intersect1d(left, right, assume_unique=True, return_indices=True)
        found = {each: column[theirs] for each, column in other.found.items()}
        found |= {each: column[ours] for each, column in self.found.items()}
        return Columns(self.bucket[ours], self.series[ours], found)

    def values(self, dialect: Dialect, stat: Stat) -> NDArray[Any]:
        values = self.found[stat.measured]
        if dialect.largest_summed is not None and stat.measured == _SUM:
            largest = np.fmax(*(np.abs(self.found[each]) for each in _EXTREMES))
            values = np.where(largest >= dialect.largest_summed, np.inf, values)
        if stat.divisor:
            divisor = self.found[stat.divisor]
            values = values / np.where(divisor > 0, divisor, np.nan)
        return values


def series_positions(table: pa.Table, kept: Sequence[Labels]) -> Integers:
    """A statement numbers the kept series from 1 and the rest 0. Here the rest goes last."""
    return np.asarray((table["Series"].to_numpy() - 1) % (len(kept) + 1))


def most_kept(request: Aggregation) -> int:
    return min(max(request.top or request.most_series, len(request.pinned)), request.most_series)


def _by_name(labels: Labels) -> list[tuple[bool, str | None]]:
    return [(label is None, label) for label in labels]


def keep(request: Aggregation, best_first: Sequence[Labels]) -> tuple[list[Labels], bool]:
    """The series that stand apart, by name, and whether there is a rest."""
    most, ordered = most_kept(request), list(dict.fromkeys([*request.pinned, *best_first]))
    if min(len(ordered), most + 1) > request.most_series:
        raise TooManySeriesError
    return sorted(ordered[:most], key=_by_name), len(ordered) > most


def as_series(request: Aggregation, kept: Sequence[Labels]) -> list[Series]:
    return [Series(dict(zip(request.by, labels, strict=True))) for labels in kept]


def as_given(dialect: Dialect, by: Sequence[str], stored: Labels) -> Labels:
    return tuple(
        text.removesuffix(dialect.tag_end) if text and tag_of(label) else text
        for label, text in zip(by, stored, strict=True)
    )


def all_as_given(dialect: Dialect, by: Sequence[str], stored: list[Labels]) -> list[Labels]:
    return [as_given(dialect, by, each) for each in stored] if dialect.tag_end else stored


def aggregates_for(dialect: Dialect, stats: Iterable[Stat]) -> list[Aggregate]:
    """A server's sums leave out values that might overflow. The extremes show whether it did."""
    needed = [EVENTS, *(each for stat in stats for each in stat.aggregates)]
    needed += _EXTREMES if dialect.largest_summed is not None and _SUM in needed else ()
    return list(dict.fromkeys(needed))


def as_cells(dialect: Dialect, request: Aggregation, totals: Columns) -> Cells:
    if len(totals.bucket) > request.most_cells:
        raise TooManyCellsError
    values = [totals.values(dialect, stat) for stat in request.stats]
    return Cells(totals.bucket, totals.series, values)


def _places(numbers: Integers) -> tuple[Integers, Integers]:
    """The different numbers, and which of them each is. np.unique would sort them."""
    encoded = pa.array(numbers).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.int64)


def _best_first(
    dialect: Dialect, request: Aggregation, found: list[Labels], totals: Columns
) -> list[Labels]:
    """At least one more than may be kept. `totals` numbers the series as they stand in `found`."""
    if not request.top or len(found) + len(request.pinned) <= request.top or not found:
        return found
    overall = Columns(totals.bucket, totals.series, totals.merged(totals.series, len(found)))
    ranks, events = overall.values(dialect, request.rank), overall.found[EVENTS]
    keys = (np.isnan(ranks), -np.where(np.isnan(ranks), 0, ranks), -events)
    order = np.lexsort(keys[::-1])
    last = order[min(most_kept(request), len(order) - 1)]
    is_running = np.logical_and.reduce([key == key[last] for key in keys])  # names break ties
    is_running[order[: most_kept(request)]] = True
    places = zip(*(key[is_running].tolist() for key in keys), strict=True)
    running = zip(places, compress(found, is_running.tolist()), strict=True)
    return [labels for _, labels in sorted(running, key=lambda each: (each[0], _by_name(each[1])))]


def numbered(
    dialect: Dialect, request: Aggregation, shape: Shape, table: pa.Table
) -> tuple[list[Series], Columns]:
    """`table` has the labels of all series, of which only some may be kept."""
    stored, groups = _distinct([table[label] for label in shape.labels], len(table))
    found = all_as_given(dialect, shape.by, stored)
    totals = Columns.of(shape, table, groups)
    kept, has_rest = keep(request, _best_first(dialect, request, found, totals))
    position_of = {labels: position for position, labels in enumerate(kept)}
    positions = np.array([position_of.get(labels, len(kept)) for labels in found], np.int64)
    series, totals = as_series(request, kept), replace(totals, series=positions[groups])
    if has_rest:
        series.append(Series({}, True, frozenset(found).difference(kept)))
        totals = totals.with_one_cell_a_bucket(len(kept))
    return series, totals


def _distinct(labels: Sequence[pa.ChunkedArray], rows: int) -> tuple[list[Labels], Integers]:
    """The different rows of labels, and which of them each row is."""
    found: list[Labels] = [()] if rows else []
    groups = np.zeros(rows, np.int64)
    for column in labels if rows else ():
        chunks = column.dictionary_encode(null_encoding="encode").chunks  # with one dictionary
        texts = chunks[-1].dictionary.to_pylist()
        codes = np.concatenate([each.indices.to_numpy() for each in chunks], dtype=np.int64)
        if len(found) == 1:
            found, groups = [(*found[0], text) for text in texts], codes
            continue
        pairs, groups = _places(groups * len(texts) + codes)
        numbers = (divmod(pair, len(texts)) for pair in pairs.tolist())
        found = [(*found[group], texts[text]) for group, text in numbers]
    return found, groups
