"""What every event store offers. Summaries and plans are private to each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeVar
from zoneinfo import ZoneInfo

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.errors import (
    InvalidInputError,
    TimedOutError,
    UnavailableError,
    bad_parameter,
)
from timebuckets.core.events import ALL_TIME, Batch, SeriesKey
from timebuckets.core.grid import Grid
from timebuckets.core.query.predicates import Predicate
from timebuckets.core.result import Cells, Series
from timebuckets.sql import expiry
from timebuckets.sql.control.link import Control
from timebuckets.sql.paging import Pages
from timebuckets.sql.query import execute, extents
from timebuckets.sql.query.requests import Aggregation
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Work

T = TypeVar("T")

# Each level may do all that the one before may: "write" creates a store, "upgrade" migrates one.
Access = Literal["read", "update", "write", "upgrade"]


@dataclass(frozen=True, slots=True)
class TableMapping:
    """How the rows of a user's own table become events."""

    table: str
    fields: dict[str, str]  # role: column
    named: frozenset[str]  # the roles whose column must be there
    tags: dict[str, str]  # tag: column
    zone: ZoneInfo
    on_dst: str | None
    host: str
    event: str | None
    lone_event: str | None = None  # a query's one event also names the rows, if no column does


@dataclass(frozen=True, slots=True)
class BackfillChoices:
    skips_errors: bool = False
    force: bool = False  # go by what TimedEvent has, not by what was copied
    is_separate: bool = False  # stored events that look like its rows are others'


class BadRows(NamedTuple):
    cause: str
    rows: int
    query: str  # finds them


@dataclass(frozen=True, slots=True)
class BackfillReport:
    copied: int
    skipped: list[BadRows]
    copied_before: int = 0
    former_name: str | None = None
    doubtful: int = 0  # rows that may have been copied and deleted since, or never copied


@dataclass(frozen=True, slots=True)
class StoreOptions:
    summaries: bool | None = None  # None: as suits the store
    memory_bytes: int = 512 * 2**20
    table: TableMapping | None = None  # read this in place of TimedEvent
    queries: int = 4  # how many may run at once
    summary_tags: tuple[str, ...] | None = None  # None: as suits the store
    control_db: str | None = None  # for a store that cannot hold documents and jobs itself
    cluster: str | None = None


@dataclass(frozen=True, slots=True)
class IdempotencyRecord:
    """The answer given under an idempotency key. `key` and `fingerprint` are 16-byte digests."""

    key: bytes
    fingerprint: bytes
    answer: str
    expires: int | None
    is_pending: bool = False  # its commit has neither ended nor been undone yet

    def settled(self) -> "IdempotencyRecord":
        if self.is_pending:
            raise commit_unknown()
        return self


@dataclass(frozen=True, slots=True)
class Selection:
    start: int = ALL_TIME[0]
    end: int = ALL_TIME[1]
    filters: tuple[Predicate, ...] = ()

    @property
    def shape(self) -> Shape:
        return Shape(self.start, self.end, Grid.single(self.start, self.end), (), self.filters)

    @property
    def takes_expired(self) -> bool:
        """Whether the filters can judge an expired event, which has no tags and no value."""
        return not self.shape.needs_detail


class Page(NamedTuple):
    """All the totals from a selection's start up to `reached`, in order of time."""

    totals: expiry.Totals
    reached: int


class KeyTakenError(Exception):
    """Another process has just stored one of the idempotency records' keys. Nothing was stored."""


def commit_unknown() -> TimedOutError:
    return TimedOutError(
        "the database failed during the commit, and its outcome is unknown; "
        "send the request again with the same Idempotency-Key",
        code="commit_unknown",
    )


def writes_refused(cause: str) -> UnavailableError:
    return UnavailableError(cause, code="writes_refused")


def no_backup() -> InvalidInputError:
    return bad_parameter(
        "db",
        "backup is for the embedded store; back up a server with its own tools, "
        "or with timebuckets copy --db SERVER --to FILE",
    )


class EventStore(Protocol):
    async def append(self, batch: Batch, records: Sequence[IdempotencyRecord] = ()) -> None:
        """Durably store all of the events and idempotency records, or none.

        After any error but TimedOutError, whose outcome is unknown, nothing was stored.
        """

    async def idempotency_records(self, keys: Collection[bytes]) -> dict[bytes, IdempotencyRecord]:
        """The unexpired idempotency records among these keys."""

    async def series_keys(self) -> set[SeriesKey]:
        """The host-and-event pairs that count towards their limit."""

    async def read(self, work: Work[T]) -> T:
        """Runs the work's statements in one snapshot, perhaps more than once.

        Cancelling the call cancels the work in the database.
        """

    def scan(self, selection: Selection) -> Pages:
        """One snapshot's events, in order of time and in `events.SCHEMA`. Close it when done.

        Pages are bounded in bytes, so the events of one time may lie on many, in any order.
        """

    async def expire(self, before: int) -> int:
        """Replace some events from before a time by their totals. Says how many; 0 is the end."""

    async def scan_expired(self, selection: Selection) -> Page:
        """The first totals of expired events in whole quarter hours."""

    async def append_expired(self, totals: expiry.Totals, record: IdempotencyRecord) -> None: ...

    async def delete(self, selection: Selection) -> int:
        """Remove the selected events, in chunks, and expired ones if it takes those.

        Says how many.
        """

    async def backup(self, path: Path) -> None:
        """Write one snapshot of everything to a new file."""

    async def maintain(self) -> bool:
        """Do one bounded step of background work, and say whether more is waiting."""

    async def check(self, *, repair: bool) -> CheckReport: ...

    async def rebuild_days(self, start: int, end: int) -> list[Mismatch]:
        """Check the summaries of whole UTC days. If any differ, answers are exact from now on."""

    async def rebuild_the_rest(self) -> list[Mismatch]:
        """Checks and rebuilds what belongs to no day, after a round of `rebuild_days`."""

    def control(self) -> Control:
        """The way to the documents and jobs in the same database, or in its control store."""

    async def ping(self) -> None:
        """Raise UnavailableError unless the database answers."""

    async def close(self) -> None: ...


async def catch_up(store: EventStore) -> None:
    while await store.maintain():
        pass


async def count_events(
    store: EventStore, selection: Selection, *by: str, grid: Grid | None = None
) -> tuple[list[Series], Cells]:
    """Raises DetailExpiredError if the totals of expired events cannot give exact counts."""
    request = Aggregation(
        selection.start, selection.end, grid or selection.shape.grid, by, selection.filters
    )
    return await store.read(partial(execute.aggregate, request))


async def extent_of(store: EventStore, filters: Sequence[Predicate] = ()) -> tuple[int, int] | None:
    """The times of the first and last events that match."""
    return await store.read(partial(extents.extent, filters))
