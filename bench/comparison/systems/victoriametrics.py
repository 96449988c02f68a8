"""VictoriaMetrics: JSON lines in, MetricsQL out."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager

import msgspec
import numpy as np
import pyarrow as pa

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
from comparison.traffic import INGEST_LENGTH, SECOND_MARK, Event

_FLAGS = (
    "-storageDataPath=storage",
    "-retentionPeriod=100y",
    "-search.disableCache",
    f"-search.maxQueryDuration={PATIENCE}s",
    "-search.noStaleMarkers",
    "-loggerLevel=ERROR",
)


def _line(labels: dict[str, str], values: Iterable[object], milliseconds: Iterable[object]) -> str:
    metric = json.dumps({"__name__": "events"} | labels, separators=(",", ":"))
    values, milliseconds = (",".join(map(str, each)) for each in (values, milliseconds))
    return f'{{"metric":{metric},"values":[{values}],"timestamps":[{milliseconds}]}}\n'


def _lines(part: pa.Table) -> bytes:
    """Cutting times to milliseconds moves none to another bucket, and repeats are all kept."""
    labels = [name for name in ("event", "host", "status") if name in part.column_names]
    part = part.append_column("ms", [part["time"].cast("int64").to_numpy() // 1000])
    if "value" not in part.column_names:
        part = part.append_column("value", pa.repeat(1, len(part)))
    series = part.group_by(labels, use_threads=False).aggregate([("value", "list"), ("ms", "list")])
    return "".join(
        _line({name: each[name] for name in labels}, each["value_list"], each["ms_list"])
        for each in series.to_pylist()
    ).encode()


def _expression(graph: Graph) -> str:
    # Its windows hold their end and not their start; the offset turns that around.
    window = f"[{graph.width}s] offset 1ms"
    count = f"sum by (host) (count_over_time(events{window}))"
    if graph.percent:
        # quantile_over_time is for one series, and a host has one for each event and status.
        bins = f"sum by (host, vmrange) (histogram_over_time(events{window}))"
        return f"histogram_quantile({graph.percent / 100}, {bins})"
    if graph.stat == ERROR_SHARE:
        errors = f'sum by (host) (count_over_time(events{{status=~"5.."}}{window}))'
        return f"({errors} or 0 * {count}) / {count}"
    return count


class VictoriaMetrics(HttpSystem, Store):
    key = "victoriametrics"
    name = "VictoriaMetrics"
    durability = "no: it answers before it writes"
    percentile_method = "`histogram_quantile`: interpolated in one of 18 bins to a power of ten"
    percentile_error = 0.14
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

    def body(self, events: list[Event]) -> str:
        series = defaultdict(list)
        for each in events:
            series[each.event, each.host].append((each.value, SECOND_MARK + each.millisecond))
        return "".join(
            _line({"event": event, "host": host}, *zip(*samples, strict=True))
            for (event, host), samples in series.items()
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
        steps = {"start": graph.start + graph.width, "end": graph.end, "step": graph.width}
        return self._request("/api/v1/query_range", query=_expression(graph), nocache=1, **steps)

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
