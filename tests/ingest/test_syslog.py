"""The syslog listener, with real nginx, HAProxy and rsyslog."""

import asyncio
import http.client
import os
import re
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from ipaddress import ip_network
from pathlib import Path

import pytest

from support.backend import hits, send, totals
from support.processes import missing, run, wait_until
from support.wire import ARRIVAL, assert_events_or_clear_errors, checked, metrics_of
from timebuckets.core.errors import UnavailableError
from timebuckets.ingest.formats import syslog
from timebuckets.ingest.syslog_listener import SyslogListener
from timebuckets.service import listening

MANUAL = (Path(__file__).parents[2] / "docs/logs.md").read_text("utf-8").split("## Syslog\n")[1]
HOUR_BEFORE = ARRIVAL - 3600 * 10**6
MESSAGES = {
    b"<13>hello": ("log", "10.0.0.1", ARRIVAL, None, {"severity": "notice"}),
    b"<11>May  7 09:30:00 fe1 cron[7]: failed\n": (
        "log",
        "fe1",
        ARRIVAL,
        None,
        {"app": "cron", "severity": "err"},
    ),
    b"<14>2024-05-17T10:30:00+02:00 fe1 su: x": (
        "log",
        "fe1",
        HOUR_BEFORE,
        None,
        {"app": "su", "severity": "info"},
    ),
    b"<14>1 - - - - - -": ("log", "10.0.0.1", ARRIVAL, None, {"severity": "info"}),
    b'<14>1 2024-05-17T08:30:00.000001Z fe1 a 1 - [x a="\\"] "][y] \xef\xbb\xbf{"status":204}': (
        "request",
        "fe1",
        HOUR_BEFORE + 1,
        None,
        {"status": "204"},
    ),
    b'<190>May 17 10:30:00 nginx: ::1 - - [17/May/2024:10:30:00 +0200] "\\x16" 400 0 "-" "-"': (
        "request",
        "10.0.0.1",
        HOUR_BEFORE,
        None,
        {"status": "400"},
    ),
    b'<190>May 17 10:30:00 fe1 nginx: {"msec":"1715934600.007","status":"200","method":"GET",'
    b'"request_time":1.001,"tags":{"path":"/\xff","a b":1}}': (
        "request",
        "fe1",
        HOUR_BEFORE + 7000,
        1001,
        {"status": "200", "method": "GET", "path": "/\ufffd", "route": "/\ufffd"},
    ),
    b"<134>May 17 10:30:00 haproxy[9]: 10.0.0.2:1 [17/May/2024:10:30:00.123] in~ app/s1 "
    b'0/0/-1/-1/+31 503 9 - - SC-- 1/1/0/0/3 0/0 {a b} "PUT /x HTTP/1.1"\n': (
        "request",
        "10.0.0.1",
        ARRIVAL + 123_000,
        31,
        {"status": "503", "method": "PUT", "backend": "app", "server": "s1", "route": "/x"},
    ),
}


def parse(*messages):
    return checked(syslog.read(syslog.Datagram(each, "10.0.0.1", ARRIVAL) for each in messages))


def test_messages_become_events():
    assert parse(*MESSAGES) == (list(MESSAGES.values()), [])


@pytest.mark.parametrize(
    ("header", "time"),
    [
        ("1 2024-05-17T10:30:00+02:00 fe1 web 7 - - ", HOUR_BEFORE),
        ("1 2024-05-17T10:30:00+0200 fe1 web 7 - -", HOUR_BEFORE),
        ("2024-05-17T10:30:00+0200 fe1 web[7]:", HOUR_BEFORE),
        ("2024-05-17T10:30:00.000+02 fe1 web:", HOUR_BEFORE),
        ("2024-05-17 10:30:00 +0200 fe1 web:", HOUR_BEFORE),
        ("2024-05-17T10:30:00 fe1 web:", ARRIVAL),
        ("May 17 2024 10:30:00 fe1 web:", ARRIVAL),
        ("May 17 10:30:00 2024 fe1 web:", ARRIVAL),
        ("2024 May 17 10:30:00 fe1 web:", ARRIVAL),
        ("May 17 10:30:00.123 CEST fe1 web: ", ARRIVAL),
    ],
)
def test_headers_as_senders_write_them(header, time):
    texts = ("hello", '{"status":"200"}', '::1 - - [17/May/2024:08:30:00 +0000] "-" 200 0')
    assert parse(*(f"<14>{header} {text}".encode() for text in texts)) == (
        [
            ("log", "fe1", time, None, {"app": "web", "severity": "info"}),
            ("request", "fe1", time, None, {"status": "200"}),
            ("request", "fe1", HOUR_BEFORE, None, {"status": "200"}),
        ],
        [],
    )


