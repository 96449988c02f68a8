"""A question put to a store, its buckets, and whether two answers to it agree."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import gcd

import numpy as np
import pandas as pd

from timebuckets.core.clock import SECOND
from timebuckets.core.widths import ROUND_WIDTHS

HOUR = 3600
DAY = 24 * HOUR
RAGGED_END = int(datetime(2024, 12, 30, 14, 37, 21, tzinfo=UTC).timestamp())  # on no edge
LAST_MIDNIGHT = int(time.time()) // DAY * DAY
ERROR_SHARE = "share(tag.status>=500)"
REST = "rest"  # the label of the series that `top` merges
_MOST_AUTO_BUCKETS = 1000
_FINEST_ZONE_OFFSET = 900
_FLOAT_ERROR = 1e-9

Answer = dict[
    str, np.ndarray
]  # for each series, by its labels with commas, a number for every bucket


@dataclass(frozen=True)
class Graph:
    """Times and widths are in seconds."""

    end: int
    length: int
    zone: str = "UTC"
    stat: str = "count"
    by: str = "host"
    status: str | None = None
    every: int | None = None  # None is `every=auto`
    top: int | None = None
    rounds_rank: bool = False  # a percentile's, which the nearest rank rounds up

    def __str__(self) -> str:
        days, hours = self.length / DAY, self.length / HOUR
        span = f"{days:.4g} days" if days > 1 else f"{hours:g} h"
        return f"{self.stat} over {span} in {self.zone}"

    @property
    def start(self) -> int:
        return self.end - self.length

    @property
    def percent(self) -> int | None:
        """Of a percentile."""
        return int(self.stat[1:]) if self.stat.startswith("p") else None

    @property
    def empty_value(self) -> float:
        return 0 if self.stat in ("count", "rate") else np.nan

    @cached_property
    def width(self) -> int:
        return self.every or next(
            width
            for width in (each.length // SECOND for each in ROUND_WIDTHS)
            if self.length // width <= _MOST_AUTO_BUCKETS
            and len(self._bucket_starts(width)) <= _MOST_AUTO_BUCKETS
        )

    @cached_property
    def starts(self) -> np.ndarray:
        return self._bucket_starts(self.width)

    def _bucket_starts(self, width: int) -> np.ndarray:
        """By reading the zone's clock at every possible edge, which the product does not do."""
        step = gcd(width, _FINEST_ZONE_OFFSET)
        instants = np.arange((self.start - 3 * width) // step * step, self.end, step)
        local = pd.to_datetime(instants, unit="s", utc=True).tz_convert(self.zone)
        clock = local.tz_localize(None).as_unit("s").astype("int64").to_numpy()
        is_edge = np.diff(clock // width) > 0
        if width < DAY:
            is_edge |= clock[1:] % width == 0  # a repeated time is a second edge
        edges = instants[1:][is_edge]
        return edges[edges.searchsorted(self.start, "right") - 1 :]

    def series(self, starts: Sequence[int], values: Sequence[object]) -> np.ndarray:
        """Puts values in the buckets that start at those times."""
        places = self.starts.searchsorted(starts).clip(max=len(self.starts) - 1)
        assert np.array_equal(self.starts[places], starts), f"{self}: the buckets differ"
        assert np.bincount(places).max() == 1, f"{self}: a bucket is repeated"
        filled = np.full(len(self.starts), self.empty_value, float)
        filled[places] = np.array(values, float)
        return filled

    def check(
        self, system: str, answer: Answer, expected: Answer, percentile_error: float, since: int = 0
    ) -> None:
        """Compares the buckets that start at `since` or later."""
        tolerance = 0 if self.stat in ("count", "min", "max") else _FLOAT_ERROR
        tolerance += percentile_error if self.percent else 0
        empty, compared = np.full(len(self.starts), self.empty_value), self.starts >= since
        for label in answer.keys() | expected.keys():
            given, wanted = (each.get(label, empty)[compared] for each in (answer, expected))
            if not np.allclose(given, wanted, tolerance, 0, equal_nan=True):
                message = f"{system} is wrong about {label} in {self!r}"
                np.testing.assert_allclose(given, wanted, tolerance, err_msg=message)


# These end on an edge of every width, since VictoriaMetrics has no partial buckets.
_ROUND_END = int(datetime(2024, 12, 31, tzinfo=UTC).timestamp())
COUNT_GRAPHS = {
    span: Graph(_ROUND_END, days * DAY)
    for span, days in {"a week": 7, "a month": 30, "a year": 365, "3 years": 1094}.items()
}
STAT_GRAPHS = {
    f"`{stat}` over {span}": Graph(_ROUND_END, days * DAY, stat=stat, every=every)
    for stat in ("p99", ERROR_SHARE)
    for span, days, every in [("a week, by hour", 7, HOUR), ("a year, by day", 365, DAY)]
}
