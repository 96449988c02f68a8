"""PostgreSQL's tiers of bins and its recent tiers, and the detail kept of expired events."""

import gzip
import math
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.backend import ask, by_host, hits, send, totals
from support.removal import expire
from support.servers import load_odbc, only_postgresql
from timebuckets import InvalidInputError
from timebuckets.core import clock

FIXTURES = Path(__file__).parents[2] / "fixtures"
RECENT = ("MinuteSummary", "FiveSecondSummary", "SecondSummary")
YEAR = {"start": "2020-01-01", "end": "2021-01-01"}


@pytest.fixture
async def backend(open_backend, monkeypatch):
    monkeypatch.setattr("timebuckets.sql.query.percentiles.FEW_EVENTS", 0)
    monkeypatch.setattr("timebuckets.backend.local._UPKEEP_SECONDS", 1000)
    return await open_backend(summaries=True, summary_tags="status")


@pytest.fixture
def hour():
    """The start of the last whole hour, which every recent tier holds."""
    return datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)


def rows(dba, *tables):
    return [dba.sql(f"SELECT COUNT(*) FROM timebuckets.{table}")[0][0] for table in tables]


def stored_bins(dba, table):
    found = Counter()
    for bins, counts in dba.sql(f"SELECT Bins, Counts FROM timebuckets.{table} WHERE Bins <> ''"):
        numbers = [int(each) for each in bins.split(",")]
        assert numbers == sorted(set(numbers))
        found.update(dict(zip(numbers, map(int, counts.split(",")), strict=True)))
    return found


def bin_of(value):
    return value and int(math.copysign(math.floor(math.log(abs(value)) * 101) + 80_000, value))


async def is_sound(backend):
    return not (await backend.check(repair=False)).mismatches


async def test_expiry_keeps_bins_and_the_named_tags(backend, dba):
    values = [None, 0, -3.5, 5e-324, 250, 250.1, 1e300]
    statuses = [{"status": "200"}, {"status": "200 "}, {"status": "500"}, {"other": "x"}]
    events = [
        hits("2020-01-01T10:00Z", value=value, tags=tags)[0]
        for value in values
        for tags in statuses
    ]
    await send(backend, events + hits("2020-01-01T11:00Z", host="b"))
    await expire(backend, datetime(2021, 1, 1, tzinfo=UTC))
    assert stored_bins(dba, "ExpiredSummary") == Counter(map(bin_of, values[1:] * 4))
    assert await totals(backend, by="tag.status", **YEAR) == {
        "200": 7,
        "200 ": 7,
        "500": 7,
        None: 8,
    }
    assert await totals(backend, where="tag.status=200", **YEAR) == {"a": 7}
    assert await totals(backend, stat="share(tag.status>=500)", host="a", **YEAR) == {"a": 0.25}
    assert await totals(backend, stat="p60", **YEAR) == {"a": pytest.approx(250, 0.01), "b": None}
    await backend.delete([("host", "a")], dry_run=False)
    assert rows(dba, "ExpiredSummary", "ExpiredTagSummary") == [1, 1]


