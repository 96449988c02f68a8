"""The text of many bucket labels at once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import SECOND, Integers, format_instant
from timebuckets.core.result import FoldAxis, TimeAxis

_LENGTH_WITHOUT_OFFSET = len("1970-01-01T00:00:00")


def wall_texts(walls: Integers) -> pa.Array:
    """Wall times to the second, as 2024-05-17 09:30:00."""
    return pa.array(walls // SECOND, pa.timestamp("s")).cast(pa.string())


def offset_text(offset: int) -> str:
    return format_instant(0, offset)[_LENGTH_WITHOUT_OFFSET:]


def time_labels(axis: TimeAxis) -> pa.Array:
    if len(axis.starts) == 1:  # with every=all, it may start inside a second
        return pa.array([format_instant(int(axis.starts[0]), int(axis.offsets[0]))])
    walls = pc.binary_replace_slice(wall_texts(axis.starts + axis.offsets), 10, 11, "T")
    if len(axis.offsets) and axis.offsets.min() == axis.offsets.max():
        end = _LENGTH_WITHOUT_OFFSET
        return pc.binary_replace_slice(walls, end, end, offset_text(int(axis.offsets[0])))
    offsets, which = np.unique(axis.offsets, return_inverse=True)
    suffixes = [offset_text(int(offset)) for offset in offsets]
    return pc.binary_join_element_wise(walls, pa.array(suffixes, pa.string()).take(which), "")


def bucket_labels(axis: TimeAxis | FoldAxis) -> dict[str, pa.Array]:
    if isinstance(axis, TimeAxis):
        return {"time": time_labels(axis)}
    labels = {}
    if axis.weekdays is not None:
        labels["weekday"] = pa.array(axis.weekdays, pa.string())
    if axis.hours is not None:
        labels["hour"] = pa.array(axis.hours, pa.int64())
    return labels
