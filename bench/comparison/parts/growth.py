"""How our time for wide buckets grows with ten times the events."""

from comparison.datasets import Dataset
from comparison.expected import expected_answers
from comparison.graph import COUNT_GRAPHS, DAY, RAGGED_END, Answer, Graph
from comparison.systems.ours import Ours
from comparison.table import AtMost, Table, number
from comparison.timing import Question, interleaved
from comparison.workspace import Workspace

_GRAPHS = (
    COUNT_GRAPHS["3 years"],
    Graph(RAGGED_END, 365 * DAY, every=DAY),
    Graph(RAGGED_END, 1090 * DAY, "Europe/Berlin", every=DAY),
    Graph(RAGGED_END, 1090 * DAY, "Asia/Kolkata", every=DAY),
)


def answers(workspace: Workspace) -> dict[Dataset, dict[Graph, Answer]]:
    datasets = (workspace.datasets.tenth, workspace.datasets.plain)
    return {each: expected_answers(workspace.folder, each, _GRAPHS) for each in datasets}


def run(workspace: Workspace) -> None:
    expected = answers(workspace)
    smaller, larger = expected
    with workspace.kept(Ours, smaller) as small, workspace.kept(Ours, larger) as large:
        table, stores = Table(f"From {smaller} to {larger}"), {smaller: small, larger: large}
        for graph in _GRAPHS:
            timings = interleaved(
                {each: Question(stores[each], graph, expected[each][graph]) for each in stores}
            )
            before, after = timings[smaller].median_ms, timings[larger].median_ms
            table.row(
                f"{graph}, every {graph.width // DAY}d",
                {Ours: after / before},
                "times",
                [AtMost(1.5)],
                {Ours: f"from {number(before)} to {number(after)} ms"},
            )
