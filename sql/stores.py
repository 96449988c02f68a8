"""Choosing the store that a `--db` value names. A store's libraries load only when it is used."""

from __future__ import annotations

import importlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from timebuckets.core.errors import bad_parameter, quote
from timebuckets.sql.odbc.address import Address, parse_address

if TYPE_CHECKING:
    from timebuckets.sql.store import Access, EventStore, StoreOptions

# One letter is a Windows drive.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+):")
_SERVER_SCHEMES = ("mssql", "postgresql", "postgres", "odbc")
_HOST_AND_PORT = re.compile(r"[][\w.:-]{2,}:[0-9]{1,5}/?")
_CONNECTION_STRING = re.compile(r"\b(pwd|password|driver|dsn|server)\s*=|:[^/\\]*@", re.IGNORECASE)


def locate(location: str) -> Path | Address:
    """No error here repeats more than the scheme: the rest may hold a password."""
    scheme = _SCHEME.match(location)
    if scheme and scheme[1].lower() in _SERVER_SCHEMES:
        return parse_address(location)
    if _HOST_AND_PORT.fullmatch(location):
        message = f"{quote(location)} looks like the address of a service; put http:// before it"
    elif scheme:
        message = (
            f"the scheme {quote(scheme[1])} is not supported; give a file path, mssql://…, "
            "postgresql://…, odbc:…, or the http:// address of a service"
        )
    elif _CONNECTION_STRING.search(location):
        message = "this looks like a connection string; put odbc: before it"
    else:
        return Path(location).expanduser().resolve()
    raise bad_parameter("db", message, code="unknown_scheme")


def shown(place: Path | Address) -> str:
    return str(place) if isinstance(place, Path) else place.shown


def server_address(location: str, purpose: str) -> Address:
    """For work that only a database server can do. Makes sure that ODBC can be loaded."""
    is_service = location.lower().startswith(("http://", "https://"))
    place = None if is_service else locate(location)
    if not isinstance(place, Address):
        message = f"{purpose} needs a database server; give mssql://…, postgresql://… or odbc:…"
        raise bad_parameter("db", message)
    try:
        importlib.import_module("pyodbc")
    except ImportError:  # it links to the driver manager
        raise place.missing_driver() from None
    return place


def script_for_new_database(location: str, summaries: bool | None) -> str | None:
    """For a bare scheme such as mssql://, which needs neither a server nor a driver."""
    if not re.fullmatch(r"(mssql|postgres(ql)?):/*", location, re.IGNORECASE):
        return None
    from timebuckets.sql.odbc import schema
    from timebuckets.sql.odbc.dialect import dialect_named

    dialect = dialect_named("mssql" if location[0] in "mM" else "postgresql")
    return schema.script(dialect, {}, summaries, location)


async def open_store(location: str, access: Access, options: StoreOptions) -> EventStore:
    if not options.table and isinstance(path := locate(location), Path):
        from timebuckets.sql.duckdb.store import DuckDbStore

        return await DuckDbStore.open(path, access, options)
    address = server_address(location, "--table")
    from timebuckets.sql.odbc.pool import Pool
    from timebuckets.sql.odbc.store import open_on

    return await open_on(Pool(address, options.queries), access, options)
