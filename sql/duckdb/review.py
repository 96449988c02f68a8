"""Keeping only the tiers that are worth their space. Each change is one transaction."""

from dataclasses import replace

from timebuckets.core.phases import phase
from timebuckets.sql import density
from timebuckets.sql.duckdb import summaries
from timebuckets.sql.duckdb.bins import LONG_TIERS
from timebuckets.sql.duckdb.session import DIALECT, Cursor, scalar, transaction
from timebuckets.sql.duckdb.tiers import SQL, Tiers
from timebuckets.sql.duckdb.totals import TotalsTiers
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.tiers import DAYS, QUARTERS, TIERS

_DAYS_AT_ONCE = 32


def if_due(cursor: Cursor) -> None:
    [(then, now)] = cursor.execute(SQL["reviewed_events"]).fetchall()
    if abs(now - then) >= density.events_between_reviews(then):
        run(cursor)


def run(cursor: Cursor) -> None:
    main, tags, bins = summaries.read_sets(cursor)
    for tiers in (main, *tags):
        events, (days, hours, quarters), steps = _density(cursor, tiers)
        _, (host_days, host_hours, _), _ = _density(cursor, tiers.per_host())
        rows = [days, hours + host_hours, quarters]
        kept = density.tiers_worth_keeping(events, rows, len(tiers.kept))
        _keep(cursor, tiers, kept, steps)
        if tiers is main:
            # With fewer events than quarter hours need, an hour's bins are slower than its events.
            _keep(cursor, bins, len(LONG_TIERS) if kept == len(TIERS) else min(kept, 1), steps)
            is_worth_it = density.tiers_worth_keeping(events, [host_days], int(main.has_host_days))
            _keep_host_days(cursor, main, bool(is_worth_it), steps)
    scalar(cursor, SQL["note_review"])


def _density(cursor: Cursor, tiers: TotalsTiers) -> tuple[int, list[int], range]:
    """The events, the rows that each tier would have, and the days at which steps begin."""
    [found] = cursor.execute(SQL["density"].format(days=tiers.counts_by_day())).fetchall()
    events, *rows, first, last = (number or 0 for number in found)
    return events, rows, range(first, last + 1, _DAYS_AT_ONCE)


def _keep_host_days(cursor: Cursor, main: TotalsTiers, is_kept: bool, steps: range) -> None:
    if is_kept != main.has_host_days:
        alone = replace(main.only(), has_host_days=True)
        with phase("compaction"), transaction(cursor):
            _empty(cursor, alone)
            _fill(cursor, alone, steps if is_kept else range(0))
            main.note(cursor, "HasHostDays", is_kept)


def _keep(cursor: Cursor, tiers: Tiers, kept: int, steps: range) -> None:
    if kept != len(tiers.kept):
        with phase("compaction"), transaction(cursor):
            _empty(cursor, tiers.only(tiers.kept[kept:]))
            _fill(cursor, tiers.only(TIERS[len(tiers.kept) : kept]), steps)
            tiers.note(cursor, "Tiers", kept)


def _empty(cursor: Cursor, tiers: Tiers) -> None:
    for own, tier in tiers.each():
        cursor.execute(SQL["delete_rows"].format(table=own.table(tier), condition="true"))


def _fill(cursor: Cursor, tiers: Tiers, steps: range) -> None:
    for day in steps if tiers.each() else ():
        start, end = DAYS.start_of(day), DAYS.start_of(day + steps.step)
        within = times_within(DIALECT, start, end)
        tiers.add_events(cursor, f"Batch <= {tiers.watermark} AND {within}")
        tiers.add_expired(cursor, QUARTERS.slots(start, end))
