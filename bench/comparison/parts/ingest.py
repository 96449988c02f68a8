"""Ingest into empty stores."""

import statistics
from collections import defaultdict

from comparison.systems.base import System
from comparison.systems.influxdb import InfluxDb
from comparison.systems.limits import BareHandler
from comparison.systems.ours import Ours, Unsummarized
from comparison.table import AtMost, Figures, Lead, Table, number
from comparison.traffic import Traffic
from comparison.workspace import Workspace

_LONE_EVENT_SECONDS = 2  # hundreds of acknowledgements are enough for a median

Runs = dict[type[System], list[float]]


def _interleaved(workspace: Workspace, traffic: Traffic, figure: str) -> Runs:
    runs = defaultdict(list)
    for kind in workspace.systems * workspace.rounds:
        with workspace.empty(kind) as system:
            sent = system.ingest(traffic)
        runs[kind].append(getattr(sent, figure))
    return runs


def _medians(runs: Runs) -> Figures:
    return {kind: statistics.median(own) for kind, own in runs.items()}


def _our_range(runs: Runs) -> dict[type[System], str]:
    ours = runs.get(Ours, [])
    return {Ours: f"{number(min(ours))} to {number(max(ours))}"} if len(ours) > 1 else {}


def run(workspace: Workspace) -> None:
    table, seconds = Table("Ingest", workspace.systems), workspace.seconds
    summaries_cost_little = Lead(0.9, Unsummarized)
    rows = {
        "1,000 events a request, 32 connections": (
            Traffic(1000, 32, seconds),
            [Lead(1.5, InfluxDb), Lead(2, InfluxDb), summaries_cost_little],
        ),
        "one event a request, 256 connections": (
            Traffic(1, 256, seconds),
            [Lead(0.6, BareHandler), summaries_cost_little],
        ),
        "a lone event's median acknowledgement": (
            Traffic(1, 1, min(seconds, _LONE_EVENT_SECONDS)),
            [AtMost(4)],
        ),
    }
    for work, (traffic, targets) in rows.items():
        is_lone = traffic.connections == 1
        figure, unit = ("median_ms", "ms") if is_lone else ("events_per_second", "events/s")
        runs = _interleaved(workspace, traffic, figure)
        table.row(work, _medians(runs), unit, targets, _our_range(runs))
