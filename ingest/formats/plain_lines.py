"""Line protocol as most clients write it: numbers for fields, no escapes, and nothing left out.

Such lines are cut into columns, with no Python object made for any of them. Anything else gives
None, and goes to the general reader, which defines the meaning and words the errors.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.events import LONGEST_TAG_VALUE, MOST_TAGS, SCHEMA, TAG_NAME
from timebuckets.ingest.formats.cutting import DIGITS, cut, is_made_of
from timebuckets.ingest.records import ColumnValues

_LONGEST_WHOLE = 19
# Each field of a point becomes an event with all of its tags, so events may outgrow their text.
_MOST_GROWTH = 8


class Points(NamedTuple):
    columns: dict[str, ColumnValues]  # of the events, less their times
    timestamps: np.ndarray | None  # of the events, as written; None if no line has one
    lines: np.ndarray  # of the events, counted from 0


class _Words(NamedTuple):
    """What lies between the commas, equals signs, spaces and line breaks."""

    text: bytes
    starts: np.ndarray
    ends: np.ndarray

    def at(self, positions: np.ndarray) -> pa.Array:
        return cut(self.text, self.starts[positions], self.ends[positions])


def may_be_plain(text: bytes) -> bool:
    """If so, each line break ends a point."""
    return b'"' not in text and b"\\" not in text


def as_whole_lines(text: bytes) -> bytes:
    text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
    return text if text.endswith(b"\n") else text + b"\n"


def read(text: bytes, value_field: str) -> Points | None:
    """`text` passes `may_be_plain`, and comes from `as_whole_lines`."""
    try:
        return _read(text, value_field)
    except ValueError:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _read(text: bytes, value_field: str) -> Points:
    words, marks = _split(text)
    lasts, spaces = np.flatnonzero(marks == ord("\n")), np.flatnonzero(marks == ord(" "))
    is_timed = len(spaces) > len(lasts)
    # Less its tags and its later fields, every line must look the same.
    skeleton, line = marks.tobytes(), b" = \n" if is_timed else b" =\n"
    _require(skeleton.replace(b",=", b"") == line * len(lasts) and b" ,=" not in skeleton)
    firsts, gaps = np.append(0, lasts[:-1] + 1), spaces[:: 1 + is_timed]
    # A comment starts with #, and some of Unicode is blank.
    initials = np.frombuffer(text, np.uint8)[words.starts[firsts]]
    _require(initials.min() > ord("#") and initials.max() <= ord("~"))

    columns = _hosts_and_tags(words, *_pairs(firsts, gaps), len(firsts))
    columns["event"] = words.at(firsts)
    names, lines = _pairs(gaps, lasts - is_timed)
    if len(names) > len(firsts):
        head_bytes = words.ends[gaps] - words.starts[firsts]
        _require(head_bytes[lines].sum() <= _MOST_GROWTH * len(text))
        columns = {role: column.take(lines) for role, column in columns.items()}
        columns["event"] = _field_events(columns["event"], words.at(names), lines, value_field)
    columns["value"] = _values(words, names + 1)
    return Points(columns, _timestamps(words, lasts)[lines] if is_timed else None, lines)


def _split(text: bytes) -> tuple[_Words, np.ndarray]:
    """The words, and the mark that ends each. Any control character counts as a mark."""
    if not text.isascii():
        text.decode()  # raises unless it is UTF-8
    octets = np.frombuffer(text, np.uint8)
    is_mark = octets <= ord(" ")
    is_mark |= octets == ord(",")
    is_mark |= octets == ord("=")
    ends = np.flatnonzero(is_mark)
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    _require((starts < ends).all())
    return _Words(text, starts, ends), octets[ends]


def _pairs(befores: np.ndarray, lasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each line has name=value pairs between two of its words: the names' positions, and lines."""
    counts = (lasts - befores) >> 1
    lines = np.repeat(np.arange(len(counts)), counts)
    origins = befores + 1 - 2 * (counts.cumsum() - counts)
    return origins[lines] + np.arange(0, 2 * len(lines), 2), lines


def _unrepeated(names: pa.Array, lines: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The different names, and each one's number. Raises if a line has one twice."""
    encoded = names.dictionary_encode()
    numbers = encoded.indices.to_numpy()
    keys = lines * len(encoded.dictionary) + numbers
    if not (keys[1:] > keys[:-1]).all():
        keys.sort()
        _require((keys[1:] > keys[:-1]).all())
    return encoded.dictionary.to_pylist(), numbers


def _hosts_and_tags(
    words: _Words, positions: np.ndarray, lines: np.ndarray, size: int
) -> dict[str, pa.Array]:
    columns: dict[str, pa.Array] = {}
    different, numbers = _unrepeated(words.at(positions), lines)
    _require(all(map(TAG_NAME.fullmatch, different)))
    if "host" in different:
        is_host = numbers == different.index("host")
        columns["host"] = hosts = words.at(positions[is_host] + 1)
        if len(hosts) < size:
            has_host = np.bincount(lines[is_host], minlength=size)
            columns["host"] = hosts.take(pa.array(has_host.cumsum() - 1, mask=has_host == 0))
        positions, lines = positions[~is_host], lines[~is_host]
    if len(positions):
        counts, values = np.bincount(lines, minlength=size), words.at(positions + 1)
        longest = pc.binary_length(values).to_numpy().max()
        _require(counts.max() <= MOST_TAGS and longest <= LONGEST_TAG_VALUE)
        columns["tags"] = pa.MapArray.from_arrays(
            np.append(0, counts.cumsum()).astype(np.int32),
            words.at(positions),
            values,
            SCHEMA.field("tags").type,
            mask=None if counts.all() else pa.array(counts == 0),
        )
    return columns


def _field_events(
    measurements: pa.Array, fields: pa.Array, lines: np.ndarray, value_field: str
) -> pa.Array:
    """A point with several fields, and no value among them, is an event for each."""
    different, numbers = _unrepeated(fields, lines)
    is_one_of_several = np.bincount(lines)[lines] > 1
    is_value = np.array([name in (value_field, "value") for name in different])
    _require(not is_value[numbers[is_one_of_several]].any())
    dotted = pc.binary_join_element_wise(measurements, fields, ".")
    return pc.if_else(is_one_of_several, dotted, measurements)


def _values(words: _Words, positions: np.ndarray) -> pa.Array:
    octets = np.frombuffer(words.text, np.uint8)
    starts, ends = words.starts[positions], words.ends[positions]
    is_unsigned = octets[ends - 1] == ord("u")
    is_whole = is_unsigned | (octets[ends - 1] == ord("i"))
    if is_whole.any():
        ends = ends - is_whole
        _require((ends - starts)[is_whole].max() <= _LONGEST_WHOLE)
        _require(is_made_of(cut(words.text, starts[is_whole], ends[is_whole]), DIGITS + b"-"))
        _require((octets[starts[is_unsigned]] != ord("-")).all())
    texts = cut(words.text, starts, ends)
    _require(is_made_of(texts, DIGITS + b".-+eE"))  # Arrow would also read inf and nan
    values = texts.cast(pa.float64())
    _require(np.isfinite(values.to_numpy()).all())
    return values


def _timestamps(words: _Words, positions: np.ndarray) -> np.ndarray:
    texts = words.at(positions)
    _require(is_made_of(texts, DIGITS))
    _require(pc.binary_length(texts).to_numpy().max() <= _LONGEST_WHOLE)
    numbers: np.ndarray = texts.cast(pa.int64()).to_numpy()
    return numbers
