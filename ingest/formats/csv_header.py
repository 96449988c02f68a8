"""Finding a table's header, under any title, and the columns that a mapping wants."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from timebuckets.core.errors import quote
from timebuckets.core.events import check_tag_name
from timebuckets.core.query import TAG_PREFIX
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import absent_field, is_refused, unknown_key, unreadable
from timebuckets.ingest.usual_names import complete, is_usual, plain

WITHIN_LINES = 50

_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class Layout(NamedTuple):
    width: int
    roles: dict[str, int]
    tags: dict[str, int]
    ignored: list[str]
    mapping: Mapping


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def find_header(top: Sequence[str], mapping: Mapping) -> Header:
    """The first line that names most of the wanted columns; failing that, the widest."""
    wanted = set(map(plain, mapping.wanted_fields()))

    def likelihood(header: Header) -> tuple[int, int]:
        known = (n for n in header.names if plain(n) in wanted or (mapping.is_file and is_usual(n)))
        matches = len(set(known))
        return matches, 0 if matches else sum(map(bool, header.names))

    candidates = (
        Header(number, separator, _cells(line, separator))
        for number, line in enumerate(top, 1)
        if line.strip()
        for separator in _SEPARATORS
    )
    header = max(candidates, key=likelihood, default=None)
    if header is None:
        raise unreadable(None, "there is no header; begin with a row such as time,host,event")
    if re.search("[\x00\udc80-\udcff]", top[0][:4] if likelihood(header)[0] else "".join(top)):
        raise unreadable(1, "this is not UTF-8 text; save it as CSV in UTF-8")
    if not likelihood(header)[0] and all(re.search(r"\d:\d\d", line) for line in top):
        raise unreadable(1, "there is no header; begin with a row such as time,host,event")
    width = sum(map(bool, header.names))
    for number, line in enumerate(top[: header.line - 1], 1):
        if sum(map(bool, _cells(line, header.separator))) >= max(width, 3):
            message = f"this row is above the header (line {header.line}); move or remove it"
            raise unreadable(number, message)
    return header


def lay_out(header: Header, mapping: Mapping) -> Layout:
    names = header.names
    mapping = complete(mapping, names) if mapping.is_file else mapping
    plain_names = list(map(plain, names))

    def find(field: str) -> int | None:
        found = [at for at, name in enumerate(names) if name == field] or [
            at for at, name in enumerate(plain_names) if name == plain(field)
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
            message = absent_field(field, parameter, filter(None, names))
            message += "; or name them all with event (--event)" * (parameter == "event_field")
            raise unreadable(header.line, message)
    roles = {role: at for role, field in mapping.fields.items() if (at := find(field)) is not None}
    tag_fields = tag_columns(names, header.line) | mapping.tag_fields
    tags = {tag: at for tag, field in tag_fields.items() if (at := find(field)) is not None}
    used = {*roles.values(), *tags.values()}
    ignored = [name for at, name in enumerate(names) if name and at not in used]
    for name in ignored:
        if is_refused(name[:100], mapping, has_time="time" in roles):
            raise unreadable(header.line, f"column {quote(name)}: {unknown_key(name[:100])}")
    return Layout(len(names), roles, tags, ignored, mapping)


def tag_columns(names: Sequence[str], line: int | None) -> dict[str, str]:
    columns = {
        name[len(TAG_PREFIX) :]: name for name in names if name.lower().startswith(TAG_PREFIX)
    }
    try:
        if len(columns) > 256:
            raise ValueError("there are over 256 tag columns; use one tags column of JSON objects")
        for tag in columns:
            check_tag_name(tag)
    except ValueError as error:
        raise unreadable(line, str(error)) from None
    return columns
