"""What every set of summary tiers has, whether its rows hold totals or bins."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

from timebuckets.core.clock import SECOND
from timebuckets.sql.duckdb.session import DIALECT, Cursor, execute
from timebuckets.sql.expiry import EXPIRED, EXPIRED_TAGS
from timebuckets.sql.query.sources import Summary
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import SLOT_ORIGIN, TIERS, Tier

SQL = load_statements("timebuckets.sql.duckdb", "summaries.sql")


class ExpiredTables(NamedTuple):
    series: str = EXPIRED.table
    tags: str = EXPIRED_TAGS.table


STORED_EXPIRED = ExpiredTables()


@dataclass(frozen=True)
class Tiers(ABC):
    """Summary tables that cover the events whose Batch is at most `watermark`."""

    recent_tiers: ClassVar[Sequence[Tier]]  # for the columns MinutesFrom and SecondsFrom

    watermark: int
    kept: Sequence[Tier] = TIERS  # the tables of the others are empty
    recent: Sequence[Tier] = ()  # each has the events from its start on, and no expired ones
    merges_events: bool = False  # as a query that names no event may read them

    @property
    def names(self) -> list[str]:
        return ["host"] if self.merges_events else ["host", "event"]

    def per_host(self) -> Self:
        return replace(self, merges_events=True)

    def only(self, kept: Sequence[Tier] = (), recent: Sequence[Tier] = ()) -> Self:
        """For work on just these tiers, with the tables per host that come and go with them."""
        return replace(self, kept=kept, recent=recent)

    def each(self) -> list[tuple[Self, Tier]]:
        """One for each of the tables that are kept."""
        own = [(self, tier) for tier in (*self.kept, *self.recent)]
        return [*own, *((self.per_host(), tier) for tier in self.kept_per_host)]

    def note(self, cursor: Cursor, column: str, number: int) -> None:
        """Sets a column of the row that says how far these have come."""
        cursor.execute(SQL["note"].format(column=column, number=number, **self.state_row))

    def remove(self, cursor: Cursor, start: int, end: int, hosts: str) -> None:
        """Takes out the events of whole days, of the hosts that meet a condition."""
        for own, tier in self.each():
            rows = f"{tier.slots(start, end)} AND {hosts}"
            execute(cursor, SQL["delete_rows"].format(table=own.table(tier), condition=rows))

    def recent_second(self, otherwise: str) -> str:
        """SQL for an event's second, rounded down to the finest recent tier that has it."""
        cases = (
            f"WHEN DateTime >= {DIALECT.time(tier.start)} THEN {second_of_slot(tier)}"
            for tier in reversed(self.recent)
        )
        return f"CASE {' '.join(cases)} ELSE {otherwise} END" if self.recent else otherwise

    @property
    @abstractmethod
    def kept_per_host(self) -> Sequence[Tier]:
        """The tiers that have a table with each host's events merged."""

    @property
    @abstractmethod
    def state_row(self) -> dict[str, str]:
        """The `table` and `condition` of the row that says how far these have come."""

    @abstractmethod
    def table(self, tier: Tier) -> str: ...

    @abstractmethod
    def source(self, tier: Tier) -> Summary: ...

    @abstractmethod
    def create(self, cursor: Cursor, tier: Tier) -> None:
        """Makes the tier's table."""

    @abstractmethod
    def add_events(self, cursor: Cursor, condition: str) -> None: ...

    @abstractmethod
    def add_expired(
        self, cursor: Cursor, condition: str, tables: ExpiredTables = STORED_EXPIRED
    ) -> None: ...

    @abstractmethod
    def comparison(self, tier: Tier, start: int, end: int) -> str:
        """A statement that counts the tier's wrong rows, in whole slots."""


def second_of_slot(tier: Tier) -> str:
    """SQL for the second, counted as slots are, in which an event's slot begins."""
    return f"(epoch_us(DateTime) - ({SLOT_ORIGIN})) // {tier.width} * {tier.width // SECOND}"


def started(tiers: Sequence[Tier], starts: Sequence[int | None]) -> list[Tier]:
    pairs = zip(tiers, starts, strict=True)
    return [replace(tier, start=start) for tier, start in pairs if start is not None]
