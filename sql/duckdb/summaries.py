"""Extending, checking and rebuilding the summaries.

The watermark moves in the transaction that extends them, and readers add the rows above it.
So an answer is exact however far this work has come.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.events import ALL_TIME
from timebuckets.core.phases import phase
from timebuckets.core.query.predicates import Predicate, on_names
from timebuckets.sql.duckdb.bins import BinTiers
from timebuckets.sql.duckdb.session import (
    DIALECT,
    STATEMENTS,
    UNNUMBERED,
    Cursor,
    execute,
    scalar,
    transaction,
)
from timebuckets.sql.duckdb.tiers import SQL, Tiers, started
from timebuckets.sql.duckdb.totals import TotalsTiers
from timebuckets.sql.query.conditions import all_of
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.store import Selection
from timebuckets.sql.tiers import DAYS, QUARTERS, TIERS, Tier

ROWS_PER_STEP = 1_000_000

# Bins are dearer to extend than totals, and a query adds this many events to them quickly.
FEWEST_ROWS_FOR_BINS = 100_000

_EXPIRED_ROWS_PER_STEP = 100_000


class Sets(NamedTuple):
    main: TotalsTiers
    tags: list[TotalsTiers]
    bins: BinTiers

    def all(self) -> list[Tiers]:
        return [self.main, *self.tags, self.bins]


def read_sets(cursor: Cursor) -> Sets:
    *of_totals, (_, _, _, batch, kept, *starts) = cursor.execute(SQL["sets"]).fetchall()
    bins = BinTiers(batch, TIERS[:kept], started(BinTiers.recent_tiers, starts))
    main, *tags = (
        TotalsTiers(
            batch,
            TIERS[:kept],
            started(TotalsTiers.recent_tiers, starts),
            tag=tag,
            number=number,
            has_host_days=has_host_days,
        )
        for number, tag, has_host_days, batch, kept, *starts in of_totals
    )
    return Sets(main, tags, bins)


def all_tiers(cursor: Cursor) -> list[Tiers]:
    return read_sets(cursor).all()


def add_all_expired(cursor: Cursor, tiers: Tiers) -> None:
    steps = SQL["expired_steps"].format(rows=_EXPIRED_ROWS_PER_STEP)
    for first, last in cursor.execute(steps).fetchall():
        tiers.add_expired(cursor, f"Slot >= {first} AND Slot <= {last}")


def next_step(
    cursor: Cursor, after: int, newest: int, rows: int = ROWS_PER_STEP
) -> tuple[int | None, bool]:
    """The last of the batches that hold about so many rows, and whether there were that many."""
    step = {"watermark": after, "newest": newest, "rows": rows}
    [(upto, found)] = cursor.execute(SQL["next_watermark"], step).fetchall()
    if found == rows:  # rows that were put in order lie behind newer ones
        upto = scalar(cursor, SQL["batch_that_fills"], **step | {"newest": upto})
    return upto, found == rows


def add_batches(cursor: Cursor, tiers: Tiers, upto: int) -> None:
    tiers.add_events(cursor, f"Batch > {tiers.watermark} AND Batch <= {upto}")
    tiers.note(cursor, "Batch", upto)


def extend(cursor: Cursor) -> bool:
    """Summarize the next batches, and say whether more may be waiting."""
    tiers = read_sets(cursor).main  # only this thread moves the watermarks
    upto, is_full = next_step(cursor, tiers.watermark, UNNUMBERED - 1)
    if upto is not None:
        with phase("compaction"), transaction(cursor):
            add_batches(cursor, tiers, upto)
            cursor.execute(SQL["extend_tags"].format(after=tiers.watermark, upto=upto))
    return is_full


def extend_bins(cursor: Cursor, fewest_rows: int) -> bool:
    """Likewise for the bins, if so many rows are waiting."""
    main, _, bins = read_sets(cursor)
    if not next_step(cursor, bins.watermark, main.watermark, fewest_rows)[1]:
        return False
    upto, is_full = next_step(cursor, bins.watermark, main.watermark)
    assert upto is not None
    with phase("compaction"), transaction(cursor):
        add_batches(cursor, bins, upto)
    return is_full


def follow_deletion(cursor: Cursor, deleted: Selection) -> None:
    _summarize_again(cursor, deleted)
    _list_again(cursor, deleted.filters)


def _summarize_again(cursor: Cursor, changed: Selection) -> None:
    """Rebuilds the summaries of the selection's hosts, over its whole days."""
    start, end = DAYS.floor(changed.start), DAYS.ceiling(changed.end)
    hosts = all_of(DIALECT, [each for each in changed.filters if each.field == "host"], str.title)
    events = f"{times_within(DIALECT, start, end)} AND {hosts}"
    for tiers in all_tiers(cursor):
        tiers.remove(cursor, start, end, hosts)
        tiers.add_events(cursor, f"Batch <= {tiers.watermark} AND {events}")
        tiers.add_expired(cursor, f"{QUARTERS.slots(start, end)} AND {hosts}")


