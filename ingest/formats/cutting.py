"""Cutting a column of texts out of a body, with no Python object made for any of them."""

import numpy as np
import pyarrow as pa

DIGITS = b"0123456789"


def cut(text: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The pieces must be in order, within the text, and UTF-8: nothing here checks that."""
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, ends
    # What lies between the pieces alternates with them.
    both = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text))
    return both.take(np.arange(1, len(both), 2, dtype=np.int32))


def joined(texts: pa.Array) -> bytes:
    """All the texts of a column that is not a slice."""
    _, offsets, content = texts.buffers()
    return bytes(memoryview(content)[: np.frombuffer(offsets, np.int32)[len(texts)]])


def is_made_of(texts: pa.Array, characters: bytes) -> bool:
    return not joined(texts).translate(None, characters)


def count_lines(text: bytes) -> int:
    """The line breaks, counted several times as fast as bytes.count does."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
