"""What is particular to ClickHouse: its tables, its TTL, and the statements for a cluster."""

import asyncio
import random
import re
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support import clickhouse
from support.backend import ask, hits, send, totals
from support.faults import full_disk
from support.processes import wait_until
from support.questions import NO_NUMBERS, NUMBERS
from support.removal import expire
from timebuckets import TimebucketsError
from timebuckets.backend.upkeep import check_round
from timebuckets.core import clock
from timebuckets.sql.clickhouse import engine, reader, retention, schema, state, writer
from timebuckets.sql.clickhouse.address import parse_address
from timebuckets.sql.query.conditions import number_of

AT_ONCE = "SETTINGS mutations_sync = 2"
ROUGH_FLOATS = "SETTINGS precise_float_parsing = 0"  # the default before 26.7
OWN_INSERT = "INSERT INTO TimedEvent (Event, Host, DateTime) VALUES ('hit', 'dba', '2024-06-01')"
NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


async def test_computed_columns_and_a_dbas_own_statements(backend, dba):
    moments = [datetime(1900, 1, 1) + timedelta(days=n * 301, seconds=n * 6007) for n in range(130)]
    await send(backend, hits(*moments))  # in more months than ClickHouse takes by default
    assert dba("SELECT YYYY, MM, DD, HH, NN, SS, DW FROM TimedEvent ORDER BY DateTime") == [
        (*moment.timetuple()[:6], moment.isoweekday() % 7 + 1) for moment in moments
    ]
    for _ in range(2):
        dba(OWN_INSERT)
    assert (2, "dba") in dba("SELECT COUNT(*), Host FROM TimedEvent GROUP BY Host, YYYY")
    assert await totals(backend) == {"a": 130, "dba": 2}
    assert (await backend.check(repair=False)).mismatches == []


@pytest.mark.usefixtures("running_engine")
async def test_an_upgraded_store_keeps_its_totals_and_a_repeated_insert(open_backend, dba):
    words = schema.words("timebuckets", None)
    words["durable"] += ", non_replicated_deduplication_window = 10000"
    own_insert = OWN_INSERT.replace("TimedEvent", "timebuckets.TimedEvent")
    for statement in schema.statements(words):
        dba(statement)
        if "'0001_events'" in statement:
            break
    dba(own_insert)
    dba(own_insert)
    backend = await open_backend()
    assert await totals(backend) == {"dba": 1}
    dba(own_insert)
    assert await totals(backend) == {"dba": 2}
    assert (await backend.check(repair=False)).mismatches == []


def test_an_older_version_is_refused(cli, database, dba, monkeypatch):
    monkeypatch.setattr(engine, "OLDEST_VERSION", "99.1")
    output = cli("migrate", "--db", database, status=1).output
    assert re.search(r"is ClickHouse \d+\.\d+.*Upgrade it to 99.1 or later", output)
    assert ("timebuckets",) not in dba("SHOW DATABASES")


def test_an_offline_host_is_reported_at_once(cli, tmp_path, monkeypatch):
    clickhouse.need_engine()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with clickhouse.cluster_of_one(tmp_path / "chdb", monkeypatch, port) as database:
            output = cli("migrate", "--db", database, status=1).output
    assert "a host of the cluster 'one' is offline" in output


@pytest.mark.usefixtures("running_engine")
def test_the_manuals_grants_parse(dba):
    page = Path(__file__).parents[3].joinpath("docs", "clickhouse.md").read_text()
    grants = re.findall(r"^(GRANT .*);", page, re.M)
    assert {"system.processes", "CLUSTER"} <= set(re.split("[ ,]", " ".join(grants)))
    for grant in grants:
        assert dba(f"SELECT formatQuerySingleLine('{grant}')")[0][0].startswith("GRANT")


@pytest.mark.parametrize(
    ("place", "port", "is_secure"),
    [
        ("db.example", 8443, True),
        ("db.example:8124", 8124, True),
        ("db.example?secure=false", 8123, False),
        ("db.example:8123?secure=false", 8123, False),
        ("localhost", 8123, False),
        ("[::1]:8443", 8443, True),
    ],
)
def test_tls_is_the_default_off_loopback(place, port, is_secure):
    connection = parse_address(f"clickhouse://{place}").connection
    assert (connection["port"], connection["secure"]) == (port, is_secure)


def test_the_plain_port_off_loopback_needs_saying_so():
    with pytest.raises(TimebucketsError, match="in clear"):
        parse_address("clickhouse://db.example:8123")


async def test_every_table_syncs(backend, dba):
    tables = dba("SELECT engine_full FROM system.tables WHERE engine LIKE '%MergeTree'")
    assert len(tables) == 12
    for (definition,) in tables:
        assert "fsync_after_insert = 1, fsync_part_directory = 1" in definition