def _list_again(cursor: Cursor, filters: Sequence[Predicate], *, all_tags: bool = False) -> None:
    """The first and last times of these series, and of the tags."""
    watermark = scalar(cursor, STATEMENTS["watermark"])
    series = all_of(DIALECT, on_names(filters), str.title)
    execute(cursor, SQL["delete_rows"].format(table="SeriesSummary", condition=series))
    spans = SQL["summarized_spans"].format(watermark=watermark)
    execute(cursor, SQL["list_series"].format(spans=spans, condition=series))
    if scalar(cursor, SQL["delete_rows"].format(table="TagSummary", condition="true")) or all_tags:
        cursor.execute(SQL["extend_tags"].format(after=0, upto=watermark))


def rebuild_days(start: int, end: int, cursor: Cursor) -> None:
    with transaction(cursor):
        _summarize_again(cursor, Selection(start, end))


def rebuild_lists(cursor: Cursor) -> None:
    with transaction(cursor):
        _list_again(cursor, (), all_tags=True)


def rebuild(cursor: Cursor) -> None:
    with transaction(cursor):
        cursor.execute(SQL["clear"])
        for tiers, tier in _each_table(cursor):
            cursor.execute(SQL["delete_rows"].format(table=tiers.table(tier), condition="true"))
        for tiers in all_tiers(cursor):
            add_all_expired(cursor, tiers)
    while extend(cursor):
        pass


def _each_table(cursor: Cursor) -> Iterator[tuple[Tiers, Tier]]:
    return (pair for tiers in all_tiers(cursor) for pair in tiers.each())


def _mismatches(cursor: Cursor, comparisons: dict[str, str]) -> list[Mismatch]:
    wrong_rows = {table: scalar(cursor, statement) for table, statement in comparisons.items()}
    return [Mismatch(name, rows) for name, rows in wrong_rows.items() if rows]


def compare_days(start: int, end: int, cursor: Cursor) -> list[Mismatch]:
    comparisons = {
        tiers.table(tier): tiers.comparison(tier, max(start, tier.start), end)
        for tiers, tier in _each_table(cursor)
        if tier.start < end
    }
    return _mismatches(cursor, comparisons)


def compare_lists(cursor: Cursor) -> list[Mismatch]:
    watermark = scalar(cursor, STATEMENTS["watermark"])
    spans = SQL["summarized_spans"].format(watermark=watermark)
    comparisons = {
        "SeriesSummary": SQL["compare_series"].format(spans=spans),
        "TagSummary": SQL["compare_tags"].format(watermark=watermark),
    }
    return _mismatches(cursor, comparisons)


def compare(cursor: Cursor) -> CheckReport:
    mismatches = compare_days(*ALL_TIME, cursor) + compare_lists(cursor)
    return CheckReport(scalar(cursor, SQL["count_events"]), mismatches)
