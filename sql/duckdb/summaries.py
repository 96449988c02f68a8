"""Extending, checking and rebuilding the summaries.

The watermark moves in the transaction that extends them, and readers add the rows above it.
So an answer is exact however far this work has come.
"""

from itertools import pairwise

import pyarrow as pa

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.clock import DAY
from timebuckets.core.phases import phase
from timebuckets.sql.duckdb.expressions import Bindings, piece_condition
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, run_with_table, scalar, transaction
from timebuckets.sql.plan import QUARTERS, SLOT_ORIGIN, TIERS, Piece
from timebuckets.sql.store import Selection
from timebuckets.sql.templates import load_statements

ROWS_PER_STEP = 1_000_000

_SQL = load_statements("timebuckets.sql.duckdb", "summaries.sql")
_SLOTS_PER_STEP = 96 * 96


def quarters_of(table: str, condition: str) -> str:
    """The totals of a table of events, as ExpiredSummary holds them."""
    return _SQL["quarters"].format(
        origin=SLOT_ORIGIN, width=QUARTERS.width, table=table, condition=condition
    )


def _add(
    cursor: Cursor,
    quarters: str,
    parameters: dict[str, str] | None = None,
    *,
    is_grouped: bool = False,
) -> None:
    cursor.execute(_SQL["gather"].format(quarters=quarters), parameters)
    _add_gathered(cursor, is_grouped=is_grouped)


def _add_gathered(cursor: Cursor, *, is_grouped: bool = False) -> None:
    """Each tier is made from the one below. `is_grouped`: no series has two rows in a quarter."""
    [(first, last)] = cursor.execute(_SQL["gathered_slots"]).fetchall()
    if first is None:
        return
    for finer, tier in pairwise([QUARTERS, *reversed(TIERS)]):
        if tier is not finer or not is_grouped:
            cursor.execute(_SQL["coarsen"].format(factor=tier.width // finer.width))
        quarters = tier.width // QUARTERS.width
        cursor.execute(
            _SQL["extend_tier"].format(
                table=tier.table, quarters=quarters, first=first // quarters, last=last // quarters
            )
        )
    cursor.execute(_SQL["extend_series"])


def add_expired(cursor: Cursor, totals: pa.Table) -> None:
    run_with_table(cursor, _SQL["gather"].format(quarters="FROM given"), totals).fetchall()
    _add_gathered(cursor)


def extend(cursor: Cursor) -> bool:
    """Summarize the next batches, and say whether more may be waiting."""
    after = scalar(cursor, STATEMENTS["watermark"])  # only this thread moves it
    step = {"watermark": after, "rows": ROWS_PER_STEP}
    [(upto, rows)] = cursor.execute(_SQL["next_watermark"], step).fetchall()
    if not rows:
        return False
    with phase("compaction"), transaction(cursor):
        _add(
            cursor,
            quarters_of("TimedEvent", f"Batch > {after} AND Batch <= {upto}"),
            is_grouped=True,
        )
        cursor.execute(_SQL["extend_tags"].format(after=after, upto=upto))
    return bool(rows == ROWS_PER_STEP)


def follow_deletion(cursor: Cursor, deleted: Selection) -> None:
    """Summarizes again the series and the days that have lost events."""
    start, end = deleted.start - deleted.start % DAY, deleted.end + -deleted.end % DAY
    watermark, bindings = scalar(cursor, STATEMENTS["watermark"]), Bindings()
    series = bindings.condition(deleted.filters)

    def within(piece: Piece) -> str:
        return f"{piece_condition(piece, watermark)} AND {series}"

    def remove(table: str, condition: str) -> None:
        statement = _SQL["delete_rows"].format(table=table, condition=condition)
        cursor.execute(statement, bindings.values)

    for tier in TIERS:
        remove(tier.table, within(Piece(tier, start, end)))
    summarized = f"Batch <= {watermark} AND {within(Piece(None, start, end))}"
    _add(cursor, quarters_of("TimedEvent", summarized), bindings.values)
    expired = _SQL["expired"].format(condition=within(Piece(QUARTERS, start, end)))
    _add(cursor, expired, bindings.values)
    remove("SeriesSummary", series)
    spans = _SQL["summarized_spans"].format(watermark=watermark)
    cursor.execute(_SQL["list_series"].format(spans=spans, condition=series), bindings.values)
    if scalar(cursor, _SQL["delete_rows"].format(table="TagSummary", condition="true")):
        cursor.execute(_SQL["extend_tags"].format(after=0, upto=watermark))


def rebuild(cursor: Cursor) -> None:
    with transaction(cursor):
        cursor.execute(_SQL["clear"])
        [(first, last)] = cursor.execute(_SQL["expired_slots"]).fetchall()
        for slot in range(first, last + 1, _SLOTS_PER_STEP) if first else ():
            slots = f"Slot >= {slot} AND Slot < {slot + _SLOTS_PER_STEP}"
            _add(cursor, _SQL["expired"].format(condition=slots))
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
        spans = _SQL["summarized_spans"].format(watermark=watermark)
        comparisons["SeriesSummary"] = _SQL["compare_series"].format(spans=spans)
        comparisons["TagSummary"] = _SQL["compare_tags"].format(watermark=watermark)
        wrong_rows = {table: scalar(cursor, statement) for table, statement in comparisons.items()}
        events = scalar(cursor, _SQL["count_events"])
    return CheckReport(events, [Mismatch(name, rows) for name, rows in wrong_rows.items() if rows])
