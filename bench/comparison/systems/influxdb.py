"""InfluxDB 1: line protocol in, InfluxQL out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from comparison.datasets import Dataset
from comparison.graph import ERROR_SHARE, Answer, Graph
from comparison.systems.base import (
    LOOPBACK,
    PATIENCE,
    HttpSystem,
    Store,
    bytes_in,
    free_port,
    output_of,
    wait_until,
)
from comparison.traffic import Event, line_protocol

_LINES_A_LOAD = 50_000
_SHARD_DURATION = "52w"  # its manual's advice for data that is kept for ever
_SETTINGS = {
    "REPORTING_DISABLED": "true",
    "REPORTING_ENABLED": "false",  # Debian's name for it
    "MONITOR_STORE_ENABLED": "false",
    "META_DIR": "meta",
    "DATA_DIR": "data",
    "DATA_WAL_DIR": "wal",
    "DATA_QUERY_LOG_ENABLED": "false",
    "DATA_CACHE_MAX_MEMORY_SIZE": str(4 * 2**30),
    "HTTP_LOG_ENABLED": "false",
    "COORDINATOR_WRITE_TIMEOUT": f"{PATIENCE}s",
}
_COMPACT_AT_ONCE = {
    "DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION": "1s",
    "DATA_COMPACT_FULL_WRITE_COLD_DURATION": "3s",
}


def _lines(rows: pa.Table) -> bytes:
    """A point needs a field, and a constant integer takes next to no room."""
    times = rows["time"].cast("int64").cast("string")
    fields = [" n=1i "]
    if "value" in rows.column_names:
        fields = [",status=", rows["status"], " value=", rows["value"].cast("string"), " "]
    pieces = ("events,event=", rows["event"], ",host=", rows["host"], *fields, times, "")
    return "\n".join(pc.binary_join_element_wise(*pieces).to_pylist()).encode()


def _series(reply: bytes, statement: int = 0) -> list[dict[str, Any]]:
    result = msgspec.msgpack.decode(reply)["results"][statement]
    assert "error" not in result, result
    return result.get("series", [])


def _by_host(graph: Graph, series: list[dict[str, Any]]) -> Answer:
    return {
        each["tags"]["host"]: graph.series(*zip(*each["values"], strict=True)) for each in series
    }


def _select(graph: Graph, measure: str, condition: str = "") -> str:
    return (
        f"SELECT {measure} FROM events WHERE time >= {graph.start}s AND time < {graph.end}s "
        f"{condition} GROUP BY time({graph.width}s), host fill(none)"
    )


class InfluxDb(HttpSystem, Store):
    key = "influxdb"
    name = "InfluxDB"
    durability = "yes"
    percentile_method = "`percentile`: a stored value, whose rank is rounded, and not rounded up"
    rounds_rank = True
    ready_path = "/ping"
    write_path = "/write?db=bench&precision=ms"

    @classmethod
    def version(cls) -> str:
        return output_of("influxd", "version").split()[1].removeprefix("v")

    @contextmanager
    def running(self, **more_settings: str) -> Iterator[None]:
        self.port = free_port()
        settings = _SETTINGS | more_settings
        settings["HTTP_BIND_ADDRESS"] = f"{LOOPBACK}:{self.port}"
        settings["BIND_ADDRESS"] = f"{LOOPBACK}:{free_port()}"
        environment = os.environ | {f"INFLUXDB_{name}": value for name, value in settings.items()}
        command = ["influxd", "run", "-config", os.devnull]
        with self._process(command, self._is_ready, env=environment):
            _series(self._query(f"CREATE DATABASE bench WITH SHARD DURATION {_SHARD_DURATION}")[1])
            yield

    def body(self, events: list[Event]) -> str:
        return line_protocol(events)

    def load(self, dataset: Dataset) -> None:
        with self.running(**_COMPACT_AT_ONCE):
            for part in dataset.parts():
                for first in range(0, len(part), _LINES_A_LOAD):
                    lines = _lines(part.slice(first, _LINES_A_LOAD))
                    self._request("/write", lines, db="bench", precision="u")
            wait_until(self._is_compacted)

    def _is_compacted(self) -> bool:
        shards = self.folder.glob("data/bench/autogen/*")
        try:
            is_logged = bytes_in(self.folder / "wal") > 0
        except FileNotFoundError:  # a log was removed meanwhile
            return False
        return not is_logged and all(len(list(shard.glob("*.tsm*"))) == 1 for shard in shards)

    def _query(self, text: str) -> tuple[float, bytes]:
        return self._request("/query", b"", "application/x-msgpack", db="bench", epoch="s", q=text)

    def ask(self, graph: Graph) -> tuple[float, bytes]:
        if graph.percent:
            return self._query(_select(graph, f"percentile(value, {graph.percent})"))
        if graph.stat == ERROR_SHARE:  # two counts in one request, which `read` divides
            conditions = ("", "AND status =~ /^5/")
            return self._query(";".join(_select(graph, "count(value)", c) for c in conditions))
        return self._query(_select(graph, "count(n)"))

    def read(self, graph: Graph, reply: bytes) -> Answer:
        answer = _by_host(graph, _series(reply))
        if graph.stat != ERROR_SHARE:
            return answer
        errors = _by_host(graph, _series(reply, 1))
        return {host: np.nan_to_num(errors.get(host, 0)) / own for host, own in answer.items()}

    def count_from(self, start: int) -> int:
        _, reply = self._query(f"SELECT count(value) FROM /.*/ WHERE time >= {start}s")
        return sum(each["values"][0][1] for each in _series(reply))

    def disk_bytes(self) -> int:
        # The series file is left out: it is 32 MiB of holes, however few series there are.
        return bytes_in(self.folder / "data" / "bench" / "autogen")
