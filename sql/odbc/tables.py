"""TimedEvent and its summaries as sources, read in the ways that their indexes can seek."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from timebuckets.core.clock import HOUR, SECOND, to_datetime
from timebuckets.core.parts import PARTS, PartRange, part_ranges, parts_needed
from timebuckets.sql.expiry import EXPIRED, EXPIRED_TAGS
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.dialect import Dialect
from timebuckets.sql.query.numbering import Timeline, whole
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import (
    EventTable,
    ExpiredTable,
    Piece,
    Scan,
    TotalsTable,
    among_hours,
    times_within,
)
from timebuckets.sql.tiers import DAYS, QUARTERS, SLOT_ORIGIN, Span, Tier

_SECONDS_IN_PART = {"HH": 3600, "NN": 60, "SS": 1}


def seek(dialect: Dialect, span: PartRange, columns: Sequence[str] = PARTS) -> str:
    """Equality on the index's first columns and a range on the next, which is what it can seek."""
    tests = [f"{column} = {part}" for column, part in zip(columns, span.prefix, strict=False)]
    ranged = columns[len(span.prefix)]
    is_one = span.low == span.high
    tests.append(
        f"{ranged} = {span.low}" if is_one else f"{ranged} BETWEEN {span.low} AND {span.high}"
    )
    if span.is_cut:
        tests.append(times_within(dialect, span.start, span.end))
    return " AND ".join(tests)


@dataclass(frozen=True, slots=True)
class IndexedEvents(EventTable):
    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        """One for each range of the index, grouped by the fewest parts that fit the edges."""
        for span in part_ranges(piece.start, piece.end):
            parts = PARTS[: max(parts_needed(grid, span.start, span.end) for grid in shape.grids)]
            is_one_bucket = len(parts) <= len(span.prefix)
            first_second = whole((span.start - SLOT_ORIGIN) // SECOND)
            second = first_second if is_one_bucket else self._second_of(parts, span)
            yield Scan(
                self.table,
                seek(self.dialect, span) + among_hours("HH", piece.hours),
                span.start,
                span.end,
                Timeline(second, SLOT_ORIGIN, SECOND),
                self.column_of,
                time="DateTime",
                group_by=parts if self._gains_by_grouping(parts, shape) else (),
            )

    def _gains_by_grouping(self, parts: Sequence[str], shape: Shape) -> bool:
        """PostgreSQL hashes the groups. By the minute, that pays only to read a tag less often."""
        return self.dialect.name != "postgresql" or "NN" not in parts or shape.needs_detail

    def _second_of(self, parts: Sequence[str], span: PartRange) -> str:
        if "MM" in PARTS[: len(span.prefix)]:  # within one month, no row needs a date worked out
            day = f"{DAYS.slot(span.start) - to_datetime(span.start).day} + DD"
        else:
            day = self.dialect.sql("day_number", parts=", ".join([*parts, "1", "1"][:3]))
        within = "".join(f" + {part} * {_SECONDS_IN_PART[part]}" for part in parts[3:])
        return f"(CAST({day} AS bigint) * 86400{within})"


def tier_condition(tier: Tier, start: int, end: int, hours: frozenset[int] | None = None) -> str:
    """Names every hour that can be met, since HH leads the key."""
    met = {at // HOUR % 24 for at in range(start - start % HOUR, end, HOUR)[:24]}
    wanted = {0} if tier is DAYS else met if hours is None else met & hours
    listed = f"HH IN ({', '.join(map(str, sorted(wanted)))})" if wanted else "1 = 0"
    return f"{listed} AND {tier.slots(start, end)}"


@dataclass(frozen=True, slots=True)
class IndexedTier(TotalsTable):
    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        """The quarter hours of expired events are in ExpiredSummary alone."""
        [scan] = TotalsTable.scans(self, piece, shape)
        yield replace(scan, condition=tier_condition(self.tier, *piece))
        if self.tier is QUARTERS:
            yield from quarters(self.dialect, EXPIRED.table).scans(piece, shape)


def events(dialect: Dialect) -> IndexedEvents:
    return IndexedEvents(dialect, dialect.sql("events"))


def expired(dialect: Dialect) -> ExpiredTable:
    tags = f"timebuckets.{EXPIRED_TAGS.table}"
    return ExpiredTable(dialect, f"timebuckets.{EXPIRED.table}", tags_table=tags)


def summary(dialect: Dialect, tier: Tier) -> IndexedTier:
    return IndexedTier(dialect, f"timebuckets.{tier.table}", tier)


def quarters(dialect: Dialect, table: str) -> TotalsTable:
    return TotalsTable(dialect, f"timebuckets.{table}", QUARTERS, has_hour_column=False)


def tags_of_events(dialect: Dialect, spans: Sequence[Span]) -> str:
    return union(
        dialect.sql("tags_by_hour", condition=seek(dialect, span))
        for start, end in spans
        for span in part_ranges(start, end)
    )
