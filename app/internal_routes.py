"""The routes by which commands work through a running service. They are no public interface."""

import asyncio

import msgspec
from aiohttp import web

from timebuckets.core.errors import InvalidInputError
from timebuckets.core.events import SeriesKey
from timebuckets.ingest.routes import read_body
from timebuckets.local import LocalBackend
from timebuckets.web.replies import json_reply

_LONGEST_SERIES_LIST = 64 * 2**20
_SERIES = msgspec.json.Decoder(list[SeriesKey])


def _malformed(cause: object) -> InvalidInputError:
    return InvalidInputError(f"this route is for timebuckets import of the same release: {cause}")


def routes(backend: LocalBackend, identity: str) -> list[web.RouteDef]:
    intake = backend.intake

    async def get_identity(_: web.Request) -> web.Response:
        return json_reply(identity)

    async def begin_import(request: web.Request) -> web.Response:
        with intake.reserve() as reservation:
            body = await read_body(request, _LONGEST_SERIES_LIST, reservation)
            try:
                series = await asyncio.to_thread(_SERIES.decode, body)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise _malformed(error) from None
            return json_reply(await backend.begin_import(request.match_info["id"], series))

    async def import_chunk(request: web.Request) -> web.Response:
        start, records = (request.query.get(name, "") for name in ("start", "records"))
        if not (start.isdecimal() and records.isdecimal() and len(start + records) < 30):
            raise _malformed("start and records must be counts")
        with intake.reserve() as reservation:
            body = await read_body(request, intake.options.max_request_bytes, reservation)
            events = await intake.read_chunk(body, reservation)
            if int(records) < max(len(events), 1):
                raise _malformed("a chunk has at least one record, and one for each event")
            import_id = request.match_info["id"]
            progress = await backend.import_chunk(import_id, int(start), int(records), events)
        return json_reply(progress)

    async def check(request: web.Request) -> web.Response:
        return json_reply(await backend.check(repair=request.path.endswith("repair")))

    return [
        web.get("/internal/identity", get_identity),
        web.post("/internal/imports/{id:[0-9a-f-]+}", begin_import),
        web.post("/internal/imports/{id:[0-9a-f-]+}/chunks", import_chunk),
        web.post("/internal/check", check),
        web.post("/internal/repair", check),
    ]
