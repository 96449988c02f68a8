"""A sender's thread: it carries batches to the service, one at a time and each exactly once."""

import os
import random
import threading
import time
from itertools import count

import msgspec

from timebuckets.client.endpoint import NETWORK_FAULTS, Endpoint, Reply
from timebuckets.client.outbox import REJECTED, Outbox

_GATHER_SECONDS = 0.25
# Servers close idle connections, some after 5 s, and the next request on one would fail.
_IDLE_SECONDS = 4
_FIRST_BACKOFF = 0.05
_LONGEST_BACKOFF = 15
_LONGEST_RETRY_AFTER = 600
# A 500 may be the batch's own doing, and must not hold up all later ones for ever.
_MOST_SERVER_ERRORS = 15
# These refuse a whole request for one event, even with on_error=skip.
_CODES_OF_ONE_EVENT = ("nested_too_deeply", "invalid_body", "too_many_series")
# Its own source, so that workers that seed `random` alike still spread their retries.
_JITTER = random.SystemRandom()


class Courier:
    def __init__(self, endpoint: Endpoint, outbox: Outbox) -> None:
        self.outbox = outbox
        self.is_started = False
        self.is_orphaned = False  # its Sender is gone, so no more events can come
        self._endpoint = endpoint
        self._connection = endpoint.new_connection()
        self._right_to_start = threading.Lock()

    def start(self) -> None:
        if self._right_to_start.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="timebuckets-sender", daemon=True).start()
                self.is_started = True
            except RuntimeError:  # no thread can be had now; the next emit or flush tries again
                self._right_to_start.release()

    def _run(self) -> None:
        last_use = time.monotonic()
        while not self.outbox.is_closed:
            if batch := self.outbox.take(_GATHER_SECONDS):
                self._deliver(batch)
                self.outbox.report()  # before a flush returns, and the program perhaps ends
                self.outbox.finish(batch.count(b"\n"))
                last_use = time.monotonic()
            elif self.is_orphaned and not self.outbox.pending:
                self.outbox.close()
            elif time.monotonic() - last_use > _IDLE_SECONDS:
                self._connection.close()
            self.outbox.report()
        self._connection.close()

    def _deliver(self, batch: bytes) -> None:
        reply = self._post_until_answered(batch)
        if reply is None:
            return
        answer, size = reply.answer, batch.count(b"\n")
        if reply.status == 200 and answer.accepted + answer.rejected == size:
            cause = "".join(f"{each.field}: {each.message}" for each in answer.errors[:1])
            self.outbox.settle(
                sent=answer.accepted, lost=answer.rejected, kind=REJECTED, cause=cause
            )
        elif reply.status != 413 and answer.code not in _CODES_OF_ONE_EVENT:
            self.outbox.settle(lost=size, cause=str(reply))
        elif halves := _halves(batch, by_series=answer.code == "too_many_series"):
            if reply.status == 413:
                self.outbox.batch_bytes = min(self.outbox.batch_bytes, len(batch) // 2)
            for half in halves:
                self._deliver(half)
        else:
            self.outbox.settle(lost=size, kind=REJECTED, cause=str(reply))

    def _post_until_answered(self, batch: bytes) -> Reply | None:
        """None if the sender is closed first."""
        idempotency_key = os.urandom(16).hex()
        backoff, server_errors = _FIRST_BACKOFF, count(1)
        while not self.outbox.is_closed:
            try:
                reply = self._endpoint.post(self._connection, batch, idempotency_key)
            except NETWORK_FAULTS as error:
                cause = f"{type(error).__name__}: {error}; check the service and its URL"
                required = 0.0
            else:
                may_pass = reply.status in (408, 429) or reply.status >= 500
                is_stuck = reply.status == 500 and next(server_errors) >= _MOST_SERVER_ERRORS
                if is_stuck or not may_pass:
                    return reply
                cause, required = str(reply), min(reply.retry_after, _LONGEST_RETRY_AFTER)
            self.outbox.pause(cause, required, _JITTER.uniform(backoff / 2, backoff))
            backoff = min(backoff * 2, _LONGEST_BACKOFF)
        return None


class _Series(msgspec.Struct):
    """The names as they were written, whatever their types."""

    event: msgspec.Raw
    host: msgspec.Raw = msgspec.Raw()


def _halves(batch: bytes, *, by_series: bool) -> tuple[bytes, bytes] | None:
    """None if it cannot be split. A series stays together, since its events share one fate."""
    parts = batch.splitlines(keepends=True)
    if by_series:
        groups: dict[tuple[bytes, bytes], list[bytes]] = {}
        for line in parts:
            series = msgspec.json.decode(line, type=_Series)
            groups.setdefault((bytes(series.host), bytes(series.event)), []).append(line)
        parts = [b"".join(lines) for lines in groups.values()]
    middle = len(parts) // 2
    return (b"".join(parts[:middle]), b"".join(parts[middle:])) if middle else None
