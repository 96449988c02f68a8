"""What commands and `connect()` need, whether the store is here or behind a service."""

from __future__ import annotations

import struct
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Protocol

from timebuckets.core.notes import Note
from timebuckets.core.parameters import Pairs
from timebuckets.core.resources import Request

if TYPE_CHECKING:
    from timebuckets.core.imports import Imports

INSTANCE_HEADER = "Timebuckets-Instance"  # on /healthz; tells one run of a service from another
# Before each page of a scan: whether a problem follows instead, and its length.
PAGE_HEAD = struct.Struct("!?I")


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


@dataclass(frozen=True, slots=True)
class Deletion:
    events: int
    hosts: int
    lacking: dict[str, int] = field(default_factory=dict)  # match only for want of this field
    expired_left: int = 0  # pass the other filters, but cannot be split by a tag or a value
    is_left_exact: bool = True  # or else that is an upper bound


class Backend(Protocol):
    @property
    def imports(self) -> Imports: ...

    async def send(self, body: bytes) -> int:
        """Store JSON events, and return their number after the commit."""

    async def query(self, parameters: Pairs) -> bytes:
        """The answer in the format that the parameters name."""

    async def write_query(self, parameters: Pairs, file: IO[bytes]) -> Sequence[Note]:
        """Writes a query's answer to a file, without holding it all; returns its notes."""

    async def series(self) -> bytes:
        """The known hosts, events and tag names, as JSON."""

    async def events(self, parameters: Pairs) -> bytes:
        """A page of the events themselves, as JSON."""

    async def values(self, parameters: Pairs) -> bytes:
        """The commonest values of a field, as JSON."""

    async def explain(self, parameters: Pairs) -> bytes:
        """Why a stat changed, as JSON."""

    def scan(self, parameters: Pairs) -> AsyncGenerator[bytes, None]:
        """One snapshot of the events in a query's span that match its filters, in pages."""

    async def check(self, *, repair: bool) -> CheckReport: ...

    async def delete(self, parameters: Pairs, *, dry_run: bool) -> Deletion:
        """The parameters are a query's `from`, `to`, `tz` and filters."""

    async def backup(self, path: Path) -> None:
        """Write a snapshot of the embedded store to a new file."""

    async def resource(self, request: Request) -> bytes:
        """The body of the reply about a document, a job or the audit trail."""

    async def close(self) -> None: ...
