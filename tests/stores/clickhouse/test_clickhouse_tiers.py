"""ClickHouse's bins and recent tiers: their views, and their fill after an upgrade."""

import math
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from support.backend import hits, send, totals
from support.removal import expire
from timebuckets import TimebucketsError
from timebuckets.core import clock
from timebuckets.sql.clickhouse import engine, filling, ledger, schema, summaries
from timebuckets.sql.query import percentiles

NOW = datetime.now(UTC).replace(second=0, microsecond=0)
OLD = datetime(2020, 1, 1, tzinfo=UTC)
BINNED = ("QuarterHourSummary", "HourSummary", "DaySummary")
AT_ONCE = "SETTINGS mutations_sync = 2"


@pytest.fixture(autouse=True)
def always_bins(monkeypatch):
    monkeypatch.setattr(percentiles, "FEW_EVENTS", 0)


def bin_of(value):
    return value and int(math.copysign(math.floor(math.log(abs(value)) * 101) + 80000, value))


def stored_bins(dba, table):
    rows = f"timebuckets.{table} ARRAY JOIN Bins AS Bin, Counts AS InBin"
    return dict(dba(f"SELECT Bin, sum(InBin) FROM {rows} GROUP BY Bin"))


def insert(dba, events, **columns):
    """As a DBA would; or, with an Epoch, as an older service did."""
    names = ", ".join(["Event", "Host", "DateTime", "Value", *columns])
    more = "".join(f", {value}" for value in columns.values())
    rows = ", ".join(f"('hit', 'a', '{time:%F %T}', {value}{more})" for time, value in events)
    dba(f"INSERT INTO timebuckets.TimedEvent ({names}) VALUES {rows}")


def make_older_store(dba, last_migration):
    for statement in schema.statements(schema.words("timebuckets", None)):
        dba(statement)
        if f"'{last_migration}'" in statement:
            return


async def open_without_upkeep(open_backend):
    backend = await open_backend()
    backend._upkeep.cancel()
    return backend


