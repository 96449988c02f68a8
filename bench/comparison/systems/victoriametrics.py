"""VictoriaMetrics: JSON lines in, MetricsQL out."""

import json
import re
from collections import defaultdict
from contextlib import AbstractContextManager

import msgspec
import numpy as np
import pyarrow as pa

from comparison.datasets import Dataset
from comparison.graph import Answer, Graph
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
from comparison.traffic import INGEST_LENGTH, SECOND_MARK, Event, Traffic

_FLAGS = (
    "-storageDataPath=storage",
    "-retentionPeriod=100y",
    "-search.disableCache",
    f"-search.maxQueryDuration={PATIENCE}s",
    "-search.noStaleMarkers",
    "-loggerLevel=ERROR",
)


def _line(host: str, event: str, values: str, milliseconds: str) -> str:
    metric = f'{{"__name__":"events","event":"{event}","host":"{host}"}}'
    return f'{{"metric":{metric},"values":[{values}],"timestamps":[{milliseconds}]}}\n'


def _lines(part: pa.Table) -> bytes:
    """Cutting times to milliseconds moves none to another bucket, and repeats are all kept."""
    part = part.append_column("ms", [part["time"].cast("int64").to_numpy() // 1000])
    series = part.group_by(["host", "event"], use_threads=False).aggregate([("ms", "list")])
    return "".join(
        _line(host, event, ",".join("1" * len(times)), ",".join(map(str, times)))
        for host, event, times in zip(*series.to_pydict().values(), strict=True)
    ).encode()


class VictoriaMetrics(HttpSystem, Store):
    key = "victoriametrics"
    name = "VictoriaMetrics"
    durability = "no: it answers before it writes"
    seconds_until_visible = 30
    ready_path = "/health"
    write_path = "/api/v1/import"

    @classmethod
    def version(cls) -> str:
        # Debian's build does not know its own version.
        return output_of("victoria-metrics", "-version") or output_of(
            "dpkg-query", "-W", "-f=${source:Upstream-Version}", "victoria-metrics"
        )

    def running(self) -> AbstractContextManager[object]:
        self.port = free_port()
        command = ["victoria-metrics", f"-httpListenAddr={LOOPBACK}:{self.port}", *_FLAGS]
        return self._process(command, self._is_ready)

    def body(self, events: list[Event], traffic: Traffic) -> str:
        series = defaultdict(list)
        for each in events:
            series[each.host, each.event].append((str(each.value), SECOND_MARK + each.millisecond))
        return "".join(
            _line(*names, *map(",".join, zip(*samples, strict=True)))
            for names, samples in series.items()
        )

    def load(self, dataset: Dataset) -> None:
        with self.running():
            for part in dataset.parts():
                self._request(self.write_path, _lines(part))
        with self.running():  # stopping has put everything on disk
            self._request("/internal/force_merge")
            wait_until(self._is_merged)

    def _is_merged(self) -> bool:
        metrics = self._request("/metrics")[1].decode()
        merges = re.findall(r"^vm_active_(?:force_)?merges\S* (\d+)", metrics, re.M)
        return set(merges) == {"0"}

    def ask(self, graph: Graph) -> tuple[float, bytes]:
        # Its windows hold their end and not their start; the offset turns that around.
        query = f"sum by (host) (count_over_time(events[{graph.width}s] offset 1ms))"
        steps = {"start": graph.start + graph.width, "end": graph.end, "step": graph.width}
        return self._request("/api/v1/query_range", query=query, nocache=1, **steps)

    def read(self, graph: Graph, reply: bytes) -> Answer:
        answer = {}
        for each in msgspec.json.decode(reply)["data"]["result"]:
            ends, counts = zip(*each["values"], strict=True)
            answer[each["metric"]["host"]] = graph.series(np.array(ends) - graph.width, counts)
        return answer

    def count_from(self, start: int) -> int:
        self._request("/internal/force_flush")
        query = f"sum(count_over_time(events[{INGEST_LENGTH}s] offset 1ms))"
        _, reply = self._request("/api/v1/query", query=query, time=start + INGEST_LENGTH)
        return sum(int(each["value"][1]) for each in json.loads(reply)["data"]["result"])

    def disk_bytes(self) -> int:
        return sum(bytes_in(self.folder / "storage" / name) for name in ("data", "indexdb"))
