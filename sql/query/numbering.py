"""The SQL that finds a row's bucket, hour, weekday or bin: a search, and then a division."""

from collections.abc import Callable, Sequence
from itertools import groupby
from math import gcd
from typing import NamedTuple
from zoneinfo import ZoneInfo

from timebuckets.core.clock import DAY, HOUR, SECOND, stretches
from timebuckets.core.grid import Grid, Run
from timebuckets.sql.query.dialect import Dialect
from timebuckets.sql.tiers import SLOT_ORIGIN

# SQL Server nests CASE ten deep at most, and this many ways at each level need only six.
_WAYS = 4


class Timeline(NamedTuple):
    """The SQL of a row's time, as a count of units from an origin."""

    column: str
    origin: int
    unit: int


def whole(number: int) -> str:
    """An integer literal. SQL Server would read a large one as a decimal, and divide it as one."""
    if abs(number) >= 2**31:
        return f"CAST({number} AS bigint)"
    return str(number) if number >= 0 else f"({number})"


def real(number: float) -> str:
    """A literal for just this float. With no exponent it would be a decimal, and rounded twice."""
    if number.is_integer() and abs(number) < 2**31:
        return whole(int(number))
    return repr(number) if "e" in repr(number) else f"{number!r}e0"


def search(column: str, starts: Sequence[str], answer: Callable[[int], str], first: int = 0) -> str:
    """The answer for the last of some rising starts that `column` has reached, or for the first."""
    if len(starts) == 1:
        return answer(first)
    size = -(-len(starts) // _WAYS)
    *earlier, last = range(0, len(starts), size)
    cases = (
        f"WHEN {column} < {starts[at + size]} "
        f"THEN {search(column, starts[at : at + size], answer, first + at)}"
        for at in earlier
    )
    return f"CASE {' '.join(cases)} ELSE {search(column, starts[last:], answer, first + last)} END"


def bucket_number(dialect: Dialect, grid: Grid, start: int, end: int, timeline: Timeline) -> str:
    """SQL for the bucket's number, for rows within a span. Each operator takes time to plan."""
    runs, (column, origin, unit) = grid.runs_within(start, end), timeline

    def divided(dividend: str, divisor: int) -> str:
        if divisor == 1:
            return dividend
        return dialect.sql("divide", dividend=f"({dividend})", divisor=whole(divisor))

    def within(run: Run) -> str:
        if run.buckets == 1:
            return whole(run.number)
        common = gcd(unit, run.width)
        scaled = column if common == unit else f"CAST({column} AS bigint) * {unit // common}"
        since = whole(-((origin - run.start) // common))
        passed = divided(f"{scaled} - {since}", run.width // common)
        return f"{passed} + {whole(run.number)}" if run.number else passed

    def in_units(instant: int) -> str:
        return whole(-((origin - instant) // unit))

    width = max(runs, key=lambda run: run.buckets).width
    if len(runs) > 1 and width % unit == 0 and (origins := _first_bucket_starts(runs, width)):
        starts = [in_units(since) for since, _ in origins]
        zero = search(column, starts, lambda position: in_units(origins[position][1]))
        number = divided(f"{column} - {zero}", width // unit)
    else:
        starts = [in_units(run.start) for run in runs]
        number = search(column, starts, lambda position: within(runs[position]))
    return dialect.sql("integer", number=f"({number}) % {grid.cycle}" if grid.cycle else number)


def _first_bucket_starts(runs: Sequence[Run], width: int) -> list[tuple[int, int]] | None:
    """From which time on, where bucket 0 would start if all had this width.

    A clock change then moves only that, and every row takes the same division.
    """
    origins: list[tuple[int, int]] = []
    for run in runs:
        if run.width != width and (run.buckets > 1 or run.width > 2 * width):
            return None
        origins.append((run.start, run.start - run.number * width))
        if run.width > width:
            origins.append((run.start + width, run.end - (run.number + 1) * width))
    return [next(same) for _, same in groupby(origins, key=lambda entry: entry[1])]


def clock_number(
    dialect: Dialect, field: str, zone: ZoneInfo, start: int, end: int, timeline: Timeline
) -> str:
    """SQL for the `hour` or `weekday` at which a row begins. Slots begin on a Monday, its 0."""
    column, origin, unit = timeline
    since = f"(CAST({column} AS bigint) + {whole((origin - SLOT_ORIGIN) // unit)})"
    if unit < SECOND:
        seconds = dialect.sql("divide", dividend=since, divisor=SECOND // unit)
    else:
        seconds = f"{since} * {unit // SECOND}"
    around = stretches(zone, start, end)
    starts = [whole(-((origin - each.start) // unit)) for each in around]
    offset = search(column, starts, lambda position: whole(around[position].offset // SECOND))
    length, cycle = (HOUR, 24) if field == "hour" else (DAY, 7)
    passed = dialect.sql("divide", dividend=f"({seconds} + {offset})", divisor=length // SECOND)
    return dialect.sql("integer", number=f"({passed}) % {cycle}")


def bin_number(edges: Sequence[float], value: str) -> str:
    """SQL for a value's place among `bin_labels`."""
    found = search(value, ["", *map(real, edges)], str)
    return f"CASE WHEN {value} IS NULL THEN {len(edges) + 1} ELSE {found} END"
