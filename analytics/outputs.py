"""A result in the format that its query asks for."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from timebuckets.analytics import assets, figures, png, tables
from timebuckets.analytics.json_lists import json_list
from timebuckets.analytics.labels import bucket_labels
from timebuckets.core.errors import InvalidInputError, setting_hint
from timebuckets.core.query import GRAPH_FORMATS
from timebuckets.core.result import Result


class Answer(NamedTuple):
    body: bytes
    content_type: str


def to_json(result: Result) -> bytes:
    buckets = result.buckets
    seconds = bytes(json_list(buckets.seconds)).replace(b".0,", b",").replace(b".0]", b"]")
    series = [
        {"labels": each.labels, **({"rest": True} if each.rest else {}), "values": json_list(row)}
        for each, row in zip(result.series, result.matrix(), strict=True)
    ]
    return msgspec.json.encode(
        {
            **result.description(),
            **{name: json_list(labels) for name, labels in bucket_labels(buckets.axis).items()},
            "seconds": msgspec.Raw(seconds),
            "partial": json_list(np.flatnonzero(buckets.partial)),
            "series": series,
            "notes": result.notes,
        }
    )


def to_html(result: Result) -> bytes:
    return assets.standalone_page(figures.to_json(result))


_FORMATS: dict[str, tuple[Callable[[Result], bytes], str]] = {
    "json": (to_json, "application/json"),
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
