"""Putting late and backfilled events back in order of time.

DuckDB skips a row group only if all of it lies outside a span, so a few old events in each group
would make every short query read them all.
"""

import logging

import duckdb

from timebuckets.core.phases import phase
from timebuckets.sql.duckdb.session import ROW_GROUP, Cursor, scalar, transaction
from timebuckets.sql.duckdb.summaries import all_tiers, next_step
from timebuckets.sql.templates import load_statements

log = logging.getLogger(__name__)

_GROUPS_AT_ONCE = 16
# In order, an instant lies in one group of the sixteen; shuffled, it lies in all.
_MOST_OVERLAP = 3
_SQL = load_statements("timebuckets.sql.duckdb", "ordering.sql")


def step(cursor: Cursor) -> bool:
    """Looks at the next groups, if there are enough. Only at those that every summary covers."""
    newest = min(tiers.watermark for tiers in all_tiers(cursor))
    after = scalar(cursor, _SQL["mark"])
    upto, is_full = next_step(cursor, after, newest, _GROUPS_AT_ONCE * ROW_GROUP)
    if not is_full:
        return False
    batches = {"after": after, "upto": upto}
    overlap = scalar(cursor, _SQL["overlap"].format(rows=ROW_GROUP, **batches))
    move_mark = _SQL["move_mark"].format(**batches)
    if overlap > _MOST_OVERLAP:
        try:
            with phase("ordering"), transaction(cursor):
                last_row = scalar(cursor, _SQL["last_row"].format(**batches))
                cursor.execute(_SQL["rewrite"].format(last_row=last_row, **batches))
                cursor.execute(move_mark)
            return True
        except (duckdb.OutOfMemoryException, duckdb.TransactionException) as error:
            cause = str(error).splitlines()[0]
            log.warning("Some late events stay out of order, which slows short graphs: %s", cause)
    cursor.execute(move_mark)
    return True
