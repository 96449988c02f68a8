"""How a store describes the tables that can answer a query in one of its snapshots."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from timebuckets.core.clock import DAY, HOUR
from timebuckets.core.events import ALL_TIME
from timebuckets.core.query.predicates import NAMES, tag_of
from timebuckets.sql import expiry
from timebuckets.sql.query.dialect import Dialect
from timebuckets.sql.query.numbering import Timeline, whole
from timebuckets.sql.query.shape import BIN, Shape
from timebuckets.sql.query.statement import Steps
from timebuckets.sql.tiers import SLOT_ORIGIN, Span, Tier

T = TypeVar("T")

ALL_TAGS = "tags"  # the field that has all of an event's tags, as JSON
_LENGTH_OF_BINS = "length(Bins)"


class Piece(NamedTuple):
    """A part of a query's span."""

    start: int
    end: int
    hours: frozenset[int] | None = None  # only these UTC hours of each day


@dataclass(frozen=True, slots=True)
class Scan:
    """The rows of one table that lie from `start` up to `end`."""

    table: str
    condition: str
    start: int
    end: int
    timeline: Timeline
    column_of: Callable[[str], str]  # the SQL of a field
    time: str | None = None  # the SQL of an event's time; rows of totals have none
    group_by: Sequence[str] = ()  # columns in whose order the events come, and can be totalled
    is_packed: bool = False  # each row has lists of Bins and of their Counts
    size: str = _LENGTH_OF_BINS  # the SQL of the length of those


class Source(Protocol):
    def scans(self, piece: Piece, shape: Shape) -> Iterable[Scan]:
        """Together they hold each of the source's rows in the piece once."""


class Summary(Source, Protocol):
    """Rows of totals, for each series and slot of a tier."""

    @property
    def tier(self) -> Tier: ...

    def serves(self, shape: Shape) -> bool:
        """Whether the summary has the shape's fields and totals."""

    def fits(self, edges: frozenset[int]) -> bool:
        """Whether the summary tells apart the events on both sides of these UTC times of day."""


@dataclass(frozen=True, slots=True)
class Summaries:
    """Tiers that have come equally far. They also hold the expired events."""

    tiers: Sequence[Summary]  # the best first
    pending: Source | None = None  # what they do not hold yet
    overall: Source | None = None  # the first and last times of each series
    until: int = ALL_TIME[1]  # they hold no event from this time on


@dataclass(frozen=True, slots=True)
class Sources:
    dialect: Dialect
    events: Source
    tags_seen: Callable[[Span], str]  # Tag, FirstTime and LastTime, at least of those in the span
    expired: "ExpiredTable | None" = None
    inbox: Source | None = None  # events that no other source has yet
    summaries: Sequence[Summaries] = ()
    stale: Sequence[Span] = ()  # in order and apart; the summaries may be wrong there
    series_count: int | None = None  # of host and event, where it is known
    most_sorted_values: int = 0  # up to so many, percentiles are exact
    find_ends: Callable[[Shape], Steps[Span | None]] | None = None  # by an index on time


Work: TypeAlias = Callable[[Sources], Steps[T]]


def among_hours(hour: str, hours: frozenset[int] | None) -> str:
    if hours is None:
        return ""
    if len(hours) > 12:
        return "".join(f" AND {hour} <> {other}" for other in range(24) if other not in hours)
    return f" AND {hour} IN ({', '.join(map(str, sorted(hours))) or '-1'})"


def _hour_of(dialect: Dialect, timeline: Timeline) -> str:
    column, origin, unit = timeline
    since_origin = f"({column} + {whole((origin - SLOT_ORIGIN) // unit)})"
    return f"({dialect.sql('divide', dividend=since_origin, divisor=whole(HOUR // unit))}) % 24"


def times_within(dialect: Dialect, start: int, end: int) -> str:
    return f"DateTime >= {dialect.time(start)} AND DateTime < {dialect.time(end)}"


