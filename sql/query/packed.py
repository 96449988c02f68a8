"""Percentiles from packed rows of bins, in memory.

Merging the rows of a cell would touch each of their bins several times. Instead the bin that
holds a rank is found by bisection, which needs only one running total over all the counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from timebuckets.core.clock import Integers

COLUMNS = {"Bins": pa.list_(pa.int32()), "Counts": pa.list_(pa.int64())}


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows that are not empty. Each has the rising `bins` from its start up to its end."""

    cells: Integers
    starts: Integers
    ends: Integers
    bins: NDArray[np.int32]
    before: Integers  # the sum of all counts before each bin, and then that of all

    @classmethod
    def of(cls, cells: Integers, offsets: Integers, bins: pa.Array, counts: pa.Array) -> Self:
        before = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts.to_numpy(), out=before[1:])
        filled = offsets[1:] > offsets[:-1]
        starts, ends = offsets[:-1][filled], offsets[1:][filled]
        return cls(cells[filled], starts, ends, bins.to_numpy(), before)

    @classmethod
    def of_lists(cls, cells: Integers, table: pa.Table) -> Self:
        """From a table with the lists Bins and Counts."""
        bins, counts = (_in_one_piece(table[name]) for name in COLUMNS)
        offsets = np.cumulative_sum(
            bins.value_lengths().fill_null(0).to_numpy(), dtype=np.int64, include_initial=True
        )
        return cls.of(cells, offsets, bins.flatten(), counts.flatten())

    @classmethod
    def of_single_bins(cls, cells: Integers, table: pa.Table) -> Self:
        """From a table with the Events of each cell and Bin."""
        order = np.lexsort((table["Bin"].to_numpy(), cells))
        found, starts = np.unique(cells[order], return_index=True)
        bins, counts = (_in_one_piece(table[name].take(order)) for name in ("Bin", "Events"))
        return cls.of(found, np.append(starts, len(order)), bins, counts)

    def first_above(self, bins: Integers, low: Integers, high: Integers) -> Integers:
        """In each row, the position after its bin in `bins`, known to lie from `low` to `high`."""
        last = len(self.bins) - 1
        while (is_open := low < high).any():
            middle = (low + high) >> 1
            is_after = is_open & (self.bins[np.minimum(middle, last)] <= bins)
            low, high = np.where(is_after, middle + 1, low), np.where(is_after, high, middle)
        return low


def _in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def bins_of_percentiles(
    groups: Sequence[Rows], quantiles: Sequence[Fraction]
) -> tuple[Integers, list[Integers]]:
    """The cells that have values, and for each quantile the bin of its nearest rank in each."""
    cells = np.unique(np.concatenate([rows.cells for rows in groups]))
    places = [np.searchsorted(cells, rows.cells) for rows in groups]
    valued = np.zeros(len(cells), np.int64)
    for rows, place in zip(groups, places, strict=True):
        np.add.at(valued, place, rows.before[rows.ends] - rows.before[rows.starts])
    # In Python's integers, since a count times a numerator may overflow.
    ranks = (-(-valued.astype(object) * q.numerator // q.denominator) for q in quantiles)
    return cells, [_bins_at(groups, places, each.astype(np.int64)) for each in ranks]


def _bins_at(groups: Sequence[Rows], places: Sequence[Integers], ranks: Integers) -> Integers:
    """The answer lies between the least and the greatest bin, and each round halves that range."""
    least, greatest = np.full(len(ranks), 2**31), np.full(len(ranks), -(2**31))
    for rows, place in zip(groups, places, strict=True):
        np.minimum.at(least, place, rows.bins[rows.starts].astype(np.int64))
        np.maximum.at(greatest, place, rows.bins[rows.ends - 1].astype(np.int64))
    bounds = [(rows.starts, rows.ends) for rows in groups]
    while (least < greatest).any():
        middle, reached, found = (least + greatest) >> 1, np.zeros_like(ranks), []
        for rows, place, (low, high) in zip(groups, places, bounds, strict=True):
            found.append(rows.first_above(middle[place], low, high))
            np.add.at(reached, place, rows.before[found[-1]] - rows.before[rows.starts])
        is_enough = reached >= ranks
        least, greatest = (
            np.where(is_enough, least, middle + 1),
            np.where(is_enough, middle, greatest),
        )
        bounds = [
            (np.where(is_enough[place], low, at), np.where(is_enough[place], at, high))
            for place, (low, high), at in zip(places, bounds, found, strict=True)
        ]
    return least
