"""Several processes on one database, and what they do when it fails."""

import asyncio
import time
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from support.backend import application, hits, send, totals
from support.forking import shorten_waits
from support.load import Load
from support.processes import run, wait_until
from support.relay import Relay
from support.servers import PASSWORD, Database, PostgreSql, only_postgresql
from timebuckets.backend.local import LocalBackend
from timebuckets.settings import Settings
from timebuckets.sql.odbc import writer

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"


def post(http, key=None, host="a"):
    headers = {"Idempotency-Key": key} if key else {}
    return http.post("/v1/events", json={"event": "e", "host": host}, headers=headers)


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def test_a_key_sent_to_two_processes_is_stored_once(open_http):
    (one, backend), (other, _) = await open_http(), await open_http()
    for round_number in range(15):
        keys = [f"{round_number}-{n}" for n in range(4)]
        requests = [post(http, key) for key in keys for http in (one, other)]
        replies = await asyncio.gather(*requests, post(one, host="b"), post(other, host="b"))
        assert [await reply.json() for reply in replies] == [{"accepted": 1}] * 10
    assert await totals(backend) == {"a": 60, "b": 30}


async def test_a_dbas_constraint_fails_only_the_sender_that_breaks_it(http, backend, dba):
    dba.sql("ALTER TABLE TimedEvent ADD CONSTRAINT Polite CHECK (Host <> 'rude')")
    replies = await asyncio.gather(*(post(http, host=host) for host in ["a", "a", "rude", "a"]))
    assert [reply.status for reply in replies] == [200, 200, 500, 200]
    assert await totals(backend) == {"a": 3}


@only_postgresql
@pytest.mark.parametrize("cut", ["before", "after"])
@pytest.mark.parametrize("stays_away", [False, True])
async def test_a_commit_whose_answer_is_lost_is_stored_once(
    open_http, dba, monkeypatch, cut, stays_away
):
    monkeypatch.setattr(writer, "_SETTLING_SECONDS", 1 if stays_away else 30)
    relay = Relay(urlsplit(dba.url).port)
    async with relay.running() as port:
        http, _ = await open_http(db=dba.url.replace(f":{urlsplit(dba.url).port}/", f":{port}/"))
        relay.cut, relay.is_closed_after_cut = cut, stays_away
        reply = await post(http, "key" if stays_away else None)
        assert relay.cuts == 1
        if stays_away:
            assert (reply.status, (await reply.json())["code"]) == (504, "commit_unknown")
            relay.is_closed_after_cut = False
            reply = await post(http, "key")
        assert reply.status == 200
    assert dba.sql("SELECT count(*) FROM TimedEvent") == [(1,)]


@only_postgresql
async def test_a_deadlock_is_retried(open_backend, dba):
    dba.sql(f"ALTER DATABASE {dba.url.rpartition('/')[2]} SET deadlock_timeout = '4s'")
    backend = await open_backend()
    with dba.connect(autocommit=False) as rival:
        rival.execute("SET deadlock_timeout = '1min'; LOCK TimedEvent")  # so ours is the victim
        sending = asyncio.create_task(send(backend, hits(None)))
        await until(lambda: dba.sql(f"{WAITING} AND query LIKE '%INTO public.%'") == [(1,)])
        await asyncio.to_thread(rival.execute, "LOCK timebuckets.Receipt")
        rival.commit()
    assert await sending == 1
    assert await totals(backend) == {"a": 1}


@only_postgresql
async def test_slow_queries_hold_up_no_write_and_are_cancelled(open_http, dba):
    http, _ = await open_http(query_timeout=3)  # before a lock is given up on
    with dba.connect(autocommit=False) as blocker:
        blocker.execute("LOCK timebuckets.DaySummary")
        queries = [
            asyncio.ensure_future(http.get("/v1/buckets?from=now-1y&every=1d")) for _ in range(9)
        ]
        # Upkeep's count of the summaries' rows waits for the lock too, under a limit of its own.
        blocked = f"{WAITING} AND query LIKE 'SELECT%' AND query NOT LIKE 'SELECT SUM(Events)%'"
        await until(lambda: dba.sql(blocked) == [(4,)])
        assert (await post(http, "key")).status == 200
        assert [(await query).status for query in queries] == [504] * 9
        await until(lambda: dba.sql(blocked) == [(0,)])
    assert (await http.get("/v1/buckets")).status == 200


