"""What commands and `connect()` need, whether the store is here or behind a service."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from timebuckets.core.parameters import Pairs
from timebuckets.core.resources import Request

if TYPE_CHECKING:
    from timebuckets.core.events import Batch, SeriesKey


@dataclass(frozen=True, slots=True)
class ImportProgress:
    """How many of a file's records are dealt with, and how many of those were stored."""

    records: int
    stored: int


@dataclass(frozen=True, slots=True)
class Mismatch:
    summary: str
    rows: int


@dataclass(frozen=True, slots=True)
class CheckReport:
    """`mismatches` is what was found; `repaired` says that a rebuild has since removed them."""

    events: int
    mismatches: list[Mismatch]
    repaired: bool = False
    has_summaries: bool = True


class Backend(Protocol):
    async def send(self, body: bytes) -> int:
        """Store JSON events, and return their number after the commit."""

    async def query(self, parameters: Pairs) -> bytes:
        """The answer in the format that the parameters name."""

    async def series(self) -> bytes:
        """The known hosts, events and tag names, as JSON."""

    async def begin_import(self, import_id: str, series: Collection[SeriesKey]) -> ImportProgress:
        """Check that there is room for the series, and say how far this import has come."""

    async def import_chunk(
        self, import_id: str, start: int, records: int, events: Batch
    ) -> ImportProgress:
        """Store the good events among `records` records, unless a chunk has begun at `start`.

        Returns the extent of whichever chunk is stored there.
        """

    async def check(self, *, repair: bool) -> CheckReport: ...

    async def resource(self, request: Request) -> bytes:
        """The body of the reply about a report, an alert, a job or the audit trail."""

    async def close(self) -> None: ...
