"""From a query to its result, in one snapshot: resolving the span, and keeping to the limits."""

from dataclasses import dataclass, replace

import numpy as np

from timebuckets.analytics.explain.explaining import Explainer
from timebuckets.analytics.explain.question import Explanation, Question
from timebuckets.analytics.query import transforms
from timebuckets.analytics.query.as_sql import as_sql
from timebuckets.analytics.query.comparing import with_earlier
from timebuckets.analytics.query.context import Ask, in_reading_order, with_context
from timebuckets.analytics.query.histograms import edges_of, split_into_bins
from timebuckets.analytics.query.marks import with_marks
from timebuckets.analytics.query.series_table import with_table
from timebuckets.analytics.query.shaping import (
    NO_EVENTS,
    coarser_for_page,
    shape,
    without_expired_detail,
)
from timebuckets.analytics.query.spans import resolve_span
from timebuckets.core.errors import InvalidInputError, bad_parameter, setting_hint
from timebuckets.core.grid import Grid, round_width
from timebuckets.core.query.model import GRAPH_FORMATS, Query
from timebuckets.core.result import Cells, Note, Result, Series, Span, describe_buckets
from timebuckets.core.widths import Resolution
from timebuckets.sql.expiry import DetailExpiredError
from timebuckets.sql.query import execute
from timebuckets.sql.query.requests import Aggregation, TooManyCellsError, TooManySeriesError
from timebuckets.sql.query.sources import EventTable, Sources
from timebuckets.sql.query.statement import Steps

_MOST_REFUSALS = 3
_MOST_MOVING_STEPS = 500_000
_MOST_AUTO_BUCKETS = 1000
_MOST_AUTO_BUCKETS_ON_PAGE = 320  # with more, the noise of forty lines hides the odd one


@dataclass(frozen=True, slots=True)
class SizeLimits:
    max_cells: int
    max_series: int

    def check_buckets(self, query: Query, grid: Grid) -> None:
        if query.fills_empty and grid.size > self.max_cells:
            raise self.too_large(f"{grid.size:,} buckets")
        if grid.size * query.moving > _MOST_MOVING_STEPS and query.moving > 1:
            raise bad_parameter(
                "transform",
                f"{grid.size:,} buckets times {query.moving} are over {_MOST_MOVING_STEPS:,}; "
                "use a wider every, a shorter span, or a smaller N",
            )

    def check_cells(self, query: Query, buckets: int, series: int) -> None:
        if query.fills_empty and buckets * series * len(query.stats) > self.max_cells:
            raise self.too_large(f"{buckets:,} buckets for {series:,} series")

    def too_large(self, what: str) -> InvalidInputError:
        return InvalidInputError(
            f"{what} are more than the {self.max_cells:,} cells that a result may have; "
            "use a wider every, a shorter span, top or fill=none, "
            f"or raise {setting_hint('max_cells')}",
            code="result_too_large",
        )


class Refusals:
    """The queries that the database has refused, such as for want of memory.

    A refusal ends the snapshot. In the next one it is raised where the query is asked, so that a
    graph can do without its context.
    """

    def __init__(self) -> None:
        self.errors: dict[Query, InvalidInputError] = {}
        self.unanswered: Query | None = None

    def note(self, error: InvalidInputError) -> bool:
        """Whether the error is the database's, and another attempt may get past it."""
        query, self.unanswered = self.unanswered, None
        if query is None or len(self.errors) >= _MOST_REFUSALS:
            return False
        self.errors[query] = error
        return True


