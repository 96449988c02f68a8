"""Events that one program wrote: the same keys, in the same order, spaced in the same way.

The first record shows what stands between the values. If the same stands between those of all
the others, the values are cut out as columns, with no Python object made for any record.
Anything else gives None, and goes to the general decoder, which defines the meaning.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.events import TAG_NAME
from timebuckets.ingest.formats.cutting import DIGITS, cut, is_made_of, joined
from timebuckets.ingest.records import Block, ColumnValues

_FEWEST_BYTES = 32 * 1024  # in fewer, the general decoder is as quick
_LONGEST_FIRST = 4096
_LONGEST_PLAIN_NUMBER = 19
_MOST_SPACE = 64
_SPACE = b" \t\r\n"
_SCALAR = rb'\s*"[\w.-]+"\s*:\s*(?:"[^"]*"|[-+.\w]+)\s*'
_MEMBER = rb'(?:%s|\s*"tags"\s*:\s*\{%s(?:,%s)*+\}\s*)' % (_SCALAR, _SCALAR, _SCALAR)
_FIRST_RECORD = rb"(\{%s(?:,%s)*+\})" % (_MEMBER, _MEMBER)
_FIRST_LINE = re.compile(_FIRST_RECORD + rb"(\r?\n)(?=\{)")
_FIRST_ELEMENT = re.compile(_FIRST_RECORD + rb"(,[ \t\r\n]*)(?=\{)")
_VALUE = re.compile(rb'("[\w.-]+"\s*:\s*)(?:(")[^"]*"|[-+.\w]+)')
_TOKEN = re.compile(rb'"([\w.-]+)"\s*:\s*("?\0|\{)|\}')
_BARE_VALUES = msgspec.json.Decoder(list[float | None])
_WHOLE_NUMBERS = msgspec.json.Decoder(list[int])


class _Field(NamedTuple):
    name: str
    is_tag: bool
    is_quoted: bool


@dataclass(frozen=True, eq=False)
class Shape:
    """Each joint has one mark: a comma, or the line break between two records of NDJSON."""

    fields: list[_Field]
    separator: bytes
    head: bytes  # what precedes the first value
    joints: list[bytes]  # what follows each, up to the next
    marks: list[int]  # how far into each joint its mark lies


class Records(NamedTuple):
    """`text` is records and the separators between them, if it is what its first one suggests."""

    text: memoryview
    shape: Shape


def find_records(body: bytes) -> Records | None:
    """Finds the records in NDJSON or in an array."""
    text = _stripped(memoryview(body))
    if text and text[0] == ord("[") and text[-1] == ord("]"):
        text = _stripped(text[1:-1])
        first = _FIRST_ELEMENT.match(bytes(text[:_LONGEST_FIRST]))
    elif (first := _FIRST_LINE.match(body, 0, _LONGEST_FIRST)) and b"\n" in first[1]:
        return None
    if not first or b"\\" in body or b"\0" in first[1]:
        return None
    shape = _shape_of(_VALUE.sub(b"\\1\\2\0\\2", first[1]), first[2])
    return Records(text, shape) if shape else None


def _stripped(text: memoryview) -> memoryview:
    """Less the usual amount of space at each end, without a copy."""
    head, tail = bytes(text[:_MOST_SPACE]), bytes(text[-_MOST_SPACE:])
    before, after = len(head) - len(head.lstrip(_SPACE)), len(tail) - len(tail.rstrip(_SPACE))
    return text[before : len(text) - after]


def read(texts: Sequence[memoryview], shape: Shape) -> tuple[Block, list[int]] | None:
    """One block for the records of several bodies, and where in it each one's end."""
    text = shape.separator.join([*texts, shape.head])
    try:
        bounds = _find_values(text, shape)
        starts = np.append(bounds[0][0], len(text)) - len(shape.head)
        block = Block(len(starts) - 1, {}, lambda _: None)
        for field, (begins, ends) in zip(shape.fields, bounds, strict=True):
            column = cut(text, begins, ends)
            named = block.tag_columns if field.is_tag else block.columns
            named[field.name] = column if field.is_quoted else _unquoted(field, column)
    except (ValueError, OverflowError, msgspec.DecodeError):
        return None
    seams = np.cumsum([len(each) + len(shape.separator) for each in texts])
    ends = starts.searchsorted(seams)
    # No record may begin in one body and end in the next.
    return (block, ends.tolist()) if (starts[ends] == seams).all() else None


def read_block(body: bytes, line_of: Callable[[int], int | None]) -> Block | None:
    records = find_records(body) if len(body) >= _FEWEST_BYTES else None
    if records and (found := read([records.text], records.shape)):
        return replace(found[0], line_of=line_of)
    return None


