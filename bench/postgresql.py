"""Benchmarks on PostgreSQL: uv run python bench/postgresql.py [ingest] [backfill] [graphs]

Starts a private server with its default settings. Needs Linux, wrk, PostgreSQL and its ODBC driver.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import events
import pyarrow as pa
import pyarrow.csv
import workloads
from harness import report, timed_command

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.servers import PostgreSql

_COPIED_ROWS = 600_000


def _timed_psql(url: str, statement: str) -> float:
    began = time.perf_counter()
    subprocess.run([PostgreSql.program("psql"), "-Xq", url, "-c", statement], check=True)
    return time.perf_counter() - began


def ingest(server: PostgreSql, folder: Path) -> None:
    with server.new_database() as database:
        workloads.ingest(folder, database.url)
    rows = "".join(f"{e['event']},{e['host']},{e['value']},{e['time']}\n" for e in workloads.BATCH)
    (folder / "rows.csv").write_text(rows * (_COPIED_ROWS // len(workloads.BATCH)))
    copy = f"\\copy TimedEvent (Event, Host, Value, DateTime) FROM '{folder / 'rows.csv'}' CSV"
    with server.new_database() as database:
        timed_command("migrate", "--db", database.url)
        seconds = statistics.median(_timed_psql(database.url, copy) for _ in range(3))
    report("COPY of the same rows into the same table", f"{_COPIED_ROWS / seconds:,.0f} rows/s")


def backfill(server: PostgreSql, folder: Path) -> None:
    table = events.load_study().select(["time", "host"])
    pa.csv.write_csv(table, folder / "tickets.csv")
    insert = "INSERT INTO TimedEvent (Event, Host, DateTime) SELECT 'Ticket', Host, DateTime"
    flags = ("--table", "Tickets", "--time-field", "DateTime", "--host-field", "Host")
    times: dict[str, list[float]] = {"a bare INSERT…SELECT": [], "backfill": []}
    for work in [*times] * 5:
        with server.new_database() as database:
            url = database.url
            timed_command("migrate", "--db", url)
            database.sql("CREATE TABLE Tickets (DateTime timestamp, Host varchar(16))")
            _timed_psql(url, f"\\copy Tickets FROM '{folder / 'tickets.csv'}' CSV HEADER")
            _timed_psql(url, "VACUUM ANALYZE Tickets")
            _timed_psql(url, "CHECKPOINT")
            if work == "backfill":
                seconds = timed_command("backfill", "--db", url, *flags, "--event", "Ticket")
            else:
                seconds = _timed_psql(url, f"{insert} FROM Tickets")
            times[work].append(seconds)
            assert database.sql("SELECT count(*) FROM TimedEvent") == [(len(table),)]
    for work, runs in times.items():
        report(f"{work} of {len(table):,} rows", f"{statistics.median(runs):.2f} s")


def graphs(server: PostgreSql, folder: Path) -> None:
    with server.new_database() as database:
        workloads.graphs(folder, database.url)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ingest, backfill, graphs)}
    with PostgreSql() as postgresql, tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](postgresql, Path(scratch))
