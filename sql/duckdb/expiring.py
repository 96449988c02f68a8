"""Replacing a chunk of old events by their totals, their bins, and the totals of some tags."""

from collections.abc import Sequence

from timebuckets.core.phases import phase
from timebuckets.sql.duckdb import recent, summaries
from timebuckets.sql.duckdb.bins import BIN_OF_VALUE
from timebuckets.sql.duckdb.session import DIALECT, Cursor, literal, scalar, transaction
from timebuckets.sql.duckdb.tag_summaries import TagSummaries
from timebuckets.sql.duckdb.tiers import SQL
from timebuckets.sql.expiry import EXPIRED
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import SLOT_ORIGIN

EXPIRED_AT_ONCE = 100_000

_SQL = load_statements("timebuckets.sql.duckdb", "bulk.sql")


def step(before: int, tags: TagSummaries, cursor: Cursor) -> int | None:
    """How many expired; None if the summaries must first get further.

    It takes only events that every summary has, so that the summaries need no change.
    """
    horizon = DIALECT.time(before)

    def has_old_events(after_batch: int) -> bool:
        old = f"DateTime < {horizon} AND Batch > {after_batch}"
        return bool(scalar(cursor, SQL["count_up_to"].format(condition=old, most=1)))

    if not has_old_events(after_batch=0):
        with transaction(cursor):
            cursor.execute(_SQL["forget_tags"].format(before=horizon))
        return 0
    summaries.extend(cursor)
    tags.extend(cursor)
    if has_old_events(summaries.read_sets(cursor).bins.watermark):
        summaries.extend_bins(cursor, fewest_rows=1)
    watermark = min(tiers.watermark for tiers in summaries.all_tiers(cursor))
    old = f"DateTime < {horizon} AND Batch <= {watermark}"
    return _expire_some(cursor, old, tags.to_keep_at_expiry(cursor)) or None


def _expire_some(cursor: Cursor, condition: str, tags: Sequence[str]) -> int:
    old = {"table": "TimedEvent", "condition": condition}
    values = (f"Tags[{literal(tag)}] AS Tag{number}" for number, tag in enumerate(tags))
    columns = ", ".join(["Event, Host, DateTime, Value", *values])
    with phase("retention"), transaction(cursor):
        choose = _SQL["choose_rows"].format(columns=columns, most=EXPIRED_AT_ONCE, **old)
        count: int = scalar(cursor, choose)
        cursor.execute(_SQL["keep_totals"].format(quarters=_quarters(f"{BIN_OF_VALUE} AS Bin")))
        for number, tag in enumerate(tags):
            quarters = _quarters(f"{literal(tag)} AS Tag, Tag{number}")
            cursor.execute(_SQL["keep_tag_totals"].format(quarters=quarters))
        cursor.execute(_SQL["delete_chosen"].format(**old))
        recent.forget_expired(cursor)
    return count


def _quarters(keys: str) -> str:
    return _SQL["quarters"].format(origin=SLOT_ORIGIN, width=EXPIRED.width, keys=keys)
