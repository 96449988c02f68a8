"""Percentiles from packed rows of bins, in memory.

Merging the rows of a cell would touch each of their bins several times. Instead the bin that
holds a rank is found by bisection, which needs only one running total over all the counts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from timebuckets.core.clock import Integers

COLUMNS = {"Bins": pa.list_(pa.int32()), "Counts": pa.list_(pa.int64())}


class _Ranges(NamedTuple):
    """Parts of rows, none of them empty: each has the rising bins from `low` up to `high`."""

    cell: Integers
    low: Integers
    high: Integers

    def not_empty(self) -> "_Ranges":
        filled = np.flatnonzero(self.low < self.high)
        return _Ranges(*(each[filled] for each in self))


@dataclass(frozen=True, slots=True)
class Rows:
    ranges: _Ranges
    bins: NDArray[np.int32]
    before: Integers  # the sum of all counts before each bin, and then that of all

    @classmethod
    def of(cls, cells: Integers, table: pa.Table) -> Self:
        """From a table with the lists Bins and Counts, and the cell of each of its rows."""
        bins, counts = ([e.flatten().to_numpy() for e in table[name].chunks] for name in COLUMNS)
        before = np.concatenate([np.zeros(1, np.int64), *counts])
        np.cumsum(before, out=before)
        sizes = [chunk.value_lengths().to_numpy() for chunk in table["Bins"].chunks]
        offsets = np.cumsum(np.concatenate([np.zeros(1, np.int64), *sizes]))
        ranges = _Ranges(cells, offsets[:-1], offsets[1:]).not_empty()
        return cls(ranges, np.concatenate([np.zeros(0, np.int32), *bins]), before)

    def bins_from_top(self, places: Integers) -> NDArray[np.float64]:
        """In each cell, the bin of the value that has a place: 1 for the greatest. Else NaN."""
        cell, low, high = ranges = self.ranges
        least, greatest = np.full(len(places), 2**31), np.full(len(places), -(2**31))
        np.minimum.at(least, cell, self.bins[low].astype(np.int64))
        np.maximum.at(greatest, cell, self.bins[high - 1].astype(np.int64))
        has_values = least <= greatest
        # Each round halves a cell's bins, and drops the parts of its rows that lie outside them.
        while (is_open := least < greatest).any():
            cell, low, high = ranges
            middle, above = (least + greatest) >> 1, np.zeros_like(places)
            split = self._first_above(middle[cell], low, high)
            np.add.at(above, cell, self.before[high] - self.before[split])
            is_above = is_open & (above >= places)
            least = np.where(is_above, middle + 1, least)
            greatest = np.where(is_above, greatest, middle)
            places = np.where(is_above, places, places - above)
            goes_up = is_above[cell]
            ranges = _Ranges(cell, np.where(goes_up, split, low), np.where(goes_up, high, split))
            ranges = ranges.not_empty()
        return np.where(has_values, least, np.nan)

    def _first_above(self, limits: Integers, low: Integers, high: Integers) -> Integers:
        """In each range, the position after its last bin that is within its limit."""
        position = low.copy()
        for power in reversed(range(int((high - low).max(initial=0)).bit_length())):
            tried = np.minimum(position + (1 << power), high)
            np.copyto(position, tried, where=self.bins[tried - 1] <= limits)
        return position


def as_lists(table: pa.Table) -> pa.Table:
    """A row with the Events of one Bin, as a packed row."""
    offsets = np.arange(len(table) + 1, dtype=np.int32)
    for name, single in zip(COLUMNS, ("Bin", "Events"), strict=True):
        lists = pa.ListArray.from_arrays(offsets, table[single].combine_chunks())
        table = table.drop_columns(single).append_column(name, lists)
    return table
