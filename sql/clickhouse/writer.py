"""Storing batches whole or not at all, in a database that has no transactions."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from timebuckets.core import clock
from timebuckets.core.errors import StoreError, TimebucketsError
from timebuckets.core.events import Batch, time_range
from timebuckets.sql.clickhouse.engine import DIALECT, TOO_MANY_PARTS, Engine, InDoubtError, Session
from timebuckets.sql.clickhouse.ledger import Claim, Commit, Ledger
from timebuckets.sql.clickhouse.state import State, mark_stale, raise_horizon, read_state
from timebuckets.sql.expiry import EXPIRED_TAGS, Totals, quarter_ceiling, quarter_floor
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.store import IdempotencyRecord, commit_unknown
from timebuckets.sql.tiers import QUARTERS

log = logging.getLogger(__name__)

# Each insert makes a part in every table, which merges must keep up with.
INSERTS_A_SECOND = 4
INSERTS_AT_ONCE = 100
_COLUMNS = ["Event", "Host", "DateTime", "Value", "Tags"]

Insert = Callable[[Commit, State, Session], None]


def _as_rows(batch: Batch) -> tuple[pa.Table, int, int]:
    """The batch's rows, with their first and last times."""
    events = batch.to_table().combine_chunks()
    if any(events[name].null_count for name in ("event", "host", "time")):
        raise StoreError("an event's name, host or time is null")
    rows = events.set_column(2, "time", events["time"].cast(pa.timestamp("us", "UTC")))
    return rows.rename_columns(_COLUMNS), *time_range(events)


def _with_constants(rows: pa.Table, **numbers: int) -> pa.Table:
    for name, number in numbers.items():
        rows = rows.append_column(name, pa.array(np.full(len(rows), number, np.int64)))
    return rows


def _insert_events(rows: pa.Table, commit: Commit, state: State, session: Session) -> None:
    is_late = rows["DateTime"].cast(pa.int64()).to_numpy() < state.late_before()
    rows = rows.append_column("LateBatch", pa.array(np.where(is_late, commit.batch, 0)))
    session.insert("TimedEvent", _with_constants(rows, Batch=commit.batch, Epoch=state.epoch))


def _with_times_as_numbers(totals: pa.Table) -> pa.Table:
    for name in ("FirstTime", "LastTime"):
        at = totals.schema.get_field_index(name)
        totals = totals.set_column(at, name, totals[name].cast(pa.int64()))
    return totals


def _with_map_of_bins(series: pa.Table) -> pa.Table:
    """Null lists become an empty map."""
    lengths = pc.list_value_length(series["Bins"]).fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    bins, counts = (pc.list_flatten(series[name]).combine_chunks() for name in ("Bins", "Counts"))
    reached = np.concatenate([[0], np.cumsum(counts.to_numpy())])
    return (
        series.drop_columns(["Bins", "Counts"])
        .append_column("Binned", pa.array(np.diff(reached[offsets])))
        .append_column("BinCounts", pa.MapArray.from_arrays(offsets, bins, counts))
    )


def _insert_totals(totals: Totals, commit: Commit, state: State, session: Session) -> None:
    raise_horizon(session, quarter_ceiling(commit.last + 1))
    tables = {QUARTERS.table: _with_map_of_bins(totals.series), EXPIRED_TAGS.table: totals.tags}
    for table, rows in tables.items():
        if rows:
            session.insert(table, _with_constants(rows, LateBatch=commit.batch, Epoch=state.epoch))


def _checking_writes(insert: Callable[[Session], None], session: Session) -> None:
    """Unlike a server, the embedded engine only counts a write that the disk refuses."""
    before = session.rows("failed_writes")
    try:
        insert(session)
    except OSError as error:  # its client passes the rows in a temporary file
        raise InDoubtError(f"a temporary file cannot be written: {error.strerror}") from error
    if session.rows("failed_writes") != before:
        message = "the disk refused a write by the embedded ClickHouse; free space, and restart"
        log.error("A batch is damaged: %s", message)
        raise InDoubtError(message)


