"""The events that are sent to measure ingest, and wrk to send them."""

import json
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import events
import numpy as np

from comparison.graph import DAY

INGEST_START = events.END + 31 * DAY  # past every graph that is checked
INGEST_LENGTH = 30 * DAY
SECOND_MARK = "@"  # stands in a body for the second, which advances
EVENTS_A_SECOND = 1000
_SCRIPT = Path(__file__).with_name("traffic.lua")
_LONGEST_BACKGROUND_RUN = 600


class Event(NamedTuple):
    millisecond: str
    host: str
    event: str
    value: float
    status: str


@dataclass(frozen=True)
class Traffic:
    events_a_request: int = 1000
    connections: int = 32
    seconds: int = _LONGEST_BACKGROUND_RUN
    start: int = INGEST_START
    follows_clock: bool = False  # or else each event is a millisecond after the one before
    has_status: bool = False
    meanwhile: Callable[[], object] | None = None  # the traffic ends when this returns

    def requests(self) -> list[list[Event]]:
        """One second's events, in 100 series."""
        [table] = events.in_parts(EVENTS_A_SECOND, is_rich=True)
        rows = table.drop_columns("time").to_pylist()
        second = [Event(f"{number:03}", **row) for number, row in enumerate(rows)]
        size = self.events_a_request
        return [second[first : first + size] for first in range(0, len(second), size)]


class Throughput(NamedTuple):
    acknowledged_events: int
    events_per_second: float
    median_ms: float  # of an acknowledgement; meaningful only with one connection


def generate(
    command: Sequence[object], traffic: Traffic, folder: Path, stop: signal.Signals
) -> str:
    """Runs a load generator, which prints its summary at the signal as it does at its end."""
    output = folder / "generator.out"
    with (
        output.open("w") as file,
        subprocess.Popen(list(map(str, command)), cwd=folder, stdout=file) as generator,
    ):
        if traffic.meanwhile:
            try:
                traffic.meanwhile()
                assert generator.poll() is None, "the traffic ended before the queries did"
            finally:
                generator.send_signal(stop)
    assert generator.returncode == 0, output.read_text()
    return output.read_text()


def post(
    url: str, bodies: list[str], time_format: str, traffic: Traffic, folder: Path
) -> Throughput:
    """Fails unless every request is accepted. `time_format` is `unix`, or one for strftime."""
    (folder / "bodies").write_text("".join(f"{body}\f" for body in bodies))
    load = ["-t1", f"-c{traffic.connections}", f"-d{traffic.seconds}s", "--timeout", "60s"]
    pace = "clock" if traffic.follows_clock else "events"
    script_arguments = [traffic.start, time_format, pace, traffic.connections]
    command = ["wrk", *load, "-s", _SCRIPT, url, "--", *script_arguments]
    summary = json.loads(generate(command, traffic, folder, signal.SIGINT).splitlines()[-1])
    assert summary["requests"], f"{url} answered nothing"
    assert not summary["errors"], f"{url}: {summary}"
    acknowledged = summary["requests"] * traffic.events_a_request
    median_ms = np.nan
    if traffic.connections == 1:
        median_ms = np.median(np.diff(np.loadtxt(folder / "sent_ms")))
    return Throughput(acknowledged, acknowledged / summary["seconds"], float(median_ms))
