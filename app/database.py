"""The Python interface to documents and jobs: `timebuckets.open_database()`."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from timebuckets.backends import is_service_url
from timebuckets.core.errors import bad_parameter
from timebuckets.settings import load_settings
from timebuckets.sql.control.database import Database
from timebuckets.sql.stores import open_store


@asynccontextmanager
async def open_database(db: str | os.PathLike[str] | None = None) -> AsyncIterator[Database]:
    """Open a file that no service holds, or a server. Creates the store if it is missing."""
    settings = load_settings(db=None if db is None else os.fspath(db))
    if is_service_url(settings.db):
        raise bad_parameter("db", "documents and jobs need the database itself, not a service")
    store = await open_store(settings.db, "write", settings.store_options())
    try:
        yield Database(store.control())
    finally:
        await store.close()
