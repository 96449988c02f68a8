"""The sets of seeded events that stores are loaded with."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import events
import pyarrow as pa
import pyarrow.compute as pc

from comparison.graph import LAST_MIDNIGHT

MILLION = 1_000_000


@dataclass(frozen=True)
class Dataset:
    """Three years of events."""

    count: int
    series: int = 100
    is_rich: bool = False
    end: int = events.END

    def __str__(self) -> str:
        kind = "events with a value and a status" if self.is_rich else "events"
        return f"{self.count / MILLION:g} million {kind} in {self.series:,} series"

    @property
    def file_name(self) -> str:
        name = f"{self.count / MILLION:g}M-{self.series}{'-rich' if self.is_rich else ''}"
        last_day = datetime.fromtimestamp(self.end - 1, UTC).date()
        return f"{name}-to-{last_day}" if self.shift else name

    @property
    def shift(self) -> int:
        """The seconds by which the generated events are moved."""
        return self.end - events.END

    def parts(self) -> Iterator[pa.Table]:
        shift = pa.scalar(self.shift * MILLION, pa.duration("us"))
        for part in events.in_parts(self.count, self.series, is_rich=self.is_rich):
            yield part.set_column(0, "time", pc.add(part["time"], shift))


class Datasets:
    """The sets of one run."""

    def __init__(self, count: int) -> None:
        self.plain = Dataset(count)
        self.tenth = Dataset(count // 10)
        self.many_series = Dataset(count // 10, series=10_000)
        self.rich_tenth = Dataset(count // 10, is_rich=True)
        # A graph that ends now must hold history too, and the finest summaries go by the clock.
        self.recent = Dataset(count, is_rich=True, end=LAST_MIDNIGHT)
