"""Timebuckets on its embedded store."""

import json
import os
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain
from typing import Any, ClassVar

import pyarrow.parquet as pq
from harness import COMMAND, timed_command, wait_for_summaries

from comparison.datasets import Dataset
from comparison.graph import DAY, HOUR, REST, Answer, Graph
from comparison.systems.base import LOOPBACK, HttpSystem, Store, bytes_in, free_port
from comparison.traffic import INGEST_LENGTH, SECOND_MARK, Event, Throughput, Traffic, line_protocol

_FILE = "events.duckdb"
_EVERY = {None: "auto", HOUR: "1h", DAY: "1d"}


def _rfc3339(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()


def _label(graph: Graph, series: dict[str, Any]) -> str:
    if series.get("rest"):
        return REST
    return ",".join(series["labels"][field] for field in graph.by.split(","))


class PostsNdjson(HttpSystem):
    ready_path = "/readyz"
    write_path = "/v1/events"
    time_format = "%Y-%m-%dT%H:%M:%S"
    json_time = f'"{SECOND_MARK}.{{}}Z"'  # with a place for the millisecond

    def body(self, events: list[Event]) -> str:
        return "".join(map(self._line, events))

    def send(self, traffic: Traffic) -> Throughput:
        """With the current time: times that raced ahead would swell the summaries of seconds."""
        return super().send(replace(traffic, follows_clock=True))

    def _line(self, event: Event) -> str:
        time = self.json_time.format(event.millisecond)
        tags = f',"tags":{json.dumps(event.tags, separators=(",", ":"))}' if event.tags else ""
        names = f'"event":"{event.event}","host":"{event.host}"'
        return f'{{{names},"time":{time},"value":{event.value}{tags}}}\n'


class Ours(PostsNdjson, Store):
    key = "ours"
    name = "Timebuckets"
    durability = "yes"
    percentile_method = "within 1% of the nearest rank"
    percentile_error = 0.01
    # A slow query should be measured, not refused.
    settings: ClassVar[dict[str, str]] = {"TIMEBUCKETS_QUERY_TIMEOUT": "600"}

    @classmethod
    def version(cls) -> str:
        return version("timebuckets")

    def running(self) -> AbstractContextManager[object]:
        self.port = free_port()
        command = [*COMMAND, "serve", "--db", _FILE, "--listen", f"{LOOPBACK}:{self.port}"]
        return self._process(command, self._is_ready, env=os.environ | self.settings)

    def settle(self) -> None:
        wait_for_summaries(self.url)

    def load(self, dataset: Dataset) -> None:
        file, parts = self.folder / "events.parquet", dataset.parts()
        first = next(parts)
        with pq.ParquetWriter(file, first.schema) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
        tags = ["--tag-field", "status"] if dataset.is_rich else []
        timed_command("import", file, "--db", self.folder / _FILE, *tags)
        file.unlink()

    def ask(self, graph: Graph, answer_format: str = "json") -> tuple[float, bytes]:
        query = {"from": _rfc3339(graph.start), "to": _rfc3339(graph.end), "tz": graph.zone}
        query |= {"every": _EVERY[graph.every]}
        query |= {"top": graph.top} if graph.top else {}
        query |= {"tag.status": graph.status} if graph.status else {}
        query |= {"stat": graph.stat, "by": graph.by, "format": answer_format}
        return self._request("/v1/buckets", **query)

    def read(self, graph: Graph, reply: bytes) -> Answer:
        result = json.loads(reply)
        starts = [int(datetime.fromisoformat(text).timestamp()) for text in result["time"]]
        return {
            _label(graph, each): graph.series(starts, each["values"]) for each in result["series"]
        }

    def count_from(self, start: int) -> int:
        span = {"from": _rfc3339(start), "to": _rfc3339(start + INGEST_LENGTH)}
        _, reply = self._request("/v1/buckets", every="all", by="none", **span)
        return sum(sum(each["values"]) for each in json.loads(reply)["series"])

    def disk_bytes(self) -> int:
        return bytes_in(self.folder, f"{_FILE}*")


class OursWithUnixTimes(Ours):
    time_format = "unix"
    json_time = f"{SECOND_MARK}{{}}"


class OursWithLineProtocol(Ours):
    write_path = "/write?db=bench&precision=ms"
    time_format = "unix"

    def body(self, events: list[Event]) -> str:
        return line_protocol(events)


class Unsummarized(Ours):
    key = "unsummarized"
    name = "Without summaries"
    settings: ClassVar[dict[str, str]] = Ours.settings | {"TIMEBUCKETS_SUMMARIES": "false"}
