"""InfluxDB's line protocol: measurement,tag=value field=1,other="text" timestamp."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from timebuckets.core.errors import quote
from timebuckets.ingest.formats import plain_lines
from timebuckets.ingest.formats.cutting import count_lines
from timebuckets.ingest.formats.timestamps import Timestamps
from timebuckets.ingest.formats.wire import Record, WireFormat, add_tags, blocks_of
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.numbers import PLAIN_NUMBER
from timebuckets.ingest.records import (
    BLOCK_BYTES,
    FEWEST_FOR_COLUMNS,
    LONGEST_RECORD,
    Block,
    record_too_long,
)

_OPEN_STRING = r'="(?:[^"\\]++|\\.)*+'
_STRINGS = re.compile(f'{_OPEN_STRING}"', re.DOTALL)
# A line break ends a point, but not inside a string field. Where the search stops short of the
# body's end, a string may end there too, or the lines of a long one would pass for points.
_POINT, _POINT_OR_ITS_START = (
    re.compile(
        rf"(?:[^ \n\\]++|\\[^\n]?)*+(?:[^\n=\\]++|\\[^\n]?|{_OPEN_STRING}{end}|=)*+".encode(),
        re.DOTALL,
    )
    for end in ('"', r'(?:"|\\?\Z)')
)
_LINE = re.compile(rb"\s*+([^\n]*+)")
_FIELD = re.compile(
    rf"([^=]++)=(?:({PLAIN_NUMBER})|(-?[0-9]{{1,19}}i|[0-9]{{1,20}}u)"
    r'|(t|T|true|True|TRUE)|(f|F|false|False|FALSE)|"")'
)
_TIMESTAMP = re.compile(r"-?[0-9]{1,19}")

# While a line is split, lone surrogates stand for its escapes: decoded UTF-8 never holds one.
_MASKS = {"\\": "\ud800", ",": "\ud801", " ": "\ud802", "=": "\ud803"}
_UNMASK = {ord(mask): character for character, mask in _MASKS.items()}
# In a string field, only a backslash and a quote have escapes.
_UNMASK_STRING = {mask: f"\\{character}" for mask, character in _UNMASK.items()} | {0xD800: "\\"}
# The Python client for 1.x puts a space after a tag that ends in a backslash.
_PADDED_HEAD = re.compile("((?:[^ ]++|(?<=\ud800) (?=,))*+) ?(.*)", re.DOTALL)
_SHAPE = "write it like cpu,host=fe1 value=0.5 1715938200000000000"


class _Head(NamedTuple):
    event: str
    host: str | None
    tags: dict[str, str]
    not_kept: list[str]


class _Fields(NamedTuple):
    numbers: dict[str, str]  # as they were written, less the i or u of an integer
    others: dict[str, str | bool]


@dataclass(slots=True)
class LineProtocol(WireFormat):
    nanoseconds: int  # in one unit of a timestamp
    value_field: str
    has_precision: bool = field(default=True, repr=False)

    def read(self, body: bytes, mapping: Mapping, arrival: int) -> Iterator[Block]:
        times = self.begin(mapping, arrival)
        body, start, line = body.removeprefix(codecs.BOM_UTF8), 0, 1
        while start < len(body):
            end = body.find(b"\n", start + BLOCK_BYTES) + 1 or len(body)
            text = body[start:end]
            if not (found := read_plain([text], [times], self.value_field, line)):
                break
            yield found[0]
            start, line = end, line + count_lines(text)
        yield from blocks_of(self._records(body[start:], times, line))

    def begin(self, mapping: Mapping, arrival: int) -> Timestamps:
        """Starts a reading of the body."""
        max_future = mapping.limits.max_future
        self.timestamps = Timestamps(self.nanoseconds, self.has_precision, arrival, max_future)
        return self.timestamps

    def _records(self, body: bytes, times: Timestamps, first_line: int) -> Iterator[Record]:
        read_head = lru_cache(maxsize=1024)(_read_head)
        for line, point in _points(body, first_line):
            try:
                head_text, field_texts, strings, timestamp = _split(point)
                head = read_head(head_text)
                fields = _read_fields(field_texts, strings)
                time = times.read(_read_timestamp(timestamp)) if timestamp else times.missing()
            except ValueError as error:
                yield Record(line=line, fault=str(error))
            else:
                yield from self._events(head, fields, time, line)

    def _events(self, head: _Head, fields: _Fields, time: int, line: int) -> Iterator[Record]:
        numbers, others = fields
        is_one_event, value = self._take_value(fields)
        tags = head.tags.copy() if others or (numbers and is_one_event) else head.tags
        if is_one_event and numbers:  # one that cannot be a tag is kept as an event
            numbers = {name: numbers[name] for name in add_tags(tags, numbers.items())}
        if head.not_kept or others:
            self.note_not_kept(head.not_kept)
            self.note_not_kept(add_tags(tags, others.items()))
        if is_one_event:
            yield Record(head.event, head.host, time, value, tags, line)
        for name, number in numbers.items():
            yield Record(f"{head.event}.{name}", head.host, time, float(number), tags, line)

    def _take_value(self, fields: _Fields) -> tuple[bool, float | None]:
        """Whether the point is an event under its measurement's name, and that event's value."""
        numbers, others = fields
        for name in (self.value_field, "value"):
            if name in numbers:
                return True, float(numbers.pop(name))
            if name in others:
                return True, float(others.pop(name)) if isinstance(others[name], bool) else None
        if len(numbers) > 1:
            return False, None
        return True, float(numbers.popitem()[1]) if numbers else None


def read_plain(
    bodies: Sequence[bytes], times: Sequence[Timestamps], value_field: str, first_line: int = 1
) -> tuple[Block, list[int]] | None:
    """One block for several bodies' events, and where in it each one's end, if all are plain."""
    if not all(len(body) <= LONGEST_RECORD and plain_lines.may_be_plain(body) for body in bodies):
        return None
    texts = list(map(plain_lines.as_whole_lines, bodies))
    seams = list(accumulate(map(count_lines, texts)))
    points = seams[-1] >= FEWEST_FOR_COLUMNS and plain_lines.read(b"".join(texts), value_field)
    if not points:
        return None
    columns, timestamps, lines = points
    ends, instants = lines.searchsorted(seams).tolist(), []
    for own, (start, end) in zip(times, pairwise([0, *ends]), strict=True):
        if timestamps is None:
            instants.append(np.full(end - start, own.missing()))
        elif (allowed := own.read_all(timestamps[start:end])) is not None:
            instants.append(allowed)
        else:
            return None
    columns["time"] = pa.array(np.concatenate(instants))
    return Block(len(lines), columns, lambda position: first_line + int(lines[position])), ends


def _points(body: bytes, line: int) -> Iterator[tuple[int, bytes]]:
    """Each point, with the line on which it starts. The body starts on `line`."""
    start, end = 0, 0
    while (match := _LINE.match(body, end)) and (point := match[1]):
        line += body.count(b"\n", start, match.start(1))
        start, end = match.span(1)
        if point.startswith(b"#"):
            continue
        if b'"' in point:
            stop = start + LONGEST_RECORD + 1
            whole = (_POINT_OR_ITS_START if stop < len(body) else _POINT).match(body, start, stop)
            assert whole
            point, end = whole[0], whole.end()
        if len(point) > LONGEST_RECORD:
            raise record_too_long(line)
        yield line, point


def _split(point: bytes) -> tuple[str, list[str], list[str], str]:
    """The head, the fields with their strings emptied, those strings, and the timestamp."""
    try:
        text = point.decode()
    except UnicodeDecodeError:
        raise ValueError("is not valid UTF-8; send it as UTF-8") from None
    if "\\" in text:
        for character, mask in _MASKS.items():
            text = text.replace(f"\\{character}", mask)
    head, _, rest = text.partition(" ")
    if rest.startswith(",") and (padded := _PADDED_HEAD.match(text)):
        head, rest = padded[1].replace(" ", ""), padded[2]
    strings = []
    if '"' in rest:
        strings, rest = _STRINGS.findall(rest), _STRINGS.sub('=""', rest)
    fields, _, timestamp = rest.strip(" \t\r").partition(" ")
    if "=" not in fields:
        for pair in head.split(",")[1:]:
            _refuse_swallowing(pair, " ")
    if not fields:
        raise ValueError(f"{quote(_unmasked(head))} has no field; {_SHAPE}")
    return head, fields.split(","), strings, timestamp.lstrip(" ")


def _refuse_swallowing(pair: str, separator: str) -> None:
    """Clients escape each = in a tag, so a bare one belongs to whatever followed the tag."""
    name, _, value = pair.partition("=")
    if "=" in value.partition(_MASKS[separator])[2]:
        raise ValueError(
            f"the tag {quote(_unmasked(name))} seems to end in a backslash, which joins it to "
            "what follows; double that backslash, or escape each = in the tag with one"
        )


def _read_fields(texts: list[str], strings: list[str]) -> _Fields:
    numbers: dict[str, str] = {}
    others: dict[str, str | bool] = {}
    next_strings = iter(strings)
    for text in texts:
        match = _FIELD.fullmatch(text)
        if not match:
            raise ValueError(
                f"{quote(_unmasked(text))} is not a field; write it like a=1.5, a=2i, "
                'a=true or a="text", and put a backslash before a space or comma in a name'
            )
        name, decimal, whole, true, false = match.groups()
        name = _unmasked(name)
        if name in numbers or name in others:
            raise ValueError(f"the field {quote(name)} is given twice; give it once")
        if decimal or whole:
            numbers[name] = decimal or whole[:-1]
        elif true or false:
            others[name] = bool(true)
        else:
            others[name] = next(next_strings)[2:-1].replace('\\"', '"').translate(_UNMASK_STRING)
    return _Fields(numbers, others)


def _read_timestamp(text: str) -> int:
    if not _TIMESTAMP.fullmatch(text):
        raise ValueError(f"{quote(_unmasked(text))} is not a timestamp; {_SHAPE}")
    return int(text)


def _read_head(head: str) -> _Head:
    measurement, *pairs = head.split(",")
    if not _unmasked(measurement).strip():
        raise ValueError(f"the measurement is missing; {_SHAPE}")
    given: dict[str, str] = {}
    for pair in pairs:
        _refuse_swallowing(pair, ",")
        name, _, value = map(_unmasked, pair.partition("="))
        if not (name and value):
            raise ValueError(f"{quote(_unmasked(pair))} is not a tag; write it like host=fe1")
        if name in given:
            raise ValueError(f"the tag {quote(name)} is given twice; give it once")
        given[name] = value
    host = given.pop("host", None)
    tags: dict[str, str] = {}
    return _Head(_unmasked(measurement), host, tags, add_tags(tags, given.items()))


def _unmasked(text: str) -> str:
    return text if text.isascii() else text.translate(_UNMASK)
