"""Plotly figures, as plain JSON: building plotly's own objects would take longer than the query."""

from typing import Any

import msgspec
import numpy as np

from timebuckets.analytics.axes import Axis, horizontal_axis
from timebuckets.analytics.json_lists import json_list
from timebuckets.core.query import tag_of
from timebuckets.core.result import FoldAxis, Result, Series, TimeAxis
from timebuckets.core.widths import WEEKDAYS, Fold

Json = dict[str, Any]

_COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#db2777", "#7c3aed", "#0891b2", "#ca8a04",
            "#dc2626", "#4d7c0f", "#92400e", "#60a5fa", "#fdba74", "#4ade80", "#f9a8d4",
            "#c4b5fd", "#134e4a", "#1e3a8a", "#831843", "#a3e635", "#111827")  # fmt: skip
_REST_COLOUR = "#9ca3af"
_GRID = {"gridcolor": "#e5e7eb", "zerolinecolor": "#d1d5db", "automargin": True}
_FEW_BUCKETS = 60
_MOST_SVG_MARKERS = 20_000
_MOST_UNIFIED_HOVER = 12
_MOST_PANELS = 24
# Plotly reads labels as HTML, as TeX between dollar signs, and as templates after "%".
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "%": "&#37;"})


def draws_only_events(result: Result) -> bool:
    """With fill=none, a line across the missing buckets would invent data: draw dots instead."""
    query = result.query
    is_over_time = isinstance(result.buckets.axis, TimeAxis) and result.every != "all"
    return is_over_time and not query.fills_empty and query.chart == "line"


def to_json(result: Result) -> bytes:
    layout: Json = {
        "title": {"text": title(result), "x": 0, "xref": "paper", "font": {"size": 16}},
        "font": {"family": "system-ui, sans-serif", "color": "#1f2937"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"t": 56, "r": 24, "b": 56, "l": 64},
        "hoverlabel": {"namelength": 60},
        "meta": result.description() | {"notes": result.notes},
    }
    if not result.series:
        traces = _nothing(layout)
    elif result.query.chart == "heatmap":
        traces = _heatmap(result, layout)
    else:
        traces = _curves(result, layout)
    return msgspec.json.encode({"data": traces, "layout": layout})


def untitled(figure: bytes) -> bytes:
    """For a figure that stands under a heading."""
    parts = msgspec.json.decode(figure, type=dict[str, msgspec.Raw])
    layout = msgspec.json.decode(parts["layout"])
    del layout["title"]
    layout["margin"]["t"] -= 36
    return msgspec.json.encode(parts | {"layout": layout})


def _measure(result: Result) -> str:
    name = result.query.stat.name
    return {"count": "events", "rate": "events per second"}.get(name, f"{name} of value")


def title(result: Result) -> str:
    every = result.every
    if isinstance(every, Fold):
        buckets = f"by {every.name.replace('weekday-', 'weekday and ').replace('-', ' ')}"
    else:
        buckets = "in all" if every == "all" else f"in buckets of {every}"
    measure = _measure(result)
    return (
        f"{measure if result.query.stat.quantile is not None else measure.capitalize()} {buckets}"
    )


def _name(series: Series) -> str:
    if series.rest:
        return "(all others)"
    parts = []
    for label, text in series.labels.items():
        tag = tag_of(label)
        parts.append(f"(no {tag})" if text is None else f"{tag}={text}" if tag else text)
    return " · ".join(parts).translate(_ESCAPES) or "all events"


