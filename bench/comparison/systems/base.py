"""What the systems have in common."""

import http.client
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlencode

from comparison.datasets import Dataset
from comparison.graph import Answer, Graph
from comparison.traffic import Event, Throughput, Traffic, post

LOOPBACK = "127.0.0.1"
PATIENCE = 3600  # seconds; loads may run at the lowest priority on a busy machine


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], bool], pause: float = 1) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {condition.__qualname__}"
        time.sleep(pause)


def output_of(*command: object) -> str:
    arguments = list(map(str, command))
    return subprocess.check_output(arguments, text=True, stderr=subprocess.STDOUT).strip()


def bytes_in(folder: Path, pattern: str = "*") -> int:
    return sum(file.stat().st_size for file in folder.rglob(pattern) if file.is_file())


class System(ABC):
    """Something that takes events, and keeps its files in a folder."""

    key: ClassVar[str]  # on the command line, and as a folder's name
    name: ClassVar[str]
    durability: ClassVar[str]
    seconds_until_visible: ClassVar[int] = 0  # that an acknowledged event may be missing for

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = 0

    @classmethod
    @abstractmethod
    def version(cls) -> str: ...

    @abstractmethod
    def running(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def send(self, traffic: Traffic) -> Throughput: ...

    @abstractmethod
    def count_from(self, start: int) -> int:
        """The stored events from that second on."""

    def ingest(self, traffic: Traffic) -> Throughput:
        """Fails unless every acknowledged event is stored."""
        before = self.count_from(traffic.start)
        sent = self.send(traffic)
        deadline = time.monotonic() + self.seconds_until_visible
        while (stored := self.count_from(traffic.start) - before) < sent.acknowledged_events:
            assert time.monotonic() < deadline, f"{self.name} stored {stored:,} of {sent}"
            time.sleep(0.5)
        return sent

    @contextmanager
    def _process(
        self, command: Sequence[object], is_ready: Callable[[], bool], **options: Any
    ) -> Iterator[None]:
        def has_started() -> bool:
            assert process.poll() is None, f"{self.name} did not start:\n{log.read_text()}"
            return is_ready()

        log, arguments = self.folder / "log", list(map(str, command))
        with (
            log.open("w") as file,
            subprocess.Popen(
                arguments, cwd=self.folder, stdout=file, stderr=file, **options
            ) as process,
        ):
            try:
                wait_until(has_started, pause=0.01)
                yield
            finally:
                process.terminate()


class HttpSystem(System):
    ready_path: ClassVar[str]
    write_path: ClassVar[str]
    time_format: ClassVar[str] = "unix"

    @abstractmethod
    def body(self, events: list[Event]) -> str: ...

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def send(self, traffic: Traffic) -> Throughput:
        bodies = [self.body(events) for events in traffic.requests()]
        return post(self.url + self.write_path, bodies, self.time_format, traffic, self.folder)

    def _request(
        self, path: str, body: bytes | None = None, accept: str = "*/*", **query: object
    ) -> tuple[float, bytes]:
        """The seconds from the request to the answer's last byte, and the answer."""
        target = f"{path}?{urlencode(query)}" if query else path
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, PATIENCE)) as connection:
            connection.connect()
            began = time.perf_counter()
            connection.request("GET" if body is None else "POST", target, body, {"Accept": accept})
            reply = connection.getresponse()
            content = reply.read()
            seconds = time.perf_counter() - began
        if reply.status >= 300:
            raise ConnectionError(f"{self.name} answered {target} with {content[:500]!r}")
        return seconds, content

    def _is_ready(self) -> bool:
        try:
            self._request(self.ready_path)
        except ConnectionError:
            return False
        return True


class Store(System):
    """A system that answers queries too."""

    percentile_method: ClassVar[str]
    percentile_error: ClassVar[float] = 0  # as a fraction of the value at its rank
    rounds_rank: ClassVar[bool] = False

    def settle(self) -> None:
        """Waits for the background work that starting may have begun."""

    def check(self, graph: Graph, reply: bytes, expected: Answer, since: int = 0) -> None:
        graph.check(self.name, self.read(graph, reply), expected, self.percentile_error, since)

    @abstractmethod
    def load(self, dataset: Dataset) -> None:
        """Fills the empty folder, and leaves no work for the background."""

    @abstractmethod
    def ask(self, graph: Graph) -> tuple[float, bytes]:
        """The seconds from the request to the answer's last byte, and the answer."""

    @abstractmethod
    def read(self, graph: Graph, reply: bytes) -> Answer: ...

    @abstractmethod
    def disk_bytes(self) -> int:
        """Data, indexes and summaries, while the store runs."""
