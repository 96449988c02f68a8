"""Our `every=auto` graphs of events with a value and a tag, in many zones."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product, zip_longest

import numpy as np

from comparison.datasets import MILLION, Dataset
from comparison.expected import Tally, expected_answers
from comparison.graph import DAY, HOUR, RAGGED_END, Answer, Graph
from comparison.live import LiveTraffic
from comparison.systems.ours import Ours
from comparison.table import AtLeast, AtMost, Table, number
from comparison.timing import Question, under_ingest
from comparison.traffic import Traffic
from comparison.workspace import Workspace

_WHOLE_HOUR_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Pacific/Auckland")
_ODD_ZONES = ("Asia/Kolkata", "Asia/Kathmandu", "Australia/Lord_Howe")
_ZONES = _WHOLE_HOUR_ZONES + _ODD_ZONES
_LENGTHS = (
    *(HOUR // 4, HOUR, 6 * HOUR),
    *(days * DAY for days in (1, 3, 7, 20, 40, 90, 240, 365, 990, 1090)),
)
_LIVE_EVENTS_PER_SECOND = 350_000
_LIVE_RAMP_UP_SECONDS = 10


@dataclass(frozen=True)
class _Family:
    name: str
    zones: tuple[str, ...]
    by: str = "host"
    status: str | None = None
    stats: tuple[str, ...] = ("count", "rate", "mean", "min", "max")
    lengths: tuple[int, ...] = _LENGTHS

    def graphs(self) -> list[Graph]:
        """Shuffled, with the spans in rotation, so that the first few are a fair sample."""
        shuffler, pairs = random.Random(self.name), list(product(self.zones, self.stats))
        rounds = zip(*(shuffler.sample(pairs, len(pairs)) for _ in self.lengths), strict=True)
        return [
            Graph(RAGGED_END, length, zone, stat, self.by, self.status)
            for choices in rounds
            for length, (zone, stat) in zip(self.lengths, choices, strict=True)
        ]

    def sample(self, end: int) -> list[Graph]:
        """One of each span."""
        return [replace(graph, end=end) for graph in self.graphs()[: len(self.lengths)]]


_BY_HOST = _Family("by host, in whole-hour zones", _WHOLE_HOUR_ZONES)
_IN_ODD_ZONES = _Family("by host, in 30- and 45-minute zones", _ODD_ZONES)
_BY_STATUS = _Family("by status", _ZONES, by="tag.status")
_OF_ERRORS = _Family("by host, of status 500", _ZONES, status="500")
_LAST_HOUR = _Family("`p99` by host of the last hour", _ZONES * 30, stats=("p99",), lengths=(HOUR,))

Targets = dict[_Family, int | None]  # for the 95th percentile, in ms
Milliseconds = dict[_Family, list[tuple[float, Graph]]]

_QUIET_TARGETS: Targets = {_BY_HOST: 50, _IN_ODD_ZONES: 100, _BY_STATUS: 250, _OF_ERRORS: 250}
_BUSY_TARGETS: Targets = {_BY_HOST: 150, _IN_ODD_ZONES: 300, _BY_STATUS: 750, _OF_ERRORS: 750}
_LIVE_TARGETS: Targets = {
    _BY_HOST: 100,
    _IN_ODD_ZONES: 100,
    _BY_STATUS: 150,
    _OF_ERRORS: 750,
    _LAST_HOUR: None,
}


def _draw(
    store: Ours, families: Sequence[_Family], end: Callable[[], int], seconds_a_family: float
) -> Milliseconds:
    """The families take turns. One that has used up its time stops when it has had every span."""
    times: Milliseconds = {family: [] for family in families}
    for turn in zip_longest(*(family.graphs() for family in families)):
        for (family, own), graph in zip(times.items(), turn, strict=True):
            has_time = sum(ms for ms, _ in own) < seconds_a_family * 1000
            if graph and (has_time or len(own) % len(family.lengths)):
                own.append((store.ask(replace(graph, end=end()), "plotly")[0] * 1000, graph))
    return times


def _report(title: str, times: Milliseconds, targets: Targets) -> Table:
    table = Table(f"{title}: the 95th percentile of `every=auto` Plotly graphs")
    for family, own in times.items():
        figures, (most, slowest) = [ms for ms, _ in own], max(own, key=lambda each: each[0])
        remark = (
            f"median {number(np.median(figures))} ms; "
            f"of {len(own)} graphs the slowest, {slowest}, {number(most)} ms"
        )
        wanted = [AtMost(targets[family])] if targets[family] else []
        table.row(family.name, {Ours: np.percentile(figures, 95)}, "ms", wanted, {Ours: remark})
    return table


def _ragged_end(dataset: Dataset) -> int:
    return RAGGED_END + dataset.shift


def answers(workspace: Workspace) -> dict[Graph, Answer]:
    dataset = workspace.datasets.recent
    sample = [graph for family in _QUIET_TARGETS for graph in family.sample(_ragged_end(dataset))]
    return expected_answers(workspace.folder, dataset, sample)


def _check_and_draw(
    workspace: Workspace, store: Ours, expected: dict[Graph, Answer]
) -> Milliseconds:
    for graph, answer in expected.items():
        Question(store, graph, answer).checked_seconds()
    end = partial(_ragged_end, workspace.datasets.recent)
    return _draw(store, [*_QUIET_TARGETS], end, workspace.seconds)


def quiet(workspace: Workspace) -> None:
    dataset, expected = workspace.datasets.recent, answers(workspace)
    with workspace.kept(Ours, dataset) as store:
        _report(str(dataset), _check_and_draw(workspace, store, expected), _QUIET_TARGETS)


def busy(workspace: Workspace) -> None:
    dataset, some_expected = workspace.datasets.recent, dict([*answers(workspace).items()][::5])
    with workspace.copy(Ours, dataset) as store:
        draw = partial(_check_and_draw, workspace, store, some_expected)
        times, rate = under_ingest(store, Traffic(tags=("status",)), draw)
    table = _report(f"{dataset}, under full ingest past the span", times, _BUSY_TARGETS)
    table.row("that ingest", {Ours: rate}, "events/s")


def _check_live(
    store: Ours, replies: dict[Graph, bytes], traffic: LiveTraffic, dataset: Dataset
) -> None:
    """Every bucket past the loaded events. The quiet graphs' checks cover those before."""
    parts = list(traffic.parts())
    for graph, reply in replies.items():
        tally = Tally(graph, dataset.series)
        for part in parts:
            tally.add(part)
        store.check(graph, reply, tally.answer(), since=dataset.end)


