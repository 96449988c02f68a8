"""Expiring events: the horizon moves at once, and a TTL removes their rows a day or two later."""

from collections.abc import Sequence

from timebuckets.core import clock
from timebuckets.core.clock import DAY, HOUR, SECOND
from timebuckets.sql.clickhouse.engine import Session
from timebuckets.sql.clickhouse.state import Span, State, note_ttl, raise_horizon, read_state
from timebuckets.sql.tiers import QUARTERS

_SLACK_DAYS = 4  # months differ in length, and changing the TTL reads every event's time
_NEAR = 90 * DAY  # longer than any outage
UNRENEWED = HOUR


def expire(before: int, session: Session) -> int:
    state = read_state(session)
    # Before the horizon the summaries are the truth, so it passes none that is stale or unfilled.
    stale = (max(start, state.horizon) for start, end in state.stale_spans() if end > state.horizon)
    unfilled = [state.unfilled.since] if state.unfilled else []
    horizon, count = max(state.horizon, min([before, *stale, *unfilled])), 0
    if horizon > state.horizon:
        condition = QUARTERS.slots(state.horizon, horizon)
        fields = {"measure": "sum(Events)", "table": QUARTERS.table, "condition": condition}
        [(count,)] = session.rows("count_rows", **fields)
    if horizon > state.horizon or clock.now() - state.ttl_renewed > UNRENEWED // 4:
        raise_horizon(session, horizon)
    days = max(0, -((before - clock.now()) // DAY)) + 1
    if horizon >= before and not days <= state.ttl_days <= days + _SLACK_DAYS:
        _change_ttl(session, state, days)
    return count


def _change_ttl(session: Session, state: State, days: int) -> None:
    """The note must never name a longer life than the table's own TTL gives."""
    raise_horizon(session, state.horizon)
    if days and (not state.ttl_days or days < state.ttl_days):
        note_ttl(session, days)
    if days:
        session.run("set_ttl", seconds=days * DAY // SECOND)
    elif session.rows("has_ttl")[0][0]:
        # A killed service may have left the TTL's own mutation waiting. Without a TTL that would
        # fail for good, and hold up every later one.
        session.run("await_deletions")
        session.run("remove_ttl")
    note_ttl(session, days)


def hold_off(session: Session, spans: Sequence[Span]) -> None:
    """Keeps the TTL from events whose totals are being rebuilt, until the next `expire`."""
    state = read_state(session)
    near = (state.horizon, state.horizon + _NEAR)
    if state.ttl_days and any(start < near[1] and end > near[0] for start, end in spans):
        _change_ttl(session, state, 0)


def end_if_unrenewed(session: Session) -> None:
    """No service has expired events for a while, so retention has been turned off."""
    state = read_state(session)
    if state.ttl_days and clock.now() - state.ttl_renewed > UNRENEWED:
        _change_ttl(session, state, 0)
