"""Work on many events, a bounded chunk at a time: expiring, deleting, reading out.

Triggers note what leaves TimedEvent. A change to ExpiredSummary marks its own hours as stale.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core import events
from timebuckets.core.clock import SECOND, to_micros
from timebuckets.core.errors import UnavailableError
from timebuckets.sql import expiry
from timebuckets.sql.control.link import Rows
from timebuckets.sql.odbc import packing, summaries, tables
from timebuckets.sql.odbc.dialect import LARGEST_SUMMED
from timebuckets.sql.odbc.encoding import as_json
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.odbc.writer import encode_idempotency_records
from timebuckets.sql.paging import Outlet
from timebuckets.sql.query.conditions import selecting
from timebuckets.sql.query.dialect import marked
from timebuckets.sql.query.listing import decode_tags
from timebuckets.sql.query.totals import summed_value
from timebuckets.sql.store import IdempotencyRecord, Page, Selection

ROWS_AT_ONCE = 10_000
EXPIRED_ROWS_AT_ONCE = 2000  # below what makes SQL Server lock the whole table
PAGE_ROWS = 50_000
_FETCHED_ROWS = 1000  # few, since an event may have 32 long tags
_EXPIRED = f"timebuckets.{expiry.EXPIRED.table}"
_EXPIRED_TAGS = f"timebuckets.{expiry.EXPIRED_TAGS.table}"


class Chunk(NamedTuple):
    """Events go oldest first, so the next chunk need not look before `last_second`."""

    events: int
    last_second: int


def _event_rows(session: Session, selection: Selection) -> list[str]:
    """A condition for each range of the index."""
    return selecting(session.dialect, tables.events(session.dialect), selection.shape)


def _expired_rows(session: Session, selection: Selection) -> str:
    return selecting(session.dialect, tables.expired(session.dialect), selection.shape)[0]


async def _remove(
    session: Session, template: str, selection: Selection, **fields: str
) -> Chunk | None:
    for where in _event_rows(session, selection):
        [(count, last)] = await session.run(template, condition=where, most=ROWS_AT_ONCE, **fields)
        if count:
            return Chunk(count, to_micros(last.replace(microsecond=0)))
        if await _has_any(session, session.dialect.sql("events"), where):
            return Chunk(0, selection.start)
    return None


async def _has_any(session: Session, table: str, where: str) -> bool:
    """A statement also removes nothing when another process has just taken the rows it chose."""
    return bool(await session.run("any_rows", table=table, condition=where, most=1))


async def expire(before: int, tags: Sequence[str], session: Session) -> int:
    """Keeps the totals and bins of a chunk of events, and their totals for each of `tags`."""
    await summaries.limit_stalls(session)
    chunk = await _remove(
        session,
        "expire_events",
        Selection(end=before),
        summed=summed_value(session.dialect, "Value"),
        bin=session.dialect.sql("bin", value="Value"),
        tags=marked(as_json(sorted(set(tags)))),
    )
    return chunk.events if chunk else 0


async def delete_events(selection: Selection, session: Session) -> Chunk | None:
    return await _remove(session, "delete_events", selection)


async def delete_expired(selection: Selection, session: Session) -> int | None:
    """Deletes some totals of expired events. None when none are left."""
    if not selection.takes_expired:
        return None
    where = _expired_rows(session, selection)
    delete = partial(session.run, "delete_expired", condition=where, most=EXPIRED_ROWS_AT_ONCE)
    # The tags' rows go first, so that a deletion that is cut short leaves none without its total.
    if await _has_any(session, _EXPIRED_TAGS, where):
        await delete(table=_EXPIRED_TAGS)
        return 0
    [(count, first, last)] = await delete(table=_EXPIRED)
    if count:
        await summaries.mark_stale(
            session, expiry.EXPIRED.start_of(first), expiry.EXPIRED.start_of(last + 1)
        )
        return int(count)
    return 0 if await _has_any(session, _EXPIRED, where) else None


def _as_table(rows: Rows, schema: pa.Schema) -> pa.Table:
    if not rows:
        return schema.empty_table()
    columns: dict[str, Any] = dict(zip(schema.names, zip(*rows, strict=True), strict=True))
    if "tags" in columns:
        columns["tags"] = tuple(map(decode_tags, columns["tags"]))
    for name in {"Bins", "Counts"} & columns.keys():
        columns[name] = packing.as_column(columns[name], schema.field(name).type)
    return pa.table(columns, schema=schema)


def _shown(session: Session, names: list[str]) -> str:
    shown = partial(session.dialect.sql, "shown_label")
    return ", ".join(shown(label=name) if name in ("Host", "Event") else name for name in names)


async def _window_end(selection: Selection, session: Session) -> int:
    """The index orders events only by the second, so the server sorts a window at a time."""
    left = PAGE_ROWS
    for where in _event_rows(session, selection):
        [(count, last)] = await session.run("window_end", condition=where, most=left)
        if not (left := left - count):
            return min(to_micros(last.replace(microsecond=0)) + SECOND, selection.end)
    return selection.end


async def scan(selection: Selection, outlet: Outlet, session: Session) -> None:
    if outlet.has_begun:  # the pool is trying again, in another snapshot
        message = "the database broke off the reading of its events; try again"
        raise UnavailableError(message, code="database_unavailable")
    dialect = session.dialect
    tags = dialect.sql("tags_as_text", tags="Tags")
    columns = _shown(session, ["Event", "Host", "DateTime", "Value", tags])
    start, reached, count = selection.start, selection.start, 0
    while start < selection.end:
        end = await _window_end(replace(selection, start=start), session)
        for where in _event_rows(session, replace(selection, start=start, end=end)):
            statement = dialect.sql("open_events", columns=columns, condition=where)
            async for rows in _fetched(session, statement):
                count, reached = count + len(rows), to_micros(rows[-1][2]) + 1
                await outlet.put(await asyncio.to_thread(_as_table, rows, events.SCHEMA))
        start = end
    if not (await session.run("is_snapshot"))[0][0]:
        await _confirm(replace(selection, end=reached), count, session)


async def _fetched(session: Session, statement: str) -> AsyncIterator[Rows]:
    if session.dialect.is_sql_server:
        async for rows in session.stream(statement, _FETCHED_ROWS):
            yield rows
        return
    await session.rows(statement)
    while rows := await session.run("fetch_events", rows=_FETCHED_ROWS):
        yield rows
    await session.run("close_events")


async def _confirm(selection: Selection, count: int, session: Session) -> None:
    """What was read without a snapshot is as good as one if the table still has just that."""
    for where in _event_rows(session, selection):
        count -= (await session.run("count_matching", condition=where))[0][0]
    if count:
        raise UnavailableError(
            "events changed while they were being read; try again, or allow snapshots with "
            "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON",
            code="database_unavailable",
        )


async def scan_expired(selection: Selection, session: Session) -> Page:
    """Each table gives its first rows, and the page ends where the shorter run of them does."""
    where, reached, found = _expired_rows(session, selection), selection.end, []
    for table, schema in ((_EXPIRED, expiry.SCHEMA), (_EXPIRED_TAGS, expiry.TAG_SCHEMA)):
        rows = await session.run(
            "first_rows",
            columns=_shown(session, schema.names),
            condition=where,
            table=table,
            order="Slot",
            most=ROWS_AT_ONCE,
        )
        if len(rows) >= ROWS_AT_ONCE:
            reached = min(reached, expiry.EXPIRED.start_of(rows[-1][0] + 1))
        found.append(await asyncio.to_thread(_as_table, rows, schema))
    is_reached = pc.field("Slot") <= expiry.EXPIRED.slot(reached - 1)
    return Page(expiry.Totals(*(rows.filter(is_reached) for rows in found)), reached)


def _encode_totals(totals: pa.Table) -> str:
    rows = totals.to_pylist()
    for row in rows:
        if not abs(row["Total"]) < LARGEST_SUMMED * row["Events"]:
            row["Total"] = 0  # its Smallest or Largest tells readers of the overflow
        if "Bins" in row:
            is_whole = row["Bins"] and sum(row["Counts"]) == row["Valued"]
            for name in ("Bins", "Counts"):
                row[name] = packing.as_text(row[name]) if is_whole else None
    return as_json(rows)


async def append_expired(
    totals: expiry.Totals, record: IdempotencyRecord, session: Session
) -> None:
    await session.run("insert_idempotency_records", encode_idempotency_records([record]))
    if rows := totals.series:
        series = set(zip(rows["Host"].to_pylist(), rows["Event"].to_pylist(), strict=True))
        await session.run("insert_series", as_json([{"h": h, "e": e} for h, e in sorted(series)]))
        await session.run("insert_expired", await asyncio.to_thread(_encode_totals, rows))
        first, last = pc.min_max(rows["Slot"]).as_py().values()
        await summaries.mark_stale(
            session, expiry.EXPIRED.start_of(first), expiry.EXPIRED.start_of(last + 1)
        )
    if rows := totals.tags:
        await session.run("insert_expired_tags", await asyncio.to_thread(_encode_totals, rows))
