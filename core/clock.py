"""Instants and zone offsets. An instant is a count of microseconds since 1970-01-01 UTC.

A *wall* time is the same count as a zone's clock shows it: the instant plus the offset.
"""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from timebuckets.core.errors import bad_parameter, quote, suggest

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

Integers = NDArray[np.int64]

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SCAN_LENGTH = 365 * DAY


class Stretch(NamedTuple):
    """Instants from `start` up to `end`, during which a zone keeps one offset."""

    start: int
    end: int
    offset: int


def now() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    """The instant of an aware datetime, or the wall time of a naive one."""
    return (moment - (_EPOCH if moment.tzinfo is None else _UTC_EPOCH)) // _MICROSECOND


def to_datetime(wall: int) -> datetime:
    return _EPOCH + timedelta(microseconds=wall)


def format_instant(instant: int, offset: int = 0) -> str:
    fixed = timezone(timedelta(microseconds=offset))
    return to_datetime(instant + offset).replace(tzinfo=fixed).isoformat()


@cache
def _zone_names() -> dict[str, str]:
    # "localtime" would make an answer depend on the machine.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def find_zone(name: str, parameter: str) -> ZoneInfo:
    if name == "UTC":
        return ZoneInfo(name)
    names = _zone_names()
    if name.lower() not in names:
        raise bad_parameter(
            parameter,
            f"{quote(name)} is not a time zone{suggest(name, names.values())}; "
            "use an IANA name such as Europe/Berlin",
        )
    return ZoneInfo(names[name.lower()])


def offset_at(zone: ZoneInfo, instant: int) -> int:
    local = (_UTC_EPOCH + timedelta(microseconds=instant)).astimezone(zone)
    return (local.utcoffset() or timedelta()) // _MICROSECOND


@lru_cache(maxsize=16_384)
def _changes(zone: ZoneInfo, scan: int) -> tuple[int, ...]:
    """The instants in one scan length at which the offset changes.

    zoneinfo does not list them, so probe daily: no zone has changed twice within a day.
    """
    found = []
    offset = offset_at(zone, scan * _SCAN_LENGTH)
    for day in range(scan * _SCAN_LENGTH, (scan + 1) * _SCAN_LENGTH, DAY):
        following = offset_at(zone, day + DAY)
        if following != offset:
            before, after = day, day + DAY
            while after - before > 1:
                middle = (before + after) // 2
                if offset_at(zone, middle) == offset:
                    before = middle
                else:
                    after = middle
            found.append(after)
            offset = following
    return tuple(found)


def stretches(zone: ZoneInfo, start: int, end: int) -> list[Stretch]:
    if zone.key == "UTC":
        return [Stretch(start, end, 0)]
    scans = range(start // _SCAN_LENGTH, end // _SCAN_LENGTH + 1)
    changes = [at for scan in scans for at in _changes(zone, scan) if start < at < end]
    return [
        Stretch(since, until, offset_at(zone, since))
        for since, until in zip([start, *changes], [*changes, end], strict=True)
    ]


def offsets_at(zone: ZoneInfo, instants: Integers) -> Integers:
    """The offset at each of some rising instants."""
    if not len(instants):
        return instants
    table = np.array(stretches(zone, int(instants[0]), int(instants[-1]) + 1), dtype=np.int64)
    offsets: Integers = table[np.searchsorted(table[:, 0], instants, side="right") - 1, 2]
    return offsets


def wall_offsets(
    zone: ZoneInfo, start: int, end: int, *, later: bool
) -> tuple[list[int], list[int]]:
    """For reading wall times around a span: from which one on each offset applies.

    A repeated or skipped time gives the earlier of its two instants, or the later.
    """
    around = stretches(zone, start - 3 * DAY, end + 3 * DAY)
    walls = [
        stretch.start + (stretch if later else previous).offset
        for previous, stretch in pairwise([around[0], *around])
    ]
    return walls, [stretch.offset for stretch in around]


def first_showings(zone: ZoneInfo, walls: Sequence[int] | Integers) -> Integers:
    """When the clock first shows each of some rising wall times, or skips over it."""
    wanted = np.asarray(walls, dtype=np.int64)
    around = stretches(zone, int(wanted[0]) - 2 * DAY, int(wanted[-1]) + 2 * DAY)
    starts, ends, offsets = np.array(around, dtype=np.int64).T
    reached = np.maximum.accumulate(ends + offsets)
    stretch = np.searchsorted(reached, wanted, side="right")
    instants: Integers = np.maximum(wanted - offsets[stretch], starts[stretch])
    return instants
