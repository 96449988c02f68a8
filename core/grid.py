"""Bucket edges, held as runs of equal widths so that a billion buckets cost no more than one."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from timebuckets.core.clock import DAY, Integers, first_showings, stretches
from timebuckets.core.widths import ROUND_WIDTHS, Fold, Resolution, Width

_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday
_MARGIN = 4 * DAY  # more than any clock change can move an edge


class Run(NamedTuple):
    """`buckets` adjacent buckets of one width, numbered from `number`."""

    start: int
    width: int
    buckets: int
    number: int = 0

    @property
    def end(self) -> int:
        return self.start + self.width * self.buckets


@dataclass(frozen=True, slots=True)
class Calendar:
    zone: ZoneInfo
    week_start: int = 0  # Monday

    @property
    def first_week(self) -> int:
        """The wall time at which weeks are counted from."""
        return (self.week_start - _EPOCH_WEEKDAY) % 7 * DAY


@dataclass(frozen=True, slots=True)
class Grid:
    """Adjacent runs that cover a span. In a fold, bucket numbers wrap around at `cycle`."""

    runs: Sequence[Run]
    cycle: int | None = None

    @classmethod
    def single(cls, start: int, end: int) -> "Grid":
        return cls([Run(start, end - start, 1)])

    @property
    def size(self) -> int:
        return self.cycle or self.runs[-1].number + self.runs[-1].buckets

    def runs_within(self, start: int, end: int) -> Sequence[Run]:
        first = bisect_right(self.runs, start, key=lambda run: run.start) - 1
        return self.runs[first : bisect_right(self.runs, end - 1, key=lambda run: run.start)]

    def bounds(self, numbers: Integers) -> tuple[Integers, Integers]:
        """The starts and ends of some buckets of a grid that is no fold."""
        starts, widths, _, firsts = np.array(self.runs, dtype=np.int64).T
        run = np.searchsorted(firsts, numbers, side="right") - 1
        since = starts[run] + (numbers - firsts[run]) * widths[run]
        return since, since + widths[run]


def build_grid(every: Resolution, calendar: Calendar, start: int, end: int) -> Grid:
    if isinstance(every, Fold):
        return Grid(list(_fold_runs(every, calendar, start, end)), every.size)
    if not isinstance(every, Width):
        return Grid.single(start, end)
    if every.length < DAY:
        runs = _short_runs(every.length, calendar.zone, start, end)
    else:
        runs = _long_runs(every, calendar, start, end)
    return Grid(_clip_and_number(runs, start, end))


def round_width(calendar: Calendar, start: int, end: int, most: int) -> Width:
    """The finest round width that gives at most `most` buckets."""
    for width in ROUND_WIDTHS:
        may_fit = (end - start) // width.length <= most
        if may_fit and build_grid(width, calendar, start, end).size <= most:
            return width
    return ROUND_WIDTHS[-1]


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _short_runs(width: int, zone: ZoneInfo, start: int, end: int) -> Iterator[Run]:
    """Below a day, every showing of a multiple is an edge."""
    sequences: list[range] = []
    around = stretches(zone, start - _MARGIN, end + _MARGIN)
    for previous, (since, until, offset) in pairwise([around[0], *around]):
        first = _round_up(since + offset, width) - offset
        skips_a_multiple = _round_up(since + previous.offset, width) < since + offset
        if skips_a_multiple and first != since:
            sequences.append(range(since, since + 1))
        if first < until:
            sequences.append(range(first, until, width))
    for edges, following in pairwise(sequences):
        yield Run(edges[0], width, len(edges) - 1)
        yield Run(edges[-1], following[0] - edges[-1], 1)
    yield Run(sequences[-1][0], width, len(sequences[-1]))


def _long_runs(width: Width, calendar: Calendar, start: int, end: int) -> Iterator[Run]:
    """From a day up, only the first showing of a multiple is an edge."""
    low, high = start - _MARGIN, end + _MARGIN
    if width.months:
        months = np.array([low, high], dtype="datetime64[us]").astype("datetime64[M]")
        first, last = months.astype(np.int64) // width.months
        multiples = (np.arange(first, last + 2) * width.months).astype("datetime64[M]")
        walls = multiples.astype("datetime64[us]").astype(np.int64)
    else:
        origin = calendar.first_week if width.unit == "w" else 0
        first, last = (low - origin) // width.length, (high - origin) // width.length
        walls = np.arange(first, last + 2, dtype=np.int64) * width.length + origin
    edges = np.unique(first_showings(calendar.zone, walls))
    widths = np.diff(edges)
    breaks = [0, *(np.flatnonzero(np.diff(widths)) + 1).tolist(), len(widths)]
    for since, until in pairwise(breaks):
        yield Run(int(edges[since]), int(widths[since]), until - since)


def _clip_and_number(runs: Iterable[Run], start: int, end: int) -> list[Run]:
    kept: list[Run] = []
    total = 0
    for run in runs:
        first = max(0, (start - run.start) // run.width)
        buckets = min(run.buckets, _round_up(end - run.start, run.width) // run.width) - first
        if buckets <= 0:
            continue
        if kept and kept[-1].width == run.width:
            kept[-1] = kept[-1]._replace(buckets=kept[-1].buckets + buckets)
        else:
            kept.append(Run(run.start + first * run.width, run.width, buckets, total))
        total += buckets
    return kept


def _fold_runs(fold: Fold, calendar: Calendar, start: int, end: int) -> Iterator[Run]:
    """A fold follows the wall clock, so a clock change cuts the unit that it falls in."""
    origin = calendar.first_week if fold.has_weekday else 0
    for since, until, offset in stretches(calendar.zone, start - _MARGIN, end + _MARGIN):
        shift = offset - origin
        since = max(since, start - (start + shift) % fold.unit)
        until = min(until, _round_up(end + shift, fold.unit) - shift)
        whole_from = min(until, _round_up(since + shift, fold.unit) - shift)
        whole_to = max(whole_from, until - (until + shift) % fold.unit)
        for low, high in pairwise((since, whole_from, whole_to, until)):
            if max(low, start) < min(high, end):
                width = min(fold.unit, high - low)
                yield Run(low, width, (high - low) // width, (low + shift) // fold.unit % fold.size)
