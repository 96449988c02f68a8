"""Extending, checking and rebuilding the summaries.

The watermark moves in the transaction that extends them, and readers add the rows above it.
So an answer is exact however far this work has come.
"""

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, scalar, transaction
from timebuckets.sql.plan import QUARTERS, SLOT_ORIGIN, TIERS
from timebuckets.sql.templates import load_statements

ROWS_PER_STEP = 1_000_000

_SQL = load_statements("timebuckets.sql.duckdb", "summaries.sql")


def extend(cursor: Cursor) -> bool:
    """Summarize the next batches, and say whether more may be waiting."""
    with transaction(cursor):
        after = scalar(cursor, STATEMENTS["watermark"])
        step = {"watermark": after, "rows": ROWS_PER_STEP}
        [(upto, rows)] = cursor.execute(_SQL["next_watermark"], step).fetchall()
        if not rows:
            return False
        cursor.execute(
            _SQL["gather"].format(origin=SLOT_ORIGIN, width=QUARTERS.width, after=after, upto=upto)
        )
        [(first, last)] = cursor.execute(_SQL["gathered_slots"]).fetchall()
        for tier in TIERS:
            quarters = tier.width // QUARTERS.width
            cursor.execute(
                _SQL["extend_tier"].format(
                    table=tier.table,
                    quarters=quarters,
                    first=first // quarters,
                    last=last // quarters,
                )
            )
        cursor.execute(_SQL["extend_catalog"].format(after=after, upto=upto))
    return bool(rows == ROWS_PER_STEP)


def rebuild(cursor: Cursor) -> None:
    with transaction(cursor):
        cursor.execute(_SQL["clear"])
    while extend(cursor):
        pass


def compare(cursor: Cursor) -> CheckReport:
    with transaction(cursor):
        watermark = scalar(cursor, STATEMENTS["watermark"])
        comparisons = {
            tier.table: _SQL["compare_tier"].format(
                table=tier.table,
                origin=SLOT_ORIGIN,
                width=tier.width,
                quarters=tier.width // QUARTERS.width,
                watermark=watermark,
            )
            for tier in TIERS
        }
        comparisons["SeriesSummary"] = _SQL["compare_series"].format(watermark=watermark)
        comparisons["TagSummary"] = _SQL["compare_tags"].format(watermark=watermark)
        wrong_rows = {table: scalar(cursor, statement) for table, statement in comparisons.items()}
        events = scalar(cursor, _SQL["count_events"])
    return CheckReport(events, [Mismatch(name, rows) for name, rows in wrong_rows.items() if rows])
