"""Comparing the summaries with the events, in one snapshot."""

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.errors import StoreError
from timebuckets.core.events import ALL_TIME
from timebuckets.sql.odbc import bins, profiles, recent, tables
from timebuckets.sql.odbc.reader import kept_tiers
from timebuckets.sql.odbc.schema import has_idle_triggers, has_summaries
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.odbc.summaries import all_events, rows_of, slots_and_hours, totals_of
from timebuckets.sql.query.sources import Source
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS, Tier


async def compare(session: Session) -> CheckReport:
    [(events,)] = await session.run("count_events")
    if not await has_summaries(session):
        return CheckReport(events, [], has_summaries=False)
    return CheckReport(events, await compare_days(*ALL_TIME, session))


async def _count_wrong(session: Session, tier: Tier, pending: Source, start: int, end: int) -> int:
    dialect = session.dialect
    [(count,)] = await session.run(
        "compare_tier",
        expected=totals_of(dialect, tier, all_events(dialect), start, end),
        stored=totals_of(dialect, tier, [tables.summary(dialect, tier), pending], start, end),
        **slots_and_hours(tier),
    )
    return int(count)


async def compare_days(start: int, end: int, session: Session) -> list[Mismatch]:
    if not await has_summaries(session):
        return []
    if await has_idle_triggers(session):
        raise StoreError(
            "a trigger on TimedEvent is disabled or missing, so queries pass over the summaries; "
            "enable it, and then run timebuckets check --repair",
            code="triggers_disabled",
        )
    dialect, wrong_rows, tiers = session.dialect, {}, await kept_tiers(session)
    ready, quarters = tiers.ready, QUARTERS.slots(start, end)
    for tier in ready:
        pending = tables.quarters(dialect, "PendingSummary")
        wrong_rows[tier.table] = await _count_wrong(session, tier, pending, start, end)
    if tiers.details and tiers.details.are_ready:
        for tier in bins.tiers_beside(ready):
            wrong_rows[tier.table] = await bins.count_wrong(session, tier, (start, end))
        for tier in tiers.details.recent:
            if (since := max(start, tier.start)) < end:
                finer = recent.PendingTotals(dialect)
                wrong_rows[tier.table] = await _count_wrong(session, tier, finer, since, end)
    if HOURS in ready:
        rows = rows_of(dialect, QUARTERS, all_events(dialect), start, end)
        folded = dialect.sql("without_pending", quarters=rows, condition=quarters)
        comparison = profiles.comparison(dialect, folded, DAYS.slots(start, end))
        [(wrong_rows[profiles.TABLE],)] = await session.rows(comparison)
    [(wrong_rows["TagSummary"],)] = await session.run(
        "compare_tags",
        expected=tables.tags_of_events(dialect, [(start, end)]),
        stored=dialect.sql("summarized_tags"),
        condition=HOURS.slots(start, end),
    )
    return [Mismatch(name, rows) for name, rows in wrong_rows.items() if rows]
