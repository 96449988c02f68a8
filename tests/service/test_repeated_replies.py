"""A reply that is spelled out once must be the one that aiohttp would have sent."""

import asyncio
import re
import time
from email.utils import parsedate_to_datetime

import pytest
from aiohttp import web

from timebuckets.web.repeated_replies import repeated_json_reply
from timebuckets.web.replies import JSON_HEADERS, add_browser_policies


@pytest.mark.parametrize(
    "ending",
    [
        "HTTP/1.1",
        "HTTP/1.1\r\nConnection: close",
        "HTTP/1.0",
        "HTTP/1.0\r\nConnection: keep-alive",
    ],
)
async def test_the_bytes_are_those_of_an_ordinary_reply(aiohttp_server, ending):
    async def answer(request):
        body = f'{{"é":{request.query["n"]}}}'
        reply = repeated_json_reply(request, body)
        if request.path == "/ordinary":
            reply = web.Response(body=body.encode(), headers=JSON_HEADERS)
        add_browser_policies(reply)
        return reply

    app = web.Application()
    app.router.add_post("/{any}", answer)
    server = await aiohttp_server(app)

    async def exchange(path):
        reader, writer = await asyncio.open_connection(server.host, server.port)
        began, received = int(time.time()), b""
        for number, end in enumerate([ending, "HTTP/1.1\r\nConnection: close"]):
            writer.write(f"POST {path}?n={number} {end}\r\nHost: a\r\n\r\n".encode())
            received += await reader.readuntil(b"}")
            if b"close" in received or end == "HTTP/1.0":
                break
        assert await reader.read() == b""
        writer.close()
        for date in re.findall("Date: (.*)\r", received.decode()):
            assert began <= parsedate_to_datetime(date).timestamp() <= time.time()
        return re.sub(b"Date: .*", b"Date", received)

    assert await exchange("/repeated") == await exchange("/ordinary")
