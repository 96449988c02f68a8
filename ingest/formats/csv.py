"""CSV as people save it: any usual separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain, islice
from typing import IO, Any, NamedTuple

from timebuckets.core.errors import quote
from timebuckets.core.events import check_tag_name
from timebuckets.core.query import TAG_PREFIX
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import (
    BLOCK_BYTES,
    LONGEST_RECORD,
    Block,
    Column,
    Faults,
    absent_field,
    is_refused,
    record_too_long,
    unknown_key,
    unreadable,
)

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_LINE_BREAK = re.compile(r"\r\n?|\n")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class _Layout(NamedTuple):
    width: int
    roles: dict[str, int]
    tags: dict[str, int]
    ignored: list[str]


class _Lines:
    """The lines of a text, each of bounded length."""

    def __init__(self, stream: IO[bytes]) -> None:
        # Bad bytes pass through here, and are refused in the fields that are kept.
        self._text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
        self.characters = 0

    def __iter__(self) -> Iterator[str]:
        number = 0
        while line := self._text.readline(LONGEST_RECORD + 1):
            number += 1
            if len(line) > LONGEST_RECORD:
                raise record_too_long(number)
            self.characters += len(line)
            yield line


def read(stream: IO[bytes], mapping: Mapping) -> Iterator[Block]:
    source = _Lines(stream)
    lines = iter(source)
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    header = _find_header(top, mapping)
    layout = _lay_out(header, mapping)
    reader = csv.reader(
        chain(top[header.line :], lines),
        delimiter=header.separator,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        first_line, full = header.line + reader.line_num + 1, source.characters + BLOCK_BYTES
        rows: list[list[str]] = []
        try:
            for row in reader:
                rows.append(row)
                if source.characters > full:
                    break
        except csv.Error as error:
            raise unreadable(
                _line_numbers(rows, first_line)[-1],
                f"the quotes do not pair up, or a field is too long ({error}); "
                "close each quoted field, and double the quotes inside it",
            ) from None
        if not rows:
            return
        yield _block(rows, first_line, layout)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_header(top: Sequence[str], mapping: Mapping) -> _Header:
    """The first line that names most of the wanted columns; failing that, the widest."""
    wanted = set(map(_plain, mapping.wanted_fields()))

    def likelihood(header: _Header) -> tuple[int, int]:
        matches = len(wanted.intersection(map(_plain, header.names)))
        return matches, 0 if matches else sum(map(bool, header.names))

    candidates = (
        _Header(number, separator, _cells(line, separator))
        for number, line in enumerate(top, 1)
        if line.strip()
        for separator in _SEPARATORS
    )
    header = max(candidates, key=likelihood, default=None)
    if header is None:
        raise unreadable(None, "there is no header; begin with a row such as time,host,event")
    if re.search("[\x00\udc80-\udcff]", top[0][:4] if likelihood(header)[0] else "".join(top)):
        raise unreadable(1, "this is not UTF-8 text; save it as CSV in UTF-8, plain or gzipped")
    if not likelihood(header)[0] and all(re.search(r"\d:\d\d", line) for line in top):
        raise unreadable(1, "there is no header; use CSV with a header row, NDJSON or Parquet")
    width = sum(map(bool, header.names))
    for number, line in enumerate(top[: header.line - 1], 1):
        if sum(map(bool, _cells(line, header.separator))) >= max(width, 3):
            message = f"this row is above the header (line {header.line}); move or remove it"
            raise unreadable(number, message)
    return header


def _lay_out(header: _Header, mapping: Mapping) -> _Layout:
    names = header.names
    plain_names = list(map(_plain, names))

    def find(field: str) -> int | None:
        found = [at for at, name in enumerate(names) if name == field] or [
            at for at, name in enumerate(plain_names) if name == _plain(field)
        ]
        if len(found) > 1:
            raise unreadable(header.line, f"two columns are called {quote(field)}; rename one")
        return found[0] if found else None

    needed = mapping.named_fields()
    if mapping.needs_time:
        needed.setdefault(mapping.fields["time"], "time_field")
    if mapping.event is None:
        needed.setdefault(mapping.fields["event"], "event_field")
    for field, parameter in needed.items():
        if find(field) is None:
            raise unreadable(header.line, absent_field(field, parameter, filter(None, names)))
    roles = {role: at for role, field in mapping.fields.items() if (at := find(field)) is not None}
    tag_fields = _tag_columns(header) | mapping.tag_fields
    tags = {tag: at for tag, field in tag_fields.items() if (at := find(field)) is not None}
    used = {*roles.values(), *tags.values()}
    ignored = [name for at, name in enumerate(names) if name and at not in used]
    for name in ignored:
        if is_refused(name[:100], mapping, has_time="time" in roles):
            raise unreadable(header.line, f"column {quote(name)}: {unknown_key(name[:100])}")
    return _Layout(len(names), roles, tags, ignored)


def _tag_columns(header: _Header) -> dict[str, str]:
    columns = {
        name[len(TAG_PREFIX) :]: name
        for name in header.names
        if name.lower().startswith(TAG_PREFIX)
    }
    try:
        if len(columns) > 256:
            raise ValueError("there are over 256 tag columns; use one tags column of JSON objects")
        for tag in columns:
            check_tag_name(tag)
    except ValueError as error:
        raise unreadable(header.line, str(error)) from None
    return columns


def _line_numbers(rows: Sequence[Sequence[str]], first_line: int) -> list[int]:
    """Where each row starts, and where the next would."""
    heights = (1 + len(_LINE_BREAK.findall(",".join(row))) for row in rows)
    return list(accumulate(heights, initial=first_line))


def _block(all_rows: list[list[str]], first_line: int, layout: _Layout) -> Block:
    rows, width = all_rows, layout.width
    kept: Sequence[int] = range(len(rows))
    faults: Faults = {}
    if set(map(len, rows)) != {width} or not all(map(any, rows)):
        kept = [at for at, row in enumerate(rows) if "".join(row).strip()]
        rows = [rows[at] for at in kept]
        for position, row in enumerate(rows):
            if len(row) < width or any(row[width:]):
                faults[position] = (
                    None,
                    f"has {len(row)} fields where the header has {width}; "
                    "add what is missing, or quote a field that holds the separator",
                )
                rows[position] = [""] * width
    lines = cache(lambda: _line_numbers(all_rows, first_line))

    def column(at: int) -> Column:
        return [row[at] for row in rows]

    def tag_column(at: int) -> list[Any]:
        return [row[at] or None for row in rows]

    return Block(
        len(rows),
        {role: column(at) for role, at in layout.roles.items()},
        lambda position: lines()[kept[position]],
        {tag: tag_column(at) for tag, at in layout.tags.items()},
        faults,
        layout.ignored,
        is_text=True,
    )
