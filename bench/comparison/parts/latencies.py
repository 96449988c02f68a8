"""Our percentiles and heatmaps of long spans, as data and as figures."""

from dataclasses import replace

from comparison.datasets import MILLION, Dataset
from comparison.expected import expected_answers
from comparison.graph import DAY, RAGGED_END, Answer, Graph
from comparison.parts.counts import bytes_an_event
from comparison.systems.ours import Ours
from comparison.table import AtMost, Table, Target
from comparison.timing import Drawing, Question, interleaved
from comparison.workspace import Workspace

_OTHER_ZONES = ("Europe/Berlin", "Asia/Kolkata")
_FORMS = {"JSON": Question, "Plotly": Drawing}
_TWENTIETH = 1096 * DAY // 20  # of the span of a dataset


def _rows(dataset: Dataset) -> dict[str, tuple[Graph, list[Target]]]:
    end = RAGGED_END + dataset.shift
    daily = Graph(end, 365 * DAY, stat="p99", every=DAY)
    rows = {
        "`count` by host and day over a year, in UTC": (replace(daily, stat="count"), []),
        "`p99` by host and day over a year, in UTC": (daily, [AtMost(100)]),
    }
    for zone in _OTHER_ZONES:
        rows[f"`p99` by host and day over a year, in {zone}"] = (replace(daily, zone=zone), [])
    for zone in ("UTC", *_OTHER_ZONES):
        auto = replace(daily, zone=zone, every=None)
        rows[f"`p99` by host at `every=auto` over a year, in {zone}"] = (auto, [])
    few = f"`p95` by host of about {dataset.count / 20 / MILLION:g} million events"
    rows[few] = (Graph(end, _TWENTIETH, stat="p95"), [AtMost(250)])
    heatmap = Graph(end, 7 * DAY, by="value")
    return rows | {"a heatmap of a week's values, with the default bins": (heatmap, [AtMost(100)])}


def answers(workspace: Workspace) -> dict[Graph, Answer]:
    dataset = workspace.datasets.recent
    graphs = [graph for graph, _ in _rows(dataset).values()]
    return expected_answers(workspace.folder, dataset, graphs)


def run(workspace: Workspace) -> None:
    dataset, expected = workspace.datasets.recent, answers(workspace)
    rows = _rows(dataset)
    with workspace.kept(Ours, dataset) as store:
        questions = {
            (work, name): form(store, graph, expected[graph])
            for work, (graph, _) in rows.items()
            for name, form in _FORMS.items()
        }
        timings, disk = interleaved(questions), bytes_an_event([store], dataset)
    table = Table(f"Latencies of {dataset}")
    for (work, name), timing in timings.items():
        table.timed_row(f"{work}: {name}", {Ours: timing}, rows[work][1])
    table.row("disk for an event with a value and a tag", disk, "bytes")
