"""Storing batches. Batch numbers rise in commit order, which the watermark relies on."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa

from timebuckets.core.events import Batch
from timebuckets.sql.duckdb.engine import Engine
from timebuckets.sql.duckdb.receipts import ReceiptFinder, find_receipts
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, run_with_table, scalar, transaction
from timebuckets.sql.duckdb.summaries import ROWS_PER_STEP
from timebuckets.sql.store import Receipt, commit_unknown

# A smaller batch lands inside one min/max zone, where order gains nothing.
_WORTH_SORTING = 50_000
_ROW_GROUP = 122_880
_RECEIPT_SCHEMA = pa.schema(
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
    """Runs on the engine's one writing thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.newest_batch = 0
        self.finder = ReceiptFinder()

    def append(self, batch: Batch, receipts: Sequence[Receipt]) -> None:
        events = batch.to_table().combine_chunks()  # DuckDB pays for each chunk
        if len(events) > _ROW_GROUP:  # but it gives each a thread
            events = pa.Table.from_batches(events.to_batches(_ROW_GROUP))
        if receipts:
            self.finder.note([receipt.key for receipt in receipts])
        began = False
        try:
            with self._engine.cursor() as cursor:
                self.newest_batch += 1
                number, began = self.newest_batch, True
                _insert(cursor, number, events, receipts)
        except duckdb.Error:
            # A commit can reach the log and still fail, in the checkpoint that follows it.
            if not (began and self._was_stored(number, receipts)):
                raise

    def _was_stored(self, number: int, receipts: Sequence[Receipt]) -> bool:
        try:
            with self._engine.cursor() as cursor:
                if receipts:
                    return bool(find_receipts(cursor, [receipts[0].key]))
                return bool(scalar(cursor, STATEMENTS["count_batch"], batch=number))
        except duckdb.Error as error:
            raise commit_unknown() from error


def _is_worth_sorting(events: pa.Table) -> bool:
    if events.num_rows < _WORTH_SORTING:
        return False
    times = events["time"].to_numpy()
    return bool((times[1:] < times[:-1]).any())


def _insert(cursor: Cursor, number: int, events: pa.Table, receipts: Sequence[Receipt]) -> None:
    ending = STATEMENTS["on_one_thread"] if len(events) < _ROW_GROUP else ""
    ending += "\nORDER BY time" if _is_worth_sorting(events) else ""
    insert_events = STATEMENTS["insert_events"].format(batch=number, ending=ending)
    if not receipts:
        run_with_table(cursor, insert_events, events).fetchall()
        return
    with transaction(cursor):
        run_with_table(cursor, insert_events, events).fetchall()
        insert_receipts(cursor, receipts)


def insert_receipts(cursor: Cursor, receipts: Sequence[Receipt]) -> None:
    rows = [(each.key, each.fingerprint, each.answer, each.expires) for each in receipts]
    table = pa.table(list(zip(*rows, strict=True)), schema=_RECEIPT_SCHEMA)
    run_with_table(cursor, STATEMENTS["insert_receipts"], table).fetchall()