def test_two_services_ingest_and_compact_through_restarts(start_service, cli):
    with PostgreSql() as server, Path("log").open("w") as log:
        options = {"wait": False, "stderr": log, "prepare": shorten_waits}
        services = [start_service("--db", server.url, **options) for _ in range(2)]
        one, other = (service.wait() for service in services)
        load, dba = Load(), Database(server.url)
        for mode in ("fast", "immediate"):
            steps = dba.sql("SELECT Steps FROM timebuckets.SummaryLock")

            def stop_after_a_compaction(steps=steps, mode=mode):
                wait_until(lambda: dba.sql("SELECT Steps FROM timebuckets.SummaryLock") > steps)
                server.stop(mode)
                wait_until(lambda: [s.request("/readyz")[0] for s in services] == [503, 503])
                time.sleep(1.5)  # long enough for the idle workers to notice too
                server.start()

            load.run_until(one, partial(load.run_until, other, stop_after_a_compaction, 0.5), 0)
            assert [service.request("/readyz")[0] for service in services] == [200, 200]
        assert one.totals("tag.n") == other.totals("tag.n") == load.expected()
        assert one.totals("event") == {"e": sum(load.expected().values())}
        assert "agree with" in cli("check", "--db", server.url).output
    said = Path("log").read_text() + one.banner
    assert "cannot connect to postgresql://admin@" in said
    assert PASSWORD not in said
    assert "Traceback" not in said


async def test_senders_are_told_to_wait_while_the_database_is_away(aiohttp_client):
    with PostgreSql() as server:
        backend = await LocalBackend.open(Settings(db=server.url), "upgrade")
        http = await aiohttp_client(await application(backend))
        assert (await post(http)).status == 200
        server.stop("fast")
        for reply in (await post(http), await post(http, "key"), await http.get("/v1/buckets")):
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert [(await http.get(path)).status for path in ("/readyz", "/healthz")] == [503, 200]
        server.start()
        assert (await post(http, "key")).status == 200
        server.stop("fast")
        server.start()  # unnoticed: the idle connections are dead
        assert (await post(http)).status == 200
        assert await totals(backend) == {"a": 3}
        await backend.close()


@only_postgresql
def test_failed_logins_say_what_to_do_and_show_no_password(dba, cli):
    for url, remedy in {
        dba.url.replace(PASSWORD, "wrong-word"): "check the user and password",
        f"{dba.url}?sslmod=require": "check the parameters",
        f"{dba.url}?sslmode=require": "check the parameters",
        f"{dba.url}?target_session_attrs=standby": "cannot connect",
        f"odbc:Driver={{Absent;PWD={PASSWORD}}}": "install the driver",
        f"{dba.url}x": "CREATE DATABASE",
        f"{dba.url}?driver=Absent": "install psqlODBC",
        f"odbc:Driver=Absent;PWD={PASSWORD}": "install the driver",
    }.items():
        refused = run("serve", "--listen", "127.0.0.1:0", "--db", url)
        assert (refused.returncode, remedy in refused.stderr) == (1, True), refused.stderr
        assert "-word" not in refused.stdout + refused.stderr


@only_postgresql
def test_awkward_passwords_and_plain_connection_strings(dba, cli):

    role, password = f"odd_{dba.url.rpartition('_')[2]}", "a;b}{+%41 @/é="
    dba.sql(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{password}'")
    cli("send", "e", "--db", dba.url.replace(f"admin:{PASSWORD}", f"{role}:{quote(password, '')}"))
    place = urlsplit(dba.url)
    plain = (
        f"odbc:Driver={{PostgreSQL Unicode}};Server=127.0.0.1;Port={place.port};"
        f"Database={place.path[1:]};UID=admin;PWD={PASSWORD}"
    )
    cli("send", "e", "--db", plain)
    assert "agree with 2 events" in cli("check", "--repair", "--db", plain).output


@only_postgresql
async def test_a_database_that_takes_no_writes_is_not_ready(backend, open_http, dba):
    dba.sql(f"ALTER DATABASE {dba.url.rpartition('/')[2]} SET default_transaction_read_only = on")
    http, _ = await open_http()
    assert [(await http.get(path)).status for path in ("/readyz", "/v1/buckets")] == [503, 200]


@only_postgresql
def test_sigterm_ends_a_service_whose_database_is_frozen(start_service, dba, postgresql):
    service = start_service()
    with postgresql.frozen():
        assert service.request("/readyz")[0] == 503
        assert service.stop() == 0
