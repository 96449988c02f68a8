"""A result in the format that its query asks for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from timebuckets.analytics import assets, figures, png, tables
from timebuckets.analytics.json_lists import encode, json_list
from timebuckets.analytics.labels import bucket_labels
from timebuckets.analytics.series_table import View
from timebuckets.core.clock import Integers
from timebuckets.core.errors import InvalidInputError, setting_hint
from timebuckets.core.query import GRAPH_FORMATS
from timebuckets.core.result import Result


class Answer(NamedTuple):
    body: bytes
    content_type: str


def as_document(result: Result, only: Integers | None = None) -> dict[str, Any]:
    """What format=json says, of all buckets or `only` some."""

    def some(column: Any) -> Any:
        return column if only is None else column.take(only)

    buckets = result.buckets
    seconds = bytes(json_list(some(buckets.seconds))).replace(b".0,", b",").replace(b".0]", b"]")
    series = [
        {"labels": each.labels, **({"rest": True} if each.rest else {}), "values": some(row)}
        for each, row in zip(result.series, result.matrix(), strict=True)
    ]
    return {
        **result.description(),
        **{name: some(labels) for name, labels in bucket_labels(buckets.axis).items()},
        "seconds": msgspec.Raw(seconds),
        "partial": np.flatnonzero(some(buckets.partial)),
        "series": series,
        "notes": result.notes,
    }


def as_view(result: Result) -> dict[str, Any]:
    """For the page: the figure, with the x that its traces share given once, and a table."""
    assert isinstance(result, View)
    figure = figures.build(result)
    shared = figure["data"][0]["x"] if figure["data"] else None
    for trace in figure["data"]:
        if trace["x"] is shared:
            del trace["x"]
    return figure | {"x": shared, "rows": result.rows}


def to_html(result: Result) -> bytes:
    return assets.standalone_page(figures.to_json(result))


_FORMATS: dict[str, tuple[Callable[[Result], bytes], str]] = {
    "json": (lambda result: encode(as_document(result)), "application/json"),
    "view": (lambda result: encode(as_view(result)), "application/json"),
    "csv": (tables.to_csv, "text/csv; charset=utf-8"),
    "arrow": (tables.to_arrow, "application/vnd.apache.arrow.stream"),
    "plotly": (figures.to_json, "application/json"),
    "html": (to_html, "text/html; charset=utf-8"),
    "png": (lambda result: png.draw(figures.to_json(result)), "image/png"),
}


def render(result: Result, most_cells: int) -> Answer:
    query = result.query
    is_aligned = query.format == "json" or (
        query.format in GRAPH_FORMATS and not figures.draws_only_events(result)
    )
    if is_aligned and (cells := len(result.buckets) * len(result.series)) > most_cells:
        raise InvalidInputError(
            f"lining up the series gives {cells:,} cells, and a result may have {most_cells:,}; "
            f"use format=csv, which omits empty cells, or raise {setting_hint('max_cells')}",
            code="result_too_large",
        )
    write, content_type = _FORMATS[query.format]
    return Answer(write(result), content_type)
