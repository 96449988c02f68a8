"""Handing DuckDB each different set of tags once.

DuckDB looks for repeated keys in every map that it is given, which with three tags takes longer
than storing the event. Of a dictionary, it looks only at the entries.
"""

import numpy as np
import pyarrow as pa

_SAMPLE = 2048
_MOST_SETS_IN_SAMPLE = 2000  # with more, some tag is an id, and a dictionary saves nothing


def with_tag_sets(parts: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """The same events, with their tags as dictionaries if that pays."""
    sample = parts[0]["tags"][:_SAMPLE]
    if len(sample) < _SAMPLE or _number_the_sets(sample).max() >= _MOST_SETS_IN_SAMPLE:
        return parts
    return list(map(_encoded, parts))


def _encoded(events: pa.RecordBatch) -> pa.RecordBatch:
    tags = events["tags"]
    sets = _number_the_sets(tags)
    examples = np.empty(sets.max() + 1, np.int32)
    examples[sets] = np.arange(len(tags), dtype=np.int32)
    encoded = pa.DictionaryArray.from_arrays(sets, tags.take(examples))
    return events.set_column(events.schema.get_field_index("tags"), "tags", encoded)


def _number_the_sets(tags: pa.MapArray) -> np.ndarray:
    """Rows get the same number just if they have the same tags in the same order."""
    if tags.null_count == len(tags):
        return np.zeros(len(tags), np.int32)
    offsets = tags.offsets.to_numpy()
    own = slice(int(offsets[0]), int(offsets[-1]))
    pairs = np.stack([_numbers(tags.keys[own]), _numbers(tags.items[own])], axis=1)
    bounds = (offsets - offsets[0]) * np.int32(2 * pairs.itemsize)
    is_valid = tags.is_valid().buffers()[1]
    buffers = [is_valid, pa.py_buffer(bounds), pa.py_buffer(pairs)]
    return _numbers(pa.Array.from_buffers(pa.binary(), len(tags), buffers))


def _numbers(texts: pa.Array) -> np.ndarray:
    numbers: np.ndarray = texts.dictionary_encode(null_encoding="encode").indices.to_numpy()
    return numbers
