"""What one statement needs of the events. The planner finds sources for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from timebuckets.core.grid import Calendar, Grid, build_grid
from timebuckets.core.query.measures import Aggregate, Total
from timebuckets.core.query.predicates import (
    CLOCK_FIELDS,
    OnClock,
    Predicate,
    is_detail,
    unnegated,
)
from timebuckets.core.widths import HOUR_OF_DAY, WEEKDAY
from timebuckets.sql.tiers import edges_within_day

BIN = "bin"  # the field that has the number of a value's bin, for percentiles


@dataclass(frozen=True)
class Shape:
    start: int
    end: int
    grid: Grid
    by: Sequence[str] = ()
    filters: Sequence[Predicate] = ()
    totals: Sequence[Total] = ("Events",)
    derived: Sequence[Aggregate] = ()  # worked out from the fields and the totals
    bins: Sequence[float] = ()  # a histogram's edges; each bin of a bucket then has its own number
    window: int = 1  # each bucket also takes in those before it, and the first ones only lead in

    @cached_property
    def fields(self) -> list[str]:
        """The fields that a source must have."""
        read = [*self.by, *(each.field for each in (*self.filters, *self.derived))]
        read += ["value"] if self.bins else []
        return [field for field in dict.fromkeys(read) if field not in CLOCK_FIELDS]

    @cached_property
    def clocks(self) -> dict[str, Calendar]:
        """The fields that follow from a row's time, and on which clock."""
        conditions = [*self.filters, *(each.condition for each in self.derived if each.condition)]
        return {
            each.field: Calendar(each.zone)
            for each in map(unnegated, conditions)
            if isinstance(each, OnClock)
        }

    @property
    def has_percentiles(self) -> bool:
        return any(each.kind == "Percentile" for each in self.derived)

    @property
    def needs_each_event(self) -> bool:
        return self.has_percentiles or "value" in self.fields

    @property
    def needs_detail(self) -> bool:
        return any(map(is_detail, self.fields))

    @property
    def needs_times(self) -> bool:
        return "FirstTime" in self.totals or "LastTime" in self.totals

    @cached_property
    def grids(self) -> list[Grid]:
        """A row of totals must lie within one bucket of each."""
        folds = {"hour": HOUR_OF_DAY, "weekday": WEEKDAY}
        clocks = self.clocks.items()
        return [self.grid, *(build_grid(folds[f], on, self.start, self.end) for f, on in clocks)]

    @cached_property
    def edges(self) -> frozenset[int]:
        """The UTC times of day that no row of totals may span."""
        return frozenset(edge for grid in self.grids for edge in edges_within_day(grid))

    @property
    def labels(self) -> list[str]:
        """The columns of `by`."""
        return [f"Label{position}" for position in range(len(self.by))]

    @cached_property
    def parts(self) -> list["Shape"]:
        """The same aggregates, with each field's percentiles in a shape of their own."""
        percentiles = [each for each in self.derived if each.quantile is not None]
        others = [each for each in self.derived if each.quantile is None]
        parts = [replace(self, derived=others) if percentiles else self]
        for field in dict.fromkeys(each.field for each in percentiles):
            own = [each for each in percentiles if each.field == field]
            parts.append(replace(self, totals=["Events"], derived=own))
        return parts

    @property
    def in_bins(self) -> "Shape | None":
        """For a part with percentiles of the value: the same, from the values' bins."""
        if not self.has_percentiles or self.derived[0].field != "value":
            return None
        return replace(self, derived=[replace(each, field=BIN) for each in self.derived])

    def column(self, aggregate: Aggregate) -> str:
        return aggregate.kind if aggregate.is_stored else f"Derived{self.derived.index(aggregate)}"


def bins_in_bucket(edges: Sequence[float]) -> int:
    """Those between and beyond the edges, and one for no value."""
    return len(edges) + 2 if edges else 1
