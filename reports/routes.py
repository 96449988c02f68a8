"""The HTTP side of reports, alerts, jobs and the audit trail."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from aiohttp import web

from timebuckets.core.errors import TooLargeError
from timebuckets.core.parameters import Parameters
from timebuckets.core.resources import Reply, Request
from timebuckets.reports.api import ROUTES

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def routes(handle: Callable[[Request], Awaitable[Reply]]) -> list[web.RouteDef]:
    async def answer(known: Sequence[str], request: web.Request) -> web.Response:
        Parameters(request.query.items()).refuse_unknown(known)
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise TooLargeError("a document may be 1 MiB; shorten it") from None
        place = request.match_info
        reply = await handle(
            Request(
                request.method, place["collection"], place.get("id"), place.get("action"),
                list(request.query.items()), body, f"http {request.remote}",
            )
        )  # fmt: skip
        headers = _HEADERS | ({"Content-Type": reply.content_type} if reply.body else {})
        return web.Response(status=reply.status, body=reply.body, headers=headers)

    return [
        web.RouteDef(method, f"/v1/{path}", partial(answer, known), {})
        if method != "GET"
        else web.get(f"/v1/{path}", partial(answer, known), allow_head=False)
        for (method, path), known in ROUTES.items()
    ]
