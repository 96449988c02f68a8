"""Percentiles and the share of errors by host, beside the peers."""

from dataclasses import replace

from comparison.expected import expected_answers
from comparison.graph import STAT_GRAPHS, Answer, Graph
from comparison.parts.counts import bytes_an_event
from comparison.systems.base import Store
from comparison.systems.lineup import STORES
from comparison.table import Table, print_head, print_row
from comparison.timing import Question, interleaved
from comparison.workspace import Workspace


def _as_defined_by(kind: type[Store], graph: Graph) -> Graph:
    return replace(graph, rounds_rank=kind.rounds_rank) if graph.percent else graph


def answers(workspace: Workspace) -> dict[Graph, Answer]:
    graphs = {_as_defined_by(kind, graph) for kind in STORES for graph in STAT_GRAPHS.values()}
    return expected_answers(workspace.folder, workspace.datasets.rich_tenth, graphs)


def _question(store: Store, graph: Graph, expected: dict[Graph, Answer]) -> Question:
    own = _as_defined_by(type(store), graph)
    return Question(store, own, expected[own])


def run(workspace: Workspace) -> None:
    dataset, expected = workspace.datasets.rich_tenth, answers(workspace)
    with workspace.all_kept(dataset) as stores:
        table = Table(f"Stats by host of {dataset}", workspace.stores)
        for work, graph in STAT_GRAPHS.items():
            questions = {type(store): _question(store, graph, expected) for store in stores}
            table.timed_row(work, interleaved(questions))
        table.row("disk for an event", bytes_an_event(stores, dataset), "bytes")
    print("\nThese are a tenth of the count graphs' events, since the peers read every one.")
    print_head("Percentiles", "System", "Its definition", "Checked to within")
    for kind in workspace.stores:
        print_row(kind.name, kind.percentile_method, f"{kind.percentile_error:.0%}")
