"""Numbering the batches of TimedEvent, and remembering when the newest ones' events happened."""

import threading
from collections import deque

import pyarrow as pa

from timebuckets.core.events import ALL_TIME, time_range
from timebuckets.sql.tiers import Span

_MOST_REMEMBERED = 256


class Batches:
    """Planning a scan takes longer than reading a short span, so readers skip those they can."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.newest = 0
        self._unknown_up_to = 0
        self._spans = deque[tuple[int, Span]]()  # by rising number

    def go_on_after(self, stored: int) -> None:
        """The database has just been opened, and has batches up to this one."""
        with self._lock:
            self.newest = self._unknown_up_to = max(self.newest, stored)

    def add(self, events: pa.Table) -> int:
        """The number under which to insert these events."""
        times = time_range(events) if events else None
        with self._lock:
            self.newest += 1
            if times:
                self._spans.append((self.newest, (times[0], times[1] + 1)))
            if len(self._spans) > _MOST_REMEMBERED:
                self._unknown_up_to = max(self._unknown_up_to, self._spans.popleft()[0])
            return self.newest

    def span_after(self, watermark: int) -> Span | None:
        """A span that holds the events of all later batches, if there may be any."""
        with self._lock:
            if watermark < self._unknown_up_to:
                return ALL_TIME
            spans = [span for number, span in self._spans if number > watermark]
        if not spans:
            return None
        return min(start for start, _ in spans), max(end for _, end in spans)
