"""Benchmarks of the sender, its middleware and frames: uv run python bench/sender.py"""

import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Service, at_most, report, serving

import timebuckets

_CALLS = 100_000
_ROUNDS = 5
_ROWS = 1_000_000
_EMIT_TARGET = 5  # µs
_EVERYTHING = {"from": "first", "to": "last", "every": "all", "by": "none"}


def report_cost(
    work: str, call: Callable[[], object], between: Callable[[], object], most: int | None = None
) -> None:
    """Wall time, so it includes what the sender's thread takes from the caller."""
    rounds = []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        for _ in range(_CALLS):
            call()
        rounds.append((time.perf_counter() - began) / _CALLS * 1e6)
        between()
    median = statistics.median(rounds)
    targets = [at_most(median, most, "µs")] if most else []
    report(work, f"{median:.2f} µs (slowest round {max(rounds):.2f})", *targets)


def emit_tagged(sender: timebuckets.Sender) -> Callable[[], None]:
    return lambda: sender.emit(
        "request", host="fe1", value=12.5, tags={"status": 200, "method": "GET", "route": "/a/{id}"}
    )


def empty_application(environ: object, start_response: Callable[..., object]) -> list[bytes]:
    start_response("200 OK", [])
    return []


def measure_sender(service: Service) -> None:
    with timebuckets.Sender(service.url) as sender:
        report_cost(
            "`emit()` with a host",
            lambda: sender.emit("hit", host="fe1"),
            sender.flush,
            _EMIT_TARGET,
        )
        began = time.perf_counter()
        report_cost(
            "`emit()` with a value and 3 tags", emit_tagged(sender), sender.flush, _EMIT_TARGET
        )
        rate = _CALLS * _ROUNDS / (time.perf_counter() - began)
        report("those events, emitted and committed", f"{rate:,.0f} a second")
        app, environ = (
            timebuckets.WSGIMiddleware(empty_application, sender),
            {"REQUEST_METHOD": "GET"},
        )
        work = "a request through `WSGIMiddleware`"
        report_cost(work, lambda: app(environ, lambda *_: None), sender.flush)
    assert sender.sent == service.another_client().count(_EVERYTHING) == 3 * _CALLS * _ROUNDS


def measure_outage() -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with timebuckets.Sender(url, max_buffer_bytes=2**20, close_timeout=0) as sender:
            report_cost("`emit()` into a full buffer", emit_tagged(sender), lambda: None)


def measure_frame(place: str, db: str | Path) -> None:
    numbers = np.arange(_ROWS)
    frame = pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=_ROWS, freq="s", tz="UTC"),
            "host": pd.Categorical.from_codes(numbers % 20, [f"fe{n}" for n in range(20)]),
            "value": numbers / 7,
        }
    )
    with timebuckets.connect(db) as tb:
        tb.send("opened")
        began = time.perf_counter()
        assert tb.send_frame(frame, event="row") == _ROWS
        rate = _ROWS / (time.perf_counter() - began)
    report(f"`send_frame()` of {_ROWS:,} rows, {place}", f"{rate:,.0f} rows a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with serving(Path(folder, "served.duckdb")) as service:
            measure_sender(service)
            measure_frame("over HTTP", service.url)
        measure_frame("into a file", Path(folder, "own.duckdb"))
    measure_outage()