def _nothing(layout: Json) -> list[Json]:
    message = {"text": "No events match in this span", "showarrow": False, "font": {"size": 16}}
    layout["annotations"] = [message | {"xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}]
    layout["xaxis"] = layout["yaxis"] = {"visible": False}
    return []


def _curves(result: Result, layout: Json) -> list[Json]:
    axis = horizontal_axis(result)
    is_total = result.every == "all"
    is_unified = not (axis.true_times or is_total or len(result.series) > _MOST_UNIFIED_HOVER)
    layout |= {
        "xaxis": _GRID | ({"type": "category"} if is_total else axis.layout),
        "yaxis": _GRID | {"title": {"text": _measure(result)}},
        "showlegend": not is_total,
        "hovermode": "x unified" if is_unified else "closest",
        "barmode": "relative" if is_total or result.query.chart == "stacked" else "group",
    }
    if result.query.stat.is_zero_when_empty:
        layout["yaxis"]["rangemode"] = "tozero"
    points = _sparse_points(result, axis) if draws_only_events(result) else _points(result, axis)
    traces = []
    for position, (series, trace) in enumerate(zip(result.series, points, strict=True)):
        colour = _REST_COLOUR if series.rest else _COLOURS[position % len(_COLOURS)]
        trace |= {"name": _name(series), **_style(result, colour)}
        if is_total:
            trace["x"] = ["all events" if result.query.chart == "stacked" else trace["name"]]
        if "hovertext" in trace:
            trace["hovertemplate"] = "%{hovertext}: %{y}"
        traces.append(trace)
    if is_total and result.query.chart == "stacked":
        layout["showlegend"] = True
    return traces


def _points(result: Result, axis: Axis) -> list[Json]:
    shared = {"x": json_list(axis.positions)}
    if axis.true_times:
        shared["hovertext"] = json_list(axis.true_times)
    return [shared | {"y": json_list(row)} for row in result.matrix()]


def _sparse_points(result: Result, axis: Axis) -> list[Json]:
    cells = result.cells
    order = np.lexsort((cells.bucket, cells.series))
    points = []
    for own in np.split(order, np.bincount(cells.series).cumsum()[:-1]):
        buckets = cells.bucket[own]
        trace = {"x": json_list(axis.positions.take(buckets)), "y": json_list(cells.value[own])}
        if axis.true_times:
            trace["hovertext"] = json_list(axis.true_times.take(buckets))
        points.append(trace)
    return points


def _style(result: Result, colour: str) -> Json:
    query = result.query
    is_few = len(result.buckets) <= _FEW_BUCKETS
    if query.chart == "bar" or (query.chart == "stacked" and (is_few or not query.fills_empty)):
        return {"type": "bar", "marker": {"color": colour, "line": {"width": 0}}}
    marker = {"color": colour, "size": 6 if is_few else 3}
    if draws_only_events(result):
        kind = "scattergl" if len(result.cells.value) > _MOST_SVG_MARKERS else "scatter"
        return {"type": kind, "mode": "markers", "marker": marker}
    line = {"type": "scatter", "mode": "lines", "line": {"color": colour, "width": 1.5}}
    if query.chart == "stacked":
        return line | {"stackgroup": "all"}
    # A value between two empty buckets has no line to show it.
    has_gaps = not query.stat.is_zero_when_empty and len(result.cells.value) <= _MOST_SVG_MARKERS
    return line | {"mode": "lines+markers", "marker": marker} if is_few or has_gaps else line


def _heatmap(result: Result, layout: Json) -> list[Json]:
    scale = {"colorscale": "Viridis", "colorbar": {"title": {"text": _measure(result)}}}
    layout["coloraxis"] = scale
    common = {"type": "heatmap", "coloraxis": "coloraxis", "hoverongaps": False}
    fold = result.buckets.axis
    is_week = isinstance(fold, FoldAxis) and fold.weekdays and fold.hours
    if isinstance(fold, FoldAxis) and is_week and len(result.series) <= _MOST_PANELS:
        return [common | panel for panel in _week_panels(result, fold, layout)]
    axis = horizontal_axis(result)
    layout["xaxis"] = _GRID | axis.layout
    layout["yaxis"] = _GRID | {"type": "category", "autorange": "reversed"}
    trace = {
        "x": json_list(axis.positions),
        "y": [_name(series) for series in result.series],
        "z": [json_list(row) for row in result.matrix()],
        "hovertemplate": "%{y}, %{x}: %{z}<extra></extra>",
    }
    if axis.true_times:
        trace["text"] = [json_list(axis.true_times)] * len(result.series)
        trace["hovertemplate"] = "%{y}, %{text}: %{z}<extra></extra>"
    return [common | trace]


def _week_panels(result: Result, fold: FoldAxis, layout: Json) -> list[Json]:
    """A weekday-by-hour map for each series, on one colour scale."""
    start = result.query.calendar.week_start
    days = [*WEEKDAYS[start:], *WEEKDAYS[:start]]
    places = [days.index(day) for day in fold.weekdays or []], fold.hours or []
    columns = int(np.ceil(np.sqrt(len(result.series))))
    rows = -(-len(result.series) // columns)
    layout["grid"] = {"rows": rows, "columns": columns, "pattern": "independent", "ygap": 0.35}
    layout["margin"]["t"] = 80
    layout["title"]["text"] += f" ({result.query.calendar.zone.key})"
    layout["annotations"] = []
    panels = []
    for number, (series, values) in enumerate(zip(result.series, result.matrix(), strict=True), 1):
        suffix = str(number) if number > 1 else ""
        week = np.full((7, 24), np.nan)
        week[places] = values
        layout[f"xaxis{suffix}"] = {"dtick": 6, "ticksuffix": ":00"}
        layout[f"yaxis{suffix}"] = {"type": "category", "autorange": "reversed"}
        layout["annotations"].append(
            {"text": _name(series), "showarrow": False, "x": 0, "y": 1, "yanchor": "bottom"}
            | {"xanchor": "left", "xref": f"x{suffix} domain", "yref": f"y{suffix} domain"}
        )
        panels.append(
            {"name": _name(series), "x": list(range(24)), "y": [day[:3] for day in days]}
            | {"z": week.tolist(), "xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
            | {"hovertemplate": "%{y} %{x}: %{z}"}
        )
    return panels
