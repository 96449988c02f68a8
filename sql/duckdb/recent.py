"""Keeping the finest tiers for recent times only: filling them backwards, and trimming them."""

from dataclasses import replace

from timebuckets.core.clock import DAY, HOUR, MINUTE
from timebuckets.core.events import ALL_TIME
from timebuckets.core.phases import phase
from timebuckets.sql.duckdb.session import DIALECT, Cursor, scalar, transaction
from timebuckets.sql.duckdb.summaries import ROWS_PER_STEP, all_tiers
from timebuckets.sql.duckdb.tiers import SQL, Tiers
from timebuckets.sql.expiry import EXPIRED
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.tiers import Tier

# By the column that has a tier's start. Minutes reach back far enough for a comparison with the
# week before.
_KEPT_FOR = {"MinutesFrom": 8 * DAY, "SecondsFrom": 6 * HOUR}


def _each(tiers: Tiers) -> list[tuple[Tier, str, int | None]]:
    """Each recent tier, the column with its start, and that start if it has one yet."""
    starts = {tier.width: tier.start for tier in tiers.recent}
    return [
        (tier, "MinutesFrom" if tier.width == MINUTE else "SecondsFrom", starts.get(tier.width))
        for tier in tiers.recent_tiers
    ]


def _end_of_expired(cursor: Cursor) -> int:
    """No start may lie before this, since a repair could not put expired events back."""
    last = scalar(cursor, SQL["last_expired_slot"])
    return EXPIRED.start_of(0 if last is None else last + 1)


def step(cursor: Cursor, now: int) -> bool:
    """Moves each start towards where the clock wants it, and says whether more is waiting."""
    has_more, hour = False, now - now % HOUR
    earliest = _end_of_expired(cursor)
    for tiers in all_tiers(cursor):
        for tier, column, start in _each(tiers):
            wanted = max(hour - _KEPT_FOR[column], earliest)
            if start == wanted:
                continue
            with phase("compaction"), transaction(cursor):
                if start is not None and start < wanted:
                    _trim(cursor, tiers, tier, column, wanted)
                else:
                    has_more |= _fill(cursor, tiers, tier, column, wanted, start, hour) > wanted
    return has_more


def _fill(
    cursor: Cursor, tiers: Tiers, tier: Tier, column: str, wanted: int, start: int | None, hour: int
) -> int:
    """Adds a step's worth of the events before the tier's start, and gives the new start."""
    if start is None:
        tiers.create(cursor, tier)
    since, until = wanted, hour + HOUR if start is None else start

    def events_from(instant: int) -> str:
        within = times_within(DIALECT, instant, ALL_TIME[1] if start is None else start)
        return f"Batch <= {tiers.watermark} AND {within}"

    def is_too_much(instant: int) -> bool:
        count = SQL["count_up_to"].format(condition=events_from(instant), most=ROWS_PER_STEP)
        return bool(scalar(cursor, count) == ROWS_PER_STEP)

    while until - since > MINUTE and is_too_much(since):
        since += (until - since) // (2 * MINUTE) * MINUTE
    if tiers.watermark:
        alone = tiers.only(recent=[replace(tier, start=since)])
        alone.add_events(cursor, events_from(since))
    tiers.note(cursor, column, since)
    return since


def _trim(cursor: Cursor, tiers: Tiers, tier: Tier, column: str, start: int) -> None:
    old = f"Slot < {tier.slot(start)}"
    cursor.execute(SQL["delete_rows"].format(table=tiers.table(tier), condition=old))
    tiers.note(cursor, column, start)


def forget_expired(cursor: Cursor) -> None:
    """In the transaction that stores totals of expired events."""
    end = _end_of_expired(cursor)
    for tiers in all_tiers(cursor):
        for tier, column, start in _each(tiers):
            if start is not None and start < end:
                _trim(cursor, tiers, tier, column, end)