class Evaluation:
    def __init__(self, sources: Sources, limits: SizeLimits, now: int, refusals: Refusals) -> None:
        self._sources, self._limits, self._now = sources, limits, now
        self._refusals = refusals

    def of(self, query: Query) -> Steps[Result]:
        """A query's result, with all else that its format shows."""
        if query.format not in GRAPH_FORMATS and not query.keeps_silent:
            result = yield from self._result(query)
            return (yield from self._compared(result, self._result))
        result = yield from with_context(query, self._now, self._ask)
        result = in_reading_order((yield from self._compared(result, self._ask)))
        if query.format not in GRAPH_FORMATS:
            self._limits.check_cells(result.query, len(result.buckets), len(result.series))
            return result
        result = yield from with_marks(result, self._sources)
        return (yield from with_table(result, self._ask)) if query.format == "view" else result

    def _compared(self, result: Result, ask: Ask) -> Steps[Result]:
        if result.query.compare:
            result = yield from with_earlier(result, ask)
            self._limits.check_cells(result.query, len(result.buckets), len(result.series))
        return result

    def _ask(self, query: Query) -> Steps[Result]:
        refusals = self._refusals
        if query in refusals.errors:
            raise refusals.errors[query]
        refusals.unanswered = query
        try:
            result = yield from self._result(query)
        except InvalidInputError:  # the engine's own; the database's never come back here
            refusals.unanswered = None
            raise
        refusals.unanswered = None
        return result

    def plain_sql(self, query: Query) -> Steps[str]:
        if not isinstance(self._sources.events, EventTable):
            raise bad_parameter("format", "sql is written for TimedEvent, not for a table in place")
        if query.keeps_silent:
            raise bad_parameter("fill", "sql gives only the series with events; use fill=zero")
        span, _ = yield from self._resolve_span(query)
        every, _ = lay_grid(query, span)
        return as_sql(self._sources.dialect.name, query, span, every, self._limits.max_cells)

    def explanation(self, question: Question) -> Steps[Explanation]:
        span, _ = yield from self._resolve_span(question.query)
        span = replace(span, end=max(span.end, span.start + 1))
        try:
            return (yield from Explainer(question, span, self._sources).explanation())
        except DetailExpiredError as expired:
            raise DetailExpiredError("causes", expired.first, expired.last) from None

    def _result(self, query: Query) -> Steps[Result]:
        span, has_length = yield from self._resolve_span(query)
        every, grid = lay_grid(query, span)
        if not has_length:
            nothing = np.empty(0, np.int64)
            buckets = describe_buckets(grid, nothing, every, query.calendar, span)
            cells = Cells(nothing, nothing, [np.empty(0) for _ in query.stats])
            return Result(query, every, span, buckets, [], cells, [NO_EVENTS])
        asked, series, notes = query.every, list[Series](), list[Note]()
        while True:
            if coarser := coarser_for_page(query, span, every, grid.size, len(series)):
                query = replace(query, every=coarser)
                every, grid = lay_grid(query, span)
            try:
                series, cells = yield from self._aggregate(query, span, every, grid)
            except DetailExpiredError as expired:
                is_auto = asked == "auto"
                query, span, note = without_expired_detail(query, span, every, is_auto, expired)
                notes += [note] if note not in notes else []
                every, grid = lay_grid(query, span)
                continue
            if not coarser_for_page(query, span, every, grid.size, len(series)):
                break
        if asked not in ("auto", every):
            message = f"Buckets of {asked} would be too many to draw, so these are {every}."
            notes.append(Note("coarsened", f"{message} Zoom in for finer ones."))
        return shape(query, every, span, grid, series, cells, notes)

    def _resolve_span(self, query: Query) -> Steps[tuple[Span, bool]]:
        return resolve_span(query, self._sources, self._now)

    def _aggregate(
        self, query: Query, span: Span, every: Resolution, grid: Grid
    ) -> Steps[tuple[list[Series], Cells]]:
        limits = self._limits
        limits.check_buckets(query, grid)
        most_cells = limits.max_cells // len(query.stats)
        fitting = most_cells // grid.size if query.fills_empty else most_cells
        room = min(limits.max_series, fitting)
        start, read = transforms.with_lead_in(query, span, every, grid)
        request = Aggregation(
            start,
            span.end,
            read,
            query.ranked_by,
            query.filters,
            query.stats,
            query.top,
            query.rank,
            query.pinned,
            bins=edges_of(query),
            window=query.moving,
            ranked_from=span.start,
            names_the_rest=query.format in GRAPH_FORMATS or query.keeps_silent,
            most_series=room,
            most_cells=most_cells,
        )
        try:
            series, cells = yield from execute.aggregate(request, self._sources)
        except TooManySeriesError:
            if room == limits.max_series:
                message = f"the result has over {room:,} series; filter it, or use top"
                raise InvalidInputError(message, code="result_too_large") from None
            raise limits.too_large(f"{grid.size:,} buckets for over {room:,} series") from None
        except TooManyCellsError:
            raise limits.too_large("the buckets with events") from None
        if query.is_histogram:
            series, cells = split_into_bins(query, series, cells, limits.max_series)
            limits.check_cells(query, grid.size, len(series))
        return series, cells


def lay_grid(query: Query, span: Span) -> tuple[Resolution, Grid]:
    start, end = span.start, max(span.end, span.start + 1)
    every = query.every
    if every == "auto":
        most = _MOST_AUTO_BUCKETS_ON_PAGE if query.format == "view" else _MOST_AUTO_BUCKETS
        every = round_width(query.calendar, start, end, most)
    return every, transforms.grid_of(query, every, start, end)
