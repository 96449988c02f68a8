"""The script for browsers, and the route that it sends to."""

from importlib import resources

from aiohttp import web

from timebuckets.core.parameters import Parameters
from timebuckets.ingest.bodies import Encoding
from timebuckets.ingest.formats.beacon import Beacon
from timebuckets.ingest.formats.wire import MAPPING_PARAMETERS
from timebuckets.ingest.intake import Intake
from timebuckets.ingest.routes import receive
from timebuckets.web.replies import JSON_HEADERS
from timebuckets.web.routes import Route

_PARAMETERS = ("key",)
_SCRIPT_HEADERS = {
    "Content-Type": "text/javascript; charset=utf-8",
    "Cache-Control": "max-age=3600",
    "Cross-Origin-Resource-Policy": "cross-origin",
}


def routes(intake: Intake) -> list[Route]:
    script = resources.files("timebuckets.ingest").joinpath("beacon.js").read_bytes()

    async def get_script(_: web.Request) -> web.Response:
        return web.Response(body=script, headers=_SCRIPT_HEADERS)

    async def post_beacon(request: web.Request) -> web.Response:
        Parameters(request.query.items()).refuse_unknown(_PARAMETERS)
        answer = await receive(intake, request, MAPPING_PARAMETERS, Encoding(), Beacon())
        return web.Response(body=answer.encode(), headers=JSON_HEADERS)

    return [
        Route("GET", "/beacon.js", None, get_script),
        Route("POST", "/v1/beacon", "write", post_beacon, _PARAMETERS, "beacon"),
    ]
