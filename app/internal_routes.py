"""The routes by which commands work through a running service. They are no public interface."""

import asyncio

import msgspec
from aiohttp import web

from timebuckets.core.errors import InvalidInputError
from timebuckets.core.events import SeriesKey
from timebuckets.ingest.batcher import too_many_series
from timebuckets.ingest.routes import read_into_buffer
from timebuckets.local import LocalBackend
from timebuckets.scratch import scratch_beside
from timebuckets.web.replies import json_reply
from timebuckets.web.routes import Route, actor_of

_SERIES = msgspec.json.Decoder(set[SeriesKey])


def _malformed(cause: object) -> InvalidInputError:
    return InvalidInputError(f"this route is for timebuckets import of the same release: {cause}")


def routes(backend: LocalBackend) -> list[Route]:
    intake = backend.intake
    backing_up = asyncio.Lock()

    async def begin_import(request: web.Request) -> web.Response:
        with intake.reserve() as reservation:
            body = await read_into_buffer(request, intake.options.max_request_bytes, reservation)
            most = intake.options.max_series
            # Decoded, a list takes twenty times its size. A name may hold a bracket too.
            if await asyncio.to_thread(body.count, b"[") > 3 * max(most, 100_000):
                raise too_many_series(most)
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
            body = await read_into_buffer(request, intake.options.max_request_bytes, reservation)
            events = await intake.read_chunk(body, reservation)
            if int(records) < max(len(events), 1):
                raise _malformed("a chunk has at least one record, and one for each event")
            import_id = request.match_info["id"]
            progress = await backend.import_chunk(import_id, int(start), int(records), events)
        return json_reply(progress)

    async def page(request: web.Request) -> web.Response:
        return web.Response(body=await backend.scan(list(request.query.items())))

    async def check(request: web.Request) -> web.Response:
        return json_reply(await backend.check(repair=request.path.endswith("repair")))

    async def delete(request: web.Request) -> web.Response:
        parameters, is_dry = list(request.query.items()), request.method != "DELETE"
        return json_reply(await backend.delete(parameters, dry_run=is_dry, actor=actor_of(request)))

    async def backup(request: web.Request) -> web.StreamResponse:
        """The snapshot goes to the caller, who never names a path on this machine."""
        async with backing_up, scratch_beside(backend.settings.db) as folder:
            await backend.backup(path := folder / "backup.duckdb")
            reply = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
            reply.content_length = path.stat().st_size
            await reply.prepare(request)
            with path.open("rb") as file:
                while piece := await asyncio.to_thread(file.read, 2**20):
                    await reply.write(piece)
            return reply

    return [
        Route("POST", "/internal/imports/{id:[0-9a-f-]+}", "write", begin_import),
        Route("POST", "/internal/imports/{id:[0-9a-f-]+}/chunks", "write", import_chunk),
        Route("GET", "/internal/pages", "read", page),
        Route("POST", "/internal/check", "admin", check),
        Route("POST", "/internal/repair", "admin", check),
        Route("GET", "/internal/events", "admin", delete),
        Route("DELETE", "/internal/events", "admin", delete),
        Route("POST", "/internal/backup", "admin", backup),
    ]
