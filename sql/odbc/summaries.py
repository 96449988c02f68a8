"""Compacting and rebuilding the summaries, and choosing the tiers to keep.

Triggers note every change as pending totals or as a stale span, and readers take both into
account. So an answer is exact however far this work has come. Each step runs in one snapshot.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from timebuckets.core.clock import DAY, HOUR
from timebuckets.core.events import ALL_TIME
from timebuckets.core.grid import Grid, Run
from timebuckets.core.parts import part_ranges
from timebuckets.sql import density
from timebuckets.sql.expiry import EXPIRED, quarter_ceiling
from timebuckets.sql.odbc import bins, profiles, recent, tables
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.reader import (
    KeptTiers,
    from_hour_slot,
    kept_tiers,
    outermost_expired,
    outermost_time,
    run_steps,
    sources_of,
)
from timebuckets.sql.odbc.schema import has_summaries
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.query.compiler import Compiler, scans_of
from timebuckets.sql.query.numbering import Timeline
from timebuckets.sql.query.planner import plan
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Piece, Source, WholeTable
from timebuckets.sql.query.totals import MERGES
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS, SLOT_ORIGIN, Tier

ROWS_PER_STEP = 100_000
STALL_SECONDS = 30

_DAYS_PER_STEP = 32


class Step(NamedTuple):
    rows: int  # the pending ones that it took
    has_more: bool
    has_reviewed: bool = False
    ends_rebuild: bool = False


def _shape_of(tier: Tier, start: int = ALL_TIME[0], end: int = ALL_TIME[1]) -> Shape:
    """A query whose buckets are numbered as the tier's slots are."""
    slots = Run(
        ALL_TIME[0], tier.width, (ALL_TIME[1] - ALL_TIME[0]) // tier.width, tier.slot(ALL_TIME[0])
    )
    return Shape(start, end, Grid([slots]), ("host", "event"), totals=list(MERGES))


def totals_of(dialect: Dialect, tier: Tier, sources: Sequence[Source], start: int, end: int) -> str:
    shape = _shape_of(tier, start, end)
    scans = scans_of(shape, [(source, Piece(start, end)) for source in sources])
    return Compiler(dialect, shape, scans).totals()


def slots_and_hours(tier: Tier) -> dict[str, int]:
    """So many of the tier's slots take so many hours."""
    width = Fraction(tier.width, HOUR)
    return {"slots": width.denominator, "hours": width.numerator}


def rows_of(dialect: Dialect, tier: Tier, sources: Sequence[Source], start: int, end: int) -> str:
    totals = totals_of(dialect, tier, sources, start, end)
    return dialect.sql("tier_rows", totals=totals, **slots_and_hours(tier))


def all_events(dialect: Dialect) -> list[Source]:
    return [tables.expired(dialect), tables.events(dialect)]


async def _merge(
    session: Session, tier: Tier, sources: Sequence[Source], start: int, end: int
) -> None:
    rows = rows_of(session.dialect, tier, sources, start, end)
    await session.run("merge_tier", table=tier.table, totals=rows)


async def _merge_profiles(
    session: Session, sources: Sequence[Source], start: int, end: int
) -> None:
    rows = rows_of(session.dialect, QUARTERS, sources, start, end)
    await session.rows(profiles.merge_from(session.dialect, rows))


async def limit_stalls(session: Session) -> None:
    """Others wait for this transaction's locks, so the server must end it if it stops moving."""
    await session.run("limit_stalls", milliseconds=int(STALL_SECONDS * 1000))


async def has_work(session: Session) -> bool:
    if not await has_summaries(session):
        return False
    [(has_some,)] = await session.run("has_work")
    return bool(has_some) or (session.dialect.has_detail_tiers and await bins.has_pending(session))


