"""Serves on a port of loopback, and drops every body: python bare_server.py PORT"""

import sys

import uvloop
from aiohttp import web


async def drop(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(body=b"{}", content_type="application/json")


if __name__ == "__main__":
    application = web.Application()
    application.add_routes([web.post("/v1/events", drop), web.get("/readyz", drop)])
    address = {"host": "127.0.0.1", "port": int(sys.argv[1]), "backlog": 1024}
    web.run_app(application, access_log=None, loop=uvloop.new_event_loop(), **address)
