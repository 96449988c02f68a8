"""The embedded store's background work: summaries of tags, and keeping events in order."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from support.backend import ask, hits, send, totals
from support.embedded import sql
from support.queries import assert_agrees, random_event, random_query
from timebuckets.sql.duckdb import catalog, ordering, summaries, tag_summaries

MOMENT = datetime(2024, 4, 6, 15, tzinfo=UTC)
CHOSEN = "SELECT Tag FROM SummarizedTag ORDER BY Tag"
TAG_USES = [
    {"by": "tag.status"},
    {"by": "host,tag.status", "top": 3},
    {"by": "event", "tag.status": ["5*"]},
    {"by": "tag.status", "tag.status": ["200", "503"]},
    {"by": "tag.path", "tag.status": ["503"]},
]

pytestmark = pytest.mark.usefixtures("bins_for_few_events")  # ordering waits for the bins


@pytest.mark.parametrize("zone", ["UTC", "Australia/Lord_Howe"])
async def test_answers_from_a_tags_summaries_are_exact(open_backend, zone):
    chance, events = random.Random(zone), []

    async def add_events():
        more = [random_event(MOMENT, chance) for _ in range(400)]
        await send(backend, more)
        events.extend(more)

    async def compare():
        for use in TAG_USES * 3:
            await assert_agrees(backend, events, random_query(zone, MOMENT, chance) | use)
        assert not (await backend.check(repair=False)).mismatches

    backend = await open_backend(summary_tags="status,path")
    await add_events()
    await backend.catch_up()
    await add_events()
    await compare()
    await backend.catch_up()
    await compare()
    since = MOMENT - timedelta(minutes=50)
    doomed = [("host", "a"), ("from", since.isoformat()), ("to", "2030-01-01")]
    await backend.delete(doomed, dry_run=False)
    events = [each for each in events if each["host"] != "a" or each["time"] < since]
    await compare()


async def test_a_tags_summaries_that_lag_are_completed_from_the_events(open_backend, database):
    backend = await open_backend(summary_tags="status")
    await send(backend, hits(MOMENT, tags={"status": "200"}))
    await backend.catch_up()
    await backend.close()
    sql(database, "UPDATE DaySummary_1 SET Events = 100")
    backend = await open_backend()
    backend.store._tag_summaries.extend = lambda cursor: False
    await send(backend, hits(MOMENT, tags={"status": "200"}))
    await backend.catch_up()
    await backend.close()
    backend = await open_backend("read")
    year = {"by": "tag.status", "start": "2024-01-01", "end": "2025-01-01"}
    assert await totals(backend, **year) == {"200": 101}
    await backend.close()
    backend = await open_backend()
    report = await backend.check(repair=True)
    assert ([each.summary for each in report.mismatches], report.repaired) == (
        ["DaySummary_1"],
        True,
    )
    assert await totals(backend, **year) == {"200": 2}


async def test_tags_with_few_values_are_chosen_and_given_up(open_backend, database, monkeypatch):
    monkeypatch.setattr(tag_summaries, "SAMPLE", 500)

    async def chosen_after(events, **settings):
        backend = await open_backend(**settings)
        await send(backend, events)
        await backend.catch_up()
        await backend.close()
        return [tag for (tag,) in sql(database, CHOSEN)]

    def tagged(count, tags_of):
        return [hit for n in range(count) for hit in hits(MOMENT, tags=tags_of(n))]

    usual = tagged(600, lambda n: {"status": n % 5, "id": n, "user": n % 2})
    assert await chosen_after(usual[:100]) == []
    assert await chosen_after(usual) == ["status", "user"]
    assert await chosen_after(tagged(300, lambda n: {"user": n})) == ["status"]
    assert await chosen_after(usual[:1], summary_tags="id") == ["id"]
    assert await chosen_after(usual[:1], summary_tags="none") == []
    assert (
        sql(database, "FROM duckdb_tables() WHERE table_name LIKE 'DaySummary\\_%' ESCAPE '\\'")
        == []
    )


@pytest.mark.parametrize("late_share", [0, 0.2, 1])
async def test_late_events_are_put_in_order(backend, database, monkeypatch, late_share):
    monkeypatch.setattr(ordering, "ROW_GROUP", 50)
    chance = random.Random(1)
    minutes = [
        chance.randrange(-9000, 0) if chance.random() < late_share else n for n in range(800)
    ]
    await send(backend, hits(*(MOMENT + timedelta(minutes=n) for n in minutes), tags={"a": "b"}))
    await backend.catch_up()
    assert await totals(backend, "tag.a") == {"b": 800}
    assert not (await backend.check(repair=False)).mismatches
    await backend.close()
    start = MOMENT.replace(tzinfo=None)
    stored = sql(database, "SELECT DateTime FROM TimedEvent")
    assert stored == [(start + timedelta(minutes=n),) for n in sorted(minutes)]


async def test_percentiles_of_more_values_than_memory_holds(open_backend, monkeypatch):
    monkeypatch.setattr(catalog, "_BYTES_PER_VALUE", 2**40)
    backend, chance = await open_backend(), random.Random(1)
    events = [random_event(MOMENT, chance) for _ in range(1000)]
    await send(backend, events)
    for stat in ("p0.1", "p50", "p95", "p99.9") * 3:
        await assert_agrees(backend, events, random_query("UTC", MOMENT, chance) | {"stat": stat})


async def test_steps_stay_small_after_ordering(backend, database, monkeypatch):
    monkeypatch.setattr(ordering, "ROW_GROUP", 5)
    chance = random.Random(1)
    for _ in range(11):
        await send(backend, hits(*(MOMENT - timedelta(chance.random()) for _ in range(10))))
        await backend.store._empty_inbox()
    await backend.catch_up()
    with backend.store._engine.cursor() as cursor:
        upto, _ = summaries.next_step(cursor, 0, 2**62, 60)
        taken = cursor.execute(f"SELECT count(*) FROM TimedEvent WHERE Batch <= {upto}")
        assert taken.fetchall() == [(80,)]


async def test_events_too_large_to_order_are_left_as_they_are(backend, monkeypatch, caplog):
    monkeypatch.setattr(ordering, "ROW_GROUP", 5)
    greedy = "SET memory_limit = '40MB'; SELECT len(list(range)) FROM range(1e8::BIGINT)"
    monkeypatch.setitem(ordering._SQL, "rewrite", greedy)
    await send(backend, hits(*(MOMENT - timedelta(n % 5) for n in range(80))))
    await backend.catch_up()
    await backend.catch_up()
    assert caplog.text.count("stay out of order") == 1
    assert await totals(backend) == {"a": 80}


async def test_a_tags_summaries_give_the_first_and_last_of_its_events(open_backend):
    async def span():
        query = {"start": "first", "end": "last", "every": "all", "tag.status": "503"}
        answer = await ask(backend, **query)
        first, end = (datetime.fromisoformat(answer[side]) for side in ("from", "to"))
        return first, end - timedelta(microseconds=1)

    times = [MOMENT + timedelta(hours=hours, seconds=7) for hours in (0, 1, 30, 31, 32)]
    backend = await open_backend(summary_tags="status")
    await send(backend, hits(times[0], times[4], tags={"status": "200"}))
    await send(backend, hits(times[1], times[2], tags={"status": "503"}))
    await backend.catch_up()
    assert await span() == (times[1], times[2])
    await send(backend, hits(times[3], tags={"status": "503"}))
    assert await span() == (times[1], times[3])
    await backend.catch_up()
    await backend.delete([("from", "2024-01-01"), ("to", times[2].isoformat())], dry_run=False)
    assert await span() == (times[2], times[3])
