"""POST /v1/events, and the way from any request to the intake."""

from aiohttp import web

from timebuckets.ingest.formats.wire import WireFormat
from timebuckets.ingest.http.beacon_series import BeaconSeries
from timebuckets.ingest.http.bodies import Encoding, check_size, parse_encoding
from timebuckets.ingest.http.buffer import Reservation
from timebuckets.ingest.http.delivery import Attempt, Delivery
from timebuckets.ingest.http.intake import Intake
from timebuckets.ingest.mapping import PARAMETERS
from timebuckets.web.bodies import check_fixed_size, read_body
from timebuckets.web.repeated_replies import repeated_json_reply
from timebuckets.web.routes import Route


async def read_into_buffer(
    request: web.Request, limit: int, reservation: Reservation, fixed_limit: int | None = None
) -> bytes:
    def check(size: int) -> None:
        check_size(size, limit)
        if fixed_limit:
            check_fixed_size(size, fixed_limit)

    def make_room(size: int) -> None:
        check(size)
        reservation.grow_to(size)

    check(request.content_length or 0)
    return await read_body(request, make_room)


async def receive(
    intake: Intake,
    request: web.Request,
    parameters: tuple[tuple[str, str], ...],
    encoding: Encoding,
    wire: WireFormat | None = None,
    key: str | None = None,
    attempt: Attempt | None = None,
    share: BeaconSeries | None = None,
) -> str:
    """Reads a body within the limits, and gives the JSON answer after the commit."""
    key = key or request.headers.get("Idempotency-Key")
    limit, reservation = intake.options.max_request_bytes, intake.reserve()
    try:
        if wire is None and request.content.is_eof():  # as a small body is, with its headers
            body = request.content.read_nowait()
            reservation.grow_to(len(body))
        else:
            longest = wire.longest_body if wire else None
            body = await read_into_buffer(request, limit, reservation, longest)
    except BaseException:
        reservation.release()
        raise
    key_bytes = None if key is None else key.encode("utf-8", "surrogateescape")
    delivery = Delivery(body, parameters, encoding, key_bytes, wire, attempt, share)
    return await intake.accept(delivery, reservation)


def routes(intake: Intake) -> list[Route]:
    async def post_events(request: web.Request) -> web.StreamResponse:
        headers = request.headers
        encoding = parse_encoding(
            headers.get("Content-Type", ""), headers.get("Content-Encoding", "")
        )
        parameters = tuple(request.query.items()) if request.query_string else ()
        answer = await receive(intake, request, parameters, encoding)
        return repeated_json_reply(request, answer)

    return [Route("POST", "/v1/events", "write", post_events, PARAMETERS)]
