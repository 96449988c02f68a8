"""/v1/reports, /v1/alerts, /v1/jobs and /v1/audit, whether asked over HTTP or by a command."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from timebuckets.analytics.queries import Queries
from timebuckets.core.errors import NotFoundError, TimedOutError, bad_parameter, quote
from timebuckets.core.parameters import Parameters
from timebuckets.core.resources import Reply, Request
from timebuckets.reports.destinations import DeliveryOptions
from timebuckets.reports.documents import ALERTS, REPORTS
from timebuckets.reports.editing import Alerts, Reports
from timebuckets.sql.control.database import Database
from timebuckets.sql.control.jobs import STATES

_DOCUMENT = "{collection:reports|alerts}/{id}"
# Each route, and the parameters that it takes.
ROUTES = {
    ("GET", "{collection:reports|alerts}"): ("limit", "cursor"),
    ("POST", "{collection:reports|alerts}"): (),
    ("GET", _DOCUMENT): (),
    ("PUT", _DOCUMENT): (),
    ("DELETE", _DOCUMENT): (),
    ("POST", _DOCUMENT + "/{action:run}"): (),
    ("GET", _DOCUMENT + "/{action:preview}"): ("at",),
    ("GET", "{collection:jobs}"): ("state", "kind", "limit", "cursor"),
    ("GET", "{collection:jobs}/{id}"): (),
    ("POST", "{collection:jobs}/{id}/{action:retry}"): (),
    ("GET", "{collection:audit}"): ("related", "limit", "cursor"),
}

_MOST_ITEMS = 1000
_SECONDS = 120


def _json(content: object, status: int = 200) -> Reply:
    return Reply(status, msgspec.json.encode(content))


def _count(given: Parameters, name: str, allowed: range) -> int | None:
    text = given.one(name)
    if text is not None and not (re.fullmatch("[0-9]{1,18}", text) and int(text) in allowed):
        remedy = (
            "use the next of the last page" if name == "cursor" else f"use 1 to {allowed[-1]:,}"
        )
        raise bad_parameter(name, f"{quote(text)} is out of range; {remedy}")
    return None if text is None else int(text)


def _page(items: Sequence[Any], limit: int, cursor_after: Callable[[Any], int]) -> Reply:
    """`items` has one more than the limit if there is a next page."""
    following = str(cursor_after(items[limit - 1])) if len(items) > limit else None
    return _json({"items": items[:limit], "next": following})


class Api:
    def __init__(self, database: Database, queries: Queries, options: DeliveryOptions) -> None:
        self._database = database
        self._collections: dict[str, Reports | Alerts] = {
            "reports": Reports(REPORTS, database, queries, options),
            "alerts": Alerts(ALERTS, database, queries, options),
        }

    async def handle(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(_SECONDS):
                return await self._dispatch(request)
        except TimeoutError:
            message = f"there was no answer within {_SECONDS} s; look whether it took effect"
            raise TimedOutError(message) from None

    async def _dispatch(self, request: Request) -> Reply:
        given = Parameters(request.parameters)
        limit = _count(given, "limit", range(1, _MOST_ITEMS + 1)) or 100
        cursor = _count(given, "cursor", range(10**18))
        if request.collection == "audit":
            entries = await self._database.audit(
                given.one("related"), before=cursor, take=limit + 1
            )
            return _page(entries, limit, lambda entry: entry.id)
        if request.collection == "jobs":
            return await self._jobs(request, given, limit, cursor)
        collection, id = self._collections[request.collection], request.id
        match request.method, request.action:
            case "GET", None if id is None:
                items = await collection.page(cursor or 0, limit + 1)
                return _page(items, limit, lambda _: (cursor or 0) + limit)
            case "POST", None:
                return _json(await collection.create(request.body, request.actor), 201)
        assert id is not None
        match request.method, request.action:
            case "GET", None:
                return _json(await collection.get(id))
            case "GET", _:
                return await collection.preview(id, given.text("at", "now"))
            case "PUT", _:
                return _json(await collection.update(id, request.body, request.actor))
            case "POST", _:
                return _json(await collection.run(id), 202)
        await collection.delete(id, request.actor)
        return Reply(204, b"")

    async def _jobs(
        self, request: Request, given: Parameters, limit: int, cursor: int | None
    ) -> Reply:
        queue = self._database.queue
        if request.id is None:
            state, kind = given.choice("state", STATES), given.one("kind")
            jobs = await queue.jobs(state=state, kind=kind, before=cursor, take=limit + 1)
            return _page(jobs, limit, lambda job: job.id)
        if not re.fullmatch("[0-9]{1,18}", request.id):
            raise NotFoundError(f"there is no job {quote(request.id)}; a job's id is a number")
        return _json(await (queue.retry if request.action else queue.get)(int(request.id)))
