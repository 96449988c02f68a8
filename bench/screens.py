"""What 50 wall screens on one dashboard cost: uv run python bench/screens.py

Needs Linux and wrk. docs/performance.md has the method and the current figures.
"""

import json
import math
import os
import random
import shutil
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Service, at_least, at_most, report, serving
from wall import POLL_SECONDS, Screen, screens

SCREENS = 50
MOST_QUERIES = 1.1  # times those of one screen; live queries are paced by the clock, so counts vary
LEAST_INGEST_KEPT = 90  # per cent
COUNTED_SECONDS = 2 * POLL_SECONDS
INGEST_PAIRS, INGEST_SECONDS = 3, 6

Event = dict[str, Any]


def values(events: list[Event]) -> list[float]:
    return [event["value"] for event in events]


def errors(events: list[Event]) -> int:
    return sum(event["tags"]["status"] >= 500 for event in events)


def p99(events: list[Event]) -> float:
    return sorted(values(events))[math.ceil(0.99 * len(events)) - 1]


# Each streamed panel, with what the totals of its series must add up to.
STREAMED: dict[str, tuple[dict[str, str], Callable[[list[Event]], float]]] = {
    "Requests": ({"kind": "number", "compare": "day"}, len),
    "Error rate": (
        {"kind": "number", "stat": "share(tag.status>=500)"},
        lambda events: errors(events) / len(events),
    ),
    "Mean": ({"kind": "number", "stat": "mean"}, lambda events: statistics.fmean(values(events))),
    "By host": ({"kind": "graph"}, len),
    "By status": ({"kind": "graph", "by": "tag.status", "chart": "stacked"}, len),
    "Errors": ({"kind": "graph", "where": "tag.status>=500", "chart": "bar"}, errors),
    "p99": ({"kind": "graph", "stat": "p99", "by": "none"}, p99),
    "Slowest": ({"kind": "graph", "stat": "max", "by": "none"}, lambda events: max(values(events))),
    "Latencies": ({"kind": "heatmap", "by": "value"}, len),
    "Hosts": ({"kind": "heatmap"}, len),
}
POLLED = {"Latest": {"kind": "events"}, "Firing": {"kind": "alerts"}}


def some_events(count: int, chance: random.Random) -> list[Event]:
    return [
        {"event": "Received", "host": f"fe{n % 25}", "value": round(chance.lognormvariate(4, 1), 1)}
        | {"tags": {"status": chance.choices([200, 404, 500], [95, 3, 2])[0]}}
        for n in range(count)
    ]


def post(service: Service, path: str, content: object) -> None:
    urllib.request.urlopen(service.url + path, json.dumps(content).encode()).close()


