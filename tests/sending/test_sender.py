import gc
import json
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from email.utils import formatdate
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import trustme

from support.processes import wait_until
from support.proxy import Proxy
from timebuckets import InvalidInputError, Sender
from timebuckets.client import courier
from timebuckets.client.endpoint import Endpoint


def counts(sender):
    every = {name: getattr(sender, name) for name in ("pending", "sent", "rejected", "dropped")}
    return {name: count for name, count in every.items() if count}


def in_turn(*faults):
    remaining = iter(faults)
    return lambda seen: next(remaining, None)


@pytest.fixture
def silent_url():
    """A socket that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def short_backoff(monkeypatch):
    monkeypatch.setattr(courier, "_FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(courier, "_LONGEST_BACKOFF", 0.01)


def test_events_count_once_through_a_proxy_that_drops_replies(service, name, stored, short_backoff):
    chance, faults = random.Random(7), Counter()

    def decide(seen):
        fault = chance.choice([None, None, "lose reply", "cut reply", "lose request", "time out"])
        faults[fault] += 1
        return fault

    def emit_some(host):
        for number in range(5000):
            sender.emit(name, host=host, value=number)
            if number % 200 == 0:
                assert sender.flush()

    with Proxy(service, decide) as proxy, Sender(proxy.url) as sender, ThreadPoolExecutor() as pool:
        list(pool.map(emit_some, "abcd"))
        assert sender.flush()
    assert len(faults) == 5
    assert counts(sender) == {"sent": 20_000}
    assert stored() == dict.fromkeys("abcd", 5000)
    assert stored(stat="sum") == dict.fromkeys("abcd", sum(range(5000)))
    keys, bodies = {seen.key for seen in proxy.seen}, {seen.body for seen in proxy.seen}
    assert len(keys) == len(bodies) == faults[None]


def test_an_event_is_fixed_at_the_call_and_leaves_unasked(service, name, stored):
    with Proxy(service, in_turn()) as proxy, Sender(proxy.url) as sender:
        tags, before = {"step": "first"}, time.time_ns() // 1000
        sender.emit(name, tags=tags)
        after, tags["step"] = time.time_ns() // 1000, "second"
        wait_until(lambda: sender.sent)
    assert before <= json.loads(proxy.seen[0].body)["time"] <= after
    assert stored("tag.step") == {"first": 1}


def test_the_usual_types(service, name, stored):
    times = [datetime(2024, 5, 17, 9), pd.Timestamp("2024-05-17 11:00", tz="Europe/Berlin"),
             np.datetime64("2024-05-17T09:00"), "2024-05-17T09:00Z", 1715936400.0]  # fmt: skip
    values = [1, np.float64(2), np.int32(3), Decimal("4.5"), float("nan")]
    with Sender(service.url) as sender:
        for moment, value in zip(times, values, strict=True):
            tags = MappingProxyType({"ok": np.True_, "none": None})
            sender.emit(name, host=np.str_("fé"), time=moment, value=value, tags=tags)
    assert counts(sender) == {"sent": 5}
    assert stored("host,tag.ok", stat="sum") == {("fé", "true"): 10.5}
    second = service.ask(start="2024-05-17T09:00Z", end="2024-05-17T09:00:01Z", event=name)
    assert second["series"][0]["values"] == [5]


def test_a_bad_event_costs_no_other(service, name, stored, caplog):
    nested, circular = {}, {}
    circular["self"] = circular
    for _ in range(50):
        nested = {"deeper": nested}
    bad = [{"host": "h" * 256}, {"value": "high"}, {"value": object()}, {"time": "soon"},
           {"host": "\ud800"}, {"tags": nested}, {"tags": circular}, {"tags": {"a b": 1}},
           {"tags": {"long": "x" * 2**21}}, {"tags": 3}]  # fmt: skip
    with Sender(service.url) as sender:
        for fields in bad * 3:
            sender.emit(name, **fields)
            sender.emit(name, host="good")
        assert sender.flush()
    assert counts(sender) == {"sent": 30, "rejected": 30}
    assert stored() == {"good": 30}
    assert 1 <= len(caplog.messages) <= 2
    assert sum(int(line.split("invalid: ")[1].split()[0]) for line in caplog.messages) == 30


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_holds_even_against_a_flush(service, name, form):
    when = "1" if form == "seconds" else formatdate(time.time() + 2, usegmt=True)
    earliest = time.monotonic() + 0.99
    refusal = 429, {"Retry-After": when}
    with Proxy(service, in_turn(refusal)) as proxy, Sender(proxy.url) as sender:
        sender.emit(name)
        wait_until(lambda: sender.flush(0.05))
    assert proxy.seen[1].arrival >= earliest  # a floor, which a slow machine cannot break
    assert counts(sender) == {"sent": 1}


def test_backoff_doubles_with_jitter_and_warns_once(service, name, monkeypatch, caplog):
    pauses, pause = [], courier.Outbox.pause

    def skip_backoff(outbox, cause, required, backoff):
        pauses.append(backoff)
        pause(outbox, cause, required, 0)

    monkeypatch.setattr(courier.Outbox, "pause", skip_backoff)
    with Proxy(service, in_turn(*[(503, {})] * 20)) as proxy, Sender(proxy.url) as sender:
        sender.emit(name)
        assert sender.flush()
        assert len(caplog.messages) == 1
    assert pauses[:9] == sorted(pauses[:9])
    assert len({pause for pause in pauses if 7.5 <= pause <= 15} & {*pauses[10:]}) == 10


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (301, 1), (200, 1), (500, 15)])
def test_a_refused_batch_is_counted_and_the_next_goes_on(
    service, name, stored, caplog, short_backoff, status, tries
):
    with Proxy(service, in_turn(*[(status, {})] * tries)) as proxy, Sender(proxy.url) as sender:
        for host in ("lost", "kept"):
            sender.emit(name, host=host)
            assert sender.flush()
    assert counts(sender) == {"sent": 1, "dropped": 1}
    assert stored() == {"kept": 1}
    assert f"dropped after a refusal: 1 (HTTP {status}" in caplog.text


def test_batches_are_bounded_and_split_to_fit(service, strict_service, name, stored):
    with Proxy(service, in_turn()) as proxy, Sender(proxy.url) as sender:
        for _ in range(2000):
            sender.emit(name, tags={"padding": "x" * 1000})
        assert sender.flush()
    assert 400_000 < max(len(seen.body) for seen in proxy.seen) <= 512 * 1024
    with Sender(strict_service.url) as sender:
        sender.emit(name, tags={f"tag{number}": "x" * 1000 for number in range(30)})
        for _ in range(1000):
            sender.emit(name, tags={"padding": "x" * 500})
        assert sender.flush()
    assert counts(sender) == {"sent": 1000, "rejected": 1}
    assert stored(at=strict_service) == {"-": 1000}


def test_a_silent_service_costs_only_a_bounded_buffer(silent_url, caplog):
    sender = Sender(silent_url, max_buffer_bytes=10_000, close_timeout=0)
    for _ in range(10_000):
        sender.emit("hit")
    assert not sender.flush(0.05)
    assert 200 < sender.pending < 400
    assert sender.pending + sender.dropped == 10_000
    sender.close()
    sender.emit("late")
    assert counts(sender) == {"dropped": 10_001}
    assert "full buffer" in caplog.text
    assert "on closing" in caplog.text


def test_https_a_prefix_a_key_and_the_limit_on_series(start_service, monkeypatch, caplog):
    authority, key = trustme.CA(), "a-secret-of-twenty-characters"
    authority.cert_pem.write_to_path("authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("both.pem")
    monkeypatch.setenv("TIMEBUCKETS_ADMIN_KEY", key)
    flags = "--tls-cert both.pem --tls-key both.pem --path-prefix /tb --max-series 1"
    url = start_service(*flags.split()).url
    assert url.startswith("https://")
    with Sender(url, key=key, close_timeout=0) as distrustful:
        distrustful.emit("hit")
        wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    with Sender(url, key=key) as sender, Sender(url, key=f"{key}-not") as unknown:
        unknown.emit("hit")
        sender.emit("hit")
        assert sender.flush()
        for _ in range(500):
            sender.emit("hit")
            sender.emit("hit", host="one too many")
    assert counts(sender) == {"sent": 501, "rejected": 500}
    assert counts(unknown) == {"dropped": 1}
    assert "HTTP 401" in caplog.text
    assert "max_series" in caplog.text
    assert key not in f"{caplog.text} {sender!r} {vars(sender)}"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("127.0.0.1:8080", None),
        ("http://127.0.0.1:secret", None),
        ("http://me:secret@127.0.0.1", None),
        ("http://127.0.0.1/?key=secret", None),
        ("http://127.0.0.1/a b", None),
        ("http://127.0.0.1", "secret\n"),
    ],
)
def test_wrong_arguments_fail_at_once_and_are_not_quoted(url, key):
    with pytest.raises(InvalidInputError) as refusal:
        Sender(url, key=key)
    assert "secret" not in str(refusal.value)


def test_a_forgotten_sender_delivers_and_ends_its_thread(service, name, stored):
    others = set(threading.enumerate())
    sender = Sender(service.url)
    sender.emit(name)
    [thread] = set(threading.enumerate()) - others
    del sender
    gc.collect()
    wait_until(lambda: not thread.is_alive())
    assert stored() == {"-": 1}


def run_program(tmp_path, url, name, text, status=0):
    opening = (
        f"import os, sys, timebuckets\nsender = timebuckets.Sender({url!r})\nNAME = {name!r}\n"
    )
    (tmp_path / "program.py").write_text(opening + text)
    done = subprocess.run(
        [sys.executable, "program.py"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_exit_flushes_and_nothing_heavy_is_loaded(tmp_path, service, name, stored):
    program = """