def test_a_line_that_stands_for_several_requests_is_not_counted_as_one():
    line = b'::1 - - [17/May/2024:08:30:00 +0000] "GET / HTTP/1.1" 200 0'
    rows, [problem] = parse(b"<14>nginx: message repeated 3 times: [ " + line + b"]")
    assert not rows
    assert "RepeatedMsgReduction" in problem


def test_any_bytes_give_events_or_a_clear_error():
    pieces = [*(bytes([each]) for each in b'\\"[] -:\0'), b"9" * 5000, b"[" * 2000, b"\\ud800"]
    assert_events_or_clear_errors(parse, list(MESSAGES), pieces)


def start_listening(start_service, *flags):
    service = start_service("--syslog", "127.0.0.1:0", *flags)
    return service, service.process.stdout.readline().split()[-1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(name, port, *arguments):
    program = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        missing(name, f"install {name}")
    with subprocess.Popen([program, *arguments]) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            yield
        finally:
            process.terminate()


def from_manual(language, address):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.M | re.S)
    return [block.replace("127.0.0.1:5514", address) for block in blocks]


def visit(port):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    for method, path in [("GET", "/"), ("GET", '/%22%ff?"'), ("POST", "/gone")] * 40:
        link.request(method, path)
        link.getresponse().read()
    link.close()


def assert_visits_are_counted(service, host, *, have_durations):
    wait_until(lambda: service.totals("event").get("request", 0) >= 120)
    query = {"start": "now-5m", "end": "now+1m", "every": "all", "event": "request"}
    answer = service.ask(**query, by="host,tag.method,tag.status")
    assert {tuple(each["labels"].values()): each["values"] for each in answer["series"]} == {
        (host, "GET", "200"): [80],
        (host, "POST", "410"): [40],
    }
    [longest] = service.ask(**query, stat="max")["series"][0]["values"]
    assert (longest is not None) == have_durations
    assert not any(count for name, count in metrics_of(service).items() if "dropped" in name)


@pytest.mark.parametrize("block", [0, 1], ids=["combined", "json"])
def test_nginx(start_service, tmp_path, block):
    (service, address), port = start_listening(start_service), free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    Path("nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            {from_manual("nginx", address)[block]}
            server {{
                listen 127.0.0.1:{port};
                location / {{ return 200; }}
                location /gone {{ return 410; }}
            }}
        }}""")
    with running("nginx", port, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"):
        visit(port)
        assert_visits_are_counted(service, socket.gethostname().lower(), have_durations=bool(block))


@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("local0", "format rfc5424 local0"), ("log-send-hostname", "")],
    ids=["rfc3164", "rfc5424", "nameless"],
)
def test_haproxy(start_service, old, new):
    (service, address), port = start_listening(start_service), free_port()
    [defaults] = from_manual("haproxy", address)
    Path("haproxy.cfg").write_text(f"""
global
    maxconn 10
{defaults.replace(old, new)}
    option dontlognull
    timeout client 30s
frontend web
    bind 127.0.0.1:{port}
    http-request return status 410 if {{ path /gone }}
    http-request return status 200
