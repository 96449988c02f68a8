"""The event store on ClickHouse. Any number of processes may share it and its control store."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from timebuckets.core import clock
from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.errors import bad_parameter
from timebuckets.core.events import ALL_TIME, Batch, SeriesKey
from timebuckets.core.phases import phase
from timebuckets.sql.clickhouse import filling, reader, retention, schema, summaries
from timebuckets.sql.clickhouse.address import ClickHouseAddress
from timebuckets.sql.clickhouse.engine import DIALECT, MUTATION_DIALECT, Engine, Session
from timebuckets.sql.clickhouse.ledger import Claim, Ledger
from timebuckets.sql.clickhouse.reader import Reader, matching
from timebuckets.sql.clickhouse.state import (
    announce_horizon,
    mark_filled,
    mark_rebuilt,
    mark_stale,
    read_state,
)
from timebuckets.sql.clickhouse.writer import Writer
from timebuckets.sql.control.link import Control
from timebuckets.sql.expiry import EXPIRED_TAGS, Totals
from timebuckets.sql.paging import Pages, paged
from timebuckets.sql.query import extents
from timebuckets.sql.query.sources import EventTable, ExpiredTable, Work
from timebuckets.sql.store import (
    Access,
    EventStore,
    IdempotencyRecord,
    Page,
    Selection,
    StoreOptions,
    extent_of,
    no_backup,
)
from timebuckets.sql.tiers import QUARTERS

T = TypeVar("T")

_LOOK_AGAIN_SECONDS = 0.1


def needs_control_db() -> Exception:
    message = (
        "ClickHouse needs a second database for keys, documents and jobs; give a file, "
        "or postgresql://… or mssql://… if several services share it"
    )
    return bad_parameter("control_db", message, code="invalid_setting")


class ClickHouseStore:
    def __init__(self, address: ClickHouseAddress, access: Access, options: StoreOptions) -> None:
        self._engine = Engine(address, options.queries)
        self._read_only = access == "read"
        self._control_store: EventStore | None = None
        self._ledger = Ledger(self.control)
        self._writer = Writer(self._engine, self._ledger)
        self._reader = Reader(use_summaries=options.summaries is not False)
        self._opened = time.monotonic()

    async def prepare(
        self, access: Access, cluster: str | None, control: EventStore | None
    ) -> None:
        """Closes both stores if it fails."""
        engine, address, self._control_store = self._engine, self._engine.address, control
        try:
            engine.words = await engine.run(
                "upkeep",
                lambda session: schema.migrate(
                    session, address.database, cluster, access, address.shown
                ),
            )
            if address.folder and not self._read_only:  # whoever held these has gone
                await self._ledger.lapse_all()
            # On a cluster that is left to upkeep, so that an offline host holds up no start.
            if not (self._read_only or engine.words["on_cluster"]):
                await self._writer.undo_abandoned()
        except BaseException:
            await self.close()
            raise

    async def append(self, batch: Batch, records: Sequence[IdempotencyRecord] = ()) -> None:
        await self._writer.append(batch, records)

    async def idempotency_records(self, keys: Collection[bytes]) -> dict[bytes, IdempotencyRecord]:
        return await self._ledger.idempotency_records(keys)

    async def series_keys(self) -> set[SeriesKey]:
        def find(session: Session) -> set[SeriesKey]:
            state = replace(read_state(session), stale={})  # ingest must not wait for a long scan
            return reader.read_once(extents.series_keys, session, state, use_summaries=True)

        return await self._engine.run("write", find)

    async def read(self, work: Work[T]) -> T:
        return await self._engine.run("read", partial(self._reader.read, work))

    def scan(self, selection: Selection) -> Pages:
        run = partial(self._engine.run, "read")
        return paged(lambda outlet: run(partial(reader.scan, selection, outlet)))

    async def scan_expired(self, selection: Selection) -> Page:
        return await self._engine.run("read", partial(reader.scan_expired, selection))

    async def expire(self, before: int) -> int:
        async with self._turn_to_rebuild() as turn:
            if before > (await self._engine.run("upkeep", read_state)).horizon:
                # The horizon must pass no commit that does not expect it, and may yet be undone.
                await self._engine.run("upkeep", partial(announce_horizon, horizon=before))
                await self._wait_for_open_commits()
            await self._rebuild(turn)
            while await self._fill(turn, before):
                pass
            with phase("retention"):
                return await self._engine.run("upkeep", partial(retention.expire, before))

    async def append_expired(self, totals: Totals, record: IdempotencyRecord) -> None:
        await self._writer.append_expired(totals, record)

    async def delete(self, selection: Selection) -> int:
        async with self._turn_to_rebuild() as turn:
            first, last = await extent_of(self, selection.filters) or (0, -1)
            start, end = max(selection.start, first), min(selection.end, last + 1)
            if start >= end:
                return 0
            epoch = await self._engine.run(
                "upkeep", lambda session: mark_stale(session, start, end)
            )
            await self._wait_for_open_commits()
            chosen = replace(selection, start=start, end=end)
            count = await self._engine.run("upkeep", partial(_delete, chosen, epoch))
            await self._rebuild(turn, has_just_deleted=True)
            return count

    async def maintain(self) -> bool:
        if self._read_only or self._control_store is None:
            return False
        await self._writer.undo_abandoned()
        state, has_more = await self._engine.run("upkeep", read_state), False
        if state.stale or state.unfilled:
            async with self._turn_to_rebuild(waits=False) as turn:
                await self._rebuild(turn)
                has_more = await self._fill(turn)
        # A service that has only just started has had no chance to renew it.
        if time.monotonic() - self._opened > retention.UNRENEWED / clock.SECOND:
            await self._engine.run("upkeep", retention.end_if_unrenewed)
        return await self._control_store.maintain() or has_more

    async def check(self, *, repair: bool) -> CheckReport:
        report, span = await self._engine.run("read", summaries.compare)
        if not (repair and span):
            return report
        async with self._turn_to_rebuild() as turn:
            await self._engine.run("upkeep", lambda session: mark_stale(session, *span))
            await self._rebuild(turn)
        afterwards, _ = await self._engine.run("read", summaries.compare)
        return replace(report, repaired=not afterwards.mismatches)

    async def rebuild_days(self, start: int, end: int) -> list[Mismatch]:
        wrong, span = await self._engine.run("read", partial(summaries.compare_days, (start, end)))
        if span:
            async with self._turn_to_rebuild():
                await self._engine.run("upkeep", lambda session: mark_stale(session, *span))
        return wrong

    async def rebuild_the_rest(self) -> list[Mismatch]:
        return []

    @asynccontextmanager
    async def _turn_to_rebuild(self, *, waits: bool = True) -> AsyncIterator[Claim | None]:
        """If the work fails, a statement may still be running, so the turn is left to lapse."""
        while (claim := await self._ledger.take_turn_to_rebuild()) is None and waits:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        if claim is None:
            yield None
            return
        async with self._ledger.renewing(claim):
            yield claim
        await self._ledger.release(claim)

    async def _wait_for_open_commits(self) -> None:
        await self._engine.run("upkeep", lambda session: session.sync_replicas("Mark"))
        awaited = await self._writer.undo_abandoned()
        while awaited:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            awaited &= await self._writer.undo_abandoned()

    async def _rebuild(self, turn: Claim | None, *, has_just_deleted: bool = False) -> None:
        state = await self._engine.run("upkeep", read_state)
        if not (turn and state.stale):
            return
        await self._wait_for_open_commits()
        if not has_just_deleted:  # which has waited for every deletion before it
            await self._engine.run("upkeep", lambda session: session.run("await_deletions"))
        await self._engine.run("upkeep", partial(summaries.rebuild, state))
        if await self._ledger.renew(turn):
            await self._engine.run("upkeep", lambda session: mark_rebuilt(session, state.stale))
            return
        # This process stalled and lost its turn, so it may have spoilt another's work.
        for start, end in state.stale_spans():
            await self._engine.run("upkeep", partial(mark_stale, start=start, end=end))

    async def _fill(self, turn: Claim | None, until: int = ALL_TIME[1]) -> bool:
        """Does one step of the fill after an upgrade. Says whether more is left before `until`."""
        state = await self._engine.run("upkeep", read_state)
        if not (turn and state.unfilled and state.unfilled.since < until):
            return False
        await self._wait_for_open_commits()
        start, end = await self._engine.run("upkeep", partial(filling.fill_next_days, state))
        if not await self._ledger.renew(turn):  # so another process may have filled it as well
            await self._engine.run("upkeep", partial(mark_stale, start=start, end=end))
            return False
        await self._engine.run("upkeep", partial(mark_filled, until=end))
        await self._rebuild(turn)
        return end < until

    async def backup(self, path: Path) -> None:
        raise no_backup()

    def control(self) -> Control:
        if self._control_store is None:
            raise needs_control_db()
        return self._control_store.control()

    async def ping(self) -> None:
        await self._engine.run("brief", read_state)
        if self._control_store:
            await self._control_store.ping()

    async def close(self) -> None:
        await self._engine.close()
        if self._control_store:
            await self._control_store.close()


def _delete(selection: Selection, epoch: int, session: Session) -> int:
    """What has been stored since the span became stale stays, and so stays in the summaries."""
    start, end, horizon = selection.start, selection.end, read_state(session).horizon
    earlier = f"Epoch < {epoch}"
    chosen = matching(EventTable(DIALECT, "TimedEvent"), selection, MUTATION_DIALECT)
    rows = f"{chosen} AND {earlier}"
    kept = f"{rows} AND DateTime >= {DIALECT.time(horizon)}"
    expired = "0"
    if start < horizon and selection.takes_expired:
        old = replace(selection, end=min(end, horizon))
        expired = f"{matching(ExpiredTable(DIALECT, QUARTERS.table), old)} AND {earlier}"
    [(events,)] = session.rows("count_rows", measure="count()", table="TimedEvent", condition=kept)
    [(totals,)] = session.rows(
        "count_rows", measure="sum(Events)", table=QUARTERS.table, condition=expired
    )
    session.run("delete_rows", table="TimedEvent", condition=rows)
    if totals:
        # The tags go first, so that a deletion that is cut short finds its totals again.
        session.run("delete_rows", table=EXPIRED_TAGS.table, condition=expired)
        session.run("delete_rows", table=QUARTERS.table, condition=expired)
    return int(events + totals)
