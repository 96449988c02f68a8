"""Seeded events for the benchmarks."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

START = int(datetime(2022, 1, 1, tzinfo=UTC).timestamp())
END = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp())


def _busy_minutes(count: int, random: np.random.Generator) -> np.ndarray:
    """Minutes of the three years, more of them by day and on weekdays."""
    minutes = np.arange(START // 60, END // 60)
    daily = 1.2 - np.cos(2 * np.pi * (minutes % 1440) / 1440)
    weights = daily * np.where(np.isin(minutes // 1440 % 7, (2, 3)), 0.5, 1)
    return random.choice(minutes, count, p=weights / weights.sum())


def _table(
    minutes: np.ndarray, hosts: np.ndarray, kinds: np.ndarray, random: np.random.Generator
) -> pa.Table:
    times = minutes * 60_000_000 + random.integers(0, 60_000_000, len(minutes))
    table = pa.table(
        {
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "host": pa.array([f"fe{n + 1}" for n in range(hosts.max() + 1)]).take(hosts),
            "event": pa.array(["Received", "Searched", "Bought", "Failed"]).take(kinds),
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
