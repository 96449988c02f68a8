"""SQL for labels, filters and bucket numbers. Users' text only ever goes in as hexadecimal."""

from collections.abc import Sequence
from functools import partial

from timebuckets.core.grid import Grid
from timebuckets.core.query import Filter, tag_of
from timebuckets.sql import numbering
from timebuckets.sql.conditions import any_of
from timebuckets.sql.plan import SLOT_ORIGIN, Piece
from timebuckets.sql.totals import MERGES, Labels

MICROSECONDS = "toUnixTimestamp64Micro(DateTime)"


def text(given: str) -> str:
    return f"x'{given.encode('utf-8', 'surrogatepass').hex()}'" if given else "''"


def time_literal(instant: int) -> str:
    return f"fromUnixTimestamp64Micro(toInt64({instant}), 'UTC')"


def label(name: str) -> str:
    tag = tag_of(name)
    if tag is None:
        return {"host": "Host", "event": "Event"}[name]
    return f"if(mapContains(Tags, {text(tag)}), Tags[{text(tag)}], NULL)"


def matching(filters: Sequence[Filter]) -> str:
    return " AND ".join(any_of(each, label(each.label), text, "match") for each in filters) or "1"


def merged(totals: Sequence[str]) -> str:
    """Of a source called Piece."""
    return ", ".join(f"{MERGES[name]}(Piece.{name}) AS {name}" for name in totals)


def bucket_number(grid: Grid, piece: Piece) -> str:
    number = partial(numbering.bucket_number, grid, piece.start, piece.end, divide="DIV")
    if piece.tier is None:
        return f"toInt64({number(MICROSECONDS, origin=0, unit=1)})"
    return f"toInt64({number('Slot', origin=SLOT_ORIGIN, unit=piece.tier.width)})"


def position(columns: Sequence[str], kept: Sequence[Labels]) -> str:
    """A row's place among some series, or the one after them. No label can hold a NUL."""
    if not columns:
        return "toInt64(0)"
    key = ", ".join(f"ifNull(concat('=', {column}), ''), x'00'" for column in columns)
    keys = ("".join("\0" if part is None else f"={part}\0" for part in labels) for labels in kept)
    places = f"range(toUInt32({len(kept)}))"
    listed = f"[{', '.join(map(text, keys))}]"
    return f"toInt64(transform(concat({key}), {listed}, {places}, toUInt32({len(kept)})))"
