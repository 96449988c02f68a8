"""A small store's import and queries: uv run python bench/embedded.py

Needs Linux. docs/performance.md has the method and the current figures.
"""

import statistics
import tempfile
from pathlib import Path

import events
import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import at_most, report, serving, timed_command


def study(folder: Path) -> None:
    table, file = events.load_study(), folder / "study.csv"
    pa.csv.write_csv(table, file)
    minutes = table["time"].cast("int64").to_numpy() // 60_000_000
    busy = len(set(zip(minutes, table["host"].to_pylist(), strict=True)))
    runs = [timed_command("import", file, "--db", folder / f"study{n}.duckdb") for n in range(5)]
    work = f"import {len(table):,} events in {busy:,} busy host-minutes, from CSV"
    seconds = statistics.median(runs)
    report(work, f"{seconds:.2f} s", at_most(seconds, 3, "s"))
    everything = {"from": "first", "to": "last"}
    six_days = {"from": "2024-03-04", "to": "2024-03-10"}
    first, last = table["time"].to_numpy().searchsorted(np.array([*six_days.values()], "M8[us]"))
    in_six_days = last - first
    with serving(folder / "study0.duckdb") as service:
        for work, query in {
            "per host and year": everything | {"every": "1y"},
            "per host and weekday": everything | {"every": "weekday"},
            "per host and minute over 6 days": six_days | {"every": "1m"},
            "per host and minute over 3 years": everything | {"every": "1m", "fill": "none"},
        }.items():
            assert service.count(query) == (len(table) if query["from"] == "first" else in_six_days)
            took = service.median_ms(query)
            report(work, f"{took:.1f} ms", at_most(took, 300 if "fill" in query else 20, "ms"))
        service.report_memory()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        study(Path(scratch))
