"""What an event may hold, and the batches in which events travel to a store."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from timebuckets.core.clock import DAY, to_micros
from timebuckets.core.errors import quote

NO_HOST = "-"
LONGEST_EVENT = 128
LONGEST_HOST = 255
LONGEST_TAG_VALUE = 1024
MOST_TAGS = 32
EARLIEST_TIME = to_micros(datetime(1900, 1, 1))
ALL_TIME = (EARLIEST_TIME, to_micros(datetime(2200, 1, 1)))  # what TimedEvent allows
FURTHEST_AHEAD = DAY

TAG_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
TAG_NAME_RULE = "1 to 64 of the letters A-Z and a-z, digits, '_', '.' and '-'"

SCHEMA = pa.schema(
    [
        ("event", pa.string()),
        ("host", pa.string()),
        ("time", pa.timestamp("us")),
        ("value", pa.float64()),
        ("tags", pa.map_(pa.string(), pa.string())),
    ]
)

Row = tuple[str, str, int, float | None, dict[str, str] | None]
SeriesKey = tuple[str, str]  # host, event

_BYTES_PER_ROW = 400
_BYTES_PER_TAG = 200
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def _check_length(text: str, longest: int) -> None:
    """Lengths count UTF-16 units, so that a name that fits here fits SQL Server's nvarchar."""
    try:
        length = len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
    except UnicodeEncodeError:
        raise ValueError(f"{quote(text)} is not valid UTF-8; save or send it as UTF-8") from None
    if length > longest:
        raise ValueError(f"{quote(text)} is {length:,} long; shorten it to {longest:,}")


def clean_name(text: str, longest: int) -> str:
    name = text.strip()
    if len(name) <= longest // 2 and name.isprintable():
        return name
    _check_length(name, longest)
    if _CONTROL.search(name):
        raise ValueError(f"{quote(name)} has a control character; remove it")
    return name


def check_tag_name(name: str) -> None:
    if not TAG_NAME.fullmatch(name):
        raise ValueError(f"{quote(name)} is not a tag name; use {TAG_NAME_RULE}")


def check_tag_value(text: str) -> None:
    _check_length(text, LONGEST_TAG_VALUE)
    if "\x00" in text:  # PostgreSQL cannot store it
        raise ValueError(f"{quote(text)} has a NUL character; remove it")


def time_range(events: pa.Table) -> tuple[int, int]:
    """The first and last times of some events."""
    times = events["time"].to_numpy().view("i8")
    return int(times.min()), int(times.max())


def series_of(hosts: pa.Array, events: pa.Array) -> set[SeriesKey]:
    hosts, events = hosts.dictionary_encode(), events.dictionary_encode()
    host_names, event_names = hosts.dictionary.to_pylist(), events.dictionary.to_pylist()
    kinds = len(event_names)
    pairs = hosts.indices.to_numpy().astype(np.int64) * kinds + events.indices.to_numpy()
    if len(host_names) * kinds > 4 * len(pairs):
        pairs = np.unique(pairs)
    else:
        pairs = np.flatnonzero(np.bincount(pairs))
    return {(host_names[pair // kinds], event_names[pair % kinds]) for pair in pairs.tolist()}


@dataclass(slots=True)
class Batch:
    """Valid events. A few stay plain rows, since an Arrow table costs more than they do."""

    tables: list[pa.Table] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    series: set[SeriesKey] = field(default_factory=set)
    size: int = 0

    def __len__(self) -> int:
        return len(self.rows) + (sum(map(len, self.tables)) if self.tables else 0)

    def extend(self, other: "Batch") -> None:
        self.tables += other.tables
        self.rows += other.rows
        self.series |= other.series
        self.size += other.size

    @classmethod
    def from_rows(cls, rows: list[Row]) -> "Batch":
        series, size = set(), len(rows) * _BYTES_PER_ROW
        for event, host, _, _, tags in rows:
            series.add((host, event))
            if tags:
                size += len(tags) * _BYTES_PER_TAG + sum(map(len, tags.values()))
        return cls([], rows, series, size)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Batch":
        series = series_of(table["host"].combine_chunks(), table["event"].combine_chunks())
        return cls(tables=[table], series=series, size=table.nbytes)

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        whole = cls()
        for batch in batches:
            whole.extend(batch)
        return whole

    def to_table(self) -> pa.Table:
        if not self.rows:
            return pa.concat_tables(self.tables) if self.tables else SCHEMA.empty_table()
        from_rows = pa.table(list(zip(*self.rows, strict=True)), schema=SCHEMA)
        return pa.concat_tables([*self.tables, from_rows])


def as_lists(table: pa.Table) -> list[list[Any]]:
    """Each column as Python values. Arrow's own way with maps is ten times slower."""

    def of_tags(tags: pa.MapArray) -> list[dict[str, str] | None]:
        offsets = tags.offsets.to_numpy()
        own, ends = slice(int(offsets[0]), int(offsets[-1])), (offsets - offsets[0]).tolist()
        names, texts = tags.keys[own].to_pylist(), tags.items[own].to_pylist()
        return [
            dict(zip(names[start:end], texts[start:end], strict=True)) if end > start else None
            for start, end in pairwise(ends)
        ]

    return [
        [tags for part in column.chunks if len(part) for tags in of_tags(part)]
        if name == "tags"
        else column.to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
