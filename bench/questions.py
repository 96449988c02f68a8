"""Shares, distinct counts and single events: uv run python bench/questions.py [FOLDER [load]]

A folder keeps the 100 million events for the next run, and `load` only fills it, or brings it up
to this build. docs/performance.md has the method.
"""

import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import duckdb
import events
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import Service, at_most, report, serving, timed_command, wait_for_summaries

EVENTS = 100_000_000
USERS = 200_000
YEAR = {"from": "2024-01-01", "to": "2025-01-01"}
TENTH = {"from": "2024-01-01", "to": "2024-04-21"}  # just over 10 million events
SHARE = "share(tag.status>=500)"
PLAIN_DISTINCT = """
SELECT date_trunc('day', DateTime) AS Day, count(DISTINCT Tags['user']) FROM TimedEvent
WHERE DateTime >= '{from}' AND DateTime < '{to}' GROUP BY Day ORDER BY Day
""".format_map(TENTH)


def load(folder: Path) -> None:
    """Also works out the right answers, from the events as they are made."""
    random, users = np.random.default_rng(5), pa.array([f"u{n}" for n in range(USERS)])
    seen, failed, file = Counter(), Counter(), folder / "events.parquet"
    writer, newest = None, []
    for part in events.in_parts(EVENTS, is_rich=True):
        part = part.append_column("user", users.take(random.integers(0, USERS, len(part))))
        writer = writer or pq.ParquetWriter(file, part.schema)
        writer.write_table(part)
        part = part.filter(pc.equal(pc.year(part["time"]), 2024))
        errors = part.filter(pc.starts_with(part["status"], "5"))
        for counter, rows in ((seen, part), (failed, errors)):
            counts = rows["host"].value_counts().to_pylist()
            counter.update({each["values"]: each["counts"] for each in counts})
        newest = (newest + errors.filter(pc.field("host") == "fe7")["time"].to_pylist())[-100:]
    writer.close()
    tags = ["--tag-field", "status", "--tag-field", "user"]
    timed_command("import", file, "--db", folder / "events.duckdb", *tags)
    file.unlink()
    shares = {host: failed[host] / seen[host] for host in seen}
    right = {"shares": shares, "newest": [each.isoformat() for each in reversed(newest)]}
    (folder / "right.json").write_text(json.dumps(right))


def median_ms(work: Callable[[], object], runs: int = 7) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def shares(service: Service, right: dict[str, float]) -> None:
    query = YEAR | {"stat": SHARE}
    found = json.loads(service.get(query | {"every": "all"}))["series"]
    assert {each["labels"]["host"]: each["values"][0] for each in found} == right
    for more in ({"every": "1d"}, {}, {"format": "plotly"}, {"tz": "Europe/Berlin"}):
        took = service.median_ms(query | more)
        report(f"a year's `{SHARE}` by host, {more}", f"{took:.0f} ms", at_most(took, 100, "ms"))


def newest(service: Service, right: list[str]) -> None:
    query = {"from": "first", "host": "fe7", "where": "tag.status>=500"}
    items = json.loads(service.get(query, "/v1/events"))["items"]
    assert [datetime.fromisoformat(each["time"]) for each in items] == [
        *map(datetime.fromisoformat, right)
    ]
    for more in ({}, YEAR):
        took = median_ms(lambda more=more: service.get(query | more, "/v1/events"), 15)
        work = f"the 100 newest errors of one host, {more or 'of all time'}"
        report(work, f"{took:.0f} ms", at_most(took, 50, "ms"))


def several_stats(service: Service) -> None:
    month = {"from": "2024-05-01", "to": "2024-06-01", "every": "1d"}
    for span, stats in [
        (month, ["p50", "p95", "p99"]),
        (YEAR | {"every": "1d"}, ["count", "mean", "max"]),
        (YEAR | {"every": "1d"}, [SHARE, "count", "mean"]),
        (month, [SHARE, "p95", "distinct(tag.user)"]),
    ]:
        alone = [service.median_ms(span | {"stat": stat}, 5) for stat in stats]
        together = service.median_ms(span | {"stat": stats}, 5)
        each = ", ".join(f"{took:.0f}" for took in alone)
        target = at_most(together / statistics.mean(alone), 2, "times their mean")
        report(f"{', '.join(stats)} together", f"{together:.0f} ms; alone {each}", target)


def prepare(folder: Path) -> None:
    if not (folder / "right.json").exists():
        load(folder)
    with serving(folder / "events.duckdb") as service:
        wait_for_summaries(service.url)


def measure(folder: Path) -> None:
    right, db = json.loads((folder / "right.json").read_text()), folder / "events.duckdb"
    query = TENTH | {"every": "1d", "by": "none", "stat": "distinct(tag.user)"}
    with serving(db) as service:
        shares(service, right["shares"])
        newest(service, right["newest"])
        several_stats(service)
        count = service.count(TENTH | {"every": "all"})
        [ours] = json.loads(service.get(query))["series"]
        took = service.median_ms(query, 5)
        service.report_memory()
    with duckdb.connect(str(db), read_only=True, config={"memory_limit": "512MiB"}) as connection:
        assert [row[1] for row in connection.execute(PLAIN_DISTINCT).fetchall()] == ours["values"]
        plain = median_ms(lambda: connection.execute(PLAIN_DISTINCT).fetchall(), 5)
    figure = f"{took:,.0f} ms, {took / plain:.2f} times plain SQL"
    target = at_most(took / plain, 1.5, "times")
    report(f"`distinct(tag.user)` by day over {count:,} events", figure, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(sys.argv[1] if sys.argv[1:] else scratch)
        prepare(kept)
        if sys.argv[2:] != ["load"]:
            measure(kept)