@pytest.mark.parametrize(
    ("damage", "table"),
    [
        ("ALTER TABLE DaySummary UPDATE Events = 5 WHERE 1", "DaySummary"),
        ("ALTER TABLE HourSummary UPDATE Total = Total + 0.01 WHERE 1", "HourSummary"),
        ("ALTER TABLE HostHourSummary UPDATE Largest = NULL WHERE 1", "HostHourSummary"),
        ("ALTER TABLE FiveMinuteSummary DELETE WHERE 1", "FiveMinuteSummary"),
        ("ALTER TABLE TagSummary DELETE WHERE 1", "TagSummary"),
        ("ALTER TABLE TimedEvent UPDATE Host = 'b' WHERE 1", "QuarterHourSummary"),
    ],
)
async def test_check_finds_damage_and_repair_rebuilds_it(backend, dba, damage, table):
    await send(backend, hits("2020-01-01T10:00Z", value=3, tags={"t": "x"}))
    dba(f"{damage} {AT_ONCE}")
    report = await backend.check(repair=True)
    assert (report.mismatches[0].summary, report.repaired) == (table, True)


async def test_a_background_round_rebuilds_after_a_dbas_delete(backend, dba, monkeypatch):
    monkeypatch.setattr("timebuckets.backend.upkeep._EVENTS_IN_A_SLICE", 1)
    await send(backend, hits("2020-01-01T10:00Z", "2020-01-02T10:00Z", "2020-01-03T10:00Z"))
    dba(f"ALTER TABLE TimedEvent DELETE WHERE toDayOfMonth(DateTime) = 2 {AT_ONCE}")
    await check_round(backend.store, rest=0)
    for _ in ("while stale", "once rebuilt"):
        assert await totals(backend, start="2020-01-01", end="2021-01-01") == {"a": 2}
        await backend.catch_up()


async def test_long_spans_are_read_from_the_summaries_unless_they_are_off(open_backend, dba):
    backend = await open_backend()
    await send(backend, hits("2020-01-01T10:00Z"))
    tiers = {"Day": 1000, "Hour": 200, "HostHour": 100, "QuarterHour": 10, "FiveMinute": 5}
    for tier, events in tiers.items():
        dba(f"ALTER TABLE {tier}Summary UPDATE Events = {events} WHERE 1 {AT_ONCE}")
    day = {"start": "2020-01-01", "end": "2020-01-02", "fill": "none"}
    for every, events in {"1d": 1000, "2h": 100, "30m": 10, "10m": 5, "1m": 1}.items():
        assert await totals(backend, every=every, **day) == {"a": events}
    assert await totals(backend, "event", every="2h", **day) == {"hit": 200}
    await backend.close()
    assert await totals(await open_backend(summaries=False), every="1d", **day) == {"a": 1}


async def test_a_ttl_removes_expired_rows_until_retention_is_turned_off(backend, dba, monkeypatch):
    def days_kept():
        dba("OPTIMIZE TABLE TimedEvent FINAL")
        rows = dba("SELECT DateTime FROM TimedEvent ORDER BY DateTime")
        return [(NOW.replace(tzinfo=None) - time).days for (time,) in rows]

    await send(backend, hits(*(NOW - timedelta(days) for days in (40_000, 50, 20, 5))))
    await expire(backend, NOW - timedelta(30))
    assert days_kept() == [20, 5]
    await expire(backend, NOW - timedelta(36_000))  # which would wrap around in a DateTime
    assert days_kept() == [20, 5]
    await expire(backend, NOW - timedelta(10))
    assert days_kept() == [5]
    assert await totals(backend) == {"a": 4}
    monkeypatch.setattr(retention, "UNRENEWED", 0)
    await backend.catch_up()
    assert "TTL" not in dba("SHOW CREATE TABLE TimedEvent")[0][0]
    assert await totals(backend) == {"a": 4}


async def test_a_ttl_is_removed_only_after_a_killed_service_s_change_of_it(
    backend, dba, monkeypatch
):
    backend._upkeep.cancel()  # or it could remove the TTL at the same time
    await send(backend, hits(NOW - timedelta(50)) + hits(NOW, NOW, host="b"))
    await expire(backend, NOW - timedelta(30))
    dba("SYSTEM STOP MERGES TimedEvent")
    dba("ALTER TABLE TimedEvent MATERIALIZE TTL SETTINGS mutations_sync = 0")
    monkeypatch.setattr(retention, "UNRENEWED", 0)
    removing = asyncio.create_task(backend.catch_up())
    await asyncio.wait([removing], timeout=1)
    dba("SYSTEM START MERGES TimedEvent")
    await removing
    assert (await backend.delete([("host", "b")], dry_run=False)).events == 2
    assert await totals(backend) == {"a": 1}


