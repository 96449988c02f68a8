"""What a graph needs besides its own events: silent series, and an earlier period."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

import numpy as np

from timebuckets.analytics.legend import reading_order
from timebuckets.core.clock import DAY, HOUR
from timebuckets.core.errors import InvalidInputError, bad_parameter
from timebuckets.core.query import COMPARISONS, Query, Stat, tag_of
from timebuckets.core.result import Note, Result, Series
from timebuckets.core.spans import step_on_calendar
from timebuckets.core.widths import Every
from timebuckets.sql.expiry import DetailExpiredError, quarter_ceiling

Ask = Callable[[Query], Awaitable[Result]]

_MEMORY = 7 * DAY
_MOST_KNOWN = 1000
_MOST_SILENT = 20


def counting(result: Result, start: int, end: int, every: Every = "all") -> Query:
    """The counts of the result's series in any span."""
    return replace(
        result.query, start=start, end=end, every=every, stat=Stat("count"), fills_empty=False,
        format="json",
    )  # fmt: skip


def span_before(result: Result) -> tuple[int, int]:
    """Where to look for series that should still be sending."""
    query, span = result.query, result.span
    if any(map(tag_of, [*query.by, *(each.label for each in query.filters)])):  # no summaries
        return span.start - min(_MEMORY, max(HOUR, span.end - span.start)), span.start
    return span.start - span.start % DAY - _MEMORY, quarter_ceiling(span.start)


async def with_context(result: Result, ask: Ask) -> Result:
    if not len(result.buckets):
        return result
    may_have_silent = result.query.start != "first" and result.query.fills_empty
    silent = await _silent_series(result, ask) if may_have_silent else []
    result = await asyncio.to_thread(_with_series, result, silent)
    if result.query.compare:
        result = await _with_earlier(result, ask)
    return result


async def _silent_series(result: Result, ask: Ask) -> list[Series]:
    async def seen(start: int, end: int) -> Result:
        return await ask(replace(counting(result, start, end), top=_MOST_KNOWN))

    try:
        known = await seen(*span_before(result))
    except DetailExpiredError:
        return []
    present = await seen(result.span.start, result.span.end) if result.has_rest else result
    if present.has_rest:
        return []
    keys = {None, *(series.key for series in present.series)}
    busiest_first = known.cells.series[np.lexsort((known.cells.series, -known.cells.value))]
    silent = [known.series[at] for at in busiest_first if known.series[at].key not in keys]
    return silent[:_MOST_SILENT]


def _with_series(result: Result, silent: list[Series]) -> Result:
    everyone = sorted([*result.series, *silent], key=reading_order)
    places = {series.key: place for place, series in enumerate(everyone)}
    moved = np.array([places[series.key] for series in result.series], np.int64)
    cells = replace(result.cells, series=moved[result.cells.series])
    have = "1 series has" if len(silent) == 1 else f"{len(silent)} series have"
    note = Note("silent_series", f"{have} events shortly before this span, and none in it.")
    return replace(
        result, series=everyone, cells=cells, notes=[*result.notes, *[note] * bool(silent)]
    )


async def _with_earlier(result: Result, ask: Ask) -> Result:
    query, span = result.query, result.span
    back = replace(COMPARISONS[query.compare or ""], count=-1)
    try:
        start, end = (step_on_calendar(at, back, query.calendar) for at in (span.start, span.end))
    except ValueError as error:
        raise bad_parameter("compare", f"the earlier span {error}") from None
    end = end if end > start else start + span.end - span.start  # in a repeated hour
    then = replace(query, start=start, end=end, every=result.every, format="json")
    try:
        earlier = await ask(replace(then, top=query.top and query.top + _MOST_SILENT))
    except InvalidInputError as error:
        note = Note("no_comparison", f"The {query.compare} before cannot be shown: {error}.")
        return replace(result, notes=[*result.notes, note])
    if not earlier.series:
        note = Note("no_comparison", f"The {query.compare} before has no events.")
        result = replace(result, notes=[*result.notes, note])
    return replace(result, earlier=earlier)
