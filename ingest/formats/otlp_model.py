"""The parts of an OTLP logs request that events are made from."""

from collections.abc import Iterator
from typing import NamedTuple

Attributes = dict[str, object]  # None stands for a list, a map or bytes


class LogRecord(NamedTuple):
    event_name: str
    nanoseconds: int  # 0 where it has no time
    severity_number: int
    severity_text: str
    attributes: Attributes


class ScopeLogs(NamedTuple):
    name: str
    records: Iterator[LogRecord | str]  # a text says why a record cannot be read


class ResourceLogs(NamedTuple):
    attributes: Attributes
    scopes: Iterator[ScopeLogs]
