"""SQL for labels, filters and bucket numbers. Users' text only ever goes in as a parameter."""

import re
from collections.abc import Sequence
from functools import partial

from timebuckets.core.grid import Grid
from timebuckets.core.query import Filter, tag_of
from timebuckets.sql import expiry, numbering
from timebuckets.sql.plan import SLOT_ORIGIN, Piece

# Where a table has a tag's value.
IN_MAP = "Tags[{}]"
IN_LIST = "list_filter(Tags, lambda entry: entry.key = {})[1].value"
IN_TIER = "TagValue"


class Bindings:
    """The parameters of one statement."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def bind(self, text: str) -> str:
        name = self._names.setdefault(text, f"p{len(self._names)}")
        self.values[name] = text
        return f"${name}"

    def label(self, label: str, tags: str = IN_MAP) -> str:
        tag = tag_of(label)
        if tag is None:
            return {"host": "Host", "event": "Event"}[label]
        return tags if tags == IN_TIER else tags.format(self.bind(tag))

    def condition(self, filters: Sequence[Filter], tags: str = IN_MAP) -> str:
        tests = (self._any_of(each, self.label(each.label, tags)) for each in filters)
        return " AND ".join(f"({test})" for test in tests) or "true"

    def _any_of(self, wanted: Filter, column: str) -> str:
        names = [self.bind(parts[0]) for parts in wanted.patterns if len(parts) == 1]
        tests = [f"{column} IN ({', '.join(names)})"] if names else []
        for parts in wanted.patterns:
            if len(parts) > 1:
                tests.append(f"regexp_full_match({column}, {self.bind(_as_regex(parts))})")
        return " OR ".join(tests)


def _as_regex(parts: Sequence[str]) -> str:
    # LIKE backtracks, so a pattern with many wildcards could run for hours; RE2 does not.
    literals = (re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", part) for part in parts)
    return "(?s)" + ".*".join(literals)


def time_literal(instant: int) -> str:
    return f"make_timestamp({instant}::BIGINT)"


def piece_condition(piece: Piece, watermark: int) -> str:
    if piece.tier is expiry.EXPIRED:
        return expiry.rows_within(piece.start, piece.end, time_literal)
    if piece.tier is None:
        since, until = time_literal(piece.start), time_literal(piece.end)
        condition = f"DateTime >= {since} AND DateTime < {until}"
        return f"Batch > {watermark} AND {condition}" if piece.unsummarized_only else condition
    condition = f"Slot >= {piece.tier.slot(piece.start)} AND Slot < {piece.tier.slot(piece.end)}"
    if piece.hours is None:
        return condition
    others = set(range(24)) - piece.hours
    if len(others) < len(piece.hours):
        return condition + "".join(f" AND HH <> {hour}" for hour in sorted(others))
    return f"{condition} AND HH IN ({', '.join(map(str, sorted(piece.hours)))})"


def bucket_number(grid: Grid, piece: Piece) -> str:
    number = partial(numbering.bucket_number, grid, piece.start, piece.end, divide="//")
    if piece.tier is None:
        return number("epoch_us(DateTime)", origin=0, unit=1)
    return number("Slot", origin=SLOT_ORIGIN, unit=piece.tier.width)
