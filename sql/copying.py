"""Copying one store into another. Each page commits with a receipt, so a copy can be resumed."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import blake2b

import pyarrow as pa

from timebuckets.core import clock
from timebuckets.core.errors import ConflictError, StoreError, quote
from timebuckets.core.events import ALL_TIME, Batch
from timebuckets.sql.control.copying import copy_documents, has_documents, pages
from timebuckets.sql.store import EventStore, Page, Receipt, Selection, catch_up

_RESUMABLE_FOR = 30 * clock.DAY
_RECEIPTS_AT_ONCE = 20_000


@dataclass(frozen=True, slots=True)
class CopyReport:
    events: int
    documents: int
    was_resumed: bool


async def _counts(store: EventStore) -> dict[tuple[str | None, ...], int]:
    series, cells = await store.aggregate(Selection().counting("host", "event"))
    labels = [tuple(each.labels.values()) for each in series]
    return {labels[at]: int(count) for at, count in zip(cells.series, cells.value, strict=True)}


class Copy:
    """`name` tells this source from others. `on_progress` gets the share of time that is done."""

    def __init__(
        self,
        source: EventStore,
        target: EventStore,
        name: str,
        on_progress: Callable[[float], None],
    ) -> None:
        self._source, self._target = source, target
        self._id = blake2b(name.encode("utf-8", "surrogateescape"), digest_size=16).hexdigest()
        self._on_progress = on_progress

    async def run(self) -> CopyReport:
        source, target = self._source, self._target
        was_resumed = bool(await target.receipts([self._key("events", ALL_TIME[0])]))
        if not was_resumed and (await target.extent(()) or await has_documents(target.control())):
            raise ConflictError(
                "--to already holds events or documents; give a new, empty database",
                code="not_empty",
            )
        await self._copy_pages("events", source.scan, self._append_events)
        await self._copy_pages("expired", source.scan_expired, target.append_expired)
        await self._copy_receipts()
        documents = await copy_documents(source.control(), target.control(), self._id)
        await catch_up(target)
        return CopyReport(await self._verified_count(), documents, was_resumed)

    def _key(self, part: str, start: int) -> bytes:
        return blake2b(f"{self._id}:{part}:{start}".encode(), digest_size=16).digest()

    async def _append_events(self, rows: pa.Table, receipt: Receipt) -> None:
        await self._target.append(Batch(tables=[rows] if rows else []), [receipt])

    async def _copy_pages(
        self,
        part: str,
        read: Callable[[Selection], Awaitable[Page]],
        write: Callable[[pa.Table, Receipt], Awaitable[None]],
    ) -> None:
        start, end = ALL_TIME
        first, last = await self._source.extent(()) or ALL_TIME
        while done := await self._target.receipts([self._key(part, start)]):
            if (receipt := done.popitem()[1]).is_pending:  # until it can be undone
                await asyncio.sleep(1)
                await self._target.maintain()
            else:
                start = int(receipt.answer)
        while start < end:
            page, key = await read(Selection(start)), self._key(part, start)
            expires = clock.now() + _RESUMABLE_FOR
            await write(page.rows, Receipt(key, key, str(page.reached), expires))
            start = page.reached
            self._on_progress(min(1, (start - first) / (last + 1 - first)))

    async def _copy_receipts(self) -> None:
        """So that a sender's retry, or a second import of a file, is still known as one."""
        columns = ["Fingerprint", "Answer", "Expires"]
        async with self._source.control().begin("documents") as link:
            async for rows in pages(link, "Receipt", "KeyDigest", columns, _RECEIPTS_AT_ONCE):
                found = {
                    bytes(key): Receipt(bytes(key), bytes(mark), answer, at and clock.to_micros(at))
                    for mark, answer, at, key in rows
                    if answer and (at is None or clock.to_micros(at) > clock.now())
                }
                for key in await self._target.receipts(found.keys()) if found else ():
                    del found[key]
                if found:
                    await self._target.append(Batch(), list(found.values()))

    async def _verified_count(self) -> int:
        ours, theirs = await asyncio.gather(_counts(self._source), _counts(self._target))
        for series in ours.keys() | theirs.keys():
            if ours.get(series) != theirs.get(series):
                host, event = (quote(str(name)) for name in series)
                raise StoreError(
                    f"the source has {ours.get(series, 0):,} of the event {event} from {host}, "
                    f"and the copy {theirs.get(series, 0):,}, so one was written to meanwhile. "
                    "Stop their services and other writers, and copy into an empty database",
                    code="copy_differs",
                )
        return sum(ours.values())
