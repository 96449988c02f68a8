"""Each limit refuses what passes it, names its setting, and leaves other senders alone."""

import asyncio
import gc
import gzip
import json
import socket
import time
import tracemalloc
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock
from urllib.parse import urlsplit

import aiohttp
import pytest

from support.backend import totals
from support.processes import wait_until
from timebuckets.web.connections import _Connection

HEAD = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def connect():
    with ExitStack() as cleanup:

        def open_one(service, sent=b""):
            link = socket.create_connection(("127.0.0.1", urlsplit(service.url).port), timeout=20)
            link.sendall(sent)
            return cleanup.enter_context(link)

        yield open_one


def refusal_on(link):
    received = b""
    while not received.endswith(b"}"):
        piece = link.recv(2**16)
        assert piece, received
        received += piece
    return json.loads(received.partition(b"\r\n\r\n")[2])


def open_connections(service):
    lines = service.request("/metrics")[1].decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("timebuckets_conn"))


def test_slow_and_idle_clients_are_let_go(start_service, connect):
    service = start_service("--client-timeout", 1, "--idle-timeout", 3)
    stalled = [connect(service, sent) for sent in (b"", HEAD, HEAD + b"Content-Length: 9\r\n\r\n{")]
    idle = connect(service, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert service.post({"event": "e"}) == 200
    for link in stalled:
        problem = refusal_on(link)
        assert (problem["status"], "client_timeout" in problem["detail"]) == (408, True)
    assert refusal_on(idle) == {"status": "ok"}
    assert idle.recv(1) == b""


def test_a_client_that_never_reads_is_let_go(start_service, connect):
    service = start_service("--client-timeout", 1)
    request = b"GET /static/vendor/plotly-cartesian.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    connect(service, request * 28)
    wait_until(lambda: b'code="client_too_slow"' in service.request("/metrics")[1])
    wait_until(lambda: open_connections(service) == 1)


def test_a_steady_reader_of_a_streamed_answer_is_kept():
    link = Mock()
    connection = Mock(link=link, _unsent=0, _last_read=0, _head_began=None)
    connection._connections.options.client_timeout = 30
    for unsent in (2_000_000, 100_000, 1_500_000, 700_000, 1_900_000):  # drained, and refilled
        link.get_write_buffer_size.return_value = unsent
        _Connection.close_if_stalled(connection, time.monotonic())
    link.abort.assert_not_called()
    _Connection.close_if_stalled(connection, time.monotonic() + 1)
    link.abort.assert_called_once()


def test_stalled_connections_give_way_to_a_sender(start_service, connect):
    service = start_service("--max-connections", 5)
    stalled = [connect(service, HEAD) for _ in range(5)]

    def is_accepted():
        try:
            return service.post({"event": "e"}) == 200
        except OSError:
            return False

    wait_until(is_accepted)
    assert "max_connections" in refusal_on(stalled[0])["detail"]


def test_what_is_too_large_or_no_http_is_refused_unread(start_service, connect):
    service = start_service()
    for sent, status, words in [
        (HEAD + b"Content-Length: 1073741824\r\n\r\n", 413, "max_request_bytes"),
        (HEAD + b"X: " + b"x" * 9000 + b"\r\n\r\n", 400, "8 KB"),
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n", 400, "https://"),
    ]:
        problem = refusal_on(connect(service, sent))
        assert (problem["status"], words in problem["detail"]) == (status, True)


@pytest.mark.parametrize("wrap", ["{}", "[{}]", "{}\n"])
@pytest.mark.parametrize(("depth", "status"), [(5, 200), (6, 400)])
async def test_nesting(open_http, wrap, depth, status):
    http, _ = await open_http(max_nesting=5)
    record = '{"h": "[[[[[[\\"{{{{", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    reply = await http.post("/v1/events?host_field=h&event=e", data=wrap.format(record).encode())
    assert (reply.status, "max_nesting" in await reply.text()) == (status, status == 400)


async def test_times_far_in_the_future(open_http):
    http, _ = await open_http(max_future=600)
    for minutes, status in ((9, 200), (11, 400)):
        time = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        reply = await http.post("/v1/events", json={"event": "e", "time": time})
        assert (reply.status, "max_future" in await reply.text()) == (status, status == 400)


async def test_invented_hosts_stop_at_the_limit_and_delete_makes_room(open_http):
    http, backend = await open_http(max_series=10)

    async def post(host):
        return (await http.post("/v1/events", json={"event": "e", "host": host})).status

    assert await post("good") == 200
    assert [await post(f"id-{n}") for n in range(12)] == [200] * 9 + [400] * 3
    assert await post("good") == 200
    await backend.delete([("host", "id-*")], dry_run=False)
    assert await post("new") == 200
    assert await totals(backend) == {"good": 2, "new": 1}


async def test_queries_past_the_waiting_room_are_refused(open_http, monkeypatch):
    http, backend = await open_http(max_queries=1, max_waiting_queries=1)
    may_go_on, aggregate = asyncio.Event(), backend.store.read

    async def held(request):
        await may_go_on.wait()
        return await aggregate(request)

    monkeypatch.setattr(backend.store, "read", held)
    calls = [asyncio.ensure_future(http.get("/v1/buckets")) for _ in range(3)]
    refused = await next(asyncio.as_completed(calls))
    assert (refused.status, "max_queries" in await refused.text()) == (503, True)
    assert (await http.post("/v1/events", json={"event": "e"})).status == 200
    may_go_on.set()
    assert sorted(reply.status for reply in await asyncio.gather(*calls)) == [200, 200, 503]


@pytest.mark.parametrize(
    ("body", "coding"),
    [
        (gzip.compress(bytes(2**23)), "gzip"),
        (b"[" * 2**21, ""),
        (b"x" * 2**21, ""),
        (bytes(2**21), "zstd"),
    ],
    ids=["bomb", "nested", "no JSON", "no zstd"],
)
async def test_a_refused_body_is_freed_at_once(open_http, body, coding):
    http, _ = await open_http(max_request_bytes=2**22)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(10):
            headers = {"Content-Encoding": coding}
            reply = await http.post("/v1/events", data=aiohttp.BytesPayload(body), headers=headers)
            assert reply.status in (400, 413)
        assert tracemalloc.get_traced_memory()[0] < 2**23
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_body_that_no_route_wants_is_not_waited_for(start_service, connect):
    head = b"GET /v1/reports HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n"
    assert refusal_on(connect(start_service(), head)) == {"items": [], "next": None}


async def test_an_import_of_too_many_series_is_refused(open_http):
    http, _ = await open_http(max_series=2)
    extent = {"series": [[host, "e"] for host in "abc"], "first": 0, "last": 0}
    reply = await http.post("/v1/imports/check", json=extent)
    assert (await reply.json())["code"] == "too_many_series"