timebuckets.WSGIMiddleware, timebuckets.ASGIMiddleware
sender.emit(NAME)
sender.flush()
print(*{"pandas", "duckdb", "pyarrow", "numpy", "aiohttp"} & set(sys.modules))
sender.emit(NAME)
"""
    assert run_program(tmp_path, service.url, name, program).stdout == "\n"
    assert stored() == {"-": 2}


def test_exit_gives_up_on_a_silent_service(tmp_path, silent_url, name):
    program = f"timebuckets.Sender({silent_url!r}, close_timeout=0.1).emit(NAME)"
    assert "dropped on closing: 1" in run_program(tmp_path, silent_url, name, program).stderr


def test_multiprocessing_children_flush_their_own_events(tmp_path, service, name, stored):
    program = """
import multiprocessing

def work(method):
    sender.emit(NAME, host=method)

if __name__ == "__main__":
    for method in multiprocessing.get_all_start_methods():
        sender.emit(NAME, host="parent")
        child = multiprocessing.get_context(method).Process(target=work, args=[method])
        child.start()
        child.join()
        print(method)
"""
    methods = run_program(tmp_path, service.url, name, program).stdout.split()
    assert stored() == {"parent": len(methods)} | dict.fromkeys(methods, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_forking_while_another_thread_holds_the_lock(tmp_path, service, name, stored):
    program = """
