"""After an upgrade, adding the events that were already stored to the bins and the recent tiers.

The views count every event of the migration's epoch and later. The fill takes the earlier epochs,
a few days at a time and oldest first, so that it stays ahead of retention. It changes no total,
and a step that is cut short can be run again.
"""

from timebuckets.core.clock import DAY
from timebuckets.core.events import ALL_TIME
from timebuckets.core.phases import phase
from timebuckets.sql.clickhouse import summaries
from timebuckets.sql.clickhouse.engine import DIALECT, Session
from timebuckets.sql.clickhouse.state import Span, State, mark_stale
from timebuckets.sql.clickhouse.tiers import RECENT_TIERS
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS


def fill_next_days(state: State, session: Session) -> Span:
    """Says which span it filled. No commit of an earlier epoch may be open."""
    assert state.unfilled
    earlier = f"Epoch >= 0 AND Epoch < {state.unfilled.epoch}"
    start = max(state.unfilled.since, state.horizon)
    session.run("stop_rebuilds")
    session.sync_replicas("TimedEvent", QUARTERS.table, DAYS.table)
    recent_since = min(each.kept_since(state.now) for each in RECENT_TIERS)
    work = session.rows("unfilled_days", first=DAYS.slot(start), recent=DAYS.slot(recent_since))
    span = next(summaries.in_slices((start, ALL_TIME[1]), work))
    with phase("compaction"):
        _add_missing_bins(session, span, earlier)
        for recent in RECENT_TIERS:
            if span[1] > recent.kept_since(state.now):
                summaries.remove_rows(session, recent.tier, span, earlier)
                summaries.add_recent(session, recent, state, span, earlier)
    if not _has_all_bins(session, span):
        mark_stale(session, *span)
    return span


def _add_missing_bins(session: Session, span: Span, earlier: str) -> None:
    """The views pass the new rows on to the hours and days."""
    statement = session.sql(
        "add_missing_bins",
        bin=summaries.BIN,
        slot=summaries.slot_of_event(session, QUARTERS),
        events=f"{times_within(DIALECT, *span)} AND {earlier}",
        quarters=f"{QUARTERS.slots(*span)} AND {earlier}",
    )
    session.command(f"{session.sql('rebuild_marker')} {statement}")


def _has_all_bins(session: Session, span: Span) -> bool:
    """False after damage, or if an earlier try reached one table and not the next."""

    def lacking(table: str, condition: str) -> int:
        measure = "sum(Valued) - sum(Binned)"
        return int(
            session.rows("count_rows", measure=measure, table=table, condition=condition)[0][0]
        )

    start, end = span
    midnight = start - start % DAY
    session.sync_replicas(QUARTERS.table, HOURS.table, DAYS.table)
    expired = lacking(QUARTERS.table, QUARTERS.slots(midnight, start))
    tiers = (QUARTERS, HOURS, DAYS)
    return all(lacking(tier.table, tier.slots(midnight, end)) == expired for tier in tiers)
