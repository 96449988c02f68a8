"""Importing a file exactly once.

Each chunk is committed with a permanent receipt, keyed by the file's digest and the chunk's first
record. The receipts form a chain, whose end is where an interrupted import goes on.
"""

import asyncio
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import count
from typing import IO, Protocol

import numpy as np
import pyarrow as pa

from timebuckets.core.backend import Backend, ImportProgress
from timebuckets.core.errors import InvalidInputError, TooLargeError
from timebuckets.core.events import Batch
from timebuckets.ingest.files import SPOOL_SCHEMA, Source, ValidatedFile, validate_file
from timebuckets.ingest.mapping import Mapping

_CHUNK_ROWS = 2 * 122_880  # DuckDB writes whole groups of so many side by side, and past its log
_CHUNK_BYTES = 16 * 2**20
_SPOOL_MEMORY_BYTES = 64 * 2**20


class Watcher(Protocol):
    def read(self, size: int) -> None:
        """So many more bytes of the file have been checked. Called on another thread."""

    def stored(self, records: int, total: int) -> None: ...


@dataclass(frozen=True, slots=True)
class ImportReport:
    file: ValidatedFile
    stored: int
    stored_before: int
    is_repeat: bool


async def import_file(
    source: Source,
    mapping: Mapping,
    open_backend: Callable[[], Awaitable[Backend]],
    watcher: Watcher,
    *,
    force: bool,
) -> ImportReport:
    with tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES) as spool:
        file = await check_file(source, mapping, watcher, spool)
        backend = await open_backend()
        if not file.records:
            return ImportReport(file, 0, 0, is_repeat=False)
        import_id, before = await _find_place(file, backend, force=force)
        if before.records >= file.records:
            return ImportReport(file, 0, before.stored, is_repeat=True)
        marks = [(await backend.begin_import(mark, ())).records for mark in file.overlap_digests]
        is_marked = all(marks)
        if any(marks) and not (before.records or force):
            raise InvalidInputError(
                "this file was imported before with other flags, under the same hosts and events; "
                "use --force to store its events a second time",
                code="already_imported",
            )
        spool.seek(0)
        watcher.stored(before.records, file.records)
        upload = _Upload(backend, import_id, before.records)
        chunks = _chunks(spool, file.records)
        while chunk := await asyncio.to_thread(next, chunks, None):
            await upload.send(*chunk)
            if upload.stored and not is_marked:
                for mark in file.overlap_digests:
                    await backend.import_chunk(mark, 0, 1, Batch())
                is_marked = True
            watcher.stored(upload.position, file.records)
        return ImportReport(file, upload.stored, before.stored, is_repeat=False)


async def check_file(
    source: Source, mapping: Mapping, watcher: Watcher, spool: IO[bytes] | None = None
) -> ValidatedFile:
    """On a daemon thread, so that after Ctrl-C a silent pipe does not keep the process alive."""
    outcome: Future[ValidatedFile] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(validate_file(source, mapping, spool, watcher.read))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def _find_place(
    file: ValidatedFile, backend: Backend, *, force: bool
) -> tuple[str, ImportProgress]:
    """Each forced repeat is a generation of its own, so that it too can be resumed."""
    place = None
    for generation in count():
        import_id = f"{file.digest}-{generation}"
        progress = await backend.begin_import(import_id, () if generation else file.series)
        if progress.records or force or place is None:
            place = import_id, progress
        if progress.records < file.records:
            break
    assert place is not None
    return place


def _chunks(spool: IO[bytes], records: int) -> Iterator[tuple[pa.Table, int]]:
    """Each chunk's events, and the record before which it ends."""
    held = SPOOL_SCHEMA.empty_table()
    for part in pa.ipc.open_stream(spool):
        held = pa.Table.from_batches([*held.to_batches(), part])
        while len(held) > _CHUNK_ROWS or (held.nbytes > _CHUNK_BYTES and len(held) > 1):
            rows = min(_CHUNK_ROWS, len(held) - 1)
            yield held[:rows], held["record"][rows].as_py()
            held = held[rows:]
    yield held, records


class _Upload:
    def __init__(self, backend: Backend, import_id: str, position: int) -> None:
        self._backend = backend
        self._import_id = import_id
        self._most_rows = _CHUNK_ROWS
        self.position = position
        self.stored = 0

    async def send(self, events: pa.Table, end: int) -> None:
        records = events["record"].to_numpy()
        # Another import of this file may be running, with other chunks; the stored one decides.
        while self.position < end:
            first = int(np.searchsorted(records, self.position))
            last = min(first + self._most_rows, len(records))
            until = int(records[last]) if last < len(records) else end
            batch = Batch.from_table(events.slice(first, last - first).drop_columns("record"))
            try:
                chunk = await self._backend.import_chunk(
                    self._import_id, self.position, until - self.position, batch
                )
            except TooLargeError:
                if last - first <= 1:
                    raise
                self._most_rows = (last - first) // 2
            else:
                self.position += chunk.records
                self.stored += chunk.stored
