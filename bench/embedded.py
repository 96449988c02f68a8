"""A small store's import and queries: uv run python bench/embedded.py

Needs Linux. docs/performance.md has the method and the current figures.
"""

import statistics
import tempfile
from pathlib import Path

import events
import pyarrow as pa
import pyarrow.csv
from harness import report, serving, timed_command


def study(folder: Path) -> None:
    table, file = events.load_study(), folder / "study.csv"
    pa.csv.write_csv(table, file)
    minutes = table["time"].cast("int64").to_numpy() // 60_000_000
    busy = len(set(zip(minutes, table["host"].to_pylist(), strict=True)))
    runs = [timed_command("import", file, "--db", folder / f"study{n}.duckdb") for n in range(5)]
    work = f"import {len(table):,} events in {busy:,} busy host-minutes, from CSV"
    report(work, f"{statistics.median(runs):.2f} s")
    everything = {"from": "first", "to": "last"}
    six_days = {"from": "2024-03-04", "to": "2024-03-10"}
    with serving(folder / "study0.duckdb") as service:
        for work, query in {
            "per host and year": everything | {"every": "1y"},
            "per host and weekday": everything | {"every": "weekday"},
            "per host and minute over 6 days": six_days | {"every": "1m"},
            "per host and minute over 3 years": everything | {"every": "1m", "fill": "none"},
        }.items():
            assert query["from"] != "first" or service.count(query) == len(table)
            report(work, f"{service.median_ms(query):.1f} ms")
        service.report_memory()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        study(Path(scratch))
