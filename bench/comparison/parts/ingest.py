"""Ingest into empty stores."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from comparison.systems.base import System
from comparison.systems.influxdb import InfluxDb
from comparison.systems.limits import BareHandler
from comparison.systems.lineup import SYSTEMS
from comparison.systems.ours import Ours, OursWithLineProtocol, OursWithUnixTimes, Unsummarized
from comparison.table import AtMost, Lead, Table, Target, number
from comparison.traffic import THREE_TAGS, Traffic
from comparison.workspace import Workspace

_LONE_EVENT_SECONDS = 1  # hundreds of acknowledgements are enough for a median
_BATCH_TARGETS = (Lead(1.6, InfluxDb), Lead(2, InfluxDb))
_OTHER_BATCH_TARGETS = (Lead(1.5, InfluxDb),)
_SUMMARIES_COST_LITTLE = Lead(0.9, Unsummarized)

Run = tuple[type[System], Traffic]


@dataclass(frozen=True)
class _Row:
    work: str
    traffic: Traffic
    targets: Sequence[Target]
    columns: Sequence[type[System]] = (Ours, InfluxDb)
    ours: type[Ours] = Ours

    @property
    def unit(self) -> str:
        return "ms" if self.traffic.connections == 1 else "events/s"

    def runs(self, workspace: Workspace) -> dict[type[System], Run]:
        chosen = (kind for kind in self.columns if kind in workspace.systems)
        return {kind: (self.ours if kind is Ours else kind, self.traffic) for kind in chosen}


def _measure(workspace: Workspace, title: str, rows: Sequence[_Row]) -> None:
    """Every round has each run once, and rows that send a system the same share its run."""
    units = {run: row.unit for row in rows for run in row.runs(workspace).values()}
    figures = defaultdict(list)
    for kind, traffic in [*units] * workspace.rounds:
        with workspace.empty(kind) as system:
            sent = system.ingest(traffic)
        is_latency = units[kind, traffic] == "ms"
        figures[kind, traffic].append(sent.median_ms if is_latency else sent.events_per_second)
    method = f"medians of {workspace.rounds} runs of {workspace.seconds} s"
    table = Table(f"{title}: {method}", workspace.systems)
    for row in rows:
        own = {kind: figures[run] for kind, run in row.runs(workspace).items()}
        medians = {kind: statistics.median(runs) for kind, runs in own.items()}
        ranges = {kind: f"{number(min(runs))} to {number(max(runs))}" for kind, runs in own.items()}
        table.row(row.work, medians, row.unit, row.targets, ranges)


def batches(workspace: Workspace) -> None:
    plain = Traffic(1000, 32, workspace.seconds)
    tagged = replace(plain, tags=THREE_TAGS)
    rows = [
        _Row("NDJSON, RFC 3339 times", plain, [*_BATCH_TARGETS, _SUMMARIES_COST_LITTLE], SYSTEMS),
        _Row("NDJSON, Unix times", plain, _BATCH_TARGETS, ours=OursWithUnixTimes),
        _Row("line protocol", plain, _OTHER_BATCH_TARGETS, ours=OursWithLineProtocol),
        _Row("NDJSON, RFC 3339 times, three tags", tagged, _OTHER_BATCH_TARGETS),
    ]
    _measure(workspace, "Ingest of 1,000 events with a value a request, on 32 connections", rows)
    print(
        "\nInfluxDB takes the same events as line protocol, in every row. Ours bear the current "
        "second, as live traffic does. For InfluxDB, which merges points of one time, and for "
        "VictoriaMetrics, the second advances with every 1,000 events."
    )


def singles(workspace: Workspace) -> None:
    crowd, lone = Traffic(1, 256, workspace.seconds), Traffic(1, 1, _LONE_EVENT_SECONDS)
    rows = [
        _Row("256 connections", crowd, [Lead(0.8, BareHandler), _SUMMARIES_COST_LITTLE], SYSTEMS),
        _Row(
            f"a lone event's median acknowledgement, in {lone.seconds} s",
            lone,
            [AtMost(4)],
            [kind for kind in SYSTEMS if kind is not Unsummarized],
        ),
    ]
    _measure(workspace, "Ingest of one event a request", rows)
