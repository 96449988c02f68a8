"""GET /v1/buckets, GET /v1/series and the page."""

import asyncio

from aiohttp import web

from timebuckets.analytics import assets
from timebuckets.analytics.queries import Queries
from timebuckets.core.parameters import Parameters
from timebuckets.web.replies import JSON_HEADERS

_ALWAYS_CURRENT = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


async def _get_asset(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    if name not in assets.CONTENT_TYPES:
        raise web.HTTPNotFound
    asset = await asyncio.to_thread(assets.load, name)
    headers = {"ETag": asset.etag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("If-None-Match") == asset.etag:
        return web.Response(status=304, headers=headers)
    headers["Content-Type"] = assets.CONTENT_TYPES[name]
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return web.Response(body=asset.gzipped, headers=headers | {"Content-Encoding": "gzip"})
    return web.Response(body=asset.plain, headers=headers)


def routes(queries: Queries) -> list[web.RouteDef]:
    async def get_buckets(request: web.Request) -> web.Response:
        body, content_type = await queries.answer(list(request.query.items()))
        return web.Response(body=body, headers=_ALWAYS_CURRENT | {"Content-Type": content_type})

    async def get_series(request: web.Request) -> web.Response:
        Parameters(request.query.items()).refuse_unknown(())
        return web.Response(body=await queries.series(), headers=_ALWAYS_CURRENT | JSON_HEADERS)

    return [
        web.get("/v1/buckets", get_buckets),
        web.get("/v1/series", get_series),
        web.get("/", _get_asset),
        web.get("/static/{name}", _get_asset),
    ]