async def test_the_fill_counts_each_event_once_beside_other_writers(open_backend, dba, monkeypatch):
    chance, values = random.Random(1), []
    times = [OLD, OLD + timedelta(3), NOW - timedelta(2), NOW - timedelta(minutes=5)]

    def more():
        events = [(time, round(chance.uniform(-3, 30), 1)) for time in times * 5]
        values.extend(value for _, value in events)
        return events

    async def assert_answers():
        median = sorted(values)[len(values) // 2 - 1]
        assert await totals(backend, stat="p50") == {"a": pytest.approx(median, rel=0.01)}
        hour = {"start": (NOW - timedelta(hours=1)).isoformat(), "end": NOW.isoformat()}
        assert await totals(backend, **hour) == {"a": len(values) // 4}

    def with_a_dbas_insert_before_each_of_its_own(session, statement, **settings):
        if "/* mending" in statement and "KILL" not in statement:
            insert(dba, more())
        real_command(session, statement, **settings)

    make_older_store(dba, "0002_repeats_and_late_events")
    insert(dba, more())
    insert(dba, more(), Epoch=5)
    backend, real_command = await open_without_upkeep(open_backend), engine.Session.command
    await send(backend, [hits(time, value=value)[0] for time, value in more()])
    await assert_answers()
    assert (await backend.check(repair=False)).mismatches == []

    monkeypatch.setattr(summaries, "VALUES_AT_ONCE", 20)
    monkeypatch.setattr(engine.Session, "command", with_a_dbas_insert_before_each_of_its_own)
    monkeypatch.setattr(filling, "mark_stale", None)  # no rebuild may cover up for the fill
    assert await backend.store.maintain()
    with monkeypatch.context() as patch:  # a step that is done, but not recorded
        patch.setattr(ledger.Ledger, "renew", None)
        with pytest.raises(TypeError):
            await backend.store.maintain()
    await backend.store._ledger.lapse_all()
    await backend.catch_up()

    await assert_answers()
    for table in BINNED:
        assert stored_bins(dba, table) == Counter(map(bin_of, values))
    assert dba("SELECT sum(Events) FROM MinuteSummary") == [(len(values) // 2,)]
    assert dba("SELECT sum(Events) FROM SecondSummary") == [(len(values) // 4,)]


async def test_retention_waits_for_the_fill_even_after_a_step_that_half_failed(open_backend, dba):
    make_older_store(dba, "0001_events")
    insert(dba, [(OLD + timedelta(hours=hours), hours) for hours in (1, 20, 30, 50)])
    noon = OLD + timedelta(hours=12)
    dba(f"INSERT INTO timebuckets.Mark VALUES ('horizon', 0, 0, {clock.to_micros(noon)}, 0)")
    backend = await open_without_upkeep(open_backend)
    dba("ALTER TABLE DaySummary ADD CONSTRAINT NoBins CHECK Binned = 0")
    with pytest.raises(TimebucketsError, match="NoBins"):
        await backend.catch_up()
    dba("ALTER TABLE DaySummary DROP CONSTRAINT NoBins")
    await backend.store._ledger.lapse_all()

    await expire(backend, OLD + timedelta(9))
    assert await totals(backend, stat="p50", start=noon.isoformat()) == {"a": 30}
    for table in BINNED:
        assert stored_bins(dba, table) == Counter(map(bin_of, (20, 30, 50)))
    await send(backend, hits(OLD + timedelta(hours=1), value=7))
    with pytest.raises(TimebucketsError, match="no percentiles"):
        await totals(backend, stat="p50")
    assert await totals(backend) == {"a": 5}


async def test_the_new_tiers_are_read_checked_and_repaired(backend, dba):
    backend._upkeep.cancel()
    minute, yesterday = NOW - timedelta(minutes=5), NOW - timedelta(1)
    await send(backend, hits(minute, yesterday, value=5) + hits(minute, value=9) * 2)
    dba(f"ALTER TABLE SecondSummary UPDATE Events = 100 WHERE 1 {AT_ONCE}")
    dba(f"ALTER TABLE MinuteSummary UPDATE Events = 10 WHERE 1 {AT_ONCE}")
    dba(f"ALTER TABLE DaySummary UPDATE BinCounts = map({bin_of(6)}, Binned) WHERE 1 {AT_ONCE}")

    def after(start, **length):
        return {"start": start.isoformat(), "end": (start + timedelta(**length)).isoformat()}

    async def answers():
        queries = [after(start, seconds=n) for start in (minute, yesterday) for n in (30, 60)]
        queries.append({"start": "2020-01-01", "end": "2100-01-01", "stat": "p99"})
        return [(await totals(backend, **query))["a"] for query in queries]

    assert await answers() == [100, 10, 1, 10, 6]
    report = await backend.check(repair=True)
    damaged = [mismatch.summary for mismatch in report.mismatches]
    assert (damaged, report.repaired) == (["DaySummary", "MinuteSummary", "SecondSummary"], True)
    assert await answers() == [3, 3, 1, 1, 9]

    odd = [0, -0.0, 1, -1, 5e-324, 1.7e308, -1.7e308]
    insert(dba, [(OLD, value) for value in (*odd, "inf", "nan", "NULL")])
    counted = (5, 5, 9, 9, *odd, sys.float_info.max, sys.float_info.max)
    assert stored_bins(dba, "DaySummary") == Counter(map(bin_of, counted))
    assert dba("SELECT sum(Events) FROM MinuteSummary") == [(4,)]


async def test_a_percentile_is_right_when_events_arrive_between_its_statements(
    backend, dba, monkeypatch
):
    def with_an_insert_before_the_bins(session, statement):
        if "Counts" in statement and "Series" in statement and "Valued)" not in statement:
            insert(dba, [(OLD, value) for value in (10, 20, 30, 40, 50)])
        return real_table(session, statement)

    insert(dba, [(OLD, value) for value in (10, 20, 30, 40, 50)])
    real_table = engine.Session.table
    monkeypatch.setattr(engine.Session, "table", with_an_insert_before_the_bins)
    assert await totals(backend, start="2020-01-01", end="2020-01-02", stat="p50") == {"a": 30}
    assert (await totals(backend))["a"] > 5
