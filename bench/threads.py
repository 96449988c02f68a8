"""What each thread of the service spends on an event, and the rate that more cores could reach:
uv run python bench/threads.py

Needs Linux, wrk and a C compiler, and takes about 45 seconds.

The ceiling is a calculation. The event loop, the parser, the writer and the mover are one thread
each, and one thread at a time holds Python's lock, so the costliest of those five sets the most
that any number of cores can do. It leaves out the time that handing the lock over takes, and the
writer's wait for the disk, since commits grow to fill that.
"""

import json
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from comparison.graph import HOUR
from comparison.systems.ours import Ours, OursWithLineProtocol, OursWithUnixTimes
from comparison.traffic import THREE_TAGS, Throughput, Traffic, post
from harness import Service

_SECONDS = 5
_WARMING_SECONDS = 1
_HERE = Path(__file__).parent
_BATCHES = Traffic(1000, 32, _SECONDS)
_WORKLOADS = {
    "NDJSON": (Ours, _BATCHES),
    "Unix times": (OursWithUnixTimes, _BATCHES),
    "three tags": (Ours, Traffic(1000, 32, _SECONDS, tags=THREE_TAGS)),
    "line protocol": (OursWithLineProtocol, _BATCHES),
    "one event a request": (Ours, Traffic(1, 256, _SECONDS)),
}
_SINGLE_THREADS = {
    "MainThread": "the event loop",
    "parse_0": "the parser",
    "duckdb-write_0": "the writer",
    "duckdb-move_0": "the mover",
}
_UPKEEP, _POOL, _OTHERS = "the summaries' thread", "DuckDB's own threads", "other threads"
_ROLES = _SINGLE_THREADS | {"duckdb-upkeep_0": _UPKEEP, "native": _POOL}
_LOCK = "holding the lock, on any thread"


def _counts(process: subprocess.Popen[str]) -> Counter[str]:
    assert process.stdout
    process.send_signal(signal.SIGUSR1)
    return Counter(json.loads(process.stdout.readline()))


def _run(kind: type[Ours], traffic: Traffic, sampler: Path) -> tuple[Throughput, Counter[str]]:
    """The traffic, and what the service counted during it. Fails unless all of it is stored."""
    command = [sys.executable, _HERE / "sampled_service.py", sampler, "serve"]
    command += ["--listen", "127.0.0.1:0", "--db", "events.duckdb", "--log-level", "warning"]
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen(command, cwd=name, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            service, folder = Service(process), Path(name)
            bodies = list(map(kind(folder).body, traffic.requests()))
            request = (service.url + kind.write_path, bodies, kind.time_format)
            earlier = replace(traffic, seconds=_WARMING_SECONDS, start=traffic.start - HOUR)
            warming, before = post(*request, earlier, folder), _counts(process)
            sent, after = post(*request, traffic, folder), _counts(process)
            stored = service.count({"from": "first", "to": "last", "every": "all", "by": "none"})
        finally:
            process.kill()
    assert stored >= warming.acknowledged_events + sent.acknowledged_events, (stored, sent)
    return sent, after - before


def _microseconds_by_role(counts: Counter[str], events: int) -> dict[str, float]:
    share_with_lock = counts.pop("samples_with_lock") / counts.pop("samples")
    costs = dict.fromkeys([*_ROLES.values(), _OTHERS], 0.0)
    for thread, nanoseconds in counts.items():
        costs[_ROLES.get(thread, _OTHERS)] += nanoseconds / 1e3 / events
    return costs | {_LOCK: share_with_lock * sum(costs.values())}


def _column(rate: float, costs: dict[str, float]) -> dict[str, str]:
    total = sum(costs.values()) - costs[_LOCK]
    limit = max([*_SINGLE_THREADS.values(), _LOCK], key=costs.__getitem__)
    return {
        "events/s here": f"{rate:,.0f}",
        "µs of CPU for an event": f"{total:.2f}",
        **{role: f"{cost:.2f} ({cost / total:.0%})" for role, cost in costs.items()},
        "the limit": limit.partition(",")[0],
        "the ceiling, 1 / that cost: events/s": f"{1e6 / costs[limit]:,.0f}",
        "the cores that it would fill": f"{total / costs[limit]:.1f}",
    }


def main() -> None:
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        sampler = Path(folder, "lock_sampler.so")
        build = ["cc", "-shared", "-fPIC", "-o", sampler, _HERE / "lock_sampler.c"]
        subprocess.run(build, check=True)
        for kind, traffic in _WORKLOADS.values():
            sent, counts = _run(kind, traffic, sampler)
            costs = _microseconds_by_role(counts, sent.acknowledged_events)
            columns.append(_column(sent.events_per_second, costs))
    print(f"| | {' | '.join(_WORKLOADS)} |\n|{'---|' * (len(columns) + 1)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
