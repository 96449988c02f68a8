"""Packing bins into one row for each key, by one sort, which is far quicker than SQL.

The keys are all of a table's columns but its lists. Merged rows come in order of the first key.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import Integers

_LISTS = ["Bins", "Counts"]
_BIN_BITS = 19  # with its sign
_LEAST_BIN = -(2 ** (_BIN_BITS - 1))


def of_events(events: pa.Table) -> pa.Table:
    """From one row for each key, whose Bins has the bin of each of its events."""
    pairs = _pairs(np.arange(len(events)), events["Bins"])
    pairs.sort()
    starts = _starts_of_runs(pairs)
    return _packed(events.drop_columns("Bins"), pairs[starts], np.diff(starts, append=len(pairs)))


def merged(packed: pa.Table) -> pa.Table:
    """From any number of rows for each key."""
    keys, rows = _distinct(packed.drop_columns(_LISTS))
    if len(keys) == len(packed):
        return packed
    pairs = _pairs(rows, packed["Bins"])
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
    """For each bin in the lists, one number that sorts by its row and then by the bin."""
    pairs = np.repeat((rows << _BIN_BITS) - _LEAST_BIN, pc.list_value_length(bins).to_numpy())
    pairs += pc.list_flatten(bins).to_numpy()
    return pairs


def _starts_of_runs(pairs: Integers) -> Integers:
    return np.flatnonzero(np.diff(pairs, prepend=-1))


def _packed(keys: pa.Table, pairs: Integers, counts: Integers) -> pa.Table:
    offsets = np.searchsorted(pairs, np.arange(len(keys) + 1) << _BIN_BITS).astype(np.int32)
    bins = ((pairs & (2**_BIN_BITS - 1)) + _LEAST_BIN).astype(np.int32)
    for name, numbers in zip(_LISTS, (bins, counts), strict=True):
        keys = keys.append_column(name, pa.ListArray.from_arrays(offsets, numbers))
    return keys
