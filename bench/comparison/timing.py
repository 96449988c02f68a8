"""Checked and timed queries, on quiet stores and under ingest."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from comparison.graph import Answer, Graph
from comparison.systems.base import Store
from comparison.traffic import Traffic

_MOST_RUNS = 21
_ENOUGH_SECONDS = 2
_SLOW_SECONDS = 2
_FEW_RUNS = 3
_RAMP_UP_SECONDS = 2

Key = TypeVar("Key")
Result = TypeVar("Result")


class Timing(NamedTuple):
    median_ms: float
    runs: int

    @property
    def remark(self) -> str:
        return f"{self.runs} run{'s' if self.runs > 1 else ''}" if self.runs < _FEW_RUNS else ""


class Question(NamedTuple):
    store: Store
    graph: Graph
    expected: Answer

    def seconds(self) -> float:
        return self.store.ask(self.graph)[0]

    def checked_seconds(self) -> float:
        seconds, reply = self.store.ask(self.graph)
        self.store.check(self.graph, reply, self.expected)
        return seconds


class Drawing(Question):
    """Ours as a Plotly figure, once the same query in JSON has been checked."""

    def seconds(self) -> float:
        return self.store.ask(self.graph, "plotly")[0]

    def checked_seconds(self) -> float:
        super().checked_seconds()
        return self.seconds()


def interleaved(
    questions: Mapping[Key, Question], most_runs: int = _MOST_RUNS
) -> dict[Key, Timing]:
    """A question's first run is checked and warms it up. It counts only if too slow to repeat."""
    firsts = {key: question.checked_seconds() for key, question in questions.items()}
    runs = {key: [first] if first > _SLOW_SECONDS else [] for key, first in firsts.items()}
    for _ in range(most_runs):
        for key, own in runs.items():
            if sum(own) < _ENOUGH_SECONDS:
                own.append(questions[key].seconds())
    return {key: Timing(statistics.median(own) * 1000, len(own)) for key, own in runs.items()}


def under_ingest(
    store: Store, traffic: Traffic, work: Callable[[], Result]
) -> tuple[Result, float]:
    """What the work returns, and the events a second that the store took meanwhile."""
    results = []

    def after_ramp_up() -> None:
        time.sleep(_RAMP_UP_SECONDS)
        results.append(work())

    sent = store.ingest(replace(traffic, meanwhile=after_ramp_up))
    return results[0], sent.events_per_second