@dataclass(frozen=True, slots=True)
class EventTable:
    """Any table with the columns of TimedEvent."""

    dialect: Dialect
    table: str
    span: Span = ALL_TIME  # it has no events outside this
    condition: str = ""
    tag_word: str = "tag"
    tags: str = "Tags"  # the SQL of all tags, in the type that TimedEvent has

    def column_of(self, field: str) -> str:
        if tag := tag_of(field):  # a tag's name has only plain characters
            return self.dialect.sql("label", text=self.dialect.sql(self.tag_word, name=tag))
        if field == ALL_TAGS:
            return self.dialect.sql("tags_as_text", tags=self.tags)
        return field.title()

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        start, end = max(piece.start, self.span[0]), min(piece.end, self.span[1])
        if start < end:
            timeline = Timeline(self.dialect.sql("microseconds"), 0, 1)
            tests = filter(None, [self.condition, times_within(self.dialect, start, end)])
            where = " AND ".join(tests) + among_hours(_hour_of(self.dialect, timeline), piece.hours)
            time = self.dialect.sql("event_time")
            yield Scan(self.table, where, start, end, timeline, self.column_of, time)


def totals_column(field: str) -> str:
    return "TagValue" if tag_of(field) else field.title()


@dataclass(frozen=True, slots=True)
class TotalsTable:
    dialect: Dialect
    table: str
    tier: Tier
    fields: frozenset[str] = NAMES
    has_hour_column: bool = True
    has_times: bool = True  # FirstTime and LastTime

    def serves(self, shape: Shape) -> bool:
        """A tag's summaries may lack expired events, and so serve only queries on that tag."""
        if shape.needs_each_event or (shape.needs_times and not self.has_times):
            return False
        return self.fields - NAMES <= set(shape.fields) <= self.fields

    def fits(self, edges: frozenset[int]) -> bool:
        if self.tier.width > DAY:  # an edge at midnight may cut it too
            return not edges
        return not any(edge % self.tier.width for edge in edges)

    @property
    def timeline(self) -> Timeline:
        return Timeline("Slot", SLOT_ORIGIN, self.tier.width)

    def rows(self, piece: Piece) -> str:
        return self.tier.slots(piece.start, piece.end)

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        where = self.rows(piece)
        if self.tier.width < DAY:
            hour = "HH" if self.has_hour_column else _hour_of(self.dialect, self.timeline)
            where += among_hours(hour, piece.hours)
        yield Scan(self.table, where, piece.start, piece.end, self.timeline, totals_column)


@dataclass(frozen=True, slots=True)
class BinsTable(TotalsTable):
    """The bins of the values of each series and slot, packed."""

    has_hour_column: bool = False
    size: str = _LENGTH_OF_BINS  # a column of its own is quicker to read

    def serves(self, shape: Shape) -> bool:
        return BIN in shape.fields and set(shape.fields) <= self.fields | {BIN}

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        for scan in TotalsTable.scans(self, piece, shape):
            yield replace(scan, is_packed=True, size=self.size)


@dataclass(frozen=True, slots=True)
class ExpiredTable(TotalsTable):
    """A row counts if all of its events lie in the piece."""

    tier: Tier = expiry.EXPIRED
    has_hour_column: bool = False
    until: int = ALL_TIME[1]
    tags_table: str = expiry.EXPIRED_TAGS.table

    def rows(self, piece: Piece) -> str:
        return expiry.rows_within(piece.start, piece.end, self.dialect.total_time)

    def serves(self, shape: Shape) -> bool:
        """Whether it has what the shape needs, unless that was not kept for some events."""
        details = set(shape.fields) - NAMES
        if BIN in details:
            return details == {BIN}
        return len(details) <= 1 and not shape.needs_each_event

    def of_tag(self, tag: str) -> str:
        """The condition for a tag's rows in `tags_table`."""
        return f"Tag = {self.dialect.parameter(tag)}"

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        def column_of(field: str) -> str:
            if tag_of(field):
                return self.dialect.sql("stored_tag", text="TagValue")
            return field.title()

        for scan in TotalsTable.scans(self, piece, shape):
            if tag := next(filter(None, map(tag_of, shape.fields)), None):
                where = f"{scan.condition} AND {self.of_tag(tag)}"
                yield replace(scan, table=self.tags_table, condition=where, column_of=column_of)
            elif BIN in shape.fields:  # a row without values may have null for its lists
                yield replace(scan, condition=f"{scan.condition} AND Valued > 0", is_packed=True)
            else:
                yield scan


@dataclass(frozen=True, slots=True)
class WholeTable:
    """The rows of totals that meet a condition, whatever the piece."""

    table: str
    condition: str = "1 = 1"
    timeline: Timeline | None = None  # needless for a single bucket

    def scans(self, piece: Piece, shape: Shape) -> Iterator[Scan]:
        timeline = self.timeline or Timeline("0", piece.start, 1)
        yield Scan(self.table, self.condition, piece.start, piece.end, timeline, totals_column)
