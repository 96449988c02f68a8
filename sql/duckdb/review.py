"""Keeping only the tiers that are worth their space. Each change is one transaction."""

from dataclasses import replace

from timebuckets.core.phases import phase
from timebuckets.sql import density
from timebuckets.sql.duckdb import summaries
from timebuckets.sql.duckdb.bins import LONG_TIERS
from timebuckets.sql.duckdb.session import DIALECT, Cursor, scalar, transaction
from timebuckets.sql.duckdb.tiers import SQL, Tiers
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.tiers import DAYS, QUARTERS, SLOT_ORIGIN, TIERS

_DAYS_AT_ONCE = 32


def if_due(cursor: Cursor) -> None:
    [(then, now)] = cursor.execute(SQL["reviewed_events"]).fetchall()
    if abs(now - then) >= density.events_between_reviews(then):
        run(cursor)


def run(cursor: Cursor) -> None:
    main, tags, bins = summaries.read_sets(cursor)
    for tiers in (main, *tags):
        [found] = cursor.execute(SQL["density"].format(days=tiers.counts_by_day())).fetchall()
        events, days, hours, quarters, first, last = (number or 0 for number in found)
        rows = [days, 2 * hours, quarters]  # hours are kept for each host too
        kept = density.tiers_worth_keeping(events, rows, len(tiers.kept))
        steps = range(first, last + 1, _DAYS_AT_ONCE)
        _keep(cursor, tiers, kept, steps)
        if tiers is main:
            _keep(cursor, bins, min(kept, len(LONG_TIERS)), steps)
    scalar(cursor, SQL["note_review"])


def _keep(cursor: Cursor, tiers: Tiers, kept: int, days: range) -> None:
    if kept == len(tiers.kept):
        return
    dropped = replace(tiers, kept=tiers.kept[kept:], recent=())
    added = replace(tiers, kept=TIERS[len(tiers.kept) : kept], recent=())
    with phase("compaction"), transaction(cursor):
        for own, tier in dropped.each():
            cursor.execute(SQL["delete_rows"].format(table=own.table(tier), condition="true"))
        for day in days if added.kept else ():
            start, end = (SLOT_ORIGIN + slot * DAYS.width for slot in (day, day + days.step))
            within = times_within(DIALECT, start, end)
            added.add_events(cursor, f"Batch <= {tiers.watermark} AND {within}")
            added.add_expired(cursor, QUARTERS.slots(start, end))
        tiers.note(cursor, "Tiers", kept)
