"""Assembling the service, and running it until it is told to stop."""

import asyncio
import gc
import ipaddress
import logging
import re
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from timebuckets import internal_routes, service_file
from timebuckets.analytics import routes as analytics_routes
from timebuckets.backends import is_service_url
from timebuckets.core.errors import InvalidInputError, TimebucketsError, bad_parameter, quote
from timebuckets.core.parameters import LONGEST_URL
from timebuckets.demo import Demo
from timebuckets.ingest import routes as ingest_routes
from timebuckets.local import LocalBackend
from timebuckets.reports import background
from timebuckets.reports import routes as report_routes
from timebuckets.reports.work import Work
from timebuckets.settings import Settings
from timebuckets.sql.store import TableMapping
from timebuckets.sql.stores import locate, shown
from timebuckets.web.replies import json_reply, reply_with_problems

log = logging.getLogger(__name__)

_LISTEN = re.compile(r"(?:(?:\[(?P<v6>[^]]+)\]|(?P<host>[^:]*)):)?(?P<port>[0-9]{1,5})")
_BACKLOG = 2048
_SHUTDOWN_SECONDS = 10


def build_app(backend: LocalBackend, identity: str) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return json_reply({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        await backend.store.ping()
        return json_reply({"status": "ok"})

    # Bodies are unpacked by ingest, off the event loop and within its limits.
    app = web.Application(
        middlewares=[reply_with_problems],
        handler_args={"auto_decompress": False, "max_line_size": LONGEST_URL + 1024},
    )
    app.add_routes(ingest_routes.routes(backend.intake))
    app.add_routes(analytics_routes.routes(backend.queries))
    app.add_routes(report_routes.routes(backend.handle))
    app.add_routes(internal_routes.routes(backend, identity))
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app


def _bind(settings: Settings) -> socket.socket:
    """The listening socket. It comes first, so that a refusal leaves no new database behind."""
    match = _LISTEN.fullmatch(settings.listen)
    if not match or int(match["port"]) > 65535:
        message = f"{quote(settings.listen)} is not HOST:PORT; write it like 127.0.0.1:8080"
        raise bad_parameter("listen", message, code="invalid_setting")
    host = match["v6"] or ("127.0.0.1" if match["host"] is None else match["host"] or "0.0.0.0")
    try:
        found = socket.getaddrinfo(host, int(match["port"]), type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not (settings.no_auth or ipaddress.ip_address(address[0]).is_loopback):
            raise InvalidInputError(
                f"on {settings.listen}, anyone who can reach this machine could read and write "
                "events; listen on 127.0.0.1, or pass --no-auth if the network is trusted",
                code="invalid_setting",
            )
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(error).partition(" (while")[0]
        message = f"cannot listen on {settings.listen}: {cause}; choose another with --listen"
        raise TimebucketsError(message, code="cannot_listen") from None


def _local_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _stop_on_signals() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


async def serve(
    settings: Settings, table: TableMapping | None, *, demo: bool, announce: Callable[[str], None]
) -> None:
    if is_service_url(settings.db) and not demo:
        message = "serve needs a database, not the address of another service"
        raise bad_parameter("db", message, code="invalid_setting")
    stop = _stop_on_signals()
    async with AsyncExitStack() as cleanup:
        listener = cleanup.enter_context(_bind(settings))
        if demo:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="timebuckets-demo-"))
            settings = settings.model_copy(update={"db": str(Path(folder, "demo.duckdb"))})
        backend = await LocalBackend.open(settings, "upgrade", table)
        cleanup.push_async_callback(backend.close)
        if demo:
            traffic = Demo(backend)
            await traffic.load_history()
            cleanup.callback(asyncio.create_task(traffic.keep_sending()).cancel)
        await backend.warm_up()
        if table is None:
            work = Work(backend.database, backend.queries, backend.delivery)
            await cleanup.enter_async_context(background.running(backend.database, work))

        address = service_file.ServiceAddress(_local_url(listener), secrets.token_urlsafe(32))
        runner = web.AppRunner(
            build_app(backend, address.identity),
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        if isinstance(database := locate(settings.db), Path):
            service_file.write(database, address)
            cleanup.callback(service_file.remove, database)
        gc.freeze()  # or each full collection would walk every loaded module, stalling requests
        announce(f"Timebuckets is serving {shown(database)} at {address.url}")
        if demo:
            announce(f"For the last three days, open {address.url}/?from=now-3d")
        await stop.wait()
        log.info("Stopping: committing the events that have arrived")
