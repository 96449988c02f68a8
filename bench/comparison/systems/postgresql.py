"""PostgreSQL with a plain indexed table: COPY and INSERT in, date_bin out."""

import io
import os
import re
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import events
import numpy as np
import pandas as pd
import pyarrow.csv

from comparison.datasets import Dataset
from comparison.graph import COUNT_GRAPHS, ERROR_SHARE, STAT_GRAPHS, Answer, Graph
from comparison.systems.base import LOOPBACK, Store, free_port, output_of
from comparison.traffic import Throughput, Traffic, generate

_USER = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
_CORES = os.cpu_count() or 1
# Each connection is a process: more are no faster, and would starve a query of the cores.
_POOL = 32
_POOL_BESIDE_QUERIES = 4
_SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "timezone": "UTC",
    "shared_buffers": "2GB",
    "work_mem": "256MB",
    "maintenance_work_mem": "1GB",
    "effective_cache_size": "12GB",
    "random_page_cost": 1.1,
    "max_parallel_workers_per_gather": _CORES,
    "max_wal_size": "4GB",
    "wal_level": "minimal",
    "max_wal_senders": 0,
}
# pgbench cannot vary what it copies, so the server's clock gives ingested events their times.
_TABLE = """CREATE TABLE events (
    time timestamptz NOT NULL DEFAULT clock_timestamp(), value float8, host text, event text,
    status smallint)"""
_INDEX = "CREATE INDEX ON events (time)"
_INSERT = f"""\\set host random(1, {Dataset.series // len(events.KINDS)})
\\set kind random(1, {len(events.KINDS)})
INSERT INTO events (host, event, value) VALUES ('fe' || :host, (ARRAY{events.KINDS})[:kind], 54.6)
"""


def _program(name: str) -> str:
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(installed[-1]) if installed else name


def _bucket(graph: Graph) -> str:
    return f"date_bin('{graph.width} seconds', time, TIMESTAMPTZ 'epoch')"


def _measure(graph: Graph) -> str:
    if graph.percent:
        return f"percentile_disc({graph.percent / 100}) WITHIN GROUP (ORDER BY value)"
    if graph.stat == ERROR_SHARE:
        return "count(*) FILTER (WHERE status >= 500) / count(*)::float8"
    return "count(*)"


class PostgreSql(Store):
    key = "postgresql"
    name = "PostgreSQL"
    durability = "yes"
    percentile_method = "`percentile_disc`: the nearest rank"

    @classmethod
    def version(cls) -> str:
        return output_of(_program("postgres"), "--version").split()[2]

    @property
    def _url(self) -> str:
        password = (self.folder / "password").read_text()
        return f"postgresql://admin:{password}@{LOOPBACK}:{self.port}/postgres?sslmode=disable"

    def _psql(self, *statements: str) -> list[str]:
        commands = [f"--command={statement}" for statement in statements]
        return [_program("psql"), "-Xqt", "--csv", "-vON_ERROR_STOP=1", *commands, self._url]

    def _sql(self, *statements: str) -> bytes:
        return subprocess.check_output(self._psql(*statements))

    def _create_cluster(self) -> None:
        (self.folder / "password").write_text(secrets.token_hex())
        if _USER:
            shutil.chown(self.folder, _USER)
        login = ["-U", "admin", "-A", "md5", "--pwfile", "password"]
        command = [_program("initdb"), "-D", "data", "--locale=C", "--no-sync", *login]
        subprocess.run(command, cwd=self.folder, user=_USER, check=True, stdout=subprocess.DEVNULL)

    def _is_ready(self) -> bool:
        return subprocess.run(self._psql("SELECT"), capture_output=True).returncode == 0

    @contextmanager
    def _serving(self) -> Iterator[None]:
        self.port = free_port()
        flags = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        command = [_program("postgres"), "-D", "data", "-p", self.port, *flags]
        with self._process(command, self._is_ready, user=_USER):
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        is_new = not (self.folder / "data").exists()
        if is_new:
            self._create_cluster()
        with self._serving():
            if is_new:
                self._sql(_TABLE, _INDEX)
            yield

    def load(self, dataset: Dataset) -> None:
        columns = "time, host, event, value, status" if dataset.is_rich else "time, host, event"
        copy = f"COPY events ({columns}) FROM STDIN (FORMAT csv, FREEZE)"
        graphs = STAT_GRAPHS if dataset.is_rich else COUNT_GRAPHS
        buckets = {graph.width: _bucket(graph) for graph in graphs.values()}
        # Without these the planner expects a group for each row, and neither hashes nor shares out.
        statistics = [
            f"CREATE STATISTICS by{width} (ndistinct) ON ({bucket}), host FROM events"
            for width, bucket in buckets.items()
        ]
        self._create_cluster()
        with self._serving():
            command = self._psql("BEGIN", _TABLE, copy, "COMMIT")
            with subprocess.Popen(command, stdin=subprocess.PIPE) as psql:
                headless = pyarrow.csv.WriteOptions(include_header=False)
                for part in dataset.parts():
                    pyarrow.csv.write_csv(part, psql.stdin, headless)
            assert psql.returncode == 0
            self._sql(_INDEX, *statistics, "VACUUM ANALYZE events")

    def send(self, traffic: Traffic) -> Throughput:
        script = _INSERT
        if traffic.events_a_request > 1:
            rows = self.folder / "rows"
            batch = traffic.requests()[0]
            rows.write_text("".join(f"{each.host}\t{each.event}\t{each.value}\n" for each in batch))
            script = f"COPY events (host, event, value) FROM '{rows}'"
        pool = _POOL_BESIDE_QUERIES if traffic.meanwhile else _POOL
        connections = min(traffic.connections, pool)
        (self.folder / "script.sql").write_text(script)
        load = ["-c", connections, "-T", traffic.seconds, "-M", "prepared", "-f", "script.sql"]
        command = [_program("pgbench"), "--no-vacuum", "--log", *load, self._url]
        summary = generate(command, traffic, self.folder, signal.SIGALRM)
        [log] = self.folder.glob("pgbench_log.*")
        microseconds = np.loadtxt(log, usecols=2)
        log.unlink()
        [commits_per_second] = re.findall(r"tps = (\S+)", summary)
        return Throughput(
            len(microseconds) * traffic.events_a_request,
            float(commits_per_second) * traffic.events_a_request,
            float(np.median(microseconds)) / 1000,
        )

    def ask(self, graph: Graph) -> tuple[float, bytes]:
        """psql's timer covers the request and its answer, but not connecting or printing."""
        query = (
            f"SELECT host, {_bucket(graph)}, {_measure(graph)} FROM events "
            f"WHERE time >= to_timestamp({graph.start}) AND time < to_timestamp({graph.end}) "
            "GROUP BY 1, 2"
        )
        # Planning it first fills the new session's catalog caches.
        output = self._sql(f"PREPARE warm AS {query}", "\\timing on", query)
        rows, _, timing = output.rpartition(b"Time: ")
        return float(timing.split()[0]) / 1000, rows

    def read(self, graph: Graph, reply: bytes) -> Answer:
        rows = pd.read_csv(io.BytesIO(reply), names=["host", "start", "value"])
        rows["start"] = pd.to_datetime(rows["start"]).dt.as_unit("s").astype("int64")
        return {
            str(host): graph.series(own["start"], own["value"])
            for host, own in rows.groupby("host")
        }

    def count_from(self, start: int) -> int:
        return int(self._sql(f"SELECT count(*) FROM events WHERE time >= to_timestamp({start})"))

    def disk_bytes(self) -> int:
        return int(self._sql("SELECT pg_total_relation_size('events')"))
