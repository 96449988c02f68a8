"""The tiers finer than a quarter hour, which only PostgreSQL has, and only for recent times.

Each holds the events from its start on. The insert trigger keeps each row of PendingSummary within
one slot of every tier that holds its time. So a start may only move forward.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from timebuckets.core import clock
from timebuckets.core.clock import DAY, HOUR, SECOND
from timebuckets.core.events import ALL_TIME
from timebuckets.sql import density
from timebuckets.sql.expiry import quarter_ceiling, quarter_floor
from timebuckets.sql.odbc import tables
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.query.numbering import Timeline
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Piece, Scan
from timebuckets.sql.tiers import MINUTES, QUARTERS, SECONDS, Tier

SAMPLED_PERCENT = 5

_PRUNED_AT_ONCE = 100_000
_PAUSE = 6 * HOUR  # of a tier that was not worth its space


class _Window(NamedTuple):
    tier: Tier
    length: int
    start_column: str  # of KeptTiers


# Each reaches a little beyond a usual span: the last week, six hours and hour.
_WINDOWS = (
    _Window(MINUTES, 8 * DAY, "MinuteStart"),
    _Window(Tier("FiveSecondSummary", 5 * SECOND), 7 * HOUR, "FiveSecondStart"),
    _Window(SECONDS, 2 * HOUR, "SecondStart"),
)


class Details(NamedTuple):
    """The state of the recent tiers, and of the tiers of bins."""

    are_ready: bool  # filled, and so read
    reviewed: int
    recent: Sequence[Tier]  # the coarsest first

    @classmethod
    def of(cls, are_ready: int, reviewed: datetime, *starts: datetime) -> "Details":
        recent = [
            replace(window.tier, start=clock.to_micros(start))
            for window, start in zip(_WINDOWS, starts, strict=True)
        ]
        return cls(bool(are_ready), clock.to_micros(reviewed), recent)


@dataclass(frozen=True, slots=True)
class PendingTotals:
    """PendingSummary, whose rows are placed by their first event where their Slot is too coarse."""

    dialect: Dialect
    condition: str = "1 = 1"

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        dialect, (start, end, hours) = self.dialect, piece
        quarters = Piece(quarter_floor(start), quarter_ceiling(end), hours)
        for scan in tables.quarters(dialect, "PendingSummary").scans(quarters, shape):
            where = f"{scan.condition} AND {self.condition}"
            if quarters == piece and not any(edge % QUARTERS.width for edge in shape.edges):
                yield replace(scan, condition=where)
                continue
            where += f" AND FirstTime >= {dialect.time(start)} AND FirstTime < {dialect.time(end)}"
            seconds = Timeline(dialect.sql("pending_second"), 0, SECOND)
            yield replace(scan, condition=where, start=start, end=end, timeline=seconds)


async def _move(session: Session, column: str, instant: int) -> None:
    await session.run("move_forward", column=column, time=session.dialect.time(instant))


async def review(session: Session, details: Details) -> bool:
    """Once in a quarter hour, moves each start on. Says whether it did.

    A tier with about as many rows as events saves a query nothing, so its start moves into the
    future. That empties the tier, and has it tried again later.
    """
    if (now := quarter_floor(clock.now())) <= details.reviewed:
        return False
    for tier, length, column in _WINDOWS:
        [(events, rows)] = await session.run(
            "sample_tier", table=tier.table, percent=SAMPLED_PERCENT
        )
        is_worth_keeping = density.tiers_worth_keeping(int(events), [rows], 1)
        await _move(session, column, now - length if is_worth_keeping else now + _PAUSE)
    await _move(session, "RecentReviewed", now)
    return True


async def start_after(session: Session, last_expired: int) -> None:
    """The totals of expired events are too coarse for these tiers."""
    for window in _WINDOWS:
        await _move(session, window.start_column, quarter_ceiling(last_expired + 1))


async def prune(session: Session, details: Details) -> None:
    """Deletes some of the rows from before each tier's start, which nothing reads any more."""
    for tier in details.recent:
        where = tables.tier_condition(tier, ALL_TIME[0], tier.start)
        await session.run("prune_tier", table=tier.table, condition=where, most=_PRUNED_AT_ONCE)