def wait_for(missing: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120  # a live query may rest for a minute
    while what := missing():
        assert time.monotonic() < deadline, f"still missing or wrong: {what}"
        time.sleep(0.1)


def prepare(store: Path) -> list[Event]:
    """The dashboard, an alert that fires, and events that stay within the last hour."""
    chance, now = random.Random(1), time.time()
    events = [
        event | {"time": round((now - chance.uniform(60, 2700)) * 1000)}
        for event in some_events(20_000, chance)
    ]
    panels = {title: panel for title, (panel, _) in STREAMED.items()} | POLLED
    dashboard = {"name": "Ops", "panels": [each | {"title": t} for t, each in panels.items()]}
    with serving(store) as service:
        post(service, "/v1/events?time_unit=ms", events)
        post(service, "/v1/dashboards", dashboard)
        post(service, "/v1/alerts", {"name": "Busy", "window": "1h", "above": 1})
        post(service, "/v1/alerts/Alerts-1/run", {})
        wait_for(lambda: json.loads(service.get({}, "/v1/alerts/Alerts-1"))["state"] != "firing")
    return events


def empty_panels(wall: list[Screen]) -> set[str]:
    titles = {*STREAMED, *POLLED}
    return {title for screen in wall for title in titles - {*screen.views(), *screen.polled}}


def total(screen: Screen, title: str) -> float:
    return sum(row["total"] for row in screen.views()[title]["rows"])


def wrong_panels(wall: list[Screen], totals: dict[str, float], newest_host: str) -> set[str]:
    wrong = set()
    for screen in wall:
        for title, expected in totals.items():
            tolerance = 0.01 if title == "p99" else 1e-9
            if not math.isclose(total(screen, title), expected, rel_tol=tolerance):
                wrong.add(title)
        if screen.polled["Latest"]["items"][0]["host"] != newest_host:
            wrong.add("Latest")
        if [bool(alert["episodes"]) for alert in screen.polled["Firing"]] != [True]:
            wrong.add("Firing")
    return wrong


def queries_and_cpu(service: Service) -> tuple[float, float]:
    ticks = Path(f"/proc/{service.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    queries = service.metric("timebuckets_query_seconds_count")
    return queries, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def work_of_the_store(store: Path, events: list[Event]) -> None:
    """Two services run side by side and get the same 500 events a second, so they fare alike."""
    chance = random.Random(2)

    def send(batch: list[Event]) -> None:
        events.extend(batch)
        for service in (one, many):
            post(service, "/v1/events", batch)

    def keep_sending(seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            send(some_events(100, chance))
            time.sleep(0.2)

    with (
        serving(shutil.copy(store, store.with_stem("one"))) as one,
        serving(shutil.copy(store, store.with_stem("many"))) as many,
        screens(one.url, 1) as lone,
        screens(many.url, SCREENS) as wall,
    ):
        wait_for(lambda: empty_panels(lone + wall))
        before = [queries_and_cpu(service) for service in (one, many)]
        keep_sending(COUNTED_SECONDS)
        after = [queries_and_cpu(service) for service in (one, many)]
        send([some_events(1, chance)[0] | {"host": "last"}])
        totals = {title: expected(events) for title, (_, expected) in STREAMED.items()}
        wait_for(lambda: wrong_panels(lone + wall, totals, "last"))
    queries, cpu = (
        [
            (end[part] - start[part]) / COUNTED_SECONDS
            for start, end in zip(before, after, strict=True)
        ]
        for part in range(2)
    )
    ratio = queries[1] / queries[0]
    report(
        f"the store's queries a second, for 1 screen; for {SCREENS}",
        f"{queries[0]:.1f}; {queries[1]:.1f}, which is {ratio:.2f} times",
        at_most(ratio, MOST_QUERIES, "times"),
    )
    report("meanwhile, the service's use of a core", f"{cpu[0]:.0%}; {cpu[1]:.0%}")


def ingest_rate(store: Path, watchers: int) -> tuple[float, float]:
    """Events a second, and how often a panel was updated. Each run begins with the same store."""
    batch = some_events(1000, random.Random(3))
    with tempfile.TemporaryDirectory(dir=store.parent) as folder:
        copy = shutil.copy(store, folder)
        with serving(copy) as service, screens(service.url, watchers) as wall:
            wait_for(lambda: empty_panels(wall))
            rate = service.requests_per_second(Path(folder), batch, 32, INGEST_SECONDS) * len(batch)
            shown = [total(screen, "Requests") for screen in wall]
            stored = service.count({"every": "all", "by": "none"})
    assert all(count <= stored for count in shown)
    updates = sum(screen.updates - len(STREAMED) for screen in wall)
    return rate, updates / max(1, watchers) / len(STREAMED)


def cost_to_ingest(store: Path) -> None:
    alone, watched = [], []
    for pair in range(INGEST_PAIRS):
        for watchers in (SCREENS, 0) if pair % 2 else (0, SCREENS):
            (watched if watchers else alone).append(ingest_rate(store, watchers))
    shares = [100 * each[0] / other[0] for each, other in zip(watched, alone, strict=True)]
    rates = (statistics.median(rate for rate, _ in runs) for runs in (alone, watched))
    report(f"events a second, with no screen; with {SCREENS}", "{:,.0f}; {:,.0f}".format(*rates))
    kept = statistics.median(shares)
    spread = f"{kept:.0f}% ({min(shares):.0f}% to {max(shares):.0f}%)"
    report("the share of ingest that is kept", spread, at_least(kept, LEAST_INGEST_KEPT, "%"))
    updates = statistics.median(updates for _, updates in watched)
    report(f"updates of a panel in those {INGEST_SECONDS} s", f"{updates:.1f}")


def main(folder: Path) -> None:
    store = folder / "prepared.duckdb"
    work_of_the_store(store, prepare(store))
    cost_to_ingest(store)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
