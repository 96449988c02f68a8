"""The least that a graph costs: queries that read next to nothing of a large store."""

from comparison.expected import expected_answers
from comparison.graph import COUNT_GRAPHS, DAY, HOUR, RAGGED_END, Answer, Graph
from comparison.systems.ours import Ours
from comparison.table import AtMost, Table
from comparison.timing import Drawing, Question, interleaved
from comparison.workspace import Workspace

_DAY = Graph(COUNT_GRAPHS["a week"].end, DAY, every=HOUR)
_QUARTER_HOUR = Graph(RAGGED_END, HOUR // 4)
_ROWS = {
    "a day by host and hour, in JSON": (Question, _DAY, [AtMost(4)]),
    "the same as a Plotly figure": (Drawing, _DAY, []),
    "15 minutes by host and second, in JSON": (Question, _QUARTER_HOUR, []),
    "those as a Plotly figure": (Drawing, _QUARTER_HOUR, []),
}


def answers(workspace: Workspace) -> dict[Graph, Answer]:
    return expected_answers(workspace.folder, workspace.datasets.plain, [_DAY, _QUARTER_HOUR])


def run(workspace: Workspace) -> None:
    dataset, expected = workspace.datasets.plain, answers(workspace)
    with workspace.kept(Ours, dataset) as store:
        timings = interleaved(
            {work: form(store, graph, expected[graph]) for work, (form, graph, _) in _ROWS.items()}
        )
    table = Table(f"The least that a count graph of {dataset} costs")
    for work, (_, _, targets) in _ROWS.items():
        table.timed_row(work, {Ours: timings[work]}, targets)
