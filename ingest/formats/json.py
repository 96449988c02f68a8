"""JSON objects, arrays and NDJSON.

A block is decoded in one call. Only one that fails is taken apart, to name each bad record.
"""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from json import JSONDecoder
from typing import IO, Any

import msgspec
import pyarrow as pa
from msgspec.json import Decoder

from timebuckets.core.events import SCHEMA, Batch
from timebuckets.ingest.fields import FieldRules
from timebuckets.ingest.formats import uniform_json
from timebuckets.ingest.formats.cutting import count_lines
from timebuckets.ingest.formats.nesting import is_deeper, too_deep
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import (
    BLOCK_BYTES,
    FEWEST_FOR_COLUMNS,
    LONGEST_RECORD,
    Block,
    ColumnValues,
    Faults,
    Number,
    block_of_objects,
    record_too_long,
    unreadable,
)
from timebuckets.ingest.usual_names import FIRST_RECORDS, complete


class _Event(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    event: str | None = None
    host: str | None = None
    time: Any = None
    value: float | None = None
    tags: dict[str, Any] | None = None


_EVENTS = msgspec.json.Decoder(list[_Event], float_hook=Number)
_EVENT = msgspec.json.Decoder(_Event, float_hook=Number)
_ANY = msgspec.json.Decoder(float_hook=Number)
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_RECORDS_LOOKED_AT = 1000
_NOT_SPACE = re.compile(rb"\S")
_INDENTED = re.compile(rb'\s*+\{[ \t\r]*\n\s*+"')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*+,(?=\s*+\{)")
_BETWEEN_LINES = re.compile(rb"\}\r?\n\{")
_STRUCTURE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{},]', re.DOTALL)

LineFinder = Callable[[int], int | None]


def lone_event(body: bytes, mapping: Mapping, arrival: int) -> Batch | None:
    """The commonest request, spared the cost of blocks. None for any other, or a faulty one."""
    try:
        given, rules = _EVENT.decode(body), FieldRules(mapping, arrival)
        event, host, time = rules.event(given.event), rules.host(given.host), rules.time(given.time)
        return Batch.from_rows([(event, host, time, given.value, rules.tags(given.tags))])
    except (ValueError, *_UNDECODABLE):
        return None


def read_body(body: bytes, mapping: Mapping) -> Iterator[Block]:
    body = body.removeprefix(codecs.BOM_UTF8).rstrip()
    first = _NOT_SPACE.search(body)
    if first is None:
        raise unreadable(None, 'the body is empty; send an event such as {"event": "Received"}')
    if first[0] == b"[":
        return _read_array(body, first.end(), mapping)
    if len(body) <= LONGEST_RECORD and not _BETWEEN_LINES.search(body):
        line = body.count(b"\n", 0, first.start()) + 1
        block = _decode(body, _as_one, _EVENT, mapping, lambda _: line)
        if block:
            return iter([block])
    return read_lines(io.BytesIO(body), mapping)


def read_lines(stream: IO[bytes], mapping: Mapping) -> Iterator[Block]:
    line = 1
    while text := stream.read(BLOCK_BYTES):
        text += stream.readline(LONGEST_RECORD + 1)
        if len(text) - text.rfind(b"\n", 0, -1) > LONGEST_RECORD + 2:
            raise record_too_long(line + text.count(b"\n", 0, -1))
        text = text.removeprefix(codecs.BOM_UTF8) if line == 1 else text
        if line == 1 and _INDENTED.match(text):
            # Line by line, the objects inside it would pass for events.
            message = "this is not one valid JSON object; for several, put each on one line (jq -c)"
            raise unreadable(1, message)
        lines = count_lines(text) + (not text.endswith(b"\n"))
        yield _block_of_lines(text, range(line, line + lines), mapping)
        line += lines


def _block_of_lines(text: bytes, numbers: range, mapping: Mapping) -> Block:
    is_ours = not mapping.is_foreign and text.startswith(b"{")
    block = uniform_json.read_block(text, numbers.__getitem__) if is_ours else None
    block = block or _decode(text, Decoder.decode_lines, _EVENT, mapping, numbers.__getitem__)
    if block and block.size == len(numbers):
        return block
    lines = zip(numbers, text.split(b"\n"), strict=False)
    filled = {number: line for number, line in lines if line.strip()}
    return _decode_each(list(filled.values()), mapping, list(filled).__getitem__)


def _read_array(body: bytes, start: int, mapping: Mapping) -> Iterator[Block]:
    position: int | None = start
    while position is not None:
        block, position = _next_array_block(body, position, mapping)
        yield block


def read_array(stream: IO[bytes], mapping: Mapping) -> Iterator[Block]:
    """Through a window, which always holds a block and the longest record that could end it."""
    window, line = b"", 1
    start: int | None = -1
    while start is not None:
        if len(window) - start < 2 * LONGEST_RECORD:
            passed, wanted = max(start, 0), 4 * LONGEST_RECORD
            line, more = line + window.count(b"\n", 0, passed), stream.read(wanted)
            window = window[passed:] + more
            window = window.rstrip() if len(more) < wanted else window
            start = 0 if start >= 0 else window.index(b"[") + 1
        block, start = _next_array_block(window, start, mapping, line)
        yield block


def completed(mapping: Mapping, head: bytes) -> Mapping:
    """The mapping, with the usual names found in the first whole records of an array or NDJSON."""
    text, records, position = head.decode("utf-8-sig", "replace"), [], 0
    with suppress(ValueError, RecursionError):
        for _ in range(_RECORDS_LOOKED_AT):
            record, position = JSONDecoder().raw_decode(text, text.index("{", position))
            records.append(record)
    return complete(mapping, set().union(*records), records[:FIRST_RECORDS])


def _next_array_block(
    body: bytes, start: int, mapping: Mapping, top: int = 1
) -> tuple[Block, int | None]:
    size = 0

    @cache
    def lines() -> list[int]:
        found, line, previous = [], top, 0
        for since, _ in _elements(body, start, size, mapping, top):
            first = _NOT_SPACE.search(body, since)
            begins = first.start() if first else since
            line, previous = line + body.count(b"\n", previous, begins), begins
            found.append(line)
        return found

    def line_of(position: int) -> int:
        return lines()[position]

    # A guessed cut is right if what lies before it is a whole array.
    if len(body) - start <= 2 * BLOCK_BYTES:
        text, following = b"[" + body[start:], None
    elif cut := _BETWEEN_OBJECTS.search(body, start + BLOCK_BYTES, start + 2 * BLOCK_BYTES):
        text, following = b"[" + body[start : cut.start()] + b"}]", cut.end()
    else:
        text, following = b"", None
    guessed = None if mapping.is_foreign else uniform_json.read_block(text, line_of)
    if guessed := guessed or _decode(text, Decoder.decode, _EVENTS, mapping, line_of):
        size = guessed.size
        return guessed, following
    elements = []
    for since, until in _elements(body, start, BLOCK_BYTES, mapping, top):
        elements.append(body[since:until])
        following = until + 1 if body[until] == ord(",") else None
        if until - start > BLOCK_BYTES:
            break
    size = len(elements)
    return _decode_each(elements, mapping, line_of), following


def _elements(
    body: bytes, start: int, most: int, mapping: Mapping, top: int
) -> Iterator[tuple[int, int]]:
    """The bounds of an array's next elements, found undecoded. `body` begins on line `top`."""
    depth = 0
    for token in _STRUCTURE.finditer(body, start):
        if token.start() - start > LONGEST_RECORD:
            raise record_too_long(body.count(b"\n", 0, start) + top)
        mark = body[token.start()]
        if mark in b"[{":
            depth += 1
            if depth > mapping.limits.max_nesting:
                line = body.count(b"\n", 0, token.start()) + top
                raise too_deep(line, mapping.limits.max_nesting)
        elif depth:
            depth -= mark in b"]}"
        elif mark in b",]":
            if mark == ord("]") and token.end() < len(body):
                line = body.count(b"\n", 0, token.end()) + top
                raise unreadable(line, "text follows the array; send one array, or NDJSON")
            yield start, token.start()
            start, most = token.end(), most - 1
            if mark == ord("]") or not most:
                return
    line = body.count(b"\n", 0, start) + top
    raise unreadable(line, "the array is not closed; look for a missing bracket or quote from here")


def _as_one(decoder: Decoder[Any], text: bytes) -> list[Any]:
    return [decoder.decode(text)]


def _decode(
    text: bytes,
    decode: Callable[[Decoder[Any], bytes], list[Any]],
    native: Decoder[Any],
    mapping: Mapping,
    line_of: LineFinder,
) -> Block | None:
    # An event of our own shape that nests is refused for that anyway, so it is spared the look.
    if not mapping.is_foreign:
        try:
            return _block_of_events(decode(native, text), line_of)
        except msgspec.ValidationError:
            pass
        except _UNDECODABLE:
            return None
    if is_deeper(text, mapping.limits.max_nesting + (native is _EVENTS)):
        return None
    try:
        return block_of_objects(decode(_ANY, text), mapping, line_of, {})
    except _UNDECODABLE:
        return None


def _block_of_events(events: list[_Event], line_of: LineFinder) -> Block:
    columns: dict[str, ColumnValues] = {
        "event": [each.event for each in events],
        "host": [each.host for each in events],
        "time": [each.time for each in events],
        "value": [each.value for each in events],
        "tags": [each.tags for each in events],
    }
    if len(events) >= FEWEST_FOR_COLUMNS:  # the decoder has checked these types
        for role in ("event", "host", "value"):
            columns[role] = pa.array(columns[role], SCHEMA.field(role).type)
    return Block(len(events), columns, line_of)


def _decode_each(texts: list[bytes], mapping: Mapping, line_of: LineFinder) -> Block:
    records: list[Any] = []
    faults: Faults = {}
    for position, text in enumerate(texts):
        if is_deeper(text, mapping.limits.max_nesting):
            raise too_deep(line_of(position), mapping.limits.max_nesting)
        try:
            records.append(_ANY.decode(text))
        except _UNDECODABLE as error:
            records.append({})
            faults[position] = None, _explain(error)
    return block_of_objects(records, mapping, line_of, faults)


def _explain(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "is not valid UTF-8; save or send it as UTF-8"
    cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was", "it is")
    return f"is not valid JSON: {cause}; write one object, an array of them, or one on each line"
