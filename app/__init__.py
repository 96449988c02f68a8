"""Event analytics: events in over HTTP, exact time buckets out, on a graph."""

from typing import TYPE_CHECKING

from timebuckets.core.errors import (
    InvalidInputError,
    KeyReusedError,
    StoreError,
    TimebucketsError,
    TimedOutError,
    TooLargeError,
    UnavailableError,
)

if TYPE_CHECKING:
    from timebuckets.connection import Connection, connect

__all__ = [
    "Connection",
    "InvalidInputError",
    "KeyReusedError",
    "StoreError",
    "TimebucketsError",
    "TimedOutError",
    "TooLargeError",
    "UnavailableError",
    "connect",
]


def __getattr__(name: str) -> object:
    # Importing the package stays cheap: the rest loads on first use.
    if name in ("Connection", "connect"):
        from timebuckets import connection

        return getattr(connection, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
