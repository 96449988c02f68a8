"""How long our command and our service take to start."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from harness import timed_command

from comparison.systems.ours import Ours
from comparison.table import AtMost, Table
from comparison.workspace import Workspace

_RUNS = 5


def _seconds_until_ready(service: AbstractContextManager[object]) -> float:
    began = time.perf_counter()
    with service:
        return time.perf_counter() - began


def run(workspace: Workspace) -> None:
    store = workspace.loaded(Ours, workspace.datasets.plain)
    rows: dict[str, tuple[Callable[[], float], float]] = {
        "`timebuckets --help`": (lambda: timed_command("--help"), 0.3),
        "ready, on a new store": (lambda: _seconds_until_ready(workspace.empty(Ours)), 2),
        f"ready, on {workspace.datasets.plain}": (lambda: _seconds_until_ready(store.running()), 2),
    }
    table = Table("Start")
    for work, (measure, most) in rows.items():
        median = statistics.median(measure() for _ in range(_RUNS))
        table.row(work, {Ours: median}, "s", [AtMost(most)])
