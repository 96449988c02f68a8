"""Seeded events for the benchmarks."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

START = int(datetime(2022, 1, 1, tzinfo=UTC).timestamp())
END = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp())
KINDS = ["Received", "Searched", "Bought", "Failed"]
STATUSES = {"200": 0.85, "304": 0.08, "404": 0.04, "500": 0.02, "503": 0.01}


def _rhythm() -> tuple[np.ndarray, np.ndarray]:
    """The minutes of the three years and the share of each: more by day and on weekdays."""
    minutes = np.arange(START // 60, END // 60)
    daily = 1.2 - np.cos(2 * np.pi * (minutes % 1440) / 1440)
    weights = daily * np.where(np.isin(minutes // 1440 % 7, (2, 3)), 0.5, 1)
    return minutes, weights / weights.sum()


def _busy_minutes(count: int, random: np.random.Generator) -> np.ndarray:
    minutes, shares = _rhythm()
    return random.choice(minutes, count, p=shares)


def _table(
    minutes: np.ndarray, hosts: np.ndarray, kinds: np.ndarray, random: np.random.Generator
) -> pa.Table:
    times = minutes * 60_000_000 + random.integers(0, 60_000_000, len(minutes))
    table = pa.table(
        {
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "host": pa.array([f"fe{n + 1}" for n in range(hosts.max() + 1)]).take(hosts),
            "event": pa.array(KINDS).take(kinds),
        }
    )
    return table.sort_by("time")


def load_study() -> pa.Table:
    """452,990 events from 4 hosts, in bursts: about 88,000 busy host-minutes."""
    random = np.random.default_rng(1)
    minutes, hosts = _busy_minutes(89_500, random), random.integers(0, 4, 89_500)
    burst = random.integers(0, len(minutes), 452_990)
    return _table(minutes[burst], hosts[burst], np.zeros(len(burst), int), random)


def steady(count: int) -> pa.Table:
    """100 series: 25 hosts with 4 events each."""
    random = np.random.default_rng(2)
    hosts, kinds = random.integers(0, 25, count), random.integers(0, 4, count)
    return _table(_busy_minutes(count, random), hosts, kinds, random)


def in_parts(count: int, series: int = 100, *, is_rich: bool = False) -> Iterator[pa.Table]:
    """About a million events at a time, in order of time, with 4 events to a host.

    No two share a microsecond, since InfluxDB would merge them. Rich ones are the same events
    with a latency as their value, and a status.
    """
    random, extras = np.random.default_rng(3), np.random.default_rng(4)
    minutes, shares = _rhythm()
    sizes = random.multinomial(count, shares)
    hosts = pa.array([f"fe{n + 1}" for n in range(series // len(KINDS))])
    for part in np.array_split(np.arange(len(minutes)), -(-count // 1_000_000)):
        starts = np.repeat(minutes[part], sizes[part]) * 60_000_000
        times = np.sort(starts + random.integers(0, 60_000_000, len(starts)))
        rising = np.arange(len(times))
        times = np.maximum.accumulate(times - rising) + rising
        columns = {
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "host": hosts.take(random.integers(0, len(hosts), len(times))),
            "event": pa.array(KINDS).take(random.integers(0, len(KINDS), len(times))),
        }
        if is_rich:
            columns["value"] = pa.array(extras.lognormal(4, 0.8, len(times)).round(1))
            statuses = extras.choice(len(STATUSES), len(times), p=list(STATUSES.values()))
            columns["status"] = pa.array(list(STATUSES)).take(statuses)
        yield pa.table(columns)
