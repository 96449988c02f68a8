"""Which tables a snapshot of the embedded store has, and how far each has come, as sources."""

from collections.abc import Callable
from dataclasses import dataclass

from timebuckets.core.events import ALL_TIME
from timebuckets.sql.duckdb.session import DIALECT, Cursor
from timebuckets.sql.duckdb.summaries import Sets, read_sets
from timebuckets.sql.duckdb.tiers import Tiers
from timebuckets.sql.expiry import EXPIRED
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.sources import (
    EventTable,
    ExpiredTable,
    Sources,
    Summaries,
    WholeTable,
    times_within,
)
from timebuckets.sql.store import StoreOptions
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import Span

EVENTS = EventTable(DIALECT, "TimedEvent")
EXPIRED_TOTALS = ExpiredTable(DIALECT, EXPIRED.table)

# For an exact percentile: 8 bytes, in lists that double, in four queries at once.
_BYTES_PER_VALUE = 64
_SQL = load_statements("timebuckets.sql.duckdb", "catalog.sql")


@dataclass(frozen=True, slots=True)
class State:
    """Only work on the upkeep thread changes this."""

    sets: Sets
    series_count: int
    until: int  # no summary holds an event from this time on
    has_expired: bool


def read_state(cursor: Cursor) -> State:
    [(series_count, last, has_expired)] = cursor.execute(_SQL["state"]).fetchall()
    until = ALL_TIME[1] if last is None else last + 1
    return State(read_sets(cursor), series_count, until, has_expired)


def sources_of(
    state: State,
    options: StoreOptions,
    inbox: EventTable | None,
    span_after: Callable[[int], Span | None],
) -> Sources:
    """`span_after` says where the events above a watermark lie, if the snapshot may have any."""
    in_use = [
        each for each in state.sets.all() if each.watermark and options.summaries is not False
    ]

    def tags_seen(span: Span) -> str:
        watermark = state.sets.main.watermark if in_use else 0
        stored = _SQL["tag_spans"].format(watermark=watermark, within=times_within(DIALECT, *span))
        return union([stored, _SQL["tags_in_inbox"]] if inbox else [stored])

    return Sources(
        DIALECT,
        EVENTS,
        tags_seen,
        expired=EXPIRED_TOTALS if state.has_expired else None,
        inbox=inbox,
        summaries=[_summaries(each, state, span_after(each.watermark)) for each in in_use],
        series_count=state.series_count or None,
        most_sorted_values=options.memory_bytes // _BYTES_PER_VALUE,
    )


def _summaries(tiers: Tiers, state: State, pending: Span | None) -> Summaries:
    tables = sorted(tiers.each(), key=lambda pair: (-pair[1].width, not pair[0].merges_events))
    return Summaries(
        [own.source(tier) for own, tier in tables],
        pending and EventTable(DIALECT, "TimedEvent", pending, f"Batch > {tiers.watermark}"),
        WholeTable("SeriesSummary") if tiers is state.sets.main else None,
        state.until,
    )
