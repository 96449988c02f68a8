"""The embedded store's recent tiers, its tiers of bins, and what it keeps of expired tags."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from support.backend import ask, by_host, hits, pairs, send, totals
from support.embedded import sql
from support.queries import assert_agrees, random_event
from support.removal import expire, on_quarter_hours, scanned
from timebuckets import InvalidInputError
from timebuckets.core import clock
from timebuckets.sql.duckdb import recent, summaries, tag_summaries

NOW = datetime(2024, 4, 6, 15, 20, tzinfo=UTC)
RECENT_TABLES = ["MinuteSummary", "SecondSummary", "MinuteSummary_1", "SecondSummary_1"]
DAYS_OF_AN_EVENT = {"start": "2024-04-01", "every": "1d", "event": "hit"}
YEAR = {"start": "2024-01-01", "end": "2025-01-01", "every": "all"}
ERROR_RATE = "share(tag.status>=500)"

pytestmark = pytest.mark.usefixtures("bins_for_few_events")


@pytest.fixture
def set_clock(monkeypatch):
    return lambda moment: monkeypatch.setattr(clock, "now", lambda: clock.to_micros(moment))


def recent_counts(database):
    counts = [f"(SELECT sum(Events) FROM {table})" for table in RECENT_TABLES]
    counts += [f"(SELECT sum(list_sum(Counts)) FROM {e}Bins)" for e in ("Minute", "FiveSecond")]
    return sql(database, f"SELECT {', '.join(counts)}")[0]


async def test_recent_tiers_are_filled_in_steps_and_follow_the_clock(
    open_backend, database, set_clock, monkeypatch
):
    monkeypatch.setattr(recent, "ROWS_PER_STEP", 120)
    times = [NOW - timedelta(hours=n) for n in range(240)]
    span = {"start": times[-1].isoformat(), "end": "2024-04-07", "every": "1m", "fill": "none"}
    for later, minutes, seconds in [(999, None, None), (0, 193, 7), (3, 190, 4)]:
        set_clock(NOW + timedelta(hours=later))
        backend = await open_backend(summary_tags="status")
        if later == 999:
            await send(backend, hits(*times, value=1))
        has_more = True
        while has_more:
            has_more = await backend.store.maintain()
            assert by_host(await ask(backend, **span)) == {"a": [1] * len(times)}
        assert not (await backend.check(repair=False)).mismatches
        await backend.close()
        assert recent_counts(database) == (minutes, seconds) * 3


@pytest.mark.parametrize(
    ("damage", "table", "query"),
    [
        ("UPDATE SecondSummary SET Events = 5", "SecondSummary", {"every": "5s"}),
        ("UPDATE MinuteSummary_1 SET Events = 5", "MinuteSummary_1", {"tag.status": "200"}),
        ("UPDATE MinuteBins SET Bins = [1, 2, 3]", "MinuteBins", {"stat": "p90"}),
        ("UPDATE DayBins SET Bins = [1, 2, 3]", "DayBins", {"stat": "p90", **DAYS_OF_AN_EVENT}),
        ("DELETE FROM HostMonthBins", "HostMonthBins", {"stat": "p90", **YEAR}),
        ("UPDATE HostDaySummary SET Events = 5", "HostDaySummary", YEAR),
    ],
)
async def test_queries_read_the_new_tiers_and_repair_mends_them(
    open_backend, database, set_clock, damage, table, query
):
    async def answer(backend):
        span = {"start": "2024-04-06T15:00Z", "end": "2024-04-07", "every": "1m", "fill": "none"}
        return by_host(await ask(backend, **span | query))

    set_clock(NOW)
    backend = await open_backend(summary_tags="status")
    await send(backend, [e for n in (1, 20, 30) for e in hits(NOW, value=n, tags={"status": 200})])
    await backend.catch_up()
    right = {"a": [30 if "stat" in query else 3]}
    assert await answer(backend) == right
    await backend.close()
    sql(database, damage)
    backend = await open_backend(summary_tags="status")
    assert await answer(backend) != right
    report = await backend.check(repair=True)
    assert ([each.summary for each in report.mismatches], report.repaired) == ([table], True)
    assert await answer(backend) == right


async def test_a_few_late_values_do_not_have_a_long_row_rewritten(backend, database):
    await send(backend, [e for n in range(1, 21) for e in hits(NOW, value=n)])
    sizes = []
    for value in range(21, 27):
        await backend.catch_up()
        with backend.store._engine.cursor() as cursor:
            sizes.append(
                cursor.sql("SELECT list(Size ORDER BY Size) FROM DayBins").fetchall()[0][0]
            )
        await send(backend, hits(NOW, value=value))
    assert sizes == [[20], [1, 20], [1, 1, 20], [1, 1, 1, 20], [1, 1, 1, 1, 20], [25]]


async def test_old_error_rates_outlast_expiry_repair_and_the_tags_summaries(open_backend, database):
    chance = random.Random(2)
    events = [random_event(NOW, chance) for _ in range(400)]
    uses = [{"stat": ERROR_RATE}, {"by": "tag.status"}, {"stat": [ERROR_RATE, "p95"]}]
    uses += [{"stat": "mean", "where": ["tag.status!=200"]}]

    async def compare(backend):
        for use in uses:
            await assert_agrees(
                backend, events, on_quarter_hours("Asia/Kolkata", NOW, chance) | use
            )
        assert not (await backend.check(repair=False)).mismatches
        await backend.close()

    backend = await open_backend(summary_tags="status")
    await send(backend, events)
    await expire(backend, NOW)
    await backend.delete(pairs({"host": "a"}), dry_run=False)
    events = [each for each in events if each["host"] != "a"]
    await compare(backend)
    assert sql(database, "FROM ExpiredTagSummary WHERE Host = 'a'") == []
    sql(database, "DELETE FROM DaySummary_1; DELETE FROM HourBins")
    for tags in ("status", "none", "path,status"):
        backend = await open_backend(summary_tags=tags)
        await backend.check(repair=True)
        await backend.catch_up()
        await compare(backend)


async def test_a_tag_that_was_not_summarized_at_expiry_is_refused(open_backend):
    tags = {"status": "500", "path": "/"}
    for day, summarized in ((1, "none"), (2, "status,path")):
        backend = await open_backend(summary_tags=summarized)
        await send(backend, hits(f"2020-01-0{day}T10:07Z", value=1, tags=tags))
        await expire(backend, NOW)
        await backend.close()
    backend, second_day = await open_backend(), {"start": "2020-01-02", "end": "2020-01-03"}
    assert await totals(backend, "tag.status", **second_day) == {"500": 1}
    for query, since in [
        ({"start": "2020-01-01"}, "2020-01-01T10:15"),
        ({"tag.path": "/"}, "2020-01-02T10:15"),
        ({"stat": "p50"}, "2020-01-02T10:15"),
    ]:
        with pytest.raises(InvalidInputError, match=f"before {since}.*leave out the tags"):
            await totals(backend, "tag.status", **second_day | query)


async def test_a_kept_tag_is_widened_to_whole_quarter_hours_and_still_known(open_backend):
    backend = await open_backend(summary_tags="status")
    for minute, status in ((2, 200), (12, 500)):
        await send(backend, hits(f"2020-01-01T10:{minute:02}Z", tags={"status": status}))
    await expire(backend, NOW)
    span = {"start": "2020-01-01T10:05Z", "end": "2020-01-01T11:00Z", "every": "all"}
    answer = await ask(backend, **span, stat=ERROR_RATE)
    assert (by_host(answer), answer["from"][11:16]) == ({"a": [0.5]}, "10:00")
    answer = await ask(backend, **span, where="tag.status=404")
    assert "has the tag" not in str(answer["notes"])


async def test_expiry_keeps_a_tag_that_had_few_values_then(backend, monkeypatch):
    monkeypatch.setattr(tag_summaries, "SAMPLE", 300)
    for day, values in ((1, 2), (2, 300)):
        tags = ({"status": n % values, "id": n} for n in range(300))
        await send(backend, [e for each in tags for e in hits(f"2020-01-0{day}T10:00Z", tags=each)])
    await expire(backend, datetime(2020, 1, 2, tzinfo=UTC))
    first_day = {"start": "2020-01-01", "end": "2020-01-02"}
    assert await totals(backend, "tag.status", **first_day) == {"0": 150, "1": 150}
    with pytest.raises(InvalidInputError, match="leave out the tags"):
        await totals(backend, "tag.id", **first_day)


async def test_expiry_waits_for_summaries_that_lag(backend, monkeypatch):
    real = summaries.next_step
    monkeypatch.setattr(summaries, "next_step", lambda *given: real(*given[:3], 1))
    for time in (NOW, NOW, NOW, NOW - timedelta(days=9)):
        await send(backend, hits(time))
        await backend.store._empty_inbox()
    await expire(backend, NOW - timedelta(days=1))
    assert await scanned(backend) == [NOW] * 3


async def test_your_own_infinite_values_stop_neither_bins_nor_retention(open_backend, database):
    await (await open_backend()).close()
    values = ", ".join(f"('e', 'a', '2020-01-01', '{v}')" for v in ("-inf", 5, 5, "inf", "nan"))
    sql(database, f"INSERT INTO TimedEvent (Event, Host, DateTime, Value) VALUES {values}")
    backend = await open_backend()
    await expire(backend, NOW)
    assert await totals(backend, stat="p50", start="2020-01-01", end="2020-01-02") == {"a": 5}


async def test_a_status_of_a_busy_host_keeps_its_quarter_hours(open_backend, database):
    """Without them, a graph of years in a half-hour zone reads every event."""
    chance, backend = random.Random(1), await open_backend(summary_tags="status")
    events = [
        {"event": f"e{n % 4}", "time": NOW.replace(hour=0) - timedelta(chance.random() * 3)}
        | {"tags": {"status": chance.choices(range(5), [85, 8, 4, 2, 1])[0]}}
        for n in range(4 * 3 * 850)
    ]
    await send(backend, events)
    await backend.catch_up()
    await backend.close()
    assert sql(database, "SELECT sum(Events) FROM QuarterHourSummary_1") == [(len(events),)]
