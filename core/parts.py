"""Spans in terms of the columns YYYY, MM, DD, HH, NN and SS, on which servers index events."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from timebuckets.core.clock import DAY, HOUR, MINUTE, SECOND, to_datetime, to_micros
from timebuckets.core.grid import Grid

PARTS = ("YYYY", "MM", "DD", "HH", "NN", "SS")

_LENGTHS = {2: DAY, 3: HOUR, 4: MINUTE, 5: SECOND}
_DAYS = 3  # so many parts name a day


class PartRange(NamedTuple):
    """The instants whose first parts equal `prefix` and whose next is from `low` to `high`.

    An index can seek that. With `is_cut`, only the part of one second from `start` to `end` counts.
    """

    prefix: tuple[int, ...]
    low: int
    high: int
    start: int
    end: int
    is_cut: bool = False


def _parts(instant: int) -> tuple[int, ...]:
    return to_datetime(instant).timetuple()[: len(PARTS)]


def _floor(instant: int, part: int) -> int:
    if part in _LENGTHS:
        return instant - instant % _LENGTHS[part]
    year, month, *_ = _parts(instant)
    return to_micros(datetime(year, month if part else 1, 1))


def _ceiling(instant: int, part: int) -> int:
    longest = _LENGTHS.get(part) or (31 if part else 366) * DAY
    return _floor(_floor(instant - 1, part) + longest, part)


def part_ranges(start: int, end: int, part: int = 0) -> Iterator[PartRange]:
    """At most 13 ranges, in order, that together hold each instant of the span exactly once."""
    if start >= end:
        return
    if part == len(PARTS):
        *prefix, second = _parts(start)
        yield PartRange(tuple(prefix), second, second, start, end, is_cut=True)
        return
    since, until = _ceiling(start, part), _floor(end, part)
    if since > until:
        yield from part_ranges(start, end, part + 1)
        return
    yield from part_ranges(start, since, part + 1)
    if since < until:
        first, last = _parts(since), _parts(until - 1)
        yield PartRange(first[:part], first[part], last[part], since, until)
    yield from part_ranges(until, end, part + 1)


def parts_needed(grid: Grid, start: int, end: int) -> int:
    """The fewest leading parts that tell apart the buckets within a span. Never less than one."""
    needed = 1
    for run in grid.runs_within(start, end):
        first = run.start + max(0, (start - run.start) // run.width + 1) * run.width
        for step, edge in enumerate(range(first, min(run.end, end), run.width)):
            while needed < len(PARTS) and _floor(edge, needed - 1) != edge:
                needed += 1
            if step and needed >= _DAYS:
                break  # units from a day down are of one length, so two edges speak for the run
    return needed