""")
    with running("haproxy", port, "-db", "-f", "haproxy.cfg"):
        visit(port)
        host = "127.0.0.1" if old == "log-send-hostname" else socket.gethostname()
        assert_visits_are_counted(service, host, have_durations=True)


@pytest.mark.parametrize("template", ["SyslogProtocol23", "TraditionalForward", "Forward"])
def test_rsyslog_as_a_relay(tmp_path, template):
    line = '::1 - - [17/May/2024:08:30:00 +0000] "GET /a/1 HTTP/1.1" 200 0 "-" "-" 0.015'
    port = free_port()
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        [action] = from_manual("rsyslog", "")
        action = action.replace("5514", str(receiver.getsockname()[1]))
        Path("rsyslog.conf").write_text(f"""
            module(load="imtcp")
            input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="relay")
            ruleset(name="relay") {{ {action.replace("SyslogProtocol23", template)} }}""")
        with running("rsyslogd", port, "-n", "-iNONE", "-f", tmp_path / "rsyslog.conf"):
            with socket.create_connection(("127.0.0.1", port)) as link:
                link.sendall(f"<190>May 17 08:30:00 fe1 nginx: {line}\n".encode())
            relayed = receiver.recv(4096)
    tags = {"status": "200", "method": "GET", "route": "/a/:id"}
    assert parse(relayed) == ([("request", "fe1", HOUR_BEFORE, 15, tags)], [])


def send_all(address, messages):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for message in messages:
            sender.sendto(message, address)


def test_stopping_stores_what_has_arrived(start_service):
    service, address = start_listening(start_service)
    send_all(("127.0.0.1", int(address.partition(":")[2])), [b"<14>hello"] * 200)
    assert service.stop() == 0
    assert run("query", "--every", "all").stdout.split()[-1] == "200"


def test_off_loopback_it_needs_its_senders_named():
    assert "--syslog-senders" in run("serve", "--listen", "0", "--syslog", "0.0.0.0:0").stderr
    assert not Path("timebuckets.duckdb").exists()
    listening.bind_syslog("0.0.0.0:0", has_senders=True).close()


@asynccontextmanager
async def listener(backend, *senders):
    counts = Counter()
    heard = SyslogListener(
        backend.intake,
        list(map(ip_network, senders)),
        lambda messages: counts.update(received=messages),
        lambda cause, messages: counts.update({cause: messages}),
    )
    with listening.bind_syslog("127.0.0.1:0", has_senders=False) as bound:
        async with heard.listening(bound):
            yield bound, counts


async def test_drops_are_counted_by_cause(open_backend):
    backend = await open_backend(max_series=1)
    await send(backend, hits(None, event="log"))
    known, new = b"<14>1 - a - - - -", b"<14>1 - b - - - -"
    async with listener(backend, "127.0.0.0/8") as (bound, counts):
        ahead = b"<14>1 2199-01-01T00:00:00Z a - - - -"
        send_all(bound.getsockname(), [known, b"hello", b"<999>", ahead, new, known])
    assert +counts == {"received": 6, "malformed": 2, "invalid_event": 1, "too_many_series": 1}
    async with listener(backend, "10.0.0.0/8") as (bound, counts):
        send_all(bound.getsockname(), [known])
    assert +counts == {"received": 1, "foreign_sender": 1}
    assert await totals(backend) == {"a": 3}


async def test_a_flood_is_bounded_and_every_message_is_accounted_for(open_backend):
    backend = await open_backend(max_buffer_bytes=32_000)
    async with listener(backend) as (bound, counts):
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        send_all(bound.getsockname(), [b"<14>hello"] * 5000)
    stored = (await totals(backend))["127.0.0.1"]
    assert 0 < stored < counts["received"] == stored + counts["buffer_full"]
    if sys.platform == "linux":
        assert counts["socket_full"] == 5000 - counts["received"] > 0


async def test_messages_wait_for_a_database_that_is_away(backend, monkeypatch):
    append, is_back = backend.store.append, asyncio.Event()

    async def fail_once(*_):
        monkeypatch.setattr(backend.store, "append", append)
        is_back.set()
        raise UnavailableError("away")

    monkeypatch.setattr(backend.store, "append", fail_once)
    async with listener(backend) as (bound, counts):
        send_all(bound.getsockname(), [b"<14>hello"] * 5)
        await is_back.wait()
        await totals(backend)  # lets the listener hear of the failure before it is stopped
    assert (await totals(backend), +counts) == ({"127.0.0.1": 5}, {"received": 5})
