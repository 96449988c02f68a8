"""Services that wait less, and a ClickHouse, for tests of time and faults."""

import importlib
import os
import signal
from datetime import datetime

from support.clickhouse import HttpFront
from support.fork_server import Fork, command
from support.processes import Service

# In seconds. With the real ones, most of a run would be spent waiting for a lease to lapse.
_SHORTER_WAITS = [
    ("backend.local", "_UPKEEP_SECONDS", 1),
    ("backend.local", "_UPKEEP_RETRY_SECONDS", 1),
    ("operations.retention", "_LEASE_SECONDS", 2),
    ("sql.clickhouse.ledger", "CLAIM_SECONDS", 5),
]


def shorten_waits():
    for module, name, seconds in _SHORTER_WAITS:
        loaded = importlib.import_module(f"timebuckets.{module}")
        assert hasattr(loaded, name), name
        setattr(loaded, name, seconds)


def advance_timers(lead):
    """The timers of scheduled reports run so far ahead of the clock."""
    from apscheduler.schedulers import base

    from timebuckets.reports.scheduled import scheduler

    class Ahead(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + lead

    base.datetime = scheduler.datetime = Ahead
    scheduler._SYNC_SECONDS = 0.5


def _serve(*flags):
    command("serve", "--listen", "127.0.0.1:0", *flags, prepare=shorten_waits)


class ForkedService(Service):
    def __init__(self, *flags):
        self.process = Fork(_serve, *flags)


def _serve_clickhouse(folder, port):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # nobody reads the pipe
    with HttpFront(folder, port) as front:
        print(front.server_port, front.url, flush=True)
        signal.pause()


class ForkedClickHouse:
    """The embedded engine as a server, which can crash apart from the service."""

    def __init__(self, folder):
        self._folder, self._port = folder, 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")

    def start(self):
        self._process = Fork(_serve_clickhouse, self._folder, self._port)
        with self._process.stdout as output, self._process.stderr:
            port, self.url = output.readline().split()
        self._port = int(port)

    def stop(self, mode):
        assert mode == "immediate"
        self._process.kill()
        self._process.wait(60)
