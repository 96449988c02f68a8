"""How often explain is right, and how fast: uv run python bench/causes.py CASES SEED | speed

docs/performance.md has the method and the current figures.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from harness import at_least, at_most, report, serving, wait_for_summaries
from planted import HOUR, STATS, Planted, World, as_table

from timebuckets.backend.locating import opened
from timebuckets.core.events import Batch
from timebuckets.settings import load_settings
from timebuckets.sql.store import catch_up

EVENTS = 200_000  # in a span
START = 1_700_000_000_000_000 // HOUR * HOUR
SELECTED = {"from": str((START + HOUR) // 1000), "to": str((START + 2 * HOUR) // 1000)}
WITHOUT_CAUSE = ("unchanged", "evenly grown", "unchanged, in bursts")

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    kind: str
    stat: str
    planted: list[Planted]
    spans: tuple[Columns, Columns]


def _cause(world: World, stat: str, fields: int) -> Planted:
    return Planted(world.slice(fields), world.random.uniform(1.5, 5), is_traffic=stat == "count")


def _shift_of_traffic(world: World, stat: str, baseline: Columns) -> Planted:
    """Towards a slice that was always at least half as bad again as the whole."""
    outcome = baseline["failed" if stat.startswith("share") else "value"]
    for attempt in range(200):
        cause = _cause(world, "count", attempt % 3 + 1)
        if outcome[cause.holds(baseline)].mean() > 1.5 * outcome.mean():
            break
    return cause


def cases(count: int, seed: int) -> Iterator[Case]:
    """For each stat: three with one cause, three with two, two of traffic, three with none."""
    for number in range(count):
        world, stat = World(np.random.default_rng([seed, number])), STATS[number % len(STATS)]
        turn, planted = number // len(STATS) % 11, list[Planted]()
        is_bursty = turn == 10
        baseline = world.span(START, EVENTS, [], stat, bursts=is_bursty)
        if turn < 6:
            kind = "one cause" if turn < 3 else "two causes"
            planted = [_cause(world, stat, (turn + n) % 3 + 1) for n in range(turn // 3 + 1)]
        elif turn == 6:
            kind, planted = "a shift of traffic", [_shift_of_traffic(world, stat, baseline)]
        elif turn == 7:
            kind, cause = "a cause with retries", _cause(world, stat, number % 3 + 1)
            planted = [cause, Planted(cause.conditions, 2, is_traffic=True)]
        else:
            kind = WITHOUT_CAUSE[turn - 8]
        factor = world.random.uniform(1.2, 2) if kind == "evenly grown" else 1
        everything = [Planted({}, factor, is_traffic=False)] * (factor > 1 and stat != "count")
        grown = int(EVENTS * factor)
        selected = world.span(START + HOUR, grown, planted + everything, stat, bursts=is_bursty)
        yield Case(kind, stat, planted, (baseline, selected))


def is_right(case: Case, causes: list[dict]) -> bool:
    if not case.planted:
        return not causes
    return bool(causes) and set(causes[0]["where"]) in [each.where for each in case.planted]


async def _store(db: str, spans: Iterable[Columns], *, request_ids: bool = False) -> None:
    async with opened(load_settings(db=db), "write") as backend:
        for columns in spans:
            for part in as_table(columns, request_ids=request_ids).to_batches(100_000):
                await backend.store.append(Batch.from_table(pa.table(part)))
        await catch_up(backend.store)


async def _explain(case: Case) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        await _store(db := f"{folder}/events.duckdb", case.spans)
        async with opened(load_settings(db=db), "read") as backend:
            answer = await backend.explain([*SELECTED.items(), ("stat", case.stat)])
    return json.loads(answer)["causes"]


async def accuracy(count: int, seed: int) -> None:
    tried, right = Counter(), Counter()
    for case in cases(count, seed):
        causes = await _explain(case)
        for key in ((case.kind, case.stat), ("any cause" if case.planted else "no cause", "all")):
            tried[key] += 1
            right[key] += is_right(case, causes)
        if not is_right(case, causes):
            print(case.kind, case.stat, case.planted, causes[:2], file=sys.stderr)
    for key in sorted(tried):
        report(", ".join(key), f"{right[key]} of {tried[key]} right")
    found, spurious = right["any cause", "all"], tried["no cause", "all"] - right["no cause", "all"]
    percent = 100 * found / tried["any cause", "all"]
    report("causes found", f"{percent:.0f}%", at_least(percent, 90, "in 100"))
    if without_cause := tried["no cause", "all"]:
        percent = 100 * spurious / without_cause
        report("causes where there is none", f"{percent:.0f}%", at_most(percent, 5, "in 100"))


def speed(millions: int, *, request_ids: bool = False) -> None:
    """The same slice has twice the traffic, and takes three times as long."""
    world = World(np.random.default_rng(0))
    where = {"tag.region": 1, "tag.route": 1}
    changes = [Planted(where, 2, is_traffic=True), Planted(where, 3, is_traffic=False)]
    spans = (
        world.span(START + hour * HOUR, 10**6, changes * hour, "mean")
        for hour in (0, 1)
        for _ in range(millions)
    )
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_store(db := f"{folder}/events.duckdb", spans, request_ids=request_ids))
        with serving(db) as service:
            wait_for_summaries(service.url)
            work = f"two spans of {millions} million events" + ", with request ids" * request_ids
            for stat in STATS:
                times = []
                for _ in range(3):
                    began = time.perf_counter()
                    answer = json.loads(service.get(SELECTED | {"stat": stat}, "/v1/explain"))
                    times.append(time.perf_counter() - began)
                causes = [set(each["where"]) for each in answer["causes"]]
                assert causes[:1] == [changes[0].where] or stat.startswith("share"), answer
                seconds = statistics.median(times)
                report(f"{work}: `{stat}`", f"{seconds:.2f} s", at_most(seconds, millions, "s"))
            service.report_memory()


if __name__ == "__main__":
    if sys.argv[1:2] == ["speed"]:
        speed(1)
        speed(1, request_ids=True)
        speed(10)
    else:
        asyncio.run(accuracy(int(sys.argv[1]), int(sys.argv[2])))