@lru_cache(maxsize=64)
def _shape_of(record: bytes, separator: bytes) -> Shape | None:
    """`record` has a NUL in place of each value."""
    fields, is_tag, has_tags = list[_Field](), False, False
    for key, value in _TOKEN.findall(record):
        if value == b"{" and has_tags:
            return None
        if value in (b"{", b""):
            is_tag, has_tags = bool(value), True
        else:
            fields.append(_Field(key.decode("latin-1"), is_tag, value.startswith(b'"')))
    head, *joints = record.split(b"\0")
    is_distinct = len({field[:2] for field in fields}) == len(fields) == len(joints)
    has_odd_spaces = b"\v" in record or b"\f" in record
    if has_odd_spaces or not (is_distinct and all(map(_is_ours, fields))):
        return None
    joints[-1] += separator + head
    marks = [joint.index(b"," if b"," in joint else b"\n") for joint in joints]
    return Shape(fields, separator, head, joints, marks)


def _is_ours(field: _Field) -> bool:
    if field.is_tag:
        return bool(TAG_NAME.fullmatch(field.name))
    return field.name in (("event", "host", "time") if field.is_quoted else ("time", "value"))


def _find_values(text: bytes, shape: Shape) -> list[tuple[np.ndarray, np.ndarray]]:
    """Where each field's values start and end. `text` ends with the head of one more record."""
    if not text.isascii():
        text.decode()  # raises unless it is UTF-8
    marks = _find_marks(np.frombuffer(text, np.uint8), shape).reshape(-1, len(shape.fields))
    ends = [marks[:, position] - mark for position, mark in enumerate(shape.marks)]
    starts = [end + len(joint) for end, joint in zip(ends, shape.joints, strict=True)]
    if not text.startswith(shape.head) or starts[-1][-1] != len(text):
        raise ValueError
    starts.insert(0, np.append(len(shape.head), starts.pop()[:-1]))
    if any((start > end).any() for start, end in zip(starts, ends, strict=True)):
        raise ValueError
    for end, joint in zip(ends, shape.joints, strict=True):
        from_each_byte = np.ndarray(len(text) - len(joint) + 1, f"V{len(joint)}", text, 0, 1)
        if from_each_byte[end].tobytes() != joint * len(end):
            raise ValueError
    return list(zip(starts, ends, strict=True))


def _find_marks(octets: np.ndarray, shape: Shape) -> np.ndarray:
    """Raises ValueError unless there are just the quotes, controls and marks of some records."""
    skeleton, found = b"".join(shape.joints), octets == ord('"')
    size, extra = divmod(np.count_nonzero(found) - shape.head.count(b'"'), skeleton.count(b'"'))
    # JSON allows control characters between its values, and never in them.
    controls = sum(skeleton.count(mark) * size + shape.head.count(mark) for mark in b"\t\r\n")
    if size < 1 or extra or np.count_nonzero(np.less(octets, ord(" "), found)) != controls:
        raise ValueError
    if b"," in shape.separator:
        np.equal(octets, ord(","), found)
    else:
        if controls > size:  # some are not line breaks
            np.equal(octets, ord("\n"), found)
        found |= octets == ord(",")
    marks = np.flatnonzero(found)
    if len(marks) > size * len(shape.joints):  # some texts have commas of their own
        marks = marks[np.flatnonzero(octets == ord('"')).searchsorted(marks) % 2 == 0]
    if len(marks) != size * len(shape.joints):
        raise ValueError
    return marks


def _unquoted(field: _Field, texts: pa.Array) -> ColumnValues:
    """Arrow would read more than JSON allows, so it is given only the plainest numbers."""
    is_value = field.name == "value" and not field.is_tag
    kind = pa.float64() if is_value else pa.int64()
    column: ColumnValues
    if is_made_of(texts, DIGITS + b"." if is_value else DIGITS) and _have_plain_ends(texts):
        column = texts if field.is_tag else texts.cast(kind)
        return column
    whole = pa.ListArray.from_arrays(pa.array([0, len(texts)], pa.int32()), texts)
    listed = b"[%s]" % joined(pc.binary_join(whole, ","))
    numbers = (_BARE_VALUES if is_value else _WHOLE_NUMBERS).decode(listed)
    is_as_written = not field.is_tag or is_made_of(texts, DIGITS)
    if len(numbers) != len(texts) or not is_as_written:
        raise ValueError
    column = texts if field.is_tag else pa.array(numbers, kind)
    return column


def _have_plain_ends(numbers: pa.Array) -> bool:
    """None is empty or long, has a point at an end, or begins with a needless zero."""
    _, offsets, content = numbers.buffers()
    bounds, octets = np.frombuffer(offsets, np.int32, len(numbers) + 1), np.frombuffer(content, "B")
    starts, ends = bounds[:-1], bounds[1:]
    lengths = ends - starts
    if lengths.min() < 1 or lengths.max() > _LONGEST_PLAIN_NUMBER:
        return False
    first, second, last = (octets.take(at, mode="clip") for at in (starts, starts + 1, ends - 1))
    is_padded = (first == ord("0")) & (lengths > 1) & (second != ord("."))
    return not (is_padded | (first == ord(".")) | (last == ord("."))).any()
