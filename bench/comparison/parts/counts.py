"""Count graphs by host beside the peers, and the disk that each store takes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from comparison.datasets import Dataset
from comparison.expected import expected_answers
from comparison.graph import COUNT_GRAPHS, Answer, Graph
from comparison.systems.base import Store
from comparison.systems.influxdb import InfluxDb
from comparison.systems.ours import Ours
from comparison.systems.postgresql import PostgreSql
from comparison.systems.victoriametrics import VictoriaMetrics
from comparison.table import AtMost, Lead, Table
from comparison.timing import Question, Timing, interleaved, under_ingest
from comparison.traffic import Traffic
from comparison.workspace import Workspace

_QUIET_TARGETS = (Lead(20, InfluxDb), Lead(2, VictoriaMetrics), Lead(20, PostgreSql))
# Longer spans take the peers up to half a minute under ingest.
_BUSY_TARGETS = {
    "a week": (Lead(20, InfluxDb), Lead(1.5, VictoriaMetrics), Lead(20, PostgreSql)),
    "a month": _QUIET_TARGETS,
}
_MOST_BUSY_RUNS = 500  # so that fast queries, too, meet every phase of the background work
_MANY_SERIES_SPANS = ("a week", "3 years")
_TOP_GRAPHS = {
    "3 years, the top 20 hosts": replace(COUNT_GRAPHS["3 years"], top=20),
    "3 years, the top 20 series": replace(COUNT_GRAPHS["3 years"], top=20, by="host,event"),
}

Timings = dict[type[Store], Timing]


def answers(workspace: Workspace) -> dict[Graph, Answer]:
    return expected_answers(workspace.folder, workspace.datasets.plain, COUNT_GRAPHS.values())


def many_series_answers(workspace: Workspace) -> dict[Graph, Answer]:
    graphs = [*(COUNT_GRAPHS[span] for span in _MANY_SERIES_SPANS), *_TOP_GRAPHS.values()]
    return expected_answers(workspace.folder, workspace.datasets.many_series, graphs)


def _timings(stores: Sequence[Store], graph: Graph, expected: dict[Graph, Answer]) -> Timings:
    return interleaved({type(store): Question(store, graph, expected[graph]) for store in stores})


def bytes_an_event(stores: Sequence[Store], dataset: Dataset) -> dict[type[Store], float]:
    return {type(store): store.disk_bytes() / dataset.count for store in stores}


def quiet(workspace: Workspace) -> None:
    dataset, expected = workspace.datasets.plain, answers(workspace)
    with workspace.all_kept(dataset) as stores:
        table = Table(f"Count graphs by host of {dataset}", workspace.stores)
        for span, graph in COUNT_GRAPHS.items():
            table.timed_row(span, _timings(stores, graph, expected), _QUIET_TARGETS)
        disk = bytes_an_event(stores, dataset)
        table.row("disk for an event without tags or value", disk, "bytes", [AtMost(6)])


def _time_busy_spans(store: Store, expected: dict[Graph, Answer]) -> dict[str, Timing]:
    graphs = {span: COUNT_GRAPHS[span] for span in _BUSY_TARGETS}
    questions = {span: Question(store, graph, expected[graph]) for span, graph in graphs.items()}
    return interleaved(questions, _MOST_BUSY_RUNS)


def busy(workspace: Workspace) -> None:
    """One store at a time, since its ingest takes the whole machine."""
    dataset, expected = workspace.datasets.plain, answers(workspace)
    timings, rates = {}, {}
    for kind in workspace.stores:
        with workspace.copy(kind, dataset) as store:
            work = partial(_time_busy_spans, store, expected)
            timings[kind], rates[kind] = under_ingest(store, Traffic(), work)
    title = f"Count graphs by host of {dataset}, under each one's full ingest"
    table = Table(title, workspace.stores)
    for span, targets in _BUSY_TARGETS.items():
        table.timed_row(span, {kind: own[span] for kind, own in timings.items()}, targets)
    table.row("that ingest", rates, "events/s")


def many_series(workspace: Workspace) -> None:
    dataset, expected = workspace.datasets.many_series, many_series_answers(workspace)
    with workspace.all_kept(dataset) as stores:
        table = Table(f"Count graphs of {dataset}", workspace.stores)
        for span in _MANY_SERIES_SPANS:
            table.timed_row(f"{span}, every host", _timings(stores, COUNT_GRAPHS[span], expected))
        ours = [store for store in stores if isinstance(store, Ours)]
        for work, graph in _TOP_GRAPHS.items():
            table.timed_row(work, _timings(ours, graph, expected), [AtMost(100)])
        table.row("disk for an event", bytes_an_event(stores, dataset), "bytes")
