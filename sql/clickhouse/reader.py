"""The tables as sources. With no snapshots, each event lies in one piece, so none need agree."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import pyarrow as pa

from timebuckets.core import events
from timebuckets.core.errors import InvalidInputError
from timebuckets.core.events import ALL_TIME
from timebuckets.sql import expiry
from timebuckets.sql.clickhouse.engine import DIALECT, Session
from timebuckets.sql.clickhouse.state import State, read_state
from timebuckets.sql.clickhouse.tiers import FIVE_MINUTES, OLDEST_STATE
from timebuckets.sql.paging import Outlet
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.conditions import selecting
from timebuckets.sql.query.dialect import Dialect
from timebuckets.sql.query.planner import fresh_and_stale
from timebuckets.sql.query.sources import (
    BinsTable,
    EventTable,
    ExpiredTable,
    Piece,
    Source,
    Sources,
    Summaries,
    TotalsTable,
    Work,
    times_within,
)
from timebuckets.sql.query.statement import run_steps
from timebuckets.sql.query.totals import MERGES, merged
from timebuckets.sql.store import Page, Selection
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS, Span, Tier

T = TypeVar("T")

PAGE_ROWS = 10_000


class _BinsTable(BinsTable):
    """Bins lie in the rows of the totals, and many of those have no values."""

    def rows(self, piece: Piece) -> str:
        return f"{super().rows(piece)} AND Binned > 0"


class Reader:
    def __init__(self, *, use_summaries: bool) -> None:
        self._use_summaries = use_summaries
        self._state: State | None = None

    def read(self, work: Work[T], session: Session) -> T:
        """Works by the last state seen, and again unless that still holds afterwards."""
        state = self._state or read_state(session)
        while True:
            refusal = None
            try:
                result = read_once(work, session, state, use_summaries=self._use_summaries)
            except InvalidInputError as error:
                refusal = error
            before = state
            state = self._state = read_state(session)
            is_same = (state.horizon, state.epoch) == (before.horizon, before.epoch)
            is_recent = state.now - before.now < OLDEST_STATE
            if is_same and is_recent and state.stale.keys() <= before.stale.keys():
                if refusal:
                    raise refusal
                return result


def read_once(work: Work[T], session: Session, state: State, *, use_summaries: bool) -> T:
    sources = Sources(
        DIALECT,
        _unexpired(session, state),
        partial(_tags_seen, session, state, use_summaries=use_summaries),
        expired=_expired(session, state, use_summaries=use_summaries),
        summaries=[Summaries(_tiers(session, state))] if use_summaries else [],
        stale=state.stale_spans(),
    )
    return run_steps(work(sources), lambda statement: session.table(statement.text))


def _tiers(session: Session, state: State) -> list[TotalsTable]:
    def table(tier: Tier) -> str:
        return session.sql("table_name", table=tier.table)

    def totals(tier: Tier) -> TotalsTable:
        return TotalsTable(DIALECT, table(tier), tier)

    binned = () if state.unfilled else (DAYS, HOURS, QUARTERS)
    return [
        totals(DAYS),
        replace(totals(replace(HOURS, table="HostHourSummary")), fields=frozenset({"host"})),
        totals(HOURS),
        totals(QUARTERS),
        totals(replace(FIVE_MINUTES, start=state.horizon)),
        *map(totals, state.recent_tiers()),
        *(_BinsTable(DIALECT, table(tier), tier, has_hour_column=True) for tier in binned),
    ]


def _unexpired(session: Session, state: State) -> EventTable:
    table = session.sql("table_name", table="TimedEvent")
    return EventTable(DIALECT, table, (state.horizon, ALL_TIME[1]))


def _expired(session: Session, state: State, *, use_summaries: bool = False) -> ExpiredTable:
    has_right_days = use_summaries and not state.stale
    totals = ", ".join(merged(DIALECT, MERGES))
    table = session.sql(
        "expired",
        merged=totals,
        may_lack_bins=session.sql("in_days_that_lack_bins") if has_right_days else "1",
        horizon=QUARTERS.slot(state.horizon),
    )
    tags = session.sql("table_name", table=expiry.EXPIRED_TAGS.table)
    return ExpiredTable(DIALECT, table, until=state.horizon, tags_table=tags)


def _tags_seen(session: Session, state: State, span: Span, *, use_summaries: bool) -> str:
    sql, horizon = session.sql, state.horizon
    since, until = max(span[0], horizon), span[1] + -span[1] % DAYS.width
    spans = fresh_and_stale(since - since % DAYS.width, until, state.stale_spans())
    return union(
        sql("tags_of_summary", horizon=horizon, condition=DAYS.slots(start, end))
        if is_fresh and use_summaries
        else sql("tags_of_events", condition=times_within(DIALECT, max(start, horizon), end))
        for (start, end), is_fresh in spans
    )


def matching(source: Source, selection: Selection, dialect: Dialect = DIALECT) -> str:
    return " OR ".join(selecting(dialect, source, selection.shape)) or "0"


def scan(selection: Selection, outlet: Outlet, session: Session) -> None:
    """One statement, which reads the parts that there are when it begins."""
    rows = matching(_unexpired(session, read_state(session)), selection)
    session.stream(
        session.sql("events", condition=rows),
        lambda columns: outlet.put_from_thread(pa.table(columns, schema=events.SCHEMA)),
    )


def scan_expired(selection: Selection, session: Session) -> Page:
    state = read_state(session)
    expired = _expired(session, state)
    [(last, count)] = session.rows(
        "page_end",
        condition=matching(expired, selection),
        horizon=QUARTERS.slot(state.horizon),
        rows=PAGE_ROWS,
    )
    reached = selection.end if count < PAGE_ROWS else QUARTERS.start_of(last + 1)
    rows = matching(expired, replace(selection, end=reached))

    def read(table: str, schema: pa.Schema) -> pa.Table:
        columns = ", ".join(schema.names)
        statement = session.sql("expired_totals", columns=columns, table=table, condition=rows)
        return session.table(statement).cast(schema)

    series, tags = read(expired.table, expiry.SCHEMA), read(expired.tags_table, expiry.TAG_SCHEMA)
    return Page(expiry.Totals(series, tags), reached)
