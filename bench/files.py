"""Benchmarks of import and export: uv run python bench/files.py

Needs Linux. docs/performance.md has the method and the current figures.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import events
import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import COMMAND, at_least, at_most, report

_ALL_DAYS = 1096
_FEW_ROWS, _MANY_ROWS = 1_000_000, 10_000_000


def measured(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and its peak MiB."""
    began = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def write(rows: int, days: int, file: str) -> None:
    values = np.random.default_rng(3).lognormal(3.5, 0.6, rows).round(1)
    table = events.steady(rows).append_column("value", pa.array(values))
    times, start = table["time"].cast(pa.int64()).to_numpy(), events.START * 10**6
    squeezed = start + (times - start) // (_ALL_DAYS // days)
    table = table.set_column(0, "time", pa.array(squeezed, table["time"].type))
    pa.csv.write_csv(table, file, pa.csv.WriteOptions(quoting_style="none"))


def imported(folder: Path, rows: int, days: int) -> tuple[float, float]:
    """The median seconds and MiB. The folder keeps the file, and the last store."""
    file, db, runs = folder / "events.csv", folder / "events.duckdb", []
    # In a process of its own, since a child's peak memory starts at its parent's.
    subprocess.run([sys.executable, __file__, str(rows), str(days), file], check=True)
    for _ in range(3):
        db.unlink(missing_ok=True)
        runs.append(measured("import", file, "--db", db))
    seconds, memory = map(statistics.median, zip(*runs, strict=True))
    speed = f"{seconds:.1f} s, or {rows / seconds:,.0f} rows/s; {memory:.0f} MiB"
    targets = [at_least(rows / seconds, 1_000_000, "rows/s")] if rows == _MANY_ROWS else []
    report(f"import {rows:,} rows of CSV over {days:,} days", speed, *targets)
    return seconds, memory


def main(folder: Path) -> None:
    imported(folder, _MANY_ROWS, 8)
    few, many = (imported(folder, rows, _ALL_DAYS) for rows in (_FEW_ROWS, _MANY_ROWS))
    times, memories = (large / small for small, large in zip(few, many, strict=True))
    report("from the one to the other, the time", f"{times:.1f} times", at_most(times, 11, "times"))
    report("and the memory", f"{memories:.2f} times", at_most(memories, 1.5, "times"))
    seconds, _ = measured("import", folder / "events.csv", "--dry-run")
    report("`--dry-run` of the larger", f"{seconds:.1f} s")
    for kind in ("parquet", "ndjson"):
        flags = ("-o", folder / f"out.{kind}", "--db", folder / "events.duckdb")
        report(f"export it as {kind}", "{:.1f} s; {:.0f} MiB".format(*measured("export", *flags)))


if __name__ == "__main__":
    if sys.argv[1:]:
        write(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
