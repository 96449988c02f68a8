"""Full load for ten minutes: uv run python bench/soak.py [MINUTES]

Needs Linux and wrk, and at least 3 minutes. docs/performance.md has the method and the figures.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import workloads
from harness import at_least, report, serving

# With no time of their own they get the present, and so fill the recent tiers too.
BATCH = [{name: each[name] for name in ("event", "host", "value")} for each in workloads.BATCH]
GRAPH = {"from": "now-1h", "format": "plotly"}


def soak(folder: Path, minutes: int) -> None:
    with (
        serving(folder / "soak.duckdb", memory_cap=2 * 2**30) as service,
        ThreadPoolExecutor(1) as thread,
    ):
        load = thread.submit(service.requests_per_second, folder, BATCH, 32, 60 * minutes + 3)
        viewer, rates = service.another_client(), []
        time.sleep(1)
        for minute in range(1, minutes + 1):
            began, before = time.monotonic(), viewer.metric("timebuckets_events_accepted_total")
            graphs = []
            while time.monotonic() < began + 59.9:
                graphs.append(viewer.median_ms(GRAPH, 1))
                time.sleep(max(0, min(1, began + 60 - time.monotonic())))
            events = viewer.metric("timebuckets_events_accepted_total") - before
            rates.append(events / (time.monotonic() - began))
            memory = viewer.metric("process_resident_memory_bytes") / 2**20
            graph = statistics.median(graphs)
            report(
                f"minute {minute}",
                f"{rates[-1]:,.0f} events/s; {memory:.0f} MiB; a graph in {graph:.0f} ms",
            )
        load.result()
        kept = rates[-1] / rates[1]
        report(
            "the last minute against the second", f"{kept - 1:+.1%}", at_least(kept, 0.9, "times")
        )
        service.report_memory()
        # A shared machine's own speed drifts, which taking turns cancels out.
        with serving(folder / "new.duckdb") as new:
            turns = [
                [each.requests_per_second(folder, BATCH, 32, 5) for each in (service, new)]
                for _ in range(3)
            ]
        ratio = statistics.median(old / fresh for old, fresh in turns)
        report("this store against a new one, in 3 turns of 5 s", f"{ratio - 1:+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10)