async def compact(session: Session) -> Step | None:
    """One step. None while another process is at it."""
    await limit_stalls(session)
    if not await session.run("claim_summaries"):
        return None
    await session.run("lock_summaries")
    [(upto, rows)] = await session.run("next_pending", most=ROWS_PER_STEP, table="PendingSummary")
    if rows:
        await session.run("count_towards_review", upto=upto)
    tiers = await kept_tiers(session)
    if has_reviewed := tiers.is_review_due:
        tiers = await _review(session, tiers)
    if tiers.details and await recent.review(session, tiers.details):
        tiers = await kept_tiers(session)
    if rows:
        await _fold_pending(session, tiers, f"Id <= {upto}")
    has_more_values = False
    if tiers.details:
        await recent.prune(session, tiers.details)
        has_more_values = await bins.fold_pending(session, tiers.kept)
    [(upto, tags)] = await session.run("next_pending", most=ROWS_PER_STEP, table="PendingTag")
    if tags:
        await session.run("merge_tags", seen=session.dialect.sql("pending_tags", upto=upto))
        await session.run("delete_rows", table="PendingTag", condition=f"Id <= {upto}")
    stale, reached = await session.run("stale_spans", most=1), tiers.rebuilt_up_to
    if stale:
        start, end = map(from_hour_slot, stale[0])
        end = await _summarize_again(session, tiers, start, end)
        await session.run("mark_fresh", end=HOURS.slot(end))
        if reached is not None and start <= reached < end:  # the rebuild need not repeat this
            reached = end
    elif reached is not None:
        reached = await _summarize_again(session, tiers, reached, ALL_TIME[1])
    if reached == ALL_TIME[1]:
        await session.run("end_rebuild")
        return Step(rows, True, ends_rebuild=True)
    if reached is not None:
        await session.run("advance_rebuild", slot=HOURS.slot(reached))
    has_more = bool(stale) or reached is not None or ROWS_PER_STEP in (rows, tags)
    return Step(rows, has_more or has_more_values, has_reviewed)


async def _fold_pending(session: Session, tiers: KeptTiers, where: str) -> None:
    slots = Timeline("Slot", SLOT_ORIGIN, QUARTERS.width)
    pending = [WholeTable("timebuckets.PendingSummary", where, slots)]
    for tier in tiers.kept:
        await _merge(session, tier, pending, *ALL_TIME)
    for tier in tiers.details.recent if tiers.details else ():
        finer = [recent.PendingTotals(session.dialect, where)]
        await _merge(session, tier, finer, tier.start, ALL_TIME[1])
    if HOURS in tiers.kept:
        await _merge_profiles(session, pending, *ALL_TIME)
    await session.run("delete_rows", table="PendingSummary", condition=where)


async def _review(session: Session, tiers: KeptTiers) -> KeptTiers:
    """Chooses the tiers from the count of each series and day."""
    shape = replace(_shape_of(DAYS), totals=["Events"])
    scans = scans_of(shape, plan(shape, await sources_of(session)))
    totals = Compiler(session.dialect, shape, scans).totals()
    [found] = await session.run("density", totals=totals)
    events, days, hours, quarters = (int(number or 0) for number in found)
    rows = [days, hours + days * profiles.SIZE_IN_ROWS, quarters]
    kept = density.tiers_worth_keeping(events, rows, len(tiers.kept))
    await session.run("plan_review", events=density.events_between_reviews(events))
    if kept != len(tiers.kept):
        ready = min(kept, len(tiers.ready))
        await session.run("begin_rebuild", kept=kept, ready=ready, slot=HOURS.slot(ALL_TIME[0]))
    return await kept_tiers(session)


async def _next_event(session: Session, start: int, end: int) -> int | None:
    dialect, slots = session.dialect, QUARTERS.slots(start, end)
    expired = await run_steps(session, outermost_expired(dialect, slots, last=False))
    for span in part_ranges(start, end if expired is None else expired):
        seeking = outermost_time(dialect, tables.seek(dialect, span), last=False)
        if (found := await run_steps(session, seeking)) is not None:
            return found
    return expired


