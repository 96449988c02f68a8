"""Conditions that read the same on DuckDB and on ClickHouse."""

import re
from collections.abc import Callable, Sequence

from timebuckets.core.query import Filter
from timebuckets.sql.expiry import TimeLiteral
from timebuckets.sql.plan import Piece


def any_of(wanted: Filter, column: str, text: Callable[[str], str], match: str) -> str:
    """`text` makes a user's text safe, and `match` is the function that applies an RE2 pattern."""
    names = [text(parts[0]) for parts in wanted.patterns if len(parts) == 1]
    tests = [f"{column} IN ({', '.join(names)})"] if names else []
    for parts in wanted.patterns:
        if len(parts) > 1:
            tests.append(f"{match}({column}, {text(_as_regex(parts))})")
    return f"({' OR '.join(tests)})"


def _as_regex(parts: Sequence[str]) -> str:
    # LIKE backtracks, so a pattern with many wildcards could run for hours; RE2 does not.
    literals = (re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", part) for part in parts)
    return f"(?s)^{'.*'.join(literals)}$"


def within(piece: Piece, time: TimeLiteral) -> str:
    """For the events of a piece, or for its rows of a tier."""
    if piece.tier is None:
        return f"DateTime >= {time(piece.start)} AND DateTime < {time(piece.end)}"
    condition = f"Slot >= {piece.tier.slot(piece.start)} AND Slot < {piece.tier.slot(piece.end)}"
    if piece.hours is None:
        return condition
    others = set(range(24)) - piece.hours
    if len(others) < len(piece.hours):
        return condition + "".join(f" AND HH <> {hour}" for hour in sorted(others))
    return f"{condition} AND HH IN ({', '.join(map(str, sorted(piece.hours)))})"
