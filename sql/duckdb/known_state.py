"""The state of the summaries, kept between queries: asking for it takes as long as a graph."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import duckdb

from timebuckets.sql.duckdb.catalog import State, read_state
from timebuckets.sql.duckdb.session import Cursor, committing_by

T = TypeVar("T")


class KnownState:
    """One thread may change the state, and any may begin a snapshot."""

    def __init__(self, cursor: Cursor) -> None:
        self._state: State | None = None  # a new object after each commit, and None during one
        self._learn(cursor)

    def changed_by(self, work: Callable[[Cursor], T], cursor: Cursor) -> T:
        """Runs work that may change the state, which it must do within `transaction`."""
        if self._state is None:
            self._learn(cursor)
        with committing_by(self._commit):
            return work(cursor)

    def begin(self, cursor: Cursor) -> State:
        """Begins a snapshot, which ends with the cursor, and gives the state in it."""
        before = self._state
        cursor.begin()
        if before is not None:
            cursor.table("SummaryWatermark")  # DuckDB takes the snapshot at the first look-up
            if self._state is before:
                return before
        return read_state(cursor)

    def _commit(self, cursor: Cursor) -> None:
        self._state = None
        cursor.commit()
        self._learn(cursor)

    def _learn(self, cursor: Cursor) -> None:
        with suppress(duckdb.Error):  # each query then asks, and meets the fault if it lasts
            self._state = read_state(cursor)