@only_postgresql
async def test_bins_are_merged_and_hold_each_value_once(backend, dba, monkeypatch):
    monkeypatch.setattr("timebuckets.sql.odbc.bins.VALUES_PER_STEP", 40)
    monkeypatch.setattr("timebuckets.sql.odbc.bins._MOST_ROWS_OF_A_SERIES", 3)
    chance, values = random.Random(5), []
    for time, sizes in (("01T10", [60, 60, 60]), *[("01T10", [1])] * 5, ("01T11", [2])):
        for size in sizes:
            values += (more := [chance.lognormvariate(3, 1) for _ in range(size)])
            await send(backend, [hits(f"2020-01-{time}:00Z", value=each)[0] for each in more])
        median = sorted(values)[(len(values) - 1) // 2]
        assert await totals(backend, stat="p50", **YEAR) == {"a": pytest.approx(median, 0.01)}
        await backend.catch_up()
        assert max(rows(dba, "HourBins", "DayBins")) <= 3
        high = sorted(values)[math.ceil(len(values) * 0.98) - 1]  # only the lists' ends are fetched
        assert await totals(backend, stat="p98", **YEAR) == {"a": pytest.approx(high, 0.01)}
    assert rows(dba, "PendingValues", "HourBins") == [0, 2]
    assert (
        stored_bins(dba, "HourBins") == stored_bins(dba, "DayBins") == Counter(map(bin_of, values))
    )


@only_postgresql
async def test_percentiles_are_read_from_the_bins_until_those_are_repaired(backend, dba):
    await send(backend, [hits("2020-01-01T10:00Z", value=value)[0] for value in (1, 2, 9)])
    await backend.catch_up()
    for table, value in {"DayBins": 5, "HourBins": 7}.items():
        dba.sql(f"UPDATE timebuckets.{table} SET Bins = '{bin_of(value)}', Counts = '3'")
    assert await totals(backend, stat="p50", **YEAR) == {"a": 5}
    assert await totals(backend, stat="p50", start="2020-01-01T09:00Z", end="2021-01-01") == {
        "a": 7
    }
    report = await backend.check(repair=True)
    assert ({m.summary for m in report.mismatches}, report.repaired) == (
        {"DayBins", "HourBins"},
        True,
    )
    assert await totals(backend, stat="p50", **YEAR) == {"a": 2}


@only_postgresql
async def test_a_huge_insert_is_summarized_from_the_table(backend, dba):
    [(trigger,)] = dba.sql("SELECT pg_get_functiondef('timebuckets.NoteInserted'::regproc)")
    dba.sql(trigger.replace("OFFSET 10000000", "OFFSET 2"))
    await send(backend, [hits("2020-01-01T10:00Z", value=value)[0] for value in (1, 2, 9)])
    assert rows(dba, "PendingSummary", "PendingValues", "StaleSpan") == [0, 0, 1]
    assert await totals(backend, stat="p50", **YEAR) == {"a": 2}
    await backend.catch_up()
    assert stored_bins(dba, "DayBins") == Counter(map(bin_of, (1, 2, 9)))


@only_postgresql
async def test_recent_graphs_are_exact_whatever_happens(backend, dba, hour):
    chance, events = random.Random(2), []

    async def add():
        ages = [chance.choice([0, 1, 6, 8 * 24]) * 3600 for _ in range(300)]
        times = [hour + timedelta(seconds=chance.uniform(-100, 100) - age) for age in ages]
        events.extend(more := [hits(t, value=chance.randrange(99))[0] for t in times])
        await send(backend, more)

    async def update():
        dba.sql("UPDATE TimedEvent SET Value = Value + 1")
        for event in events:
            event["value"] += 1

    for change in (add, backend.catch_up, add, update, backend.catch_up):
        await change()
        for seconds, hours_back in ((1, 0), (2, 1), (15, 1), (5, 6), (60, 6), (3600, 8 * 24)):
            start = hour - timedelta(hours=hours_back, seconds=chance.uniform(0, 90))
            end = hour + timedelta(seconds=chance.uniform(0, 90))
            sums = defaultdict(int)
            for event in (each for each in events if start <= each["time"] < end):
                sums[event["time"].timestamp() // seconds] += event["value"]
            span = {"start": start.isoformat(), "end": end.isoformat(), "every": f"{seconds}s"}
            answer = await ask(backend, stat="sum", fill="none", **span)
            assert by_host(answer) == {"a": [sums[bucket] for bucket in sorted(sums)]}
        assert await is_sound(backend)


@only_postgresql
async def test_short_buckets_are_read_from_the_recent_tiers(backend, dba, hour):
    await send(backend, hits(hour))
    await backend.catch_up()
    for table, events in zip(RECENT, (60, 5, 11), strict=True):
        dba.sql(f"UPDATE timebuckets.{table} SET Events = {events}")
    span = {"start": hour.isoformat(), "end": (hour + timedelta(minutes=10)).isoformat()}
    for every, events in {"2m": 60, "15s": 5, "2s": 11}.items():
        assert by_host(await ask(backend, every=every, fill="none", **span)) == {"a": [events]}
    report = await backend.check(repair=True)
    assert ({each.summary for each in report.mismatches}, report.repaired) == ({*RECENT}, True)


@only_postgresql
async def test_recent_tiers_move_on_with_the_clock(backend, dba, hour, monkeypatch):
    await send(backend, hits(hour))
    for hours, kept in ((2, [1, 1, 1]), (3, [1, 1, 0]), (8, [1, 0, 0]), (9 * 24, [0, 0, 0])):
        monkeypatch.setattr(
            clock, "now", lambda h=hours: clock.to_micros(hour + timedelta(hours=h))
        )
        await send(backend, hits(hour))
        await backend.catch_up()
        assert rows(dba, *RECENT) == kept
    span = {"start": hour.isoformat(), "end": (hour + timedelta(seconds=1)).isoformat()}
    assert await totals(backend, **span) == {"a": 5}


@only_postgresql
async def test_a_recent_tier_of_sparse_events_is_emptied(backend, dba, hour, monkeypatch):
    monkeypatch.setattr("timebuckets.sql.odbc.recent.SAMPLED_PERCENT", 100)
    await send(backend, hits(*(hour + timedelta(seconds=n) for n in range(600))))
    await backend.catch_up()
    assert rows(dba, *RECENT) == [10, 120, 600]
    monkeypatch.setattr("timebuckets.sql.density.FEWEST_EVENTS", 100)
    dba.sql("UPDATE timebuckets.KeptTiers SET RecentReviewed = '2020-01-01'")
    await send(backend, hits(hour))
    await backend.catch_up()
    assert rows(dba, *RECENT) == [10, 120, 0]
    assert await is_sound(backend)


@only_postgresql
async def test_recent_tiers_start_after_the_expired_events(backend, dba, hour):
    await send(backend, hits(hour + timedelta(minutes=2), hour + timedelta(minutes=20)))
    await backend.catch_up()
    await expire(backend, hour + timedelta(minutes=15))
    span = {"start": (hour + timedelta(minutes=1)).isoformat(), "end": "now"}
    for _ in ("while the hour is stale", "and afterwards"):
        assert await totals(backend, **span) == {"a": 2}
        assert await is_sound(backend)
        await backend.catch_up()
    assert rows(dba, *RECENT) == [1, 1, 1]


@only_postgresql
@pytest.mark.parametrize("dump", ["expired-in-quarters.sql.gz", "expired-without-bins.sql.gz"])
async def test_the_new_tiers_fill_after_an_upgrade(open_backend, dba, hour, monkeypatch, dump):
    """Each dump has hits on six days of January 2020, with the day as the value. Three expired."""
    monkeypatch.setattr("timebuckets.sql.query.percentiles.FEW_EVENTS", 0)
    dba.run_printed(gzip.decompress((FIXTURES / dump).read_bytes()).decode())
    recent = (f"('hit', 'a', '{hour + timedelta(seconds=n):%F %T}', 8)" for n in (1, 10, 70, 79))
    # The former trigger totals these in one pending row.
    dba.sql(f"INSERT INTO TimedEvent (Event, Host, DateTime, Value) VALUES {', '.join(recent)}")
    backend = await open_backend()
    for settle in (backend.store.maintain, backend.catch_up, backend.catch_up):
        answer = await ask(backend, start=hour.isoformat(), every="5s", fill="none")
        assert by_host(answer) == {"a": [1, 1, 1, 1]}
        assert await totals(backend, stat="p25", start="2020-01-04", end="now") == {"a": 5}
        with pytest.raises(InvalidInputError) as refusal:
            await totals(backend, stat="p50", **YEAR)
        assert refusal.value.code == "detail_expired"
        assert await is_sound(backend)
        await settle()
    assert stored_bins(dba, "DayBins") == Counter(map(bin_of, [4, 5, 6, 8, 8, 8, 8]))
    assert rows(dba, *RECENT) == [2, 4, 4]
    with pytest.raises(load_odbc().Error, match="upgrade_this_service"):
        dba.sql("UPDATE timebuckets.SummaryLock SET Steps = Steps + 1")  # as earlier releases do