class Writer:
    def __init__(self, engine: Engine, ledger: Ledger) -> None:
        self._engine = engine
        self._ledger = ledger
        self._paid_until = 0.0

    async def append(self, batch: Batch, records: Sequence[IdempotencyRecord]) -> None:
        if not batch:
            await self._ledger.open(None, records)
            return
        await self._wait_for_turn()
        rows, first, last = await asyncio.to_thread(_as_rows, batch)
        await self._commit(partial(_insert_events, rows), first, last, records)

    async def append_expired(self, totals: Totals, record: IdempotencyRecord) -> None:
        if not totals.series:
            await self._ledger.open(None, [record])
            return
        totals = Totals(*map(_with_times_as_numbers, totals))
        first = totals.series["FirstTime"].to_numpy().min()
        last = totals.series["LastTime"].to_numpy().max()
        await self._commit(partial(_insert_totals, totals), int(first), int(last), [record])

    async def _commit(
        self, insert: Insert, first: int, last: int, records: Sequence[IdempotencyRecord]
    ) -> None:
        keys = [record.key for record in records]
        commit = Commit(secrets.randbits(63), first, last, clock.now(), keys)
        claim = await self._ledger.open(commit, records)
        async with self._ledger.renewing(claim):
            await self._store(insert, commit, claim)
        try:
            is_held = await self._ledger.release(claim)
        except TimebucketsError as error:
            raise commit_unknown() from error
        if not is_held:  # this process stalled, and another has undone what it could see
            with suppress(TimebucketsError):
                late = replace(commit, keys=[])
                await self._undo(late, await self._ledger.open(late, [], f"late {commit.batch}"))
            raise commit_unknown()

    async def _wait_for_turn(self) -> None:
        """Meanwhile the next batch gathers, so under load inserts grow larger, not more."""
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now) + 1 / INSERTS_A_SECOND
        await asyncio.sleep(self._paid_until - now - INSERTS_AT_ONCE / INSERTS_A_SECOND)

    async def _store(self, insert: Insert, commit: Commit, claim: Claim) -> None:
        try:
            # After the claim: whoever begins a later epoch then knows to wait for this commit.
            state = await self._engine.run("write", read_state)
        except TimebucketsError:
            await self._ledger.release(claim, commit.keys)
            raise
        try:
            work = partial(insert, commit, state)
            is_embedded = self._engine.address.folder is not None
            await self._engine.run(
                "write", partial(_checking_writes, work) if is_embedded else work
            )
        except InDoubtError as error:  # it may still land, so the claim must lapse
            raise commit_unknown() from error
        except TimebucketsError as error:
            await self._take_back(commit, claim, error)
            raise

    async def _take_back(self, commit: Commit, claim: Claim, refusal: TimebucketsError) -> None:
        """One table may have taken what another refused."""

        def undo(session: Session) -> None:
            # More work would worsen that refusal, and with no events stored, no view has any.
            is_early = getattr(refusal, "number", None) == TOO_MANY_PARTS
            if not is_early or _count(commit, session):
                _undo(commit, session)

        try:
            await self._engine.run("write", undo)
            await self._ledger.release(claim, commit.keys)
        except TimebucketsError as error:
            raise commit_unknown() from error

    async def undo_abandoned(self) -> set[str]:
        """Says which claims on commits are still open."""
        still_open = set()
        for claim_id, commit, has_lapsed in await self._ledger.open_commits():
            if claim := await self._ledger.take_over(claim_id) if has_lapsed else None:
                await self._undo(commit, claim)
            else:
                still_open.add(claim_id)
        return still_open

    async def _undo(self, commit: Commit, claim: Claim) -> None:
        async with self._ledger.renewing(claim):
            await self._engine.run("upkeep", partial(_undo, commit))
        await self._ledger.release(claim, commit.keys)
        log.warning("Undid a commit that was cut short, and never acknowledged")


def _rows_of(commit: Commit) -> dict[str, str]:
    """A condition for each table that cannot be rebuilt."""
    times = times_within(DIALECT, commit.first, commit.last + 1)
    quarters = QUARTERS.slots(quarter_floor(commit.first), quarter_ceiling(commit.last + 1))
    return {
        "TimedEvent": f"{times} AND Batch = {commit.batch}",
        QUARTERS.table: f"{quarters} AND LateBatch = {commit.batch}",
        EXPIRED_TAGS.table: f"{quarters} AND LateBatch = {commit.batch}",
    }


def _count(commit: Commit, session: Session) -> int:
    return sum(
        session.rows("count_rows", measure="count()", table=table, condition=condition)[0][0]
        for table, condition in _rows_of(commit).items()
    )


def _undo(commit: Commit, session: Session) -> None:
    mark_stale(session, commit.first, commit.last + 1)
    for table, condition in _rows_of(commit).items():
        session.run("delete_rows", table=table, condition=condition)
