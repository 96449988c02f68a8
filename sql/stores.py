"""Choosing the store that a `--db` value names."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from timebuckets.core.errors import bad_parameter, quote

if TYPE_CHECKING:
    from timebuckets.sql.store import Access, EventStore, StoreOptions

# One letter is a Windows drive.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+):")


def database_file(location: str) -> Path:
    if re.fullmatch(r"[][\w.:-]{2,}:[0-9]{1,5}/?", location) and "://" not in location:
        message = f"{quote(location)} looks like the address of a service; put http:// before it"
        raise bad_parameter("db", message, code="unknown_scheme")
    if scheme := _SCHEME.match(location):
        # Only the scheme is shown: the rest may hold a password.
        raise bad_parameter(
            "db",
            f"the scheme {quote(scheme[1])} is not supported; "
            "give a file path, or the http:// address of a service",
            code="unknown_scheme",
        )
    return Path(location).expanduser().resolve()


async def open_store(location: str, access: Access, options: StoreOptions) -> EventStore:
    path = database_file(location)
    from timebuckets.sql.duckdb.store import DuckDbStore

    return await DuckDbStore.open(path, access, options)
