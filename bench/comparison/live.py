"""Traffic at a steady rate that bears the current time, with a record of what was acknowledged."""

import http.client
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from comparison.datasets import MILLION
from comparison.systems.base import LOOPBACK
from comparison.systems.ours import Ours
from comparison.traffic import EVENTS_A_SECOND, SECOND_MARK, seeded_events

_BATCH_EVENTS = EVENTS_A_SECOND  # one for each millisecond of the second that a request bears
_DIFFERENT_BATCHES = 20
_CONNECTIONS = 32
_LONGEST_SECONDS = 600
_TIMEOUT_SECONDS = 60


def _last_whole_second() -> int:
    return int(time.time()) - 1


class LiveTraffic:
    """Each request holds events of the second that has just ended, as a sender's batch would."""

    def __init__(self, store: Ours, events_per_second: int) -> None:
        self._store = store
        self._interval = _BATCH_EVENTS / events_per_second
        made = seeded_events(_DIFFERENT_BATCHES * _BATCH_EVENTS, ["status"])
        self._batches = [made[n : n + _BATCH_EVENTS] for n in range(0, len(made), _BATCH_EVENTS)]
        bodies = (store.body(batch).encode() for batch in self._batches)
        self._pieces = [body.split(SECOND_MARK.encode()) for body in bodies]
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._began, self._scheduled = 0.0, 0
        self._unanswered_seconds: list[int] = []
        self._acknowledged = Counter[tuple[int, int]]()  # requests, by their second and batch

    @contextmanager
    def running(self) -> Iterator[None]:
        """Fails unless every request is accepted, and exactly those events are stored."""
        start = _last_whole_second()
        self._began = time.monotonic()
        with ThreadPoolExecutor(_CONNECTIONS) as threads:
            senders = [threads.submit(self._keep_posting) for _ in range(_CONNECTIONS)]
            try:
                yield
            finally:
                self._stopped.set()
        for sender in senders:
            sender.result()
        assert self._store.count_from(start) == self.acknowledged_events()

    def _keep_posting(self) -> None:
        store = self._store
        connection = http.client.HTTPConnection(LOOPBACK, store.port, _TIMEOUT_SECONDS)
        with closing(connection):
            while (batch := self._wait_for_turn()) is not None:
                with self._lock:
                    self._unanswered_seconds.append(second := _last_whole_second())
                stamp = datetime.fromtimestamp(second, UTC).strftime(store.time_format).encode()
                connection.request("POST", store.write_path, stamp.join(self._pieces[batch]))
                reply = connection.getresponse()
                answer = reply.read()
                assert reply.status == 200, answer
                with self._lock:
                    self._unanswered_seconds.remove(second)
                    self._acknowledged[second, batch] += 1

    def _wait_for_turn(self) -> int | None:
        """The batch to send, or None at the end."""
        with self._lock:
            number, self._scheduled = self._scheduled, self._scheduled + 1
        due = self._began + number * self._interval
        assert due < self._began + _LONGEST_SECONDS, "the traffic ended before the queries did"
        return None if self._stopped.wait(due - time.monotonic()) else number % _DIFFERENT_BATCHES

    def acknowledged_events(self) -> int:
        with self._lock:
            return self._acknowledged.total() * _BATCH_EVENTS

    def complete_until(self) -> int:
        """Every event before this second has been acknowledged, and no more will come."""
        with self._lock:
            return min([*self._unanswered_seconds, _last_whole_second()])

    def parts(self) -> Iterator[pa.Table]:
        """The acknowledged events, as rows with their number of `copies`."""
        for number, batch in enumerate(self._batches):
            sent = sorted((key[0], n) for key, n in self._acknowledged.items() if key[1] == number)
            seconds, copies = np.repeat(sent, len(batch), axis=0).T
            places = np.tile(np.arange(len(batch)), len(sent))
            rows = pa.Table.from_pylist([each._asdict() | each.tags for each in batch]).take(places)
            times = seconds * MILLION + rows["millisecond"].cast("int64").to_numpy() * 1000
            yield rows.append_column("time", [times]).append_column("copies", [copies])
