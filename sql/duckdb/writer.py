"""Storing batches. Batch numbers rise in commit order, which the watermark relies on."""

import threading
from collections.abc import Sequence
from functools import partial

import duckdb
import pyarrow as pa

from timebuckets.core.events import ALL_TIME, Batch
from timebuckets.core.phases import phase
from timebuckets.sql.duckdb.batches import Batches
from timebuckets.sql.duckdb.engine import Engine
from timebuckets.sql.duckdb.idempotency import IdempotencyFinder, find_idempotency_records
from timebuckets.sql.duckdb.inbox import Chunk, Inbox, as_chunk
from timebuckets.sql.duckdb.session import (
    ROW_GROUP,
    STATEMENTS,
    Cursor,
    run_with_table,
    scalar,
    transaction,
)
from timebuckets.sql.duckdb.summaries import ROWS_PER_STEP
from timebuckets.sql.duckdb.tag_sets import with_tag_sets
from timebuckets.sql.store import IdempotencyRecord, commit_unknown
from timebuckets.sql.templates import load_statements

_SQL = load_statements("timebuckets.sql.duckdb", "writer.sql")
_MOST_WAITING = 3 * ROW_GROUP
_IDEMPOTENCY_SCHEMA = pa.schema(
    [
        ("key", pa.binary()),
        ("fingerprint", pa.binary()),
        ("answer", pa.string()),
        ("expires", pa.timestamp("us")),
    ]
)


def number_foreign_rows(cursor: Cursor) -> int:
    """Give batch numbers to rows that other writers added, and return the highest in use."""
    watermark = scalar(cursor, STATEMENTS["watermark"])
    newest: int = scalar(cursor, STATEMENTS["newest_batch"], watermark=watermark)
    numbering = STATEMENTS["number_foreign_rows"]
    if scalar(cursor, numbering, newest=newest, rows_per_batch=ROWS_PER_STEP):
        newest = scalar(cursor, STATEMENTS["newest_batch"], watermark=watermark)
    return newest


class Writer:
    """`append` runs on the engine's one writing thread, while another may move the inbox."""

    def __init__(self, engine: Engine, inbox: Inbox, most_bytes: int) -> None:
        self._engine = engine
        self._inbox = inbox
        self._most_bytes = most_bytes
        self._inserting = threading.Lock()
        self.batches = Batches()
        self.finder = IdempotencyFinder()

    @property
    def is_move_due(self) -> bool:
        return self._inbox.events >= ROW_GROUP or self._inbox.size >= self._most_bytes // 2

    def append(self, batch: Batch, records: Sequence[IdempotencyRecord]) -> None:
        events = batch.to_table().combine_chunks()  # DuckDB pays for each chunk
        if records:
            self.finder.note([record.key for record in records])
        chunk = as_chunk(0, events) if 0 < len(events) < ROW_GROUP else None
        if chunk and chunk.size < self._most_bytes // 2 and _keeps_the_constraints(chunk):
            self._put(chunk, records)
        else:
            self._insert_at_once(events, records)

    def _put(self, chunk: Chunk, records: Sequence[IdempotencyRecord]) -> None:
        inbox = self._inbox
        while inbox.events >= _MOST_WAITING or inbox.size >= self._most_bytes:
            with self._engine.cursor() as cursor:
                self.move_some(cursor)
        start = None
        try:
            with self._engine.cursor() as cursor:
                inbox.settle(cursor)
                start = inbox.end
                inbox.put(
                    cursor,
                    chunk,
                    partial(insert_idempotency_records, cursor, records) if records else None,
                )
        except duckdb.Error:
            # A commit can reach the log and still fail, in the checkpoint that follows it.
            if start is None or not self._was_put(start):
                raise

    def _was_put(self, start: int) -> bool:
        try:
            with self._engine.cursor() as cursor:
                self._inbox.settle(cursor)
        except duckdb.Error as error:
            raise commit_unknown() from error
        return self._inbox.end > start

    def move_some(self, cursor: Cursor) -> None:
        """Whole row groups, if there are any. Nothing unless a move is due."""
        with self._inserting:
            if self.is_move_due:
                waiting = self._inbox.events
                self._move(cursor, waiting - waiting % ROW_GROUP or waiting)

    def move_all(self, cursor: Cursor) -> None:
        with self._inserting:
            end = self._inbox.end  # what comes meanwhile may stay
            while self._inbox.moved < end:
                self._move(cursor, self._inbox.events)
            for _ in range(2):  # each of its tables may still hold what has been moved
                if not self._inbox.is_empty:
                    self._move(cursor, self._inbox.events)

    def _move(self, cursor: Cursor, most: int) -> None:
        # More may be waiting than fits, if the last start had more memory.
        fitting = self._inbox.events * self._most_bytes // max(1, self._inbox.size) + 1

        def insert(events: pa.Table) -> None:
            _insert(cursor, self.batches.add(events), events)

        with phase("moving"):
            self._inbox.move(cursor, min(most, fitting), insert)

    def _insert_at_once(self, events: pa.Table, records: Sequence[IdempotencyRecord]) -> None:
        with self._inserting:
            number = None
            try:
                with self._engine.cursor() as cursor, transaction(cursor):
                    number = self.batches.add(events)
                    _insert(cursor, number, events, sorts=not _is_in_order(events))
                    if records:
                        insert_idempotency_records(cursor, records)
            except duckdb.Error:
                if not (number and self._was_stored(number, records)):
                    raise

    def _was_stored(self, number: int, records: Sequence[IdempotencyRecord]) -> bool:
        try:
            with self._engine.cursor() as cursor:
                if records:
                    return bool(find_idempotency_records(cursor, [records[0].key]))
                return bool(scalar(cursor, STATEMENTS["count_batch"], batch=number))
        except duckdb.Error as error:
            raise commit_unknown() from error


def _keeps_the_constraints(chunk: Chunk) -> bool:
    """What TimedEvent would refuse must not be acknowledged."""
    is_filled = not any(chunk.events[name].null_count for name in ("event", "host", "time"))
    return is_filled and all(time in range(*ALL_TIME) for time in (chunk.first, chunk.last))


def _is_in_order(events: pa.Table) -> bool:
    times = events["time"].to_numpy()
    return bool((times[1:] >= times[:-1]).all())


def _insert(cursor: Cursor, number: int, events: pa.Table, *, sorts: bool = False) -> None:
    """Runs in a transaction, whose rollback would restore the date parts too."""
    if not events:
        return
    # DuckDB gives each chunk a thread.
    groups = pa.Table.from_batches(with_tag_sets(events.combine_chunks().to_batches(ROW_GROUP)))
    ending = STATEMENTS["on_one_thread"] if len(events) < ROW_GROUP else ""
    ending += "\nORDER BY time" if sorts else ""
    statement = STATEMENTS["insert_events"].format(batch=number, ending=ending)
    if is_large := len(events) >= ROW_GROUP:
        cursor.execute(_SQL["hide_date_parts"])
    run_with_table(cursor, statement, groups).fetchall()
    if is_large:
        cursor.execute(_SQL["restore_date_parts"])


def insert_idempotency_records(cursor: Cursor, records: Sequence[IdempotencyRecord]) -> None:
    rows = [(each.key, each.fingerprint, each.answer, each.expires) for each in records]
    table = pa.table(list(zip(*rows, strict=True)), schema=_IDEMPOTENCY_SCHEMA)
    run_with_table(cursor, STATEMENTS["insert_idempotency_records"], table).fetchall()