async def test_rows_that_the_ttl_takes_while_no_service_runs_count_as_expired(backend, monkeypatch):
    await send(backend, hits(NOW - timedelta(5)))
    await expire(backend, NOW - timedelta(10))
    later = clock.now() + 9 * clock.DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    with pytest.raises(TimebucketsError, match="have expired"):
        await totals(backend, where="value>1")


@pytest.mark.parametrize("days_later", [0, 4])
async def test_a_rebuild_that_is_cut_short_loses_nothing(backend, monkeypatch, days_later):
    def no_inserts(session, statement, **settings):
        if "/* mending" in statement and "KILL" not in statement:
            raise TimebucketsError("cut short")
        real_command(session, statement, **settings)

    async def mark(days):
        start = clock.to_micros(NOW - timedelta(days))
        await backend.store._engine.run("upkeep", lambda s: state.mark_stale(s, start, start + 1))

    backend._upkeep.cancel()
    await send(backend, hits(*(NOW - timedelta(days) for days in range(1, 30))))
    await expire(backend, NOW - timedelta(30))
    for days in (29, 27, 20, 12, 3):  # more spans than a query keeps apart
        await mark(days)
    real_command, later = engine.Session.command, clock.now() + days_later * clock.DAY
    with monkeypatch.context() as patch:
        patch.setattr(engine.Session, "command", no_inserts)
        with pytest.raises(TimebucketsError, match="cut short"):
            await backend.catch_up()
    monkeypatch.setattr(clock, "now", lambda real=clock.now: max(real(), later))
    await backend.store._ledger.lapse_all()
    await backend.catch_up()
    assert await totals(backend, start="2020-01-01", end="2100-01-01") == {"a": 29}


async def test_a_rebuild_waits_for_the_deletion_of_a_killed_process(backend, dba, monkeypatch):
    def die_after_sending(session, statement, **settings):
        real_command(session, statement, mutations_sync="0")
        raise TimebucketsError("killed")

    backend._upkeep.cancel()
    await send(backend, hits(NOW, value=1) + hits(NOW, value=2))
    dba("SYSTEM STOP MERGES TimedEvent")  # which holds up its mutations too
    real_command = engine.Session.command
    with monkeypatch.context() as patch:
        patch.setattr(engine.Session, "command", die_after_sending)
        with pytest.raises(TimebucketsError, match="killed"):
            await backend.delete([("where", "value=1")], dry_run=False)
    await backend.store._ledger.lapse_all()
    rebuilding = asyncio.create_task(backend.catch_up())
    await asyncio.wait([rebuilding], timeout=1)
    dba("SYSTEM START MERGES TimedEvent")
    await rebuilding
    dba(f"ALTER TABLE TimedEvent DELETE WHERE 0 {AT_ONCE}")
    assert await totals(backend) == {"a": 1}
    assert (await backend.check(repair=False)).mismatches == []


def test_a_deletion_reads_numbers_exactly_whatever_the_servers_settings(dba):
    texts = [*NUMBERS, "0.7", "1.1", "5.e3", "-00.0", "9" * 64, *NO_NUMBERS]
    listed = ", ".join(f"x'{text.encode().hex()}'" if text else "''" for text in texts)
    number = number_of(engine.MUTATION_DIALECT, "tag.n", "Text")
    found = dba(f"SELECT {number} FROM (SELECT arrayJoin([{listed}]) AS Text) {ROUGH_FLOATS}")
    assert found == [(None if text in NO_NUMBERS else float(text),) for text in texts]


async def test_inserts_grow_rather_than_multiply(backend, dba, monkeypatch):
    monkeypatch.setattr(writer, "INSERTS_AT_ONCE", 1)

    async def one_after(seconds):
        await asyncio.sleep(seconds)
        await send(backend, hits("2020-01-01"))

    began = clock.now()
    await asyncio.gather(*(one_after(n / 100) for n in range(100)))
    allowed = 1 + writer.INSERTS_A_SECOND * (clock.now() - began) / clock.SECOND
    [(events, inserts)] = dba("SELECT count(), uniqExact(Batch) FROM TimedEvent")
    assert (events, inserts <= allowed) == (100, True)


async def test_a_query_that_is_given_up_stops_in_the_engine(backend, dba, monkeypatch):
    def running():
        ours = "query LIKE '/*%sipHash64%' AND NOT is_cancelled"
        return dba(f"SELECT count() FROM system.processes WHERE {ours}")[0][0]

    endless = "SELECT max(sipHash64(number)) FROM system.numbers"
    monkeypatch.setattr(reader.Reader, "read", lambda self, _, session: session.table(endless))
    asking = asyncio.create_task(ask(backend))
    await asyncio.to_thread(wait_until, running)
    asking.cancel()
    await asyncio.to_thread(wait_until, lambda: not running())


