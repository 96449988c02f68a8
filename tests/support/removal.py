"""Expiring events, and asking what their totals can answer."""

from datetime import UTC, datetime

from support.queries import random_query
from timebuckets.sql.store import Selection


async def expire(backend, before):
    while await backend.store.expire(int(before.timestamp()) * 10**6):
        pass


async def scanned(backend):
    """The times of the events that have not expired."""
    pages = backend.store.scan(Selection())
    return [time.replace(tzinfo=UTC) async for rows in pages for time in rows["time"].to_pylist()]


def on_quarter_hours(zone, moment, chance):
    while True:
        query = random_query(zone, moment, chance)
        for end in ("from", "to"):
            time = datetime.fromisoformat(query[end])
            query[end] = time.replace(
                minute=time.minute // 15 * 15, second=0, microsecond=0
            ).isoformat()
        needs_detail = query["every"] in ("45s", "1m", "7m", "10m")
        if query["from"] < query["to"] and not (needs_detail or "tag." in str(query)):
            return query
