"""Which tables a snapshot of the embedded store has, and how far each has come, as sources."""

from collections.abc import Sequence
from dataclasses import dataclass

from timebuckets.core.query.predicates import TAG_PREFIX
from timebuckets.sql.duckdb.session import DIALECT, Cursor
from timebuckets.sql.duckdb.tiers import Tiers
from timebuckets.sql.expiry import EXPIRED
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.sources import (
    EventTable,
    ExpiredTable,
    Sources,
    Summaries,
    TotalsTable,
    WholeTable,
    times_within,
)
from timebuckets.sql.store import StoreOptions
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import TIERS, Span

EVENTS = EventTable(DIALECT, "TimedEvent")
EXPIRED_TOTALS = ExpiredTable(DIALECT, EXPIRED.table)

# For an exact percentile: 8 bytes, in lists that double, in four queries at once.
_BYTES_PER_VALUE = 64
_SQL = load_statements("timebuckets.sql.duckdb", "catalog.sql")


@dataclass(frozen=True, slots=True)
class State:
    """Only work on the upkeep thread changes this."""

    totals: Sequence[Tiers]  # the main ones first
    series_count: int
    has_expired: bool


def read_state(cursor: Cursor) -> State:
    [(watermark, kept, series_count, has_expired, tags)] = cursor.execute(_SQL["state"]).fetchall()
    sets = [Tiers(watermark, kept=TIERS[:kept])]
    sets += [Tiers(batch, tag, number, kept=TIERS[:n]) for batch, tag, number, n in tags or ()]
    return State(sets, series_count, has_expired)


def sources_of(
    state: State, options: StoreOptions, inbox: EventTable | None, newest_batch: int
) -> Sources:
    """No row of the snapshot has a higher number than `newest_batch`."""
    in_use = [each for each in state.totals if each.watermark and options.summaries is not False]

    def tags_seen(span: Span) -> str:
        watermark = state.totals[0].watermark if in_use else 0
        stored = _SQL["tag_spans"].format(watermark=watermark, within=times_within(DIALECT, *span))
        return union([stored, _SQL["tags_in_inbox"]] if inbox else [stored])

    return Sources(
        DIALECT,
        EVENTS,
        tags_seen,
        expired=EXPIRED_TOTALS if state.has_expired else None,
        inbox=inbox,
        summaries=[_summaries(each, newest_batch) for each in in_use],
        series_count=state.series_count or None,
        most_sorted_values=options.memory_bytes // _BYTES_PER_VALUE,
    )


def _pending(watermark: int, newest_batch: int) -> EventTable | None:
    """Planning a scan takes longer than reading a short span, so an empty one is left out."""
    if newest_batch <= watermark:
        return None
    return EventTable(DIALECT, "TimedEvent", condition=f"Batch > {watermark}")


def _summaries(tiers: Tiers, newest_batch: int) -> Summaries:
    tag = [] if tiers.tag is None else [TAG_PREFIX + tiers.tag]
    tables = [
        TotalsTable(DIALECT, own.table(tier), tier, frozenset([*own.names, *tag]), has_times=False)
        for own, tier in tiers.each()
    ]
    tables.sort(key=lambda table: (-table.tier.width, len(table.fields)))
    overall = WholeTable("SeriesSummary") if tiers.tag is None else None
    return Summaries(tables, _pending(tiers.watermark, newest_batch), overall)
