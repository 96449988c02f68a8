"""The service as a process on loopback, and ways to load and time it."""

import copy
import http.client
import json
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

COMMAND = [sys.executable, "-m", "timebuckets"]
_IDLE_LAG_SECONDS = 3  # an idle service looks for work every 2
_WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/x-ndjson"
wrk.body = io.open("body.ndjson"):read("*a")
"""


def report(work: str, figure: str, *targets: str) -> None:
    print(f"| {' | '.join([work, figure, *targets])} |", flush=True)


def at_most(measured: float, most: float, unit: str) -> str:
    """A target and its verdict, for `report`."""
    return f"at most {most:,} {unit}: {'met' if measured <= most else '**missed**'}"


def at_least(measured: float, least: float, unit: str) -> str:
    return f"at least {least:,} {unit}: {'met' if measured >= least else '**missed**'}"


def metric(url: str, name: str) -> float:
    with urlopen(f"{url}/metrics") as reply:
        return float(re.findall(rf"^{re.escape(name)} (\S+)", reply.read().decode(), re.M)[0])


def wait_for_summaries(url: str) -> None:
    """Until the service has no background work, such as filling a tier that is new to its store."""
    time.sleep(_IDLE_LAG_SECONDS)  # the lag begins at 0, however much work there is
    while metric(url, "timebuckets_summary_lag_seconds") >= _IDLE_LAG_SECONDS:
        time.sleep(0.5)


def timed_command(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


class Service:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        self.pid = process.pid
        self.url = process.stdout.readline().split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        self._connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def another_client(self) -> "Service":
        other = copy.copy(self)
        other._connection = http.client.HTTPConnection("127.0.0.1", self.port)
        return other

    def metric(self, name: str) -> float:
        return metric(self.url, name)

    def get(self, query: dict[str, str], path: str = "/v1/buckets") -> bytes:
        self._connection.request("GET", f"{path}?{urlencode(query, doseq=True)}")
        reply = self._connection.getresponse()
        body = reply.read()
        assert reply.status == 200, body
        return body

    def count(self, query: dict[str, str]) -> int:
        return sum(sum(series["values"]) for series in json.loads(self.get(query))["series"])

    def median_ms(self, query: dict[str, str], runs: int = 15) -> float:
        times = []
        for _ in range(runs):
            began = time.perf_counter()
            self.get(query)
            times.append(time.perf_counter() - began)
        return statistics.median(times) * 1000

    def requests_per_second(
        self, folder: Path, events: list[dict[str, object]], connections: int, seconds: int
    ) -> float:
        """Fails unless every request was accepted, and every acknowledged event is stored."""
        everything = {"from": "first", "to": "last", "every": "all", "by": "none"}
        before = self.count(everything)
        self._connection.close()  # or the service would, as idle
        (folder / "body.ndjson").write_text("".join(json.dumps(each) + "\n" for each in events))
        (folder / "post.lua").write_text(_WRK_SCRIPT)
        load = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", "post.lua"]
        output = subprocess.check_output(
            ["wrk", *load, f"{self.url}/v1/events"], cwd=folder, text=True
        )
        assert "Non-2xx" not in output, output
        assert "Socket errors" not in output, output
        [answered] = re.findall(r"(\d+) requests in", output)
        assert self.count(everything) - before >= int(answered) * len(events)
        return float(re.findall(r"Requests/sec:\s+(\S+)", output)[0])

    def report_memory(self) -> None:
        report("the service's peak memory", f"{peak_memory(self.pid) / 2**20:,.0f} MiB")


def peak_memory(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def _kill_above(process: subprocess.Popen[str], cap: int) -> None:
    """As a container's limit would. An rlimit counts address space that is merely reserved."""
    with suppress(OSError, IndexError):
        while peak_memory(process.pid) <= cap:
            time.sleep(0.1)
        process.kill()


@contextmanager
def serving(db: object, *flags: str, memory_cap: int | None = None) -> Iterator[Service]:
    flags += ("--log-level", "warning")
    flags += ("--db", str(db)) if db else ()
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        if memory_cap:
            threading.Thread(target=_kill_above, args=(process, memory_cap), daemon=True).start()
        try:
            yield Service(process)
        finally:
            process.terminate()
