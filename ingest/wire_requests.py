"""What the routes for other products' clients share."""

from typing import NamedTuple

import msgspec
from aiohttp import web

from timebuckets.core.errors import Problem
from timebuckets.core.parameters import Parameters
from timebuckets.ingest.bodies import Encoding, parse_codec
from timebuckets.ingest.formats.wire import MAPPING_PARAMETERS, WireFormat
from timebuckets.ingest.intake import Intake
from timebuckets.ingest.routes import receive

# Most clients build the URL's parameters themselves, but let their user add a header.
VALUE_FIELD_HEADER = "X-Value-Field"


class _Answer(msgspec.Struct):
    accepted: int
    rejected: int
    errors: list[Problem]


class Outcome(NamedTuple):
    accepted: int
    rejected: int
    first_problem: str


def value_field(request: web.Request, given: Parameters) -> str:
    return given.one("value_field") or request.headers.get(VALUE_FIELD_HEADER) or "value"


async def store(intake: Intake, request: web.Request, wire: WireFormat, label: str) -> Outcome:
    """Returns after the good records are committed. `label` names the format in the metrics."""
    encoding = Encoding(codec=parse_codec(request.headers.get("Content-Encoding", "")))
    text = await receive(intake, request, MAPPING_PARAMETERS, encoding, wire)
    intake.on_not_kept(label, wire.not_kept)
    answer = msgspec.json.decode(text, type=_Answer)
    return Outcome(answer.accepted, answer.rejected, str(answer.errors[0]) if answer.errors else "")
