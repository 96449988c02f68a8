"""The tiers of percentile bins, which only PostgreSQL has: reading, filling and checking them.

The insert trigger leaves the new values in PendingValues. Compaction appends their bins to each
tier as new rows, and merges a series' rows only now and then, since that rewrites all their bins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from timebuckets.core.parts import part_ranges
from timebuckets.sql.expiry import EXPIRED
from timebuckets.sql.odbc import tables
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.packing import as_text
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import BinsTable, Piece, Scan, Summaries
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS, Span, Tier

DAY_BINS = Tier("DayBins", DAYS.width)
HOUR_BINS = Tier("HourBins", HOURS.width)
VALUES_PER_STEP = 1_000_000

_PENDING = "PendingValues"
_MEMBERS = "unnest(Members)"  # the rows of one series and slot, in add_taken_bins
_PENDING_ROWS_PER_STEP = 100_000
_MOST_ROWS_OF_A_SERIES = 32  # in one slot


def tiers_beside(totals: Sequence[Tier]) -> list[Tier]:
    """Bins are kept in a width only where totals are. The coarsest comes first."""
    return [bins for bins, tier in ((DAY_BINS, DAYS), (HOUR_BINS, HOURS)) if tier in totals]


def _quarters_in(tier: Tier) -> int:
    return tier.width // QUARTERS.width


def _of_values(dialect: Dialect, table: str, where: str = "1 = 1") -> str:
    number = dialect.sql("bin", value="Value")
    return dialect.sql("bins_of_values", bin=number, table=table, condition=where)


def _of_packed(dialect: Dialect, tier: Tier, table: str, where: str = "1 = 1") -> str:
    unpacked = dialect.sql("unpacked", columns="Slot, Host, Event", table=table, condition=where)
    return dialect.sql("bins_of_packed", quarters=_quarters_in(tier), unpacked=unpacked)


def _of_tier(dialect: Dialect, tier: Tier, span: Span) -> str:
    return _of_packed(dialect, tier, f"timebuckets.{tier.table}", tier.slots(*span))


def _of_all_events(dialect: Dialect, span: Span) -> str:
    number = dialect.sql("bin", value="Value")
    live = (
        dialect.sql("bins_of_events", bin=number, condition=tables.seek(dialect, each))
        for each in part_ranges(*span)
    )
    return union([_of_tier(dialect, EXPIRED, span), *live])


def _add_taken(dialect: Dialect, tier: Tier, taken_from: Tier, rows: str) -> str:
    slots = tier.width // taken_from.width
    return dialect.sql("add_taken_bins", table=tier.table, slots_in_one=slots, rows=rows)


@dataclass(frozen=True, slots=True)
class _PendingBins:
    """A row for each value that compaction has not taken yet."""

    dialect: Dialect

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        for scan in tables.quarters(self.dialect, _PENDING).scans(piece, shape):
            rows = _of_values(self.dialect, scan.table, scan.condition)
            yield replace(scan, table=f"({rows}) AS Pending", condition="1 = 1")


def summaries(dialect: Dialect, totals: Sequence[Tier]) -> Summaries:
    tiers = [BinsTable(dialect, f"timebuckets.{e.table}", e) for e in tiers_beside(totals)]
    return Summaries(tiers, _PendingBins(dialect))


async def has_pending(session: Session) -> bool:
    table = f"timebuckets.{_PENDING}"
    return bool(await session.run("any_rows", table=table, condition="1 = 1", most=1))


async def fold_pending(session: Session, totals: Sequence[Tier]) -> bool:
    """Moves some pending values into the tiers. Says whether more are waiting."""
    dialect, tiers = session.dialect, tiers_beside(totals)
    rows, inserts = _of_values(dialect, _MEMBERS), ""
    for tier in tiers:
        insert = _add_taken(dialect, tier, QUARTERS, rows)
        inserts += dialect.sql("bins_added", table=tier.table, insert=insert)
    quarters = await session.run(
        "fold_values", inserts=inserts, values=VALUES_PER_STEP, most=_PENDING_ROWS_PER_STEP
    )
    if not quarters:
        return False
    for tier in tiers:
        await _merge_rows(session, tier, {slot // _quarters_in(tier) for (slot,) in quarters})
    return await has_pending(session)


async def _merge_rows(session: Session, tier: Tier, growing: set[int]) -> None:
    finished = {slot - 1 for slot in growing} - growing
    await session.run(
        "merge_bins",
        table=tier.table,
        slots=as_text(growing | finished),
        finished=as_text(finished),
        most_rows=_MOST_ROWS_OF_A_SERIES,
        insert=_add_taken(session.dialect, tier, tier, _of_packed(session.dialect, tier, _MEMBERS)),
    )


async def summarize_again(
    session: Session, totals: Sequence[Tier], hours: Span, days: Span
) -> None:
    """Makes the bins of some hours anew, and then those of the days that they lie in."""
    dialect, tiers = session.dialect, tiers_beside(totals)
    await session.run("delete_rows", table=_PENDING, condition=QUARTERS.slots(*hours))
    rows = _of_all_events(dialect, hours)  # where no hours are kept, these are whole days
    for tier, span in ((HOUR_BINS, hours), (DAY_BINS, days)):
        await session.run("delete_rows", table=tier.table, condition=tier.slots(*span))
        if tier in tiers:
            await session.run("add_bins", table=tier.table, quarters=_quarters_in(tier), rows=rows)
            rows = _of_tier(dialect, tier, days)


async def count_wrong(session: Session, tier: Tier, span: Span) -> int:
    """In how many series and slots the tier differs from the events."""
    dialect = session.dialect
    pending = _of_values(dialect, f"timebuckets.{_PENDING}", QUARTERS.slots(*span))
    [(count,)] = await session.run(
        "compare_bins",
        expected=_of_all_events(dialect, span),
        stored=union([_of_tier(dialect, tier, span), pending]),
        quarters=_quarters_in(tier),
    )
    return int(count)