async def _fits_a_step(session: Session, start: int, end: int) -> bool:
    dialect, room = session.dialect, ROWS_PER_STEP
    parts = [(f"timebuckets.{EXPIRED.table}", EXPIRED.slots(start, end))]
    parts += [(dialect.sql("events"), tables.seek(dialect, s)) for s in part_ranges(start, end)]
    for table, where in parts:
        [(rows,)] = await session.run("count_up_to", table=table, condition=where, most=room)
        if (room := room - rows) <= 0:
            return False
    return True


async def _end_of_step(session: Session, first: int, end: int, unit: int) -> int:
    """A whole number of units, with no more events from `first` on than suit one step."""
    for width in (_DAYS_PER_STEP * DAY, 4 * DAY, DAY):
        until = min(end, first - first % DAY + width)
        if await _fits_a_step(session, first - first % unit, until):
            return until
    return first - first % unit + unit


async def _summarize_again(session: Session, tiers: KeptTiers, start: int, end: int) -> int:
    """The first part of a span. Returns where that ends."""
    dialect, kept = session.dialect, tiers.kept
    # A day can be made from its finer tiers only if those are whole.
    unit = HOUR if QUARTERS in tiers.ready else DAY
    start, end = start - start % unit, end + -end % unit
    first = await _next_event(session, start, end)
    if first is not None:
        end = await _end_of_step(session, first, end, unit)
    days = start - start % DAY, end + -end % DAY
    for table, where in {
        "PendingSummary": QUARTERS.slots(start, end),
        "PendingTag": HOURS.slots(start, end),
        "TagSummary": HOURS.slots(start, end),
        QUARTERS.table: tables.tier_condition(QUARTERS, start, end),
        HOURS.table: tables.tier_condition(HOURS, start, end),
        DAYS.table: tables.tier_condition(DAYS, *days),
        profiles.TABLE: DAYS.slots(*days),
    }.items():
        await session.run("delete_rows", table=table, condition=where)

    def made_from(finer: Tier) -> list[Source]:
        return [tables.summary(dialect, finer)] if finer in kept else all_events(dialect)

    if first is not None:
        since = first - first % unit
        if QUARTERS in kept:
            await _merge(session, QUARTERS, [tables.events(dialect)], since, end)
        if HOURS in kept:
            await _merge(session, HOURS, made_from(QUARTERS), since, end)
        await session.run("merge_tags", seen=tables.tags_of_events(dialect, [(since, end)]))
    if HOURS in kept:
        await _merge_profiles(session, made_from(QUARTERS), *days)
    if DAYS in kept:
        await _merge(session, DAYS, made_from(HOURS), *days)
    if tiers.details:
        await bins.summarize_again(session, kept, (start, end), days)
        await _summarize_recent_again(session, tiers.details.recent, start, end)
    return end


async def _summarize_recent_again(
    session: Session, tiers: Sequence[Tier], start: int, end: int
) -> None:
    dialect = session.dialect
    seeking = outermost_expired(dialect, EXPIRED.slots(start, end), last=True)
    if (last_expired := await run_steps(session, seeking)) is not None:
        await recent.start_after(session, last_expired)
    earliest = start if last_expired is None else quarter_ceiling(last_expired + 1)
    for tier in tiers:
        where = tables.tier_condition(tier, start, end)
        await session.run("delete_rows", table=tier.table, condition=where)
        if (since := max(earliest, tier.start)) < end:
            await _merge(session, tier, [tables.events(dialect)], since, end)


async def mark_stale(session: Session, start: int = ALL_TIME[0], end: int = ALL_TIME[1]) -> None:
    if await has_summaries(session):
        await session.run("mark_stale", start=HOURS.slot(start), end=HOURS.slot(end - 1) + 1)


async def ask_for_review(session: Session) -> None:
    if await has_summaries(session):
        await limit_stalls(session)
        if await session.run("claim_summaries"):
            await session.run("plan_review", events=0)
