import gc
import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from support.backend import application
from support.on_call import OnCall, Receivers
from support.processes import Service, missing
from support.receivers import Mailbox
from support.servers import PostgreSql, SqlServer
from support.templates import Templates
from timebuckets.backend.local import LocalBackend
from timebuckets.cli import app
from timebuckets.settings import Settings
from timebuckets.sql.stores import locate

_build_commands = cache(typer.main.get_command)


def _is_new_file(location):
    place = locate(location)
    return isinstance(place, Path) and place.parent.is_dir() and not place.exists()


def pytest_collection_modifyitems(items):
    """The T-SQL checks are the longest. Left to the end, they would keep one process busy alone."""
    items.sort(key=lambda item: item.path.parent.name != "tsql")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every module that any test imports
    gc.set_threshold(50_000)  # as the command does


@pytest.fixture
def _own_directory(request, tmp_path):
    """CI keeps `tmp_path` in memory, where a sync takes no time and no inode is used twice."""
    disk = os.environ.get("TIMEBUCKETS_TEST_DISK")
    if disk and request.node.get_closest_marker("on_disk"):
        return tempfile.mkdtemp(dir=disk)
    return tmp_path


@pytest.fixture(autouse=True)
def _own_directory_and_settings(_own_directory, monkeypatch):
    monkeypatch.chdir(_own_directory)
    for name in os.environ:
        if name.startswith("TIMEBUCKETS_") and not name.startswith("TIMEBUCKETS_TEST_"):
            monkeypatch.delenv(name)


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "timebuckets.duckdb")


@pytest.fixture(scope="session")
def postgresql():
    """Spared the work that guards against a crash. A test of crashes starts its own server."""
    with PostgreSql(login="md5", fsync="off", full_page_writes="off") as server:
        yield server


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return Templates(tmp_path_factory.mktemp("templates"))


@pytest.fixture
def uses_templates(request):
    return not request.node.get_closest_marker("creates_store")


@pytest.fixture
def new_server_database(request, templates, uses_templates):
    """Makes a database on a server of the given kind, for the length of the test.

    It is empty, unless `migrated` lets it be a copy of a template, with or without `summaries`.
    """
    with ExitStack() as cleanup:

        def create(kind, migrated=False, summaries=True):
            if "mssql" in kind:
                return cleanup.enter_context(SqlServer(kind).new_database())
            server, template = request.getfixturevalue("postgresql"), None
            if migrated and uses_templates:
                template = templates.on_postgresql(server, summaries)
            return cleanup.enter_context(server.new_database(template))

        yield create


@pytest.fixture
async def open_backend(database, templates, uses_templates):
    opened = []

    async def open_one(access="upgrade", table=None, **settings):
        settings = Settings(**{"db": database} | settings)
        if uses_templates and access == "upgrade" and _is_new_file(settings.db):
            templates.copy_duckdb(settings.db)
        opened.append(await LocalBackend.open(settings, access, table))
        return opened[-1]

    yield open_one
    for backend in opened:
        await backend.close()


@pytest.fixture
async def backend(open_backend):
    return await open_backend()


@pytest.fixture
def open_http(aiohttp_client, open_backend):
    """A client for a service in this process, on a real socket, and the service's backend."""

    async def open_one(**settings):
        backend = await open_backend(**settings)
        return await aiohttp_client(await application(backend)), backend

    return open_one


@pytest.fixture
async def http(aiohttp_client, backend):
    return await aiohttp_client(await application(backend))


@pytest.fixture
def start_service():
    started = []

    def start(*arguments, wait=True, **options):
        started.append(Service(*arguments, **options))
        return started[-1].wait() if wait else started[-1]

    yield start
    for service in started:
        service.kill()


@pytest.fixture
def cli(monkeypatch):
    """Runs a command in this process, which is much quicker than starting one."""
    monkeypatch.setattr("typer.testing._get_command", _build_commands)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


def _find_browser(*preferred):
    names = (*preferred, "chromium", "chromium-browser", "google-chrome", "chrome")
    path = os.environ.get("TIMEBUCKETS_TEST_BROWSER") or next(
        filter(None, map(shutil.which, names)), None
    )
    if path is None:
        missing("a browser", "install Chromium, or set TIMEBUCKETS_TEST_BROWSER to its path")
    return path


@pytest.fixture
def browser_path(monkeypatch):
    path = _find_browser()
    monkeypatch.setenv("BROWSER_PATH", path)  # for Kaleido
    return path


@contextmanager
def _launch_browser():
    from playwright.sync_api import sync_playwright

    path = _find_browser("chromium-headless-shell")  # the same engine, for half the CPU
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def browser():
    with _launch_browser() as launched:
        yield launched


@contextmanager
def _open_tab(request, **device):
    """A tab with its own cookies and storage.

    Playwright keeps an event loop running, so only a module with no async test can share a browser.
    """
    from playwright.sync_api import expect

    is_shared = "browser" in request.fixturenames
    with nullcontext(request.getfixturevalue("browser")) if is_shared else _launch_browser() as own:
        tab = own.new_page(timezone_id="Europe/Berlin", **device)
        faults = []
        tab.on("pageerror", lambda error: faults.append(str(error)))
        # The browser itself logs each refusal and lost connection, which some tests bring about.
        tab.on(
            "console",
            lambda line: (
                line.type == "error"
                and not line.text.startswith("Failed to load resource")
                and faults.append(line.text)
            ),
        )
        local = ("http://127.0.0.1:", "file:", "blob:", "data:")
        tab.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
        tab.expects_404 = False

        def note_failure(reply):
            if reply.status == 500 or (reply.status == 404 and not tab.expects_404):
                faults.append(reply.url)

        tab.on("response", note_failure)
        tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
        expect.set_options(timeout=20_000)
        yield tab
        tab.context.close()
    assert not faults


@pytest.fixture
def page(request, browser_path):
    with _open_tab(request, viewport={"width": 1280, "height": 720}) as tab:
        yield tab


@pytest.fixture
def phone(request, browser_path):
    screen = {"width": 390, "height": 800}
    with _open_tab(request, viewport=screen, has_touch=True, is_mobile=True) as tab:
        yield tab


@pytest.fixture
def mailbox():
    box = Mailbox().start()
    yield box
    box.stop()


@pytest.fixture
def open_on_call(open_http, aiohttp_server, monkeypatch):
    async def open_one(**settings):
        receivers = Receivers()
        http, backend = await open_http(**await receivers.start(aiohttp_server) | settings)
        return OnCall(http, backend, receivers, monkeypatch)

    return open_one
