import asyncio
import json

import pytest

from support.backend import hits, send, totals
from timebuckets import StoreError
from timebuckets.core import clock
from timebuckets.core.events import Batch
from timebuckets.sql.store import IdempotencyRecord


def batch_of(*hosts):
    return Batch(rows=[("e", host, 0, None, None) for host in hosts])


@pytest.mark.creates_store
async def test_events_and_idempotency_records_survive_reopening(open_backend):
    backend = await open_backend()
    kept = IdempotencyRecord(b"k" * 16, b"\x00" * 16, '{"é": 1}', None)
    await backend.store.append(batch_of("a", "b"), [kept])
    await backend.close()
    backend = await open_backend("read")
    assert await totals(backend) == {"a": 1, "b": 1}
    assert await backend.store.idempotency_records([kept.key, b"x" * 16]) == {kept.key: kept}
    assert await backend.store.series_keys() == {("a", "e"), ("b", "e")}


async def test_an_expired_key_is_forgotten_and_can_be_used_again(backend):
    key = b"k" * 16
    await backend.store.append(batch_of(), [IdempotencyRecord(key, key, "old", clock.now() - 1)])
    assert await backend.store.idempotency_records([key]) == {}
    fresh = IdempotencyRecord(key, key, "new", clock.now() + clock.HOUR)
    await backend.store.append(batch_of("a"), [fresh])
    await backend.catch_up()
    assert await backend.store.idempotency_records([key]) == {key: fresh}


async def test_a_failed_append_stores_nothing(backend):
    record = IdempotencyRecord(b"k" * 16, b"f" * 16, "answer", None)
    broken = Batch(rows=[("e", "a", 0, None, None), (None, "a", 0, None, None)])
    with pytest.raises(Exception, match=r"(?i)null"):
        await backend.store.append(broken, [record])
    assert await totals(backend) == {}
    assert await backend.store.idempotency_records([record.key]) == {}


async def test_the_longest_fields_and_extreme_values_are_kept_whole(backend, settle):
    tags = {f"{n:064}": "😀" * 511 + '"\\' for n in range(32)}
    event = {"event": "😀" * 64, "host": "é" * 255, "tags": tags, "time": "1900-01-01T00:00Z"}
    await send(backend, [event | {"value": value} for value in (1.7e308, 0.1 + 0.2, -1e-300)])
    await settle(backend)
    labels = (event["event"], event["host"], tags[f"{31:064}"])
    assert await totals(backend, by=f"event,host,tag.{31:064}") == {labels: 3}
    assert await totals(backend, stat="max") == {event["host"]: 1.7e308}
    assert await totals(backend, stat="min") == {event["host"]: -1e-300}
    assert await totals(backend, stat="p50") == {event["host"]: 0.1 + 0.2}


async def test_a_sum_that_overflows_is_empty_and_harms_nothing_else(backend, settle):
    for _ in range(2):
        await send(backend, hits("2020-01-01T00:00Z", "2020-01-01T00:01Z", value=1.7e308))
        await settle(backend)
    await send(backend, hits("2020-01-01T00:00Z", host="b", value=2))
    span = {"start": "2020-01-01", "end": "2020-01-02"}
    assert await totals(backend, stat="sum", **span) == {"a": None, "b": 2}
    assert await totals(backend, **span) == {"a": 4, "b": 1}
    assert not (await backend.check(repair=False)).mismatches


async def test_the_catalog_has_first_and_last_times(backend, settle):
    await send(backend, hits("2021-01-01T00:00Z", tags={"t": "1"}))
    await settle(backend)
    await send(backend, hits("2020-01-01T00:00Z") + hits("2022-01-01T00:00Z", host="b"))
    listed = json.loads(await backend.series())
    years = {
        kind: [(each["name"], each["first"][:4], each["last"][:4]) for each in listed[kind]]
        for kind in ("hosts", "events", "tags")
    }
    assert years == {
        "hosts": [("a", "2020", "2021"), ("b", "2022", "2022")],
        "events": [("hit", "2020", "2022")],
        "tags": [("t", "2021", "2021")],
    }


async def test_counts_are_exact_while_writes_and_upkeep_run(backend, database):
    acknowledged = started = 0
    days = 20 if database.startswith(("chdb:", "clickhouse:")) else 60  # an insert takes longer

    async def write():
        nonlocal acknowledged, started
        for day in range(days):
            started += 7
            await send(backend, hits(*[f"2020-01-{day % 28 + 1:02}T12:00Z"] * 7))
            acknowledged += 7

    async def keep_up():
        while not writer.done():
            await backend.catch_up()

    writer = asyncio.create_task(write())
    upkeep = asyncio.create_task(keep_up())
    while not writer.done():
        at_least = acknowledged
        seen = (await totals(backend, start="2020-01-01", end="2020-02-01")).get("a", 0)
        assert at_least <= seen <= started
        assert seen % 7 == 0
    await asyncio.gather(writer, upkeep)
    report = await backend.check(repair=False)
    assert (report.events, report.mismatches) == (7 * days, [])


@pytest.mark.creates_store
@pytest.mark.parametrize("access", ["read", "update"])
async def test_only_writers_create_a_store(open_backend, access):
    for _ in ("the first try", "created nothing"):
        with pytest.raises(StoreError) as refusal:
            await open_backend(access)
        assert refusal.value.code == "database_missing"
