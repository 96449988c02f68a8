"""Compacting, rebuilding and checking the summaries.

Triggers note every change as pending totals or as a stale span, and readers take both into
account. So an answer is exact however far this work has come. Each step runs in one snapshot.
"""

from collections.abc import Iterable

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.clock import DAY
from timebuckets.core.errors import StoreError
from timebuckets.core.events import ALL_TIME
from timebuckets.core.grid import Grid, Run
from timebuckets.core.parts import part_ranges
from timebuckets.sql.odbc import pieces, profiles, selects
from timebuckets.sql.odbc.schema import has_idle_triggers, has_summaries
from timebuckets.sql.odbc.selects import Shape
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.odbc.sources import expired_extent, from_hour_slot, outermost_time
from timebuckets.sql.plan import DAYS, HOURS, QUARTERS, TIERS, Piece, Tier
from timebuckets.sql.totals import MERGES

ROWS_PER_STEP = 100_000


def _shape_of(tier: Tier) -> Shape:
    """A query whose buckets are numbered as the tier's slots are."""
    start, end = ALL_TIME
    grid = Grid([Run(start, tier.width, (end - start) // tier.width, tier.slot(start))])
    return Shape(start, end, grid, list(MERGES), ("host", "event"))


async def _merge(session: Session, tier: Tier, selected: Iterable[str]) -> None:
    totals, _ = selects.totals(session.dialect, _shape_of(tier), selected)
    quarters = tier.width // QUARTERS.width
    rows = session.dialect.sql("tier_rows", quarters=quarters, totals=totals)
    await session.run("merge_tier", table=tier.table, totals=rows)


async def has_work(session: Session) -> bool:
    return await has_summaries(session) and bool((await session.run("has_work"))[0][0])


async def compact(session: Session) -> tuple[int, bool]:
    """One step. Returns the pending rows that it took, and whether more work is waiting."""
    await session.run("lock_summaries")
    [(upto, rows)] = await session.run("next_pending", most=ROWS_PER_STEP, table="PendingSummary")
    if rows:
        for tier in TIERS:
            await _merge(session, tier, [pieces.from_pending(_shape_of(tier), f"Id <= {upto}")])
        await session.rows(profiles.merge_from(session.dialect, "PendingSummary", f"Id <= {upto}"))
        await session.run("delete_rows", table="PendingSummary", condition=f"Id <= {upto}")
    [(upto, tags)] = await session.run("next_pending", most=ROWS_PER_STEP, table="PendingTag")
    if tags:
        await session.run("merge_tags", sightings=session.dialect.sql("pending_tags", upto=upto))
        await session.run("delete_rows", table="PendingTag", condition=f"Id <= {upto}")
    stale = await session.run("stale_spans", most=1)
    for row in stale:
        await _summarize_again(session, *map(from_hour_slot, row))
    return rows, bool(stale) or ROWS_PER_STEP in (rows, tags)


async def _next_event(session: Session, start: int, end: int) -> int | None:
    expired = await expired_extent(session, pieces.slots(QUARTERS, start, end))
    for span in part_ranges(start, expired[0] if expired else end):
        found = await outermost_time(session, selects.seek(session.dialect, span), last=False)
        if found is not None:
            return found
    return expired[0] if expired else None


async def _summarize_again(session: Session, start: int, end: int) -> None:
    """Of a stale span, as far as the end of its first day with events."""
    first = await _next_event(session, start, end)
    if first is not None:
        end = min(end, first - first % DAY + DAY)
    days = start - start % DAY, end + -end % DAY
    for table, where in {
        "PendingSummary": pieces.slots(QUARTERS, start, end),
        "PendingTag": pieces.slots(HOURS, start, end),
        "TagSummary": pieces.slots(HOURS, start, end),
        QUARTERS.table: pieces.tier_condition(QUARTERS, start, end),
        HOURS.table: pieces.tier_condition(HOURS, start, end),
        DAYS.table: pieces.tier_condition(DAYS, *days),
        profiles.TABLE: pieces.slots(DAYS, *days),
    }.items():
        await session.run("delete_rows", table=table, condition=where)
    if first is not None:
        since, dialect = max(start, first - first % DAY), session.dialect
        await _merge(
            session, QUARTERS, pieces.from_events(dialect, _shape_of(QUARTERS), since, end)
        )
        await _merge(
            session, HOURS, [pieces.from_tier(_shape_of(HOURS), Piece(QUARTERS, since, end))]
        )
        await session.run("merge_tags", sightings=pieces.tags_of_events(dialect, [(since, end)]))
    await _merge(session, DAYS, [pieces.from_tier(_shape_of(DAYS), Piece(HOURS, *days))])
    quarters = pieces.tier_condition(QUARTERS, *days)
    await session.rows(profiles.merge_from(session.dialect, QUARTERS.table, quarters))
    await session.run("mark_fresh", end=HOURS.slot(end))


async def mark_stale(session: Session, start: int = ALL_TIME[0], end: int = ALL_TIME[1]) -> None:
    if await has_summaries(session):
        await session.run("mark_stale", start=HOURS.slot(start), end=HOURS.slot(end - 1) + 1)


async def compare(session: Session) -> CheckReport:
    dialect, wrong_rows = session.dialect, {}
    [(events,)] = await session.run("count_events")
    if not await has_summaries(session):
        return CheckReport(events, [], has_summaries=False)
    if await has_idle_triggers(session):
        raise StoreError(
            "a trigger on TimedEvent is disabled or missing, so queries pass over the summaries; "
            "enable it, and then run timebuckets check --repair",
            code="triggers_disabled",
        )
    for tier in TIERS:
        shape = _shape_of(tier)
        stored = [
            pieces.from_table(shape, tier.table, tier, "1 = 1"),
            pieces.from_pending(shape, "1 = 1"),
        ]
        [(wrong_rows[tier.table],)] = await session.run(
            "compare_tier",
            expected=selects.totals(dialect, shape, pieces.from_events(dialect, shape, *ALL_TIME))[
                0
            ],
            stored=selects.totals(dialect, shape, stored)[0],
            quarters=tier.width // QUARTERS.width,
        )
    [(wrong_rows[profiles.TABLE],)] = await session.rows(profiles.comparison(dialect))
    [(wrong_rows["TagSummary"],)] = await session.run(
        "compare_tags",
        expected=pieces.tags_of_events(dialect, [ALL_TIME]),
        stored=dialect.sql("summarized_tags"),
    )
    return CheckReport(events, [Mismatch(name, rows) for name, rows in wrong_rows.items() if rows])
