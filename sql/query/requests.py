"""What can be asked of the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from timebuckets.core.grid import Grid
from timebuckets.core.query.measures import COUNT, Stat
from timebuckets.core.query.model import Labels
from timebuckets.core.query.predicates import Predicate


@dataclass(frozen=True, slots=True)
class Aggregation:
    start: int
    end: int
    grid: Grid
    by: Sequence[str] = ()
    filters: Sequence[Predicate] = ()
    stats: Sequence[Stat] = (COUNT,)
    top: int | None = None
    rank: Stat = COUNT
    pinned: Sequence[Labels] = ()  # these series stand apart, even with no events
    bins: Sequence[float] = ()  # this and the next are as in a Shape
    window: int = 1
    ranked_from: int | None = None  # events before this only lead in
    names_the_rest: bool = False  # its members are wanted, unless there are very many
    most_series: int = 10_000_000
    most_cells: int = 10_000_000


class TooManySeriesError(Exception):
    """An aggregation would pass its `most_series`."""


class TooManyCellsError(Exception):
    """An aggregation would pass its `most_cells`."""


class FirstAndLastSeen(NamedTuple):
    """A name, and the times of the first and last events that have it."""

    name: str
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class Catalog:
    hosts: list[FirstAndLastSeen]
    events: list[FirstAndLastSeen]
    tags: list[FirstAndLastSeen]
