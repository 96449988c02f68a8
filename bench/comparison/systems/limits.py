"""The two halves of our ingest, each alone: no service built on them can be faster."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from comparison.datasets import MILLION
from comparison.systems.base import System, free_port
from comparison.systems.ours import PostsNdjson
from comparison.traffic import Throughput, Traffic


class BareHandler(PostsNdjson):
    key = "bare"
    name = "Bare handler"
    durability = "no: it drops the body"

    @classmethod
    def version(cls) -> str:
        return f"aiohttp {version('aiohttp')}, uvloop {version('uvloop')}"

    def running(self) -> AbstractContextManager[object]:
        self.port = free_port()
        script = Path(__file__).with_name("bare_server.py")
        return self._process([sys.executable, script, self.port], self._is_ready)

    def count_from(self, start: int) -> int:
        return 0

    def ingest(self, traffic: Traffic) -> Throughput:
        return self.send(traffic)


class ArrowAppends(System):
    """Each commit holds one request from every connection, as a perfect group commit would."""

    key = "duckdb"
    name = "DuckDB from Arrow"
    durability = "yes"

    @classmethod
    def version(cls) -> str:
        return version("duckdb")

    @contextmanager
    def running(self) -> Iterator[None]:
        with duckdb.connect(self.folder / "appends.duckdb") as self._database:
            self._database.execute(
                "CREATE TABLE events (host VARCHAR, event VARCHAR, value DOUBLE, time TIMESTAMP)"
            )
            yield

    def send(self, traffic: Traffic) -> Throughput:
        size = traffic.events_a_request * traffic.connections
        second = [each._asdict() for request in traffic.requests() for each in request]
        rows = pa.table(
            {name: [each[name] for each in second] for name in ("host", "event", "value")}
        )
        rows = rows.take(np.arange(size) % len(rows))
        commits: list[float] = []
        deadline = time.perf_counter() + traffic.seconds
        while time.perf_counter() < deadline:
            times = traffic.start * MILLION + (len(commits) * size + np.arange(size)) * 1000
            batch = rows.append_column("time", pa.array(times, pa.timestamp("us")))
            began = time.perf_counter()
            self._database.from_arrow(batch).insert_into("events")
            commits.append(time.perf_counter() - began)
        appended = len(commits) * size
        return Throughput(appended, appended / sum(commits), statistics.median(commits) * 1000)

    def count_from(self, start: int) -> int:
        query = "SELECT count(*) FROM events WHERE epoch(time) >= ?"
        [(count,)] = self._database.execute(query, [start]).fetchall()
        return count
