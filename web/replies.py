"""Replies that all routes share: JSON, and errors as application/problem+json."""

import logging
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from timebuckets.core.errors import TimebucketsError, quote

log = logging.getLogger(__name__)

JSON_HEADERS = {"Content-Type": "application/json"}
_RETRY_AFTER_SECONDS = "1"


def json_reply(content: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), headers=JSON_HEADERS)


def problem_reply(error: TimebucketsError, status: int | None = None) -> web.Response:
    status = status or error.status
    problem = {
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": error.code,
        "detail": str(error),
        "errors": error.errors,
    }
    headers = {"Content-Type": "application/problem+json"}
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers["Retry-After"] = _RETRY_AFTER_SECONDS
    return web.Response(status=status, body=msgspec.json.encode(problem), headers=headers)


@web.middleware
async def reply_with_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except TimebucketsError as error:
        return problem_reply(error)
    except web.HTTPMethodNotAllowed as refusal:
        allowed = refusal.headers["Allow"]
        message = f"{quote(request.path)} takes {allowed}, not {request.method}"
        reply = problem_reply(TimebucketsError(message, code="method_not_allowed"), refusal.status)
        reply.headers["Allow"] = allowed
        return reply
    except web.HTTPNotFound as refusal:
        message = f"there is nothing at {quote(request.path)}; try /v1/events or /v1/buckets"
        return problem_reply(TimebucketsError(message, code="not_found"), refusal.status)
    except web.RequestPayloadError as error:
        message = f"the body did not arrive whole ({error}); send the request again"
        return problem_reply(TimebucketsError(message, code="invalid_body"), 400)
    except ConnectionError:
        raise
    except Exception:
        log.exception("%s %s failed", request.method, quote(request.path))
        return problem_reply(TimebucketsError("the service failed; its log has the cause"))
