"""The widths in which summaries keep totals, and the numbering of their slots."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from timebuckets.core.clock import DAY, HOUR, MINUTE, SECOND
from timebuckets.core.grid import Grid

# Slots are counted from 0001-01-01, so that SQL's truncating division never sees a negative.
SLOT_ORIGIN = -719_162 * DAY

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Tier:
    table: str
    width: int
    start: int = SLOT_ORIGIN  # its rows before this time are not to be read
    shortest_read: int = 0  # in a shorter span, the events are quicker to read

    def slot(self, instant: int) -> int:
        return (instant - SLOT_ORIGIN) // self.width

    def start_of(self, slot: int) -> int:
        return SLOT_ORIGIN + slot * self.width

    def floor(self, instant: int) -> int:
        return self.start_of(self.slot(instant))

    def ceiling(self, instant: int) -> int:
        return self.floor(instant + self.width - 1)

    def slots(self, start: int, end: int) -> str:
        """The SQL for its rows that begin in a span, which starts on an edge."""
        return f"Slot >= {self.slot(start)} AND Slot < {self.slot(end - 1) + 1}"


DAYS = Tier("DaySummary", DAY)
HOURS = Tier("HourSummary", HOUR)
QUARTERS = Tier("QuarterHourSummary", 15 * MINUTE)
TIERS = (DAYS, HOURS, QUARTERS)
# These are kept only for recent times, so a store gives each a start.
MINUTES = Tier("MinuteSummary", MINUTE)
SECONDS = Tier("SecondSummary", SECOND)


def edges_within_day(grid: Grid) -> Iterator[int]:
    """The UTC times of day of the edges between buckets."""
    for position, run in enumerate(grid.runs):
        # Edges that fit a tier repeat within this many; any that do not show in the first two.
        steps = range(0 if position else 1, min(run.buckets, DAY // QUARTERS.width + 1))
        yield from ((run.start + step * run.width) % DAY for step in steps)


def few_spans(spans: Iterable[Span], most: int) -> list[Span]:
    """Spans in order and apart that take in all of these. The widest gaps are those kept."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start <= apart[-1][1]:
            start, end = apart[-1][0], max(end, apart.pop()[1])
        apart.append((start, end))
    gaps = sorted(range(1, len(apart)), key=lambda at: apart[at - 1][1] - apart[at][0])
    cuts = [0, *sorted(gaps[: most - 1]), len(apart)] if apart else []
    return [(apart[first][0], apart[after - 1][1]) for first, after in pairwise(cuts)]