@pytest.mark.usefixtures("running_engine")
def test_the_engine_parses_every_statement_for_a_cluster(cli, dba):
    script = cli("migrate", "--print", "--db", "clickhouse://", "--cluster", "big-1").stdout
    *statements, record = filter(None, map(str.strip, script.split(";")))
    assert "INSERT INTO timebuckets.SchemaJournal" in record
    local, spread = set(), set()
    statements = [each for each in statements if not each.startswith("INSERT")]
    for statement in statements:
        [(parsed,)] = dba(f"SELECT formatQuerySingleLine(x'{statement.encode().hex()}')")
        assert "ON CLUSTER `big-1`" in parsed
        local |= set(re.findall(r"TABLE IF NOT EXISTS \w+\.(\w+)_local .* = Replicated", parsed))
        spread |= set(re.findall(r"Distributed\('big-1', \w+, (\w+)_local", parsed))
    words = schema.words("timebuckets", "big-1") | {"table": "Mark", "condition": "1", "seconds": 1}
    for name in (
        "sync_replicas",
        "stop_rebuilds",
        "delete_rows",
        "await_deletions",
        "set_ttl",
        "remove_ttl",
    ):
        statement = engine.SQL.sql(name, **words).encode().hex()
        assert "ON CLUSTER `big-1`" in dba(f"SELECT formatQuerySingleLine(x'{statement}')")[0][0]
    assert len(local) == 12
    assert spread == local
    # The engine gets as far as asking for Keeper, which comes after its look at the columns.
    dba("CREATE DATABASE timebuckets")
    for statement in (each for each in statements if "Replicated" in each):
        alone = re.sub(r"\{shard\}|\{replica\}", "1", statement.replace("ON CLUSTER 'big-1'", ""))
        with pytest.raises(Exception, match="NO_ZOOKEEPER"):
            dba(alone)


@pytest.mark.usefixtures("running_engine")
def test_every_statement_can_be_run_again(cli, database, dba):
    cli("send", "hit", "--db", database)
    for statement in schema.statements(schema.words("timebuckets", None)):
        dba(statement)
    assert "agree with 1 event" in cli("check", "--db", database).output
    assert "one server" in cli("check", "--db", database, "--cluster", "c", status=2).output


def test_a_store_moves_in_and_is_served_through_a_kill(cli, database, start_service):
    Path("e.csv").write_text("time,event,host\n2020-01-01T10:00Z,hit,a\n2021-01-01T10:00Z,hit,b\n")
    cli("import", "e.csv")
    assert "2 events" in cli("copy", "--to", database, "--control-db", "control.duckdb").output
    assert "by way of" in cli("copy", "--db", database, "--to", "chdb:other", status=2).output
    flags = ("--db", database, "--control-db", "control.duckdb")
    service = start_service(*flags)
    assert service.post(hits(None)) == 200
    service.kill()
    assert start_service(*flags).totals() == {"a": 2, "b": 1}


def test_a_write_that_the_disk_refuses_is_not_acknowledged(
    database, start_service, new_server_database
):
    flags = ("--db", database, "--control-db", new_server_database("postgresql").url)
    service, chance = start_service(*flags, stderr=subprocess.PIPE), random.Random(1)
    # The client's own file of these fits under the limit, and their totals do not.
    events = [hits(1.6e9 + n * 900, value=chance.random())[0] for n in range(2200)]
    assert service.post(hits("2020-01-01")) == 200
    with full_disk(service, None):
        assert service.post(events, "k") == 504
    service.kill()
    with service.process.stderr as log:
        assert "A batch is damaged" in log.read()
    service = start_service(*flags)
    assert service.post(events, "k") == 200
    assert service.totals() == {"a": 2201}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--db", "clickhouse://u:secret@127.0.0.1:9000/d"], "its HTTP port"),
        (["--db", "clickhouse://u:secret@127.0.0.1/a-b"], "only letters"),
        (["--db", "clickhouse://u:secret@127.0.0.1/d?password=secret"], "only secure"),
        (["--db", "clickhouse://u:secret@127.0.0.1/d"], "needs a second database"),
        (["--db", "chdb:"], "chdb:FOLDER"),
        (["--db", "chdb:a", "--control-db", "chdb:b"], "needs a second database"),
        (["--db", "chdb:a", "--cluster", "a'b"], "cluster"),
    ],
)
def test_a_wrong_place_is_refused_before_any_connection(cli, flags, words):
    output = cli("migrate", *flags, status=2).output
    assert (words in output, "secret" in output) == (True, False)
