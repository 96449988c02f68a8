"""The events that are sent to measure ingest, and wrk to send them."""

import json
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import NamedTuple

import events
import numpy as np

from comparison.graph import DAY, LAST_MIDNIGHT

INGEST_LENGTH = 30 * DAY
SECOND_MARK = "@"  # stands in a body for the second, which advances
EVENTS_A_SECOND = 1000
THREE_TAGS = ("status", "method", "route")
_METHODS = ("GET", "GET", "GET", "POST", "PUT")
_ROUTES = 12
_SCRIPT = Path(__file__).with_name("traffic.lua")
_LONGEST_BACKGROUND_RUN = 600


class Event(NamedTuple):
    millisecond: str
    host: str
    event: str
    value: float
    tags: dict[str, str]


@dataclass(frozen=True)
class Traffic:
    events_a_request: int = 1000
    connections: int = 32
    seconds: int = _LONGEST_BACKGROUND_RUN
    start: int = LAST_MIDNIGHT  # past every loaded event
    follows_clock: bool = False  # or else each event is a millisecond after the one before
    tags: tuple[str, ...] = ()
    meanwhile: Callable[[], object] | None = None  # the traffic ends when this returns

    def requests(self) -> list[list[Event]]:
        """One second's events, in 100 series."""
        second, size = seeded_events(EVENTS_A_SECOND, self.tags), self.events_a_request
        return [second[first : first + size] for first in range(0, len(second), size)]


def seeded_events(count: int, tag_names: Sequence[str]) -> list[Event]:
    """Every thousand of them fill a second."""
    [table], random, made = events.in_parts(count, is_rich=True), Random(6), []
    for number, row in enumerate(table.drop_columns("time").to_pylist()):
        tags = {
            "status": row.pop("status"),
            "method": random.choice(_METHODS),
            "route": f"/api/v1/route{random.randrange(_ROUTES)}",
        }
        chosen = {name: tags[name] for name in tag_names}
        made.append(Event(f"{number % EVENTS_A_SECOND:03}", tags=chosen, **row))
    return made


def line_protocol(request: list[Event]) -> str:
    lines = []
    for each in request:
        tags = sorted(({"host": each.host} | each.tags).items())  # as InfluxDB's manual advises
        series = ",".join([each.event, *map("=".join, tags)])
        lines.append(f"{series} value={each.value} {SECOND_MARK}{each.millisecond}\n")
    return "".join(lines)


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
    script_arguments = [traffic.start, time_format, traffic.connections, pace]
    command = ["wrk", *load, "-s", _SCRIPT, url, "--", *script_arguments]
    summary = json.loads(generate(command, traffic, folder, signal.SIGINT).splitlines()[-1])
    assert summary["requests"], f"{url} answered nothing"
    assert not summary["errors"], f"{url}: {summary}"
    acknowledged = summary["requests"] * traffic.events_a_request
    median_ms = np.nan
    if traffic.connections == 1:
        median_ms = np.median(np.diff(np.loadtxt(folder / "sent_ms")))
    return Throughput(acknowledged, acknowledged / summary["seconds"], float(median_ms))
