"""POST /v1/events."""

from aiohttp import web

from timebuckets.ingest.bodies import check_size, parse_encoding
from timebuckets.ingest.buffer import Reservation
from timebuckets.ingest.intake import Delivery, Intake
from timebuckets.ingest.mapping import PARAMETERS
from timebuckets.web.bodies import read_body
from timebuckets.web.replies import JSON_HEADERS
from timebuckets.web.routes import Route


async def read_into_buffer(request: web.Request, limit: int, reservation: Reservation) -> bytes:
    def make_room(size: int) -> None:
        check_size(size, limit)
        reservation.grow_to(size)

    check_size(request.content_length or 0, limit)
    return await read_body(request, make_room)


def routes(intake: Intake) -> list[Route]:
    async def post_events(request: web.Request) -> web.Response:
        headers = request.headers
        encoding = parse_encoding(
            headers.get("Content-Type", ""), headers.get("Content-Encoding", "")
        )
        key = headers.get("Idempotency-Key")
        reservation = intake.reserve()
        try:
            body = await read_into_buffer(request, intake.options.max_request_bytes, reservation)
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

    return [Route("POST", "/v1/events", "write", post_events, PARAMETERS)]
