"""The fault harness. docs/development.md says how to run it at length."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from support.faults import Cutter, Killer, full_disk
from support.forking import shorten_waits
from support.ledger import RETENTION, Ledger
from support.processes import wait_until
from support.servers import Database, PostgreSql
from timebuckets.sql.duckdb import opening
from timebuckets.sql.store import StoreOptions

KILLS = int(os.environ.get("TIMEBUCKETS_TEST_KILLS", 1))  # in each kind of work
SEED = int(os.environ.get("TIMEBUCKETS_TEST_SEED", 1))
SMALL_DISK = os.environ.get("TIMEBUCKETS_TEST_SMALL_DISK")
ROUNDS = 1 + KILLS // 3  # of each other fault

pytestmark = [
    pytest.mark.on_disk,
    pytest.mark.skipif(sys.platform != "linux", reason="needs signals and prlimit"),
]
every_store = pytest.mark.parametrize("kind", ["duckdb", "postgresql"])


def port_of(url):
    return urlsplit(url).port


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def serve(start_service, ledger):
    def start(db, *flags, killer=None, wait=True):
        flags += ("--log-level", "debug") if killer else ()
        with Path("service.log").open("a") as file:
            log = subprocess.PIPE if killer else file
            flags += ("--db", db, "--retention", RETENTION)
            service = start_service(*flags, wait=False, stderr=log, prepare=shorten_waits)
        if killer:
            killer.follow(service)
        if wait:
            ledger.port = port_of(service.wait().url)
        return service

    return start


@pytest.fixture
def new_store(kind, new_server_database):
    return lambda: (
        new_server_database(kind).url
        if kind != "duckdb"
        else f"{tempfile.mkdtemp(dir='.')}/e.duckdb"
    )


def conclude(ledger, service, faults):
    events = ledger.assert_stored_once(service)
    print(f"\n{faults}: {events:,} events stored once each; retries after {dict(ledger.failures)}")


@every_store
def test_kills_in_commit_compaction_and_retention(kind, new_store, serve, ledger):
    chance, db, hits, misses = random.Random(SEED), new_store(), Counter(), 0
    moving = ["moving"] if kind == "duckdb" else []
    aims = ["commit", "compaction", "retention", *moving] * KILLS
    chance.shuffle(aims)
    killer = Killer(chance)
    service = serve(db, killer=killer)
    with ledger.sending():
        for aim in aims:
            while True:
                ledger.wait_for_more()
                is_hit = killer.kill_in(aim)
                service = serve(db, killer=killer)
                if is_hit:
                    break
                misses += 1
            hits[aim] += 1
        ledger.wait_for_more()
    assert killer.repairs == []
    conclude(ledger, service, f"Kills in {dict(hits)}, and {misses} between")


def fill_in_the_first_format(db, events, monkeypatch):
    rows = [
        (each["host"], datetime(1970, 1, 1) + timedelta(seconds=each["time"]), each["value"])
        for each in events
    ]
    insert = "INSERT INTO TimedEvent (Event, Host, DateTime, Value)"
    if "://" in db:
        from timebuckets.sql.odbc import dialect, schema

        first = dialect.Dialect("postgresql")
        first.migrations = first.migrations | {"events": first.migrations["events"][:1]}
        values = ", ".join("('e', '{}', '{}', {})".format(*row) for row in rows)
        Database(db).run_printed(f"{schema.script(first, {}, False, '')}{insert} VALUES {values};")
        return
    with monkeypatch.context() as patch:
        patch.setattr(opening, "MIGRATIONS", opening.MIGRATIONS[:1])
        with opening.open_migrated(Path(db), "write", StoreOptions()) as connection:
            connection.register("given", pa.table(list(zip(*rows, strict=True)), names=list("htv")))
            connection.execute(f"{insert} SELECT 'e', * FROM given")


@every_store
def test_kills_in_migration(new_store, serve, monkeypatch):
    killer, hits, misses = Killer(random.Random(SEED)), 0, 0
    while hits < KILLS:
        db, earlier = new_store(), Ledger()
        fill_in_the_first_format(db, earlier.take_as_stored(100), monkeypatch)
        serve(db, "--summaries", killer=killer, wait=False)
        is_hit = killer.kill_in("migration")
        hits, misses = hits + is_hit, misses + (not is_hit)
        service = serve(db, "--summaries", killer=killer)
        earlier.port = port_of(service.url)
        with earlier.sending():
            earlier.wait_for_more()
        earlier.assert_stored_once(service)
        service.kill()
    print(f"\nKills in migration: {hits}, and {misses} just after; every event stored once")


def test_a_full_disk_and_then_space_again(serve, ledger):
    if SMALL_DISK:
        assert shutil.disk_usage(SMALL_DISK).total <= 2**30, "name a disk of at most 1 GiB"
    with tempfile.TemporaryDirectory(dir=SMALL_DISK or ".") as folder:
        killer = Killer(None)  # which keeps the log off the disk
        service = serve(f"{folder}/e.duckdb", killer=killer)
        with ledger.sending():
            for _ in range(ROUNDS):
                ledger.wait_for_more(100)
                with full_disk(service, SMALL_DISK):
                    ledger.wait_for_failures(200)
                    assert service.request("/healthz")[0] == 200
                    wait_until(lambda: service.request("/readyz")[0] == 503)
            ledger.wait_for_more()
        assert "no answer" not in ledger.failures
        service.kill()
        conclude(ledger, serve(f"{folder}/e.duckdb"), f"{ROUNDS} full disks")


def test_the_database_restarts(serve, ledger):
    with PostgreSql() as server:
        service = serve(server.url)
        with ledger.sending():
            for mode in ["immediate", "fast"] * ROUNDS:
                ledger.wait_for_more(50)
                server.stop(mode)
                ledger.wait_for_failures()
                server.start()
            ledger.wait_for_more()
        assert "no answer" not in ledger.failures
        conclude(ledger, service, f"{ROUNDS} crashes and {ROUNDS} restarts of the database")


@every_store
def test_cut_connections(new_store, serve, ledger):
    with ExitStack() as cleanup:
        db, cutters = new_store(), {}
        if "://" in db:
            cutters["database"] = cleanup.enter_context(Cutter(port_of(db), SEED))
            db = db.replace(f":{port_of(db)}/", f":{cutters['database'].port}/")
        service = serve(db)
        cutters["senders"] = cleanup.enter_context(Cutter(ledger.port, SEED))
        ledger.port = cutters["senders"].port
        with ledger.sending():
            for side, cutter in cutters.items():
                cutter.share = 0.2 if side == "senders" else 0.02
            wait_until(lambda: min(each.cuts for each in cutters.values()) >= 25 * KILLS, 600)
            for cutter in cutters.values():
                cutter.share = 0
            ledger.wait_for_more()
        conclude(ledger, service, f"Cuts of { ({side: c.cuts for side, c in cutters.items()}) }")


@pytest.mark.parametrize("fault", ["lost", "doubled"])
def test_the_harness_notices(serve, ledger, fault):
    service = serve("e.duckdb")
    events = ledger.take_as_stored(4)
    wrong = events[:-1] if fault == "lost" else [*events[:-1], events[-2]]
    assert service.request("/v1/events?time_unit=s", json.dumps(wrong).encode())[0] == 200
    with pytest.raises(AssertionError):
        ledger.assert_stored_once(service)
