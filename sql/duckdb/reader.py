"""Running a query's statements in one snapshot of the summaries, the events and the inbox."""

from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

from timebuckets.core.events import SCHEMA
from timebuckets.sql.duckdb import catalog
from timebuckets.sql.duckdb.inbox import Inbox
from timebuckets.sql.duckdb.session import DIALECT, Cursor, select
from timebuckets.sql.query.sources import EventTable, Work
from timebuckets.sql.query.statement import Statement, run_steps
from timebuckets.sql.store import StoreOptions

T = TypeVar("T")

_COLUMNS = ["Event", "Host", "DateTime", "Value", "Tags"]
_ENTRY = pa.struct([pa.field("key", pa.string(), nullable=False), ("value", pa.string())])
_AS_LISTS = SCHEMA.set(len(SCHEMA) - 1, pa.field("tags", pa.list_(_ENTRY)))


class Reader:
    def __init__(
        self, options: StoreOptions, inbox: Inbox, newest_batch: Callable[[], int]
    ) -> None:
        """No row that has been seen has a higher number than `newest_batch()`."""
        self._options, self._inbox, self._newest_batch = options, inbox, newest_batch

    def read(self, work: Work[T], cursor: Cursor) -> T:
        with self._inbox.snapshot(cursor) as (waiting, span):

            def run(statement: Statement) -> pa.Table:
                if "FROM Waiting" in statement.text:
                    # As a stream, which DuckDB filters itself. A map would have each row checked.
                    rows = waiting.cast(_AS_LISTS).rename_columns(_COLUMNS)
                    cursor.register("Waiting", rows.__arrow_c_stream__())
                return select(cursor, statement.text).to_arrow_table()

            inbox = EventTable(
                DIALECT, "Waiting", span, tag_word="tag_in_list", tags="map_from_entries(Tags)"
            )
            state = catalog.read_state(cursor)
            sources = catalog.sources_of(
                state, self._options, inbox if waiting else None, self._newest_batch()
            )
            return run_steps(work(sources), run)
