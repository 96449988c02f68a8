"""POST /v1/events."""

import asyncio

from aiohttp import web

from timebuckets.core.errors import InvalidInputError
from timebuckets.ingest.bodies import check_size, parse_encoding
from timebuckets.ingest.buffer import Reservation
from timebuckets.ingest.intake import Delivery, Intake
from timebuckets.web.replies import JSON_HEADERS

# A sender that stops halfway must not keep its share of the buffer.
STALL_SECONDS = 30


async def read_body(request: web.Request, limit: int, reservation: Reservation) -> bytes:
    check_size(request.content_length or 0, limit)
    pieces, size = [], 0
    while not request.content.at_eof():
        piece = request.content.read_nowait() or await _wait_for_piece(request)
        pieces.append(piece)
        size += len(piece)
        check_size(size, limit)
        reservation.grow_to(size)
    return b"".join(pieces)


async def _wait_for_piece(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        message = f"no more of the body came for {STALL_SECONDS} s; send the request again"
        raise InvalidInputError(message, code="invalid_body") from None


def routes(intake: Intake) -> list[web.RouteDef]:
    async def post_events(request: web.Request) -> web.Response:
        headers = request.headers
        encoding = parse_encoding(
            headers.get("Content-Type", ""), headers.get("Content-Encoding", "")
        )
        key = headers.get("Idempotency-Key")
        reservation = intake.reserve()
        try:
            body = await read_body(request, intake.options.max_request_bytes, reservation)
        except BaseException:
            reservation.release()
            raise
        delivery = Delivery(
            body,
            tuple(request.query.items()) if request.query_string else (),
            encoding,
            None if key is None else key.encode("utf-8", "surrogateescape"),
        )
        answer = await intake.accept(delivery, reservation)
        return web.Response(body=answer.encode(), headers=JSON_HEADERS)

    return [web.post("/v1/events", post_events)]
