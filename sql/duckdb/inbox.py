"""Where a commit's events wait until there are enough to fill a row group of TimedEvent.

DuckDB stores a whole row group at a third of the cost of its parts, and compresses it outside any
checkpoint. So a commit stores only one blob, and readers add the waiting events from memory.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from timebuckets.core.events import time_range
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, scalar, transaction
from timebuckets.sql.templates import load_statements

T = TypeVar("T")

_SQL = load_statements("timebuckets.sql.duckdb", "inbox.sql")
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_WORTH_PACKING = 1000
_MOST_LOOSE_CHUNKS = 32


class Chunk(NamedTuple):
    start: int
    events: pa.Table
    size: int
    first: int
    last: int

    @property
    def end(self) -> int:
        return self.start + len(self.events)


def as_chunk(start: int, events: pa.Table) -> Chunk:
    return Chunk(start, events, events.nbytes, *time_range(events))


def _after(moved: int, chunks: Sequence[Chunk]) -> pa.Table:
    return pa.concat_tables(each.events.slice(max(0, moved - each.start)) for each in chunks)


class Waiting(NamedTuple):
    chunks: Sequence[Chunk]

    @property
    def span(self) -> tuple[int, int]:
        return min(each.first for each in self.chunks), max(each.last for each in self.chunks) + 1

    def events(self, cursor: Cursor) -> pa.Table:
        """Those that the snapshot's TimedEvent lacks."""
        return _after(scalar(cursor, _SQL["moved"]), self.chunks)


class Inbox:
    """One thread at a time may put, one may move, and any may read."""

    def __init__(self, cursor: Cursor) -> None:
        self._database = scalar(cursor, STATEMENTS["database_name"]).replace('"', '""')
        # Parsed once, which saves each commit a tenth of its time.
        self._puts = [cursor.extract_statements(_SQL["put"].format(side=n))[0] for n in (0, 1)]
        self._putting = threading.RLock()
        self._changing = threading.Lock()
        self._chunks: tuple[Chunk, ...] = ()
        self._side = 0
        self._ends = [0, 0]  # of each table's last chunk; 0 if it has none
        self.moved = self.end = 0
        self._is_in_doubt = True  # whether the database holds a chunk beyond `end`
        self.settle(cursor)

    @property
    def events(self) -> int:
        return self.end - self.moved

    @property
    def size(self) -> int:
        return sum(each.size for each in self._chunks)

    @property
    def is_empty(self) -> bool:
        return not (any(self._ends) or self._is_in_doubt)

    def settle(self, cursor: Cursor) -> None:
        """Finds out what became of a `put` that failed."""
        with self._putting:
            if not self._is_in_doubt:
                return
            with transaction(cursor):
                moved = scalar(cursor, _SQL["moved"])
                stored = cursor.execute(_SQL["chunks"]).fetchall()
            with self._changing:
                for side, start, blob in stored:
                    if start >= self.end:
                        chunk = as_chunk(start, pa.ipc.open_stream(blob).read_all())
                        if chunk.end > moved:
                            self._chunks += (chunk,)
                        self._side, self._ends[side], self.end = side, chunk.end, chunk.end
                self.moved, self.end = max(self.moved, moved), max(self.end, moved)
            self._is_in_doubt = False

    def put(self, cursor: Cursor, chunk: Chunk, also: Callable[[], None] | None) -> None:
        """`also` adds to the transaction. After an error, `settle` must come before the next."""
        chunk, events = chunk._replace(start=self.end), chunk.events
        sink, options = pa.BufferOutputStream(), _PACKED if len(events) >= _WORTH_PACKING else None
        with pa.ipc.new_stream(sink, events.schema, options=options) as stream:
            stream.write_table(events)
        row = [chunk.start, sink.getvalue().to_pybytes()]
        with self._putting:
            statement, self._is_in_doubt = self._puts[self._side], True
            if also:
                with transaction(cursor):
                    cursor.execute(statement, row).fetchall()
                    also()
            else:
                cursor.execute(statement, row).fetchall()
            with self._changing:
                self._chunks = _with_few_small((*self._chunks, chunk))
                self._ends[self._side] = self.end = chunk.end
            self._is_in_doubt = False

    def move(self, cursor: Cursor, most: int, insert: Callable[[pa.Table], None]) -> None:
        """Hands the oldest events to `insert`, in the transaction that marks them as moved."""
        with self._putting:
            self.settle(cursor)
            if not self._ends[1 - self._side]:
                self._side = 1 - self._side
            chunks, idle = self._chunks, 1 - self._side
        with transaction(cursor):
            moved = scalar(cursor, _SQL["moved"])  # a commit may have failed, and yet be stored
            if chunks and (events := _after(moved, chunks).slice(0, most)):
                insert(events)
                moved += len(events)
                cursor.execute(_SQL["mark"].format(moved=moved))
            if is_spent := 0 < self._ends[idle] <= moved:
                cursor.execute(_SQL["empty"].format(side=idle))
        with self._changing:
            self._chunks = tuple(each for each in self._chunks if each.end > moved)
            self.moved = moved
            if is_spent:
                self._ends[idle] = 0

    def waiting(self) -> Waiting | None:
        """To be taken before a snapshot: whatever has left memory by now, that sees as moved."""
        return Waiting(chunks) if (chunks := self._chunks) else None

    def overlaid(self, work: Callable[[Cursor], T], cursor: Cursor) -> T:
        """Runs work in a transaction in which TimedEvent has the waiting events too."""
        waiting = self.waiting()
        with transaction(cursor):
            if waiting and (events := waiting.events(cursor)):
                cursor.register("waiting", events)
                cursor.execute(_SQL["overlay"].format(database=self._database))
            return work(cursor)


def _with_few_small(chunks: tuple[Chunk, ...]) -> tuple[Chunk, ...]:
    """Each chunk costs every reader something, so a run of small ones is joined."""
    newest = chunks[-_MOST_LOOSE_CHUNKS:]
    if len(newest) < _MOST_LOOSE_CHUNKS or newest[-1].end - newest[0].start > 4 * _WORTH_PACKING:
        return chunks
    joined = as_chunk(newest[0].start, _after(0, newest).combine_chunks())
    return (*chunks[:-_MOST_LOOSE_CHUNKS], joined)