def live(workspace: Workspace) -> None:
    """Every graph ends at the present, and so holds all that arrives."""
    dataset = workspace.datasets.recent
    with workspace.copy(Ours, dataset) as store:
        traffic = LiveTraffic(store, _LIVE_EVENTS_PER_SECOND)
        with traffic.running():
            time.sleep(_LIVE_RAMP_UP_SECONDS)
            began, before = time.monotonic(), traffic.acknowledged_events()
            times = _draw(store, [*_LIVE_TARGETS], lambda: int(time.time()), workspace.seconds)
            seconds, after = time.monotonic() - began, traffic.acknowledged_events()
            sample = [graph for family in _LIVE_TARGETS for graph in family.sample(0)][::2]
            complete = (replace(graph, end=traffic.complete_until()) for graph in sample)
            replies = {graph: store.ask(graph)[1] for graph in complete}
        _check_live(store, replies, traffic, dataset)
    table = _report(f"{dataset}, with a running ingest in the span", times, _LIVE_TARGETS)
    held = (
        f"for {seconds:.0f} s, from {number(before / MILLION)} to {number(after / MILLION)} million"
    )
    offered = [AtLeast(0.99 * _LIVE_EVENTS_PER_SECOND)]
    table.row("that ingest", {Ours: (after - before) / seconds}, "events/s", offered, {Ours: held})
