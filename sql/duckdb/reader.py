"""Answering queries. Each reads the watermark, the summaries and the events in one snapshot."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from timebuckets.core.events import SeriesKey
from timebuckets.core.grid import Grid
from timebuckets.core.query import Filter, tag_of
from timebuckets.core.result import Cells, Series
from timebuckets.sql.duckdb.expressions import Bindings, bucket_number, piece_condition
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, scalar, transaction
from timebuckets.sql.plan import Piece, plan
from timebuckets.sql.store import (
    Aggregation,
    Catalog,
    Sighting,
    TooManyCellsError,
    TooManySeriesError,
)

Labels = tuple[str | None, ...]

# Each partial total: how to take it from events, and from a tier.
_PARTIALS = {
    "Events": ("count(*)", "sum(Events)::BIGINT"),
    "Valued": ("count(Value)", "sum(Valued)::BIGINT"),
    "Total": ("sum(Value)", "sum(Total)"),
    "Smallest": ("min(Value)", "min(Smallest)"),
    "Largest": ("max(Value)", "max(Largest)"),
}
# Each stat: the partial totals that it needs, and how it merges them.
_MEASURES = {
    "count": (["Events"], "sum(Events)::BIGINT"),
    "rate": (["Events"], "sum(Events)::BIGINT"),
    "sum": (["Total"], "coalesce(sum(Total), 0)"),
    "mean": (["Total", "Valued"], "sum(Total) / nullif(sum(Valued), 0)"),
    "min": (["Smallest"], "min(Smallest)"),
    "max": (["Largest"], "max(Largest)"),
}


def _names_a_tag(labels: Iterable[str]) -> bool:
    return any(tag_of(label) is not None for label in labels)


class Reader:
    def __init__(self, *, use_summaries: bool) -> None:
        self._use_summaries = use_summaries

    def _watermark(self, cursor: Cursor) -> int:
        return int(scalar(cursor, STATEMENTS["watermark"])) if self._use_summaries else 0

    def aggregate(self, request: Aggregation, cursor: Cursor) -> tuple[list[Series], Cells]:
        needs_tags = _names_a_tag([*request.by, *(each.label for each in request.filters)])
        with transaction(cursor):
            aggregation = _Aggregator(cursor, request, 0 if needs_tags else self._watermark(cursor))
            kept, has_rest = aggregation.choose_series()
            cells = aggregation.measure(kept)
        series = [Series(dict(zip(request.by, labels, strict=True))) for labels in kept]
        return series + [Series({}, rest=True)] * has_rest, cells

    def extent(self, filters: Sequence[Filter], cursor: Cursor) -> tuple[int, int] | None:
        bindings = Bindings()
        condition = bindings.condition(filters)
        with transaction(cursor):
            if _names_a_tag(each.label for each in filters):
                statement = STATEMENTS["event_extent"].format(condition=condition)
            else:
                spans = STATEMENTS["series_spans"].format(watermark=self._watermark(cursor))
                statement = STATEMENTS["series_extent"].format(spans=spans, condition=condition)
            [(first, last)] = cursor.execute(statement, bindings.values).fetchall()
        return None if first is None else (first, last)

    def series_keys(self, cursor: Cursor) -> set[SeriesKey]:
        with transaction(cursor):
            spans = STATEMENTS["series_spans"].format(watermark=self._watermark(cursor))
            return set(cursor.execute(STATEMENTS["series_keys"].format(spans=spans)).fetchall())

    def catalog(self, most: int, cursor: Cursor) -> Catalog:
        def sightings(name: str, source: str) -> list[Sighting]:
            spans = STATEMENTS[source].format(watermark=watermark)
            statement = STATEMENTS["sightings"].format(name=name, spans=spans, most=most)
            return [Sighting(*row) for row in cursor.execute(statement).fetchall()]

        with transaction(cursor):
            watermark = self._watermark(cursor)
            return Catalog(
                hosts=sightings("Host", "series_spans"),
                events=sightings("Event", "series_spans"),
                tags=sightings("Tag", "tag_spans"),
            )


class _Aggregator:
    """Finds the series first, so that a result's size is known before it is built."""

    def __init__(self, cursor: Cursor, request: Aggregation, watermark: int) -> None:
        self._cursor = cursor
        self._request = request
        self._watermark = watermark
        self._bindings = Bindings()
        self._names = [f"Label{position}" for position in range(len(request.by))]
        self._labels = [
            f"{self._bindings.label(label)} AS {name}"
            for label, name in zip(request.by, self._names, strict=True)
        ]
        self._condition = self._bindings.condition(request.filters)

    def choose_series(self) -> tuple[list[Labels], bool]:
        request = self._request
        most_kept = min(request.top or request.most_series, request.most_series)
        statement = STATEMENTS["busiest_series"].format(
            names="".join(f"{name}, " for name in self._names),
            pieces=self._partial_totals(Grid.single(request.start, request.end), ["Events"]),
            most=most_kept + 1,
        )
        found = self._cursor.execute(statement, self._bindings.values).fetchall()
        if len(found) > request.most_series:
            raise TooManySeriesError
        kept = [row[:-1] for row in found[:most_kept]]
        kept.sort(key=lambda labels: [(label is None, label) for label in labels])
        return kept, len(found) > most_kept

    def measure(self, kept: Sequence[Labels]) -> Cells:
        request = self._request
        if not kept:
            nothing = np.empty(0, np.int64)
            return Cells(nothing, nothing, nothing.astype(self._value_type()))
        same = [f"piece.{name} IS NOT DISTINCT FROM kept_series.{name}" for name in self._names]
        shared = {
            "rest": len(kept),
            "same_series": " AND ".join(same) or "true",
            "most": request.most_cells + 1,
        }
        if (quantile := request.stat.quantile) is not None:
            events = self._select(Piece(None, request.start, request.end), request.grid, ["Value"])
            statement = STATEMENTS["percentiles"].format(
                pieces=events,
                numerator=quantile.numerator,
                denominator=quantile.denominator,
                **shared,
            )
        else:
            partials, measure = _MEASURES[request.stat.name]
            pieces = self._partial_totals(request.grid, partials)
            statement = STATEMENTS["totals"].format(pieces=pieces, measure=measure, **shared)
        columns = {
            name: pa.array(labels, pa.string())
            for name, labels in zip(self._names, zip(*kept, strict=True), strict=True)
        }
        self._cursor.register("kept_series", pa.table({**columns, "Position": range(len(kept))}))
        bucket, series, value = (
            self._cursor.execute(statement, self._bindings.values).fetchnumpy().values()
        )
        if len(bucket) > request.most_cells:
            raise TooManyCellsError
        return Cells(
            np.asarray(bucket, np.int64),
            np.asarray(series, np.int64),
            np.ma.filled(value, np.nan) if np.ma.is_masked(value) else np.asarray(value),
        )

    def _value_type(self) -> type:
        return np.int64 if self._request.stat.counts_events else np.float64

    def _partial_totals(self, grid: Grid, partials: Sequence[str]) -> str:
        start, end = self._request.start, self._request.end
        pieces = plan(grid, start, end) if self._watermark else [Piece(None, start, end)]
        selects = []
        for piece in pieces:
            totals = [f"{_PARTIALS[name][piece.tier is not None]} AS {name}" for name in partials]
            selects.append(f"{self._select(piece, grid, totals)} GROUP BY {self._group_keys()}")
        return "\nUNION ALL\n".join(selects)

    def _group_keys(self) -> str:
        return ", ".join(["Bucket", *self._names])

    def _select(self, piece: Piece, grid: Grid, columns: Sequence[str]) -> str:
        selected = ", ".join([f"{bucket_number(grid, piece)} AS Bucket", *self._labels, *columns])
        table = piece.tier.table if piece.tier else "TimedEvent"
        where = f"{piece_condition(piece, self._watermark)} AND {self._condition}"
        return f"SELECT {selected} FROM {table} WHERE {where}"
