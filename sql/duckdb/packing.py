"""Packing bins into one row for each key, by one sort, which is far quicker than SQL.

The keys are all of a table's columns but its bins, and its rows come back in order of the first.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import Integers

_LISTS = ["Bins", "Counts"]
_BIN_BITS = 19  # with its sign
_LEAST_BIN = -(2 ** (_BIN_BITS - 1))


def of_events(events: pa.Table) -> pa.Table:
    """From a row with the Bin of each event."""
    keys, rows = _distinct(events.drop_columns("Bin"))
    pairs = np.sort(_pairs(rows, events["Bin"]))
    starts = _starts_of_runs(pairs)
    return _packed(keys, pairs[starts], np.diff(starts, append=len(pairs)))


def merged(packed: pa.Table) -> pa.Table:
    """From any number of rows for each key."""
    keys, rows = _distinct(packed.drop_columns(_LISTS))
    if len(keys) == len(packed):
        return packed
    sizes = pc.list_value_length(packed["Bins"]).to_numpy()
    pairs = _pairs(np.repeat(rows, sizes), pc.list_flatten(packed["Bins"]))
    order = np.argsort(pairs)
    pairs, counts = pairs[order], pc.list_flatten(packed["Counts"]).to_numpy()[order]
    starts = _starts_of_runs(pairs)
    return _packed(keys, pairs[starts], np.add.reduceat(counts, starts))


def _distinct(keys: pa.Table) -> tuple[pa.Table, Integers]:
    """The different keys, and which of them each row has."""
    rows, count = np.zeros(len(keys), np.int64), 0
    for column in keys.columns:
        own = column.combine_chunks().dictionary_encode()
        both = pa.array(rows * len(own.dictionary) + own.indices.to_numpy()).dictionary_encode()
        rows, count = both.indices.to_numpy().astype(np.int64), len(both.dictionary)
    examples = np.empty(count, np.int64)
    examples[rows] = np.arange(len(rows))
    order = np.argsort(keys.column(0).take(examples).to_numpy(), kind="stable")
    return keys.take(examples[order]), np.argsort(order)[rows]


def _pairs(rows: Integers, bins: pa.ChunkedArray) -> Integers:
    """One number for a row and a bin, which sorts by both."""
    return np.asarray((rows << _BIN_BITS) + (bins.to_numpy() - _LEAST_BIN))


def _starts_of_runs(pairs: Integers) -> Integers:
    return np.flatnonzero(np.diff(pairs, prepend=-1))


def _packed(keys: pa.Table, pairs: Integers, counts: Integers) -> pa.Table:
    offsets = np.searchsorted(pairs, np.arange(len(keys) + 1) << _BIN_BITS).astype(np.int32)
    bins = ((pairs & (2**_BIN_BITS - 1)) + _LEAST_BIN).astype(np.int32)
    for name, numbers in zip(_LISTS, (bins, counts), strict=True):
        keys = keys.append_column(name, pa.ListArray.from_arrays(offsets, numbers))
    return keys
