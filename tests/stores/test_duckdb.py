"""What is particular to the embedded store."""

import asyncio
import secrets
import sys
import threading
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pytest

from support.backend import hits, send, totals
from support.embedded import sql
from support.processes import run, wait_until
from timebuckets import StoreError
from timebuckets.sql.duckdb import opening
from timebuckets.sql.store import StoreOptions


async def test_computed_columns(backend, database):
    moments = [datetime(1900, 1, 1) + timedelta(days=n * 3001, seconds=n * 6007) for n in range(14)]
    await send(backend, hits(*moments))
    await backend.close()
    assert sql(database, "SELECT YYYY, MM, DD, HH, NN, SS, DW FROM TimedEvent ORDER BY ALL") == [
        (*moment.timetuple()[:6], moment.isoweekday() % 7 + 1) for moment in moments
    ]


async def test_rows_inserted_by_hand_count_at_once(backend, open_backend, database):
    await send(backend, hits("2020-01-01T10:00Z"))
    await backend.catch_up()
    await backend.close()
    sql(
        database, "INSERT INTO TimedEvent (Event, Host, DateTime) VALUES ('hit', 'a', '2020-01-01')"
    )
    assert sql(database, "SELECT COUNT(*), Host FROM TimedEvent GROUP BY Host, YYYY") == [(2, "a")]
    for access in ("read", "update"):
        backend = await open_backend(access)
        await backend.catch_up()
        assert await totals(backend, start="2020-01-01", end="2021-01-01") == {"a": 2}
        await backend.close()
    assert sql(database, "SELECT Events FROM DaySummary") == [(2,)]


@pytest.mark.parametrize(
    ("damage", "table"),
    [
        ("UPDATE DaySummary SET Events = 5", "DaySummary"),
        ("UPDATE HourSummary SET Total = Total + 0.01", "HourSummary"),
        ("DELETE FROM QuarterHourSummary", "QuarterHourSummary"),
        ("INSERT INTO DaySummary FROM DaySummary", "DaySummary"),
        ("DELETE FROM HostHourSummary", "HostHourSummary"),
        ("DELETE FROM TagSummary", "TagSummary"),
        ("UPDATE TimedEvent SET Host = 'b'", "SeriesSummary"),
    ],
)
def test_check_finds_damage_and_repair_rebuilds_it(cli, database, damage, table):
    Path("e.csv").write_text("time,event,value,tag.t\n2020-01-01T10:00Z,hit,3,x\n")
    cli("import", "e.csv")
    assert "agree with 1 event" in cli("check").output
    sql(database, damage)
    assert table in cli("check", status=1).output
    assert "rebuilt" in cli("check", "--repair").output
    cli("check")


def test_long_spans_are_read_from_the_summaries(cli, database):
    Path("e.csv").write_text("time,event\n2020-01-01T10:00Z,hit\n")
    cli("import", "e.csv")
    tiers = {
        "DaySummary": 2000,
        "HostDaySummary": 1000,
        "HourSummary": 200,
        "HostHourSummary": 100,
        "QuarterHourSummary": 10,
    }
    for table, events in tiers.items():
        sql(database, f"UPDATE {table} SET Events = {events}")
    span = ("--from", "2020-01-01", "--to", "2020-01-02", "--fill", "none", "--format", "csv")
    for every, events in {"1d": 1000, "2h": 100, "30m": 10, "1m": 1}.items():
        assert cli("query", "--every", every, *span).output.endswith(f",{events}\n")
    for every, events in {"1d": 2000, "2h": 200}.items():
        by_event = cli("query", "--every", every, "--by", "event", *span)
        assert by_event.output.endswith(f",{events}\n")


