"""Screens that poll the same address share each answer, so many cost the store as much as one.

Only a request with the poll header gets a shared answer. Any other is answered afresh.
"""

import asyncio
import math
import time
from dataclasses import dataclass, replace
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from timebuckets.core.errors import bad_parameter, quote
from timebuckets.web.routes import Route

POLL_HEADER = "Timebuckets-Poll"  # the seconds between a screen's polls
NEXT_POLL_HEADER = "Timebuckets-Next-Poll"  # the seconds until a newer answer can be had

_LONGEST_PERIOD = 60
_PERIODS = {str(seconds): seconds for seconds in range(1, _LONGEST_PERIOD + 1)}
_REST_PER_WORK = 5  # a slow answer is kept longer than its period
_MOST_ANSWERS = 1000
_MOST_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True)
class _Answer:
    reply: web.Response
    expires: float  # on the monotonic clock


@dataclass(frozen=True, slots=True)
class _Round:
    period: int
    answer: asyncio.Task[_Answer]


def _period_of(text: str) -> int:
    if text not in _PERIODS:
        message = f"{quote(text)} is no number of seconds from 1 to {_LONGEST_PERIOD}; leave it out"
        raise bad_parameter(POLL_HEADER, message)
    return _PERIODS[text]


async def _ask(handler: Handler, request: web.Request, period: int) -> _Answer:
    began, began_by_clock = time.monotonic(), time.time()
    reply = await handler(request)
    assert isinstance(reply, web.Response)
    worked = time.monotonic() - began
    rested = began_by_clock + worked + min(worked * _REST_PER_WORK, _LONGEST_PERIOD)
    # Whole periods of the clock keep all addresses, and all services, in step.
    return _Answer(reply, began + math.ceil(rested / period) * period - began_by_clock)


class SharedPolls:
    """For handlers whose answer is the same for all who are admitted, and is not streamed."""

    def __init__(self) -> None:
        self._rounds: dict[str, _Round] = {}
        self._bytes = 0

    def route(self, route: Route) -> Route:
        return replace(route, handler=partial(self.answer, route.handler))

    async def answer(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        address, polled = request.path_qs, request.headers.get(POLL_HEADER)
        if polled is None or request.method != "GET":
            try:
                return await handler(request)
            finally:  # so that no later poll goes back behind what was just read or saved
                self._rounds.pop(address, None)
        period, current = _period_of(polled), self._rounds.get(address)
        if current is None and len(self._rounds) >= _MOST_ANSWERS:
            return await handler(request)
        if current is None or current.period > period:
            current = _Round(period, asyncio.create_task(_ask(handler, request, period)))
            current.answer.add_done_callback(partial(self._keep_until_expiry, address))
            self._rounds[address] = current
        answer = await asyncio.shield(current.answer)
        left = max(0, answer.expires - time.monotonic())
        headers = {**answer.reply.headers, NEXT_POLL_HEADER: f"{left:.3f}"}
        return web.Response(status=answer.reply.status, body=answer.reply.body, headers=headers)

    def _keep_until_expiry(self, address: str, task: asyncio.Task[_Answer]) -> None:
        """A failure, or an answer for which there is no room, serves only those who are waiting."""
        if not task.cancelled() and task.exception() is None:
            size = task.result().reply.content_length or 0
            if self._bytes + size <= _MOST_BYTES:
                self._bytes += size
                left = task.result().expires - time.monotonic()
                task.get_loop().call_later(left, self._forget, address, task, size)
                return
        self._forget(address, task, 0)

    def _forget(self, address: str, task: asyncio.Task[_Answer], size: int) -> None:
        self._bytes -= size
        if address in self._rounds and self._rounds[address].answer is task:
            del self._rounds[address]
