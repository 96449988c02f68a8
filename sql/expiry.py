"""Expired events live on in ExpiredSummary, as totals for each series and quarter hour.

Each row also has the bins of its values, and ExpiredTagSummary has the same events again for each
tag that was kept. Those tables are part of the truth, beside TimedEvent: summaries are built
from all three, so no rebuild can lose them. A query uses a row whole, or not at all.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import pyarrow as pa

from timebuckets.core.clock import format_instant
from timebuckets.core.errors import InvalidInputError
from timebuckets.sql.tiers import QUARTERS, Tier

EXPIRED = Tier("ExpiredSummary", QUARTERS.width)
EXPIRED_TAGS = Tier("ExpiredTagSummary", QUARTERS.width)

_KEYS = [("Slot", pa.int32()), ("Host", pa.string()), ("Event", pa.string())]
_TOTALS = [
    ("Events", pa.int64()),
    ("Valued", pa.int64()),
    ("Total", pa.float64()),
    ("Smallest", pa.float64()),
    ("Largest", pa.float64()),
    ("FirstTime", pa.timestamp("us")),
    ("LastTime", pa.timestamp("us")),
]
# The bins are null where the events expired in a release that kept none.
SCHEMA = pa.schema(
    [*_KEYS, *_TOTALS, ("Bins", pa.list_(pa.int32())), ("Counts", pa.list_(pa.int64()))]
)
# TagValue is null for the events without the tag.
TAG_SCHEMA = pa.schema([*_KEYS, ("Tag", pa.string()), ("TagValue", pa.string()), *_TOTALS])


class Totals(NamedTuple):
    """All that is left of the events of some whole quarter hours."""

    series: pa.Table  # in SCHEMA
    tags: pa.Table  # in TAG_SCHEMA


# What a query could need of the events themselves, from the most to the least.
Need = Literal["causes", "tags", "percentiles", "values", "edges", "ends"]
TimeLiteral = Callable[[int], str]

_WHAT_AND_REMEDY: dict[Need, tuple[str, str]] = {
    "causes": ("cannot show a cause", "group by host or event; that holds for the baseline too"),
    "tags": (
        "keep only a few tags, each alone and without percentiles",
        "leave out the tags",
    ),
    "percentiles": (
        "were stored by a release that kept no percentiles",
        "ask for mean, min or max",
    ),
    "values": ("have no single values", "leave out by=value and conditions on value"),
    "edges": ("cannot be split into these buckets", "make every a multiple of 15m"),
}


def quarter_floor(instant: int) -> int:
    return EXPIRED.floor(instant)


def quarter_ceiling(instant: int) -> int:
    return EXPIRED.ceiling(instant)


class DetailExpiredError(InvalidInputError):
    """`first` and `last` are the times of the expired events that stand in the way."""

    code = "detail_expired"

    def __init__(self, need: Need, first: int, last: int) -> None:
        if need == "ends":
            message = (
                "from or to falls among expired events, which are kept only as totals for each "
                "quarter hour; put both on a whole quarter hour"
            )
        else:
            what, remedy = _WHAT_AND_REMEDY[need]
            since = format_instant(quarter_ceiling(last + 1))
            message = (
                f"events before {since} have expired (the setting retention), and their totals "
                f"for each quarter hour {what}; start from that time, or {remedy}"
            )
        super().__init__(message)
        self.need, self.first, self.last = need, first, last


def _slots(start: int, end: int) -> str:
    return f"Slot >= {EXPIRED.slot(start)} AND Slot <= {EXPIRED.slot(end - 1)}"


def rows_within(start: int, end: int, time: TimeLiteral) -> str:
    return f"{_slots(start, end)} AND FirstTime >= {time(start)} AND LastTime < {time(end)}"


def unusable_rows(need: Need, start: int, end: int, time: TimeLiteral) -> list[str]:
    """Conditions for the rows that a query cannot use, and cannot do without."""
    if need != "ends":
        return [f"{_slots(start, end)} AND LastTime >= {time(start)} AND FirstTime < {time(end)}"]
    return [
        f"Slot = {EXPIRED.slot(edge)} AND FirstTime < {time(edge)} AND LastTime >= {time(edge)}"
        for edge in (start, end)
        if edge % EXPIRED.width
    ]


def joined(*extents: tuple[int, int] | None) -> tuple[int, int] | None:
    found = [extent for extent in extents if extent]
    return (min(e[0] for e in found), max(e[1] for e in found)) if found else None
