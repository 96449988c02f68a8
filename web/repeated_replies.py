"""Replies that are sent thousands of times a second, and so are spelled out once a second."""

import time
from email.utils import formatdate
from functools import lru_cache

from aiohttp import HttpVersion11, web
from aiohttp.http import SERVER_SOFTWARE

from timebuckets.web.replies import JSON_HEADERS

_LONGEST_BODY = 256


def repeated_json_reply(request: web.Request, body: str) -> web.StreamResponse:
    """The same bytes as aiohttp's own reply, whose making is a sixth of a small request."""
    if request.keep_alive and request.version == HttpVersion11 and len(body) <= _LONGEST_BODY:
        return _RepeatedReply(request, body)
    return web.Response(body=body.encode(), headers=JSON_HEADERS)


class _RepeatedReply(web.StreamResponse):
    keep_alive = True

    def __init__(self, request: web.Request, body: str) -> None:
        super().__init__(headers=JSON_HEADERS)
        self._writer, self._json = request.writer, body

    async def prepare(self, request: web.BaseRequest) -> None:
        """The head goes out with the body."""

    async def write_eof(self, data: bytes = b"") -> None:
        whole = _spelled_out(tuple(self.headers.items()), self._json, int(time.time()))
        await self._writer.write_eof(whole)


@lru_cache(maxsize=64)
def _spelled_out(headers: tuple[tuple[str, str], ...], body: str, second: int) -> bytes:
    added = {
        "Content-Length": len(body.encode()),
        "Date": formatdate(second, usegmt=True),
        "Server": SERVER_SOFTWARE,
    }
    lines = (f"{name}: {value}" for name, value in (*headers, *added.items()))
    return "\r\n".join(["HTTP/1.1 200 OK", *lines, "", body]).encode()
