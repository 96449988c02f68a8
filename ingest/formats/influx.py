"""InfluxDB's line protocol: measurement,tag=value field=1,other="text" timestamp."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from timebuckets.core.clock import SECOND
from timebuckets.core.errors import quote, setting_hint
from timebuckets.core.events import EARLIEST_TIME
from timebuckets.ingest.fields import PLAIN_NUMBER
from timebuckets.ingest.formats.wire import Record, WireFormat, add_tags, blocks_of
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import LONGEST_RECORD, Block, record_too_long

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
_SHAPE = "write it like cpu,host=fe1 value=0.5 1715938200000000000"


class _Head(NamedTuple):
    event: str
    host: str | None
    tags: dict[str, str]
    not_kept: int


@dataclass(slots=True)
class LineProtocol(WireFormat):
    nanoseconds: int  # in one unit of a timestamp
    value_field: str

    def read(self, body: bytes, mapping: Mapping, arrival: int) -> Iterator[Block]:
        latest = arrival + round(mapping.limits.max_future * SECOND)
        return blocks_of(self._records(body.removeprefix(codecs.BOM_UTF8), arrival, latest))

    def _records(self, body: bytes, arrival: int, latest: int) -> Iterator[Record]:
        read_head = lru_cache(maxsize=1024)(_read_head)
        for line, point in _points(body):
            try:
                head_text, fields, timestamp = _split(point)
                head = read_head(head_text)
                value = self._value(fields)
                time = self._time(timestamp, latest) if timestamp else arrival
            except ValueError as error:
                yield Record(line=line, fault=str(error))
            else:
                self.not_kept += head.not_kept + len(fields) - (value is not None)
                yield Record(head.event, head.host, time, value, head.tags, line)

    def _value(self, fields: list[str]) -> float | None:
        value = None
        for field in fields:
            match = _FIELD.fullmatch(field)
            if not match:
                raise ValueError(
                    f"{quote(_unmasked(field))} is not a field; write it like a=1.5, a=2i, "
                    'a=true or a="text", and put a backslash before a space or comma in a name'
                )
            name, decimal, whole, true, false = match.groups()
            if _unmasked(name) == self.value_field:
                if decimal or whole:
                    value = float(decimal or whole[:-1])
                elif true or false:
                    value = float(bool(true))
        return value

    def _time(self, timestamp: str, latest: int) -> int:
        if not _TIMESTAMP.fullmatch(timestamp):
            raise ValueError(f"{quote(_unmasked(timestamp))} is not a timestamp; {_SHAPE}")
        time = int(timestamp) * self.nanoseconds // 1000
        if not EARLIEST_TIME <= time <= latest:
            raise ValueError(
                f"the timestamp {timestamp} is before 1900 or too far ahead; correct the "
                f"precision or the sender's clock, or raise {setting_hint('max_future')}"
            )
        return time


def _points(body: bytes) -> Iterator[tuple[int, bytes]]:
    """Each point, with the line on which it starts."""
    line, start, end = 1, 0, 0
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


def _split(point: bytes) -> tuple[str, list[str], str]:
    try:
        text = point.decode()
    except UnicodeDecodeError:
        raise ValueError("is not valid UTF-8; send it as UTF-8") from None
    if "\\" in text:
        for character, mask in _MASKS.items():
            text = text.replace(f"\\{character}", mask)
    head, _, rest = text.partition(" ")
    if '"' in rest:
        rest = _STRINGS.sub('=""', rest)  # their text is never kept
    fields, _, timestamp = rest.strip(" \t\r").partition(" ")
    if not fields:
        raise ValueError(f"{quote(_unmasked(head))} has no field; {_SHAPE}")
    return head, fields.split(","), timestamp.lstrip(" ")


def _read_head(head: str) -> _Head:
    measurement, *pairs = head.split(",")
    if not _unmasked(measurement).strip():
        raise ValueError(f"the measurement is missing; {_SHAPE}")
    given: dict[str, str] = {}
    for pair in pairs:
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
