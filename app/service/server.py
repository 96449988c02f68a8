"""Starting the service, and running it until it is told to stop."""

import asyncio
import gc
import ipaddress
import logging
import secrets
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from timebuckets.backend import scratch, service_file
from timebuckets.backend.local import LocalBackend
from timebuckets.backend.locating import find_service, is_service_url
from timebuckets.backend.upkeep import keep_checking
from timebuckets.core.errors import InvalidInputError, StoreError, bad_parameter
from timebuckets.ingest.syslog_listener import DROP_CAUSES, SyslogListener
from timebuckets.operations.retention import keep_expiring
from timebuckets.reports import background
from timebuckets.reports.work import Work
from timebuckets.service import listening, memory
from timebuckets.service.application import Service
from timebuckets.service.demo.running import Demo, confined
from timebuckets.settings import Settings
from timebuckets.sql.store import TableMapping
from timebuckets.sql.stores import locate, shown
from timebuckets.web.known_routes import remember_routes

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 10
_LOCK_WAIT_SECONDS = 10
# A commit or a query asks for the interpreter dozens of times, and would wait 5 ms for each.
_SWITCH_SECONDS = 0.0005


def _stop_on_signals() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


def _needs_a_key(settings: Settings) -> InvalidInputError:
    return InvalidInputError(
        f"on {settings.listen}, anyone who can reach this machine could read and write events. "
        "First run timebuckets key create NAME --scope admin, or set TIMEBUCKETS_ADMIN_KEY; "
        "or listen on 127.0.0.1; or pass --no-auth if the network is trusted",
        code="invalid_setting",
    )


def _needs_tls(settings: Settings) -> InvalidInputError:
    return InvalidInputError(
        f"on {settings.listen}, keys and events would cross the network in clear. Give --tls-cert "
        "and --tls-key; or listen on 127.0.0.1; or pass --no-tls if a proxy in front has TLS",
        code="invalid_setting",
    )


def _run_until_cleanup(cleanup: AsyncExitStack, work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    cleanup.push_async_callback(asyncio.wait, [task])
    cleanup.callback(task.cancel)


async def _open_when_free(settings: Settings, table: TableMapping | None) -> LocalBackend:
    """A command may have the file for a moment, as a follower does while no service runs."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            return await LocalBackend.open(settings, "upgrade", table)
        except StoreError as error:
            if error.code != "database_locked" or time.monotonic() > deadline:
                raise
            if other_service := await find_service(settings):
                await other_service.close()
                raise
        await asyncio.sleep(0.2)


async def serve(
    settings: Settings, table: TableMapping | None, *, demo: bool, announce: Callable[[str], None]
) -> None:
    if is_service_url(settings.db) and not demo:
        message = "serve needs a database, not the address of another service"
        raise bad_parameter("db", message, code="invalid_setting")
    for name in ("retention", "syslog"):
        if table and getattr(settings, name):
            message = "cannot apply to a table in place, which is only read; leave it out"
            raise bad_parameter(name, message, code="invalid_setting")
    stop = _stop_on_signals()
    async with AsyncExitStack() as cleanup:
        # What can be refused comes first, so that a refusal leaves no new database behind.
        tls, certificate = listening.load_tls(settings)
        listener = cleanup.enter_context(listening.bind(settings.listen))
        syslog = None
        if settings.syslog:
            syslog = listening.bind_syslog(
                settings.syslog, has_senders=bool(settings.syslog_senders)
            )
            cleanup.enter_context(syslog)
        room = listening.make_room_for_connections(settings.max_connections)
        settings = settings.model_copy(update={"max_connections": room})
        if demo:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="timebuckets-demo-"))
            settings = confined(settings, Path(folder))
        database = locate(settings.db)
        is_exposed = not (listening.is_loopback(listener) or settings.no_auth or settings.admin_key)
        own = locate(settings.control_db) if table and settings.control_db else database
        if is_exposed and isinstance(own, Path) and not own.exists():
            raise _needs_a_key(settings)
        if not (tls or settings.no_tls or listening.is_loopback(listener)):
            raise _needs_tls(settings)

        backend = await _open_when_free(settings, table)
        cleanup.push_async_callback(backend.close)
        await backend.warm_up()
        token = secrets.token_urlsafe(32)
        service = Service(backend, token)
        await service.keyring.refresh()
        if is_exposed and not service.keyring.has_live_keys:
            raise _needs_a_key(settings)
        if settings.no_auth and service.keyring.has_had_keys:
            log.warning("With no_auth, keys are not asked for")
        await _start_background_work(cleanup, backend, service, demo=demo)
        if syslog:
            await _listen_for_syslog(cleanup, backend, service, syslog)

        runner = web.AppRunner(
            service.application(), handler_cancellation=True, shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await runner.setup()
        assert runner.server
        remember_routes(runner.server)
        cleanup.push_async_callback(runner.cleanup)
        url = listening.local_url(listener, settings)
        await cleanup.enter_async_context(service.connections.serving(runner.server, listener, tls))
        if isinstance(own, Path):
            await asyncio.to_thread(scratch.remove_leftovers, own)
            service_file.write(own, service_file.ServiceAddress(url, token, certificate))
            cleanup.callback(service_file.remove, own)
        sys.setswitchinterval(_SWITCH_SECONDS)
        memory.reuse_freed_blocks()
        _run_until_cleanup(cleanup, memory.keep_collecting())
        gc.freeze()  # or each full collection would walk every loaded module, stalling requests
        announce(f"Timebuckets is serving {shown(database)} at {url}")
        if syslog:
            announce(f"It takes syslog on UDP {listening.address_of(syslog)}")
        await stop.wait()
        log.info("Stopping: committing the events that have arrived")


async def _listen_for_syslog(
    cleanup: AsyncExitStack, backend: LocalBackend, service: Service, bound: socket.socket
) -> None:
    senders = [ipaddress.ip_network(each) for each in backend.settings.syslog_senders]
    listener = SyslogListener(backend.intake, senders, *service.metrics.watch_syslog(DROP_CAUSES))
    await cleanup.enter_async_context(listener.listening(bound))


async def _start_background_work(
    cleanup: AsyncExitStack, backend: LocalBackend, service: Service, *, demo: bool
) -> None:
    if demo:
        traffic = Demo(backend)
        await traffic.load()
        _run_until_cleanup(cleanup, traffic.keep_sending())
    if not backend.has_documents:
        return
    work = Work(backend.database, backend.queries, backend.delivery)
    await cleanup.enter_async_context(background.running(backend.database, work))
    _run_until_cleanup(cleanup, service.keyring.keep_fresh())
    if backend.is_in_place:
        return
    _run_until_cleanup(cleanup, backend.lag.keep_warning())
    _run_until_cleanup(cleanup, keep_checking(backend.store, service.metrics.load))
    if retention := backend.settings.retention:
        _run_until_cleanup(cleanup, keep_expiring(backend, retention, service.metrics.expired.inc))
