"""Running a query's statements in one snapshot of the summaries, the events and the inbox."""

from functools import cache
from typing import TypeVar

import pyarrow as pa

from timebuckets.core.events import SCHEMA
from timebuckets.sql.duckdb import catalog
from timebuckets.sql.duckdb.batches import Batches
from timebuckets.sql.duckdb.inbox import Inbox
from timebuckets.sql.duckdb.known_state import KnownState
from timebuckets.sql.duckdb.session import DIALECT, Cursor, execute, select
from timebuckets.sql.query.sources import EventTable, Work
from timebuckets.sql.query.statement import Statement, run_steps
from timebuckets.sql.store import StoreOptions

T = TypeVar("T")

_FEW_ROWS = 10_000
_COLUMNS = ["Event", "Host", "DateTime", "Value", "Tags"]
_ENTRY = pa.struct([pa.field("key", pa.string(), nullable=False), ("value", pa.string())])
_AS_LISTS = SCHEMA.set(len(SCHEMA) - 1, pa.field("tags", pa.list_(_ENTRY)))


class Reader:
    def __init__(
        self, options: StoreOptions, inbox: Inbox, batches: Batches, known_state: KnownState
    ) -> None:
        self._options, self._inbox = options, inbox
        self._batches, self._known_state = batches, known_state

    def read(self, work: Work[T], cursor: Cursor) -> T:
        waiting = self._inbox.waiting()
        state = self._known_state.begin(cursor)
        inbox = waiting and EventTable(
            DIALECT, "Waiting", waiting.span, tag_word="tag_in_list", tags="map_from_entries(Tags)"
        )
        sources = catalog.sources_of(state, self._options, inbox, self._batches.span_after)

        @cache
        def waiting_rows() -> pa.Table:
            assert waiting
            return waiting.events(cursor).cast(_AS_LISTS).rename_columns(_COLUMNS)

        def run(statement: Statement) -> pa.Table:
            if "FROM Waiting" in statement.text:
                # As a stream, which DuckDB filters itself. A map would have each row checked.
                cursor.register("Waiting", waiting_rows().__arrow_c_stream__())
            return _rows_of(statement, cursor)

        return run_steps(work(sources), run)


def _rows_of(statement: Statement, cursor: Cursor) -> pa.Table:
    """To give Arrow, DuckDB parses and binds twice. That takes longer than converting few rows."""
    if statement.likely_rows is None or statement.likely_rows > _FEW_ROWS:
        return select(cursor, statement.text).to_arrow_table()
    columns = execute(cursor, statement.text).fetchnumpy()
    return pa.Table.from_arrays(list(columns.values()), schema=statement.schema)