import signal, threading

def hold():
    with sender._outbox._lock:
        is_held.set()
        has_forked.wait()

is_held, has_forked = threading.Event(), threading.Event()
sender.emit(NAME, host="parent")
sender.flush()
sender.emit(NAME, host="parent")
threading.Thread(target=hold).start()
is_held.wait()
for _ in range(3):
    if os.fork() == 0:
        signal.alarm(30)
        assert sender.pending == sender.sent == 0
        sender.emit(NAME, host="child")
        sys.exit()
has_forked.set()
assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
"""
    run_program(tmp_path, service.url, name, program)
    assert stored() == {"parent": 2, "child": 3}


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be handled")
def test_uvicorn_flushes_before_its_signal_kills_it(tmp_path, service, name, stored):
    program = """
import asyncio, contextlib, fastapi, signal, uvicorn

@contextlib.asynccontextmanager
async def lifespan(app):
    asyncio.get_running_loop().call_later(0.2, signal.raise_signal, signal.SIGTERM)
    yield
    sender.emit(NAME)

app = fastapi.FastAPI(lifespan=lifespan)
app.add_middleware(timebuckets.ASGIMiddleware, sender=sender)
uvicorn.run(app, host="127.0.0.1", port=0)
"""
    run_program(tmp_path, service.url, name, program, status=-signal.SIGTERM)
    assert stored() == {"-": 1}


def test_a_413_that_hangs_up_before_the_body_is_read(name):
    def refuse(listener):
        with listener.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, args=[listener], daemon=True).start()
        endpoint = Endpoint(f"http://127.0.0.1:{listener.getsockname()[1]}", None)
        # More than the sockets' buffers hold, so that sending it fails.
        assert endpoint.post(endpoint.new_connection(), bytes(2**25), name).status == 413
