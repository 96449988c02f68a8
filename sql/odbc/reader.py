"""Describing a session's snapshot as sources, and running the engine's statements in it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import pyarrow as pa

from timebuckets.core.clock import HOUR
from timebuckets.core.events import ALL_TIME
from timebuckets.core.parts import PARTS
from timebuckets.core.query.predicates import on_names
from timebuckets.sql import expiry
from timebuckets.sql.control.link import Rows
from timebuckets.sql.odbc import bins, packed_cells, packing, recent, tables
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.profiles import Profiles
from timebuckets.sql.odbc.schema import has_idle_triggers, has_summaries
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.conditions import all_of, selecting
from timebuckets.sql.query.planner import fresh_and_stale
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Sources, Summaries, Summary
from timebuckets.sql.query.statement import Finished, Statement, Steps, advance
from timebuckets.sql.tiers import HOURS, QUARTERS, SLOT_ORIGIN, TIERS, Span, Tier, few_spans

T = TypeVar("T")

_MOST_STALE_ROWS = 5000
_MOST_STALE_SPANS = 4  # each adds some ten SELECTs to a query
_ROWS_AT_ONCE = 20_000
_A_TIME = pa.schema([("Time", pa.int64())])


async def run_steps(session: Session, steps: Steps[T]) -> T:
    def go_on(rows: Rows, schema: pa.Schema, is_packed: bool) -> Statement | Finished[T]:
        return advance(steps, (packed_cells.unpacked if is_packed else _as_table)(rows, schema))

    step = await asyncio.to_thread(advance, steps, None)
    while isinstance(step, Statement):
        is_packed = packed_cells.can_pack(session.dialect, step)
        text = packed_cells.packed(session.dialect, step) if is_packed else step.text
        step = await asyncio.to_thread(go_on, await session.rows(text), step.schema, is_packed)
    return step.result


def _as_table(rows: Rows, schema: pa.Schema) -> pa.Table:
    """A part at a time, so that other threads get their turns."""
    parts = (
        zip(*rows[at : at + _ROWS_AT_ONCE], strict=True)
        for at in range(0, len(rows), _ROWS_AT_ONCE)
    )
    batches = [
        pa.record_batch(list(map(packing.as_column, part, schema.types)), schema) for part in parts
    ]
    return pa.Table.from_batches(batches, schema)


def _time(statement: str) -> Steps[int | None]:
    found = (yield Statement(statement, _A_TIME))[0].to_pylist()
    return found[0] if found else None


def outermost_time(dialect: Dialect, where: str, *, last: bool) -> Steps[int | None]:
    order = ", ".join(f"{part} DESC" if last else part for part in PARTS)
    pick = "MAX" if last else "MIN"
    return _time(dialect.sql("outermost_time", condition=where, order=order, pick=pick))


def outermost_expired(dialect: Dialect, where: str, *, last: bool) -> Steps[int | None]:
    pick, direction = ("MAX(LastTime)", "DESC") if last else ("MIN(FirstTime)", "ASC")
    fields = {"pick": pick, "direction": direction, "condition": where}
    return _time(dialect.sql("outermost_expired", most=1, **fields))


def _find_ends(dialect: Dialect, shape: Shape) -> Steps[Span | None]:
    [events] = selecting(dialect, tables.events(dialect), shape)
    expired, ends = all_of(dialect, on_names(shape.filters), str.title), []
    for find, where in ((outermost_time, events), (outermost_expired, expired)):
        if (first := (yield from find(dialect, where, last=False))) is not None:
            last = yield from find(dialect, where, last=True)
            ends.append((first, first if last is None else last))
    return expiry.joined(*ends)


def from_hour_slot(slot: int) -> int:
    return SLOT_ORIGIN + slot * HOUR


async def stale_spans(session: Session) -> list[tuple[int, int]]:
    """A few spans, in order and apart, that take in every hour whose summaries are out of date."""
    rows = await session.run("stale_spans", most=_MOST_STALE_ROWS)
    spans = [(from_hour_slot(start), from_hour_slot(end)) for start, end in rows]
    if len(rows) == _MOST_STALE_ROWS:
        spans[-1] = spans[-1][0], ALL_TIME[1]
    return few_spans(spans, _MOST_STALE_SPANS)


class KeptTiers(NamedTuple):
    kept: Sequence[Tier]  # written
    ready: Sequence[Tier]  # whole, and so read
    rebuilt_up_to: int | None  # after a change of those that are kept
    is_review_due: bool
    expired_until: int  # no event from this time on has expired
    details: recent.Details | None  # where the server has those tiers


async def kept_tiers(session: Session) -> KeptTiers:
    [(kept, ready, slot, events_until_review, last_expired, *more)] = await session.run(
        "kept_tiers"
    )
    reached = None if slot is None else from_hour_slot(slot)
    details = recent.Details.of(*more) if session.dialect.has_detail_tiers else None
    until = ALL_TIME[0] if last_expired is None else QUARTERS.start_of(last_expired + 1)
    return KeptTiers(TIERS[:kept], TIERS[:ready], reached, events_until_review <= 0, until, details)


def _summaries_of(dialect: Dialect, kept: KeptTiers) -> list[Summaries]:
    tiers: list[Summary] = [tables.summary(dialect, tier) for tier in kept.ready]
    if HOURS in kept.ready:
        tiers.insert(1, Profiles(dialect))
    if not (kept.details and kept.details.are_ready):
        return [Summaries(tiers, tables.quarters(dialect, "PendingSummary"))]
    tiers += [tables.summary(dialect, tier) for tier in kept.details.recent]
    return [Summaries(tiers, recent.PendingTotals(dialect)), bins.summaries(dialect, kept.ready)]


async def sources_of(session: Session, *, use_summaries: bool = True) -> Sources:
    dialect, stale, summaries = session.dialect, [ALL_TIME], []
    expired = tables.expired(dialect)
    if use_summaries and await has_summaries(session) and not await has_idle_triggers(session):
        stale, kept = await stale_spans(session), await kept_tiers(session)
        summaries = _summaries_of(dialect, kept) if kept.ready else []
        expired = replace(expired, until=kept.expired_until)

    def tags_seen(span: Span) -> str:
        summarized = [] if stale == [ALL_TIME] else [dialect.sql("summarized_tags")]
        unsummarized = [part for part, is_fresh in fresh_and_stale(*span, stale) if not is_fresh]
        return union(filter(None, [*summarized, tables.tags_of_events(dialect, unsummarized)]))

    return Sources(
        dialect,
        tables.events(dialect),
        tags_seen,
        expired=expired,
        summaries=summaries,
        stale=stale,
        find_ends=partial(_find_ends, dialect),
    )
