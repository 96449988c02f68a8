"""Lists of integers as the servers store them: text, with commas between the numbers."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc


def as_text(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def as_lists(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Null stays null. An empty text is an empty list, though it splits into one empty part."""
    texts = texts.cast(pa.string())
    parts = pc.split_pattern(texts, ",")
    return pc.if_else(pc.equal(texts, ""), pa.scalar([], parts.type), parts).cast(kind)


def as_column(values: Iterable[object], kind: pa.DataType) -> pa.Array:
    """A fetched column in the type that it should have."""
    column = pa.array(values)
    return as_lists(column, kind) if pa.types.is_list(kind) else column.cast(kind)