@pytest.mark.parametrize("command", [["serve", "--listen", "0"], ["migrate"], ["send", "e"]])
def test_a_newer_database_is_refused_untouched(cli, database, command):
    cli("migrate")
    sql(database, "INSERT INTO SchemaJournal VALUES (9999, 'later', now())")
    before = Path(database).read_bytes()
    refused = run(*command)
    assert refused.returncode == 1
    assert "newer release" in refused.stderr
    assert Path(database).read_bytes() == before


async def test_only_serve_and_migrate_upgrade(open_backend, database):
    first = opening.MIGRATIONS[0]
    sql(database, opening.STATEMENTS["create_journal"] + first.script)
    sql(database, f"INSERT INTO SchemaJournal VALUES (1, '{first.name}', now())")
    sql(database, "INSERT INTO TimedEvent (Event, DateTime) VALUES ('hit', '2020-01-01')")
    with pytest.raises(StoreError, match="timebuckets migrate"):
        await open_backend("write")
    backend = await open_backend("upgrade")
    assert await totals(backend) == {"-": 1}
    await backend.close()
    journal = sql(database, "SELECT Name FROM SchemaJournal ORDER BY Version")
    assert journal == [(migration.name,) for migration in opening.MIGRATIONS]


def test_a_file_that_is_no_database_is_left_alone(cli):
    Path("events.csv").write_text("time,event\n")
    assert "not a database" in cli("send", "e", "--db", "events.csv", status=1).output
    assert Path("events.csv").read_text() == "time,event\n"


def test_work_that_outgrows_memory_spills_beside_the_file(database):
    options = StoreOptions(memory_bytes=64 * 2**20)
    with opening.connect(Path(database), options, read_only=False) as connection:
        connection.execute("CREATE TEMP TABLE Large AS SELECT hash(range) FROM range(12_000_000)")
        assert list(Path(f"{database}.tmp").iterdir())


@pytest.fixture
def endless_queries(monkeypatch):
    """Makes every aggregation run for hours inside DuckDB, and lists how each one ended."""
    from timebuckets.sql.duckdb.reader import Reader

    log, real_read = [], Reader.read

    def read(self, work, cursor):
        if threading.current_thread().name.startswith("duckdb-write"):  # listing the known series
            return real_read(self, work, cursor)
        log.append("started")
        try:
            cursor.execute("SELECT max(hash(range)) FROM range(1e15::BIGINT)").fetchall()
        except duckdb.InterruptException:
            log.append("interrupted")
            raise

    monkeypatch.setattr(Reader, "read", read)
    return log


async def test_a_query_that_times_out_is_stopped_in_the_database(open_http, endless_queries):
    http, _ = await open_http(query_timeout=0.5)
    reply = await http.get("/v1/buckets")
    assert (reply.status, (await reply.json())["code"]) == (504, "query_timeout")
    await asyncio.to_thread(wait_until, lambda: "interrupted" in endless_queries)


async def test_queries_hold_up_no_write_and_stop_when_their_clients_leave(http, endless_queries):
    waiting = [asyncio.ensure_future(http.get("/v1/buckets")) for _ in range(12)]
    await asyncio.to_thread(wait_until, lambda: len(endless_queries) >= 4)
    reply = await http.post("/v1/events", json={"event": "e"}, headers={"Idempotency-Key": "k"})
    assert reply.status == 200
    assert "interrupted" not in endless_queries
    for request in waiting:
        request.cancel()
    count = endless_queries.count
    await asyncio.to_thread(wait_until, lambda: count("interrupted") == count("started"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_refuses_writes_and_loses_nothing(start_service, database):
    import resource

    service = start_service()
    unlimited = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (2**20, unlimited[1]))
    events = [{"event": "e", "tags": {"id": secrets.token_hex()}} for _ in range(5000)]
    statuses = [service.post(events) for _ in range(12)]
    assert set(statuses) == {200, 503}
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, unlimited)
    statuses.append(service.post(events))
    assert statuses[-1] == 200
    service.kill()
    assert start_service().totals() == {"-": 5000 * statuses.count(200)}
