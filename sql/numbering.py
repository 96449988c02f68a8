"""The SQL that finds a row's bucket: a search for its run of equal widths, then a division."""

from collections.abc import Callable, Sequence
from math import gcd

from timebuckets.core.grid import Grid, Run

# SQL Server nests CASE ten deep at most, and this many ways at each level need only six.
_WAYS = 4


def whole(number: int) -> str:
    """An integer literal. SQL Server would read a large one as a decimal, and divide it as one."""
    if abs(number) >= 2**31:
        return f"CAST({number} AS bigint)"
    return str(number) if number >= 0 else f"({number})"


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


def bucket_number(
    grid: Grid, start: int, end: int, column: str, *, origin: int, unit: int, divide: str
) -> str:
    """For rows within a span, whose `column` counts units from an origin."""
    runs = grid.runs_within(start, end)

    def within(run: Run) -> str:
        if run.buckets == 1:
            return whole(run.number)
        common = gcd(unit, run.width)
        scaled = column if common == unit else f"CAST({column} AS bigint) * {unit // common}"
        since = whole(-((origin - run.start) // common))
        return f"({scaled} - {since}) {divide} {whole(run.width // common)} + {whole(run.number)}"

    starts = [whole(-((origin - run.start) // unit)) for run in runs]
    number = search(column, starts, lambda position: within(runs[position]))
    return f"({number}) % {grid.cycle}" if grid.cycle else number
