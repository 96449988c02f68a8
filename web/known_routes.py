"""Finding each fixed route once. aiohttp's router takes a twentieth of a small request."""

from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import web

_Dispatch = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def remember_routes(server: web.Server) -> None:
    """For an application with no middleware, which a remembered route would skip."""
    look_up: _Dispatch = server.request_handler
    known: dict[tuple[str, str], web.UrlMappingMatchInfo] = {}  # no larger than the route table

    async def learn(request: web.Request) -> web.StreamResponse:
        reply = await look_up(request)
        match = request.match_info
        resource = match.route.resource
        if isinstance(resource, web.PlainResource) and resource.canonical == request.raw_path:
            known[request.method, request.raw_path] = match
        return reply

    def dispatch(request: web.Request) -> Awaitable[web.StreamResponse]:
        match = known.get((request.method, request.raw_path))
        if match is None or "Expect" in request.headers:
            return learn(request)
        request._match_info = match
        return match.handler(request)

    server.request_handler = cast(_Dispatch, dispatch)
