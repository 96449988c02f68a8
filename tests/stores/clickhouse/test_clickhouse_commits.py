"""Commits over ClickHouse's HTTP protocol, by two services that share a control store."""

import asyncio
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from support import clickhouse
from support.backend import ask, hits, send, totals
from support.removal import expire
from timebuckets import TimebucketsError
from timebuckets.ingest.http.delivery import Delivery
from timebuckets.sql import expiry
from timebuckets.sql.clickhouse import ledger, summaries
from timebuckets.sql.store import IdempotencyRecord, Selection

BODY = (
    b'[{"event":"e","host":"a","time":"2020-01-01"},{"event":"e","host":"a","time":"2021-01-01"}]'
)


@pytest.fixture
def front(tmp_path, templates, uses_templates):
    clickhouse.need_engine()
    if uses_templates:
        templates.copy_chdb(tmp_path / "chdb", "")
    name = "timebuckets" if uses_templates else "events"
    with clickhouse.HttpFront(tmp_path / "chdb", database=name) as server:
        yield server


@pytest.fixture
def database(front, new_server_database, monkeypatch):
    control = new_server_database("postgresql", migrated=True, summaries=False)
    monkeypatch.setenv("TIMEBUCKETS_CONTROL_DB", control.url)
    return front.url


async def post(backend, key=b"k", body=BODY):
    try:
        return await backend.intake.accept(Delivery(body, key=key), backend.intake.reserve())
    except TimebucketsError as error:
        return error.status


async def assert_holds(backend, events):
    """In the summaries, and in the table itself."""
    assert sum((await totals(backend, start="2000-01-01", end="2030-01-01")).values()) == events
    await backend.catch_up()
    report = await backend.check(repair=False)
    assert (report.events, report.mismatches) == (events, [])


@pytest.mark.creates_store
async def test_an_identical_batch_counts_again(backend):
    assert [await post(backend, None) for _ in range(2)] == ['{"accepted":2}'] * 2
    await assert_holds(backend, 4)


async def test_a_key_is_shared_by_all_services(backend, open_backend):
    other = await open_backend()
    answers = await asyncio.gather(*(post(each) for each in (backend, other, backend, other)))
    assert answers == ['{"accepted":2}'] * 4
    assert await post(other, body=b'{"event":"e"}') == 422
    await assert_holds(other, 2)


@pytest.mark.parametrize("fault", ["before", "after", "proxy"])
async def test_a_commit_of_unknown_outcome_is_undone_and_its_retry_counts_once(
    front, backend, open_backend, monkeypatch, fault
):
    monkeypatch.setattr(ledger, "_YOUNG", 0)
    other, front.faults = await open_backend(), [fault]
    assert (await post(backend), front.inserts) == (504, 1)
    answers = await asyncio.gather(post(other), post(other, b"another"))
    assert answers == [504, '{"accepted":2}']
    await other.store._ledger.lapse_all()  # as after a minute
    await other.catch_up()
    await assert_holds(other, 2)
    assert await post(other) == '{"accepted":2}'
    await assert_holds(backend, 4)


async def count_each_way(backend):
    """From the quarter hours, and from the days."""
    span = {"start": "2020-01-01", "end": "2021-01-02", "fill": "none"}
    answers = [await ask(backend, every=every, **span) for every in ("15m", "1d")]
    return {sum(answer["series"][0]["values"]) for answer in answers}


@pytest.mark.parametrize("expires", ["earlier", "meanwhile"])
async def test_an_expired_event_whose_commit_is_cut_short_counts_once(front, backend, dba, expires):
    backend._upkeep.cancel()  # which would take the turn to rebuild when it lapses below
    horizon = datetime(2020, 6, 1, tzinfo=UTC)
    await post(backend, b"first")
    if expires == "earlier":
        await expire(backend, horizon)
    front.faults = ["after"]
    assert await post(backend) == 504
    dba("OPTIMIZE TABLE timebuckets.QuarterHourSummary FINAL")
    expiring = asyncio.create_task(expire(backend, horizon))
    await asyncio.wait([expiring], timeout=0.5)
    await backend.store._ledger.lapse_all()
    await expiring
    await backend.catch_up()
    assert await count_each_way(backend) == {2}
    assert await post(backend) == '{"accepted":2}'
    assert await count_each_way(backend) == {4}


async def test_copied_totals_that_are_cut_short_count_once(backend, monkeypatch):
    async def cut_short(*_):
        raise TimebucketsError("cut short")

    await post(backend)
    await expire(backend, datetime(2022, 1, 1, tzinfo=UTC))
    page, record = (
        await backend.store.scan_expired(Selection()),
        IdempotencyRecord(b"p", b"p", "", None),
    )
    tagged = [row | {"Tag": "t", "TagValue": "x"} for row in page.totals.series.to_pylist()]
    copied = page.totals._replace(tags=pa.Table.from_pylist(tagged, expiry.TAG_SCHEMA))
    await backend.delete([("host", "a")], dry_run=False)
    with monkeypatch.context() as patch:
        patch.setattr(ledger.Ledger, "release", cut_short)
        with pytest.raises(TimebucketsError):
            await backend.store.append_expired(copied, record)
    await backend.store._ledger.lapse_all()
    await backend.catch_up()
    await backend.store.append_expired(copied, record)
    assert await count_each_way(backend) == {2}
    assert await totals(backend, "tag.t") == {"x": 2}
    assert (await backend.store.scan_expired(Selection())).totals == copied


async def test_passing_states_mean_try_again(front, backend):
    refusals, doubts = [201, 203, 225, 254, 439, 473, 745], [236, 244, 341]
    front.faults = refusals + doubts
    answers = [await post(backend, None) for _ in refusals + doubts]
    assert answers == [503] * len(refusals) + [504] * len(doubts)


async def test_a_statement_that_fails_late_is_not_taken_for_done(front, backend):
    await post(backend)
    front.fails_late = b"DELETE WHERE"
    with pytest.raises(TimebucketsError, match="failed late"):
        await backend.delete([("host", "a")], dry_run=False)


async def test_a_service_that_stalls_past_its_claim_acknowledges_nothing(backend, open_backend):
    other, real_store = await open_backend(), backend.store._writer._store

    async def stalled(*given):
        await other.store._ledger.lapse_all()
        await other.catch_up()
        await real_store(*given)

    backend.store._writer._store = stalled
    assert await post(backend) == 504
    await assert_holds(other, 0)
    assert await post(other) == '{"accepted":2}'


async def test_a_server_that_is_away_means_try_again(front, backend):
    await post(backend, b"first")
    front.is_down = True
    assert await post(backend) == 503
    with pytest.raises(TimebucketsError, match="does not answer"):
        await backend.store.ping()
    front.is_down = False
    assert await post(backend) == '{"accepted":2}'
    await assert_holds(backend, 4)


async def test_too_many_parts_is_back_pressure(backend, dba):
    dba("SYSTEM STOP MERGES timebuckets.HourSummary")
    dba("ALTER TABLE timebuckets.HourSummary MODIFY SETTING parts_to_throw_insert = 2")
    assert [await post(backend, bytes([n + 1])) for n in range(4)][2:] == [503, 503]
    dba("ALTER TABLE timebuckets.HourSummary RESET SETTING parts_to_throw_insert")
    dba("SYSTEM START MERGES timebuckets.HourSummary")
    assert await post(backend, b"\4") == '{"accepted":2}'
    await assert_holds(backend, 6)


async def test_what_a_view_refuses_is_taken_back_from_the_table(backend, dba):
    dba("ALTER TABLE timebuckets.DaySummary ADD CONSTRAINT NotB CHECK Host != 'b'")
    await send(backend, hits("2020-01-01"))
    with pytest.raises(TimebucketsError, match="nothing was stored"):
        await send(backend, hits("2020-01-01", host="b"))
    await assert_holds(backend, 1)


async def test_a_wrong_password_is_named_and_not_shown(front, open_backend):
    with pytest.raises(TimebucketsError, match="refused the user") as refusal:
        await open_backend(db=front.url.replace("word", "secret"))
    assert "secret" not in str(refusal.value)


async def test_deleting_beside_another_service_that_writes(backend, open_backend):
    other, sent = await open_backend(), 0
    await send(backend, hits("2020-01-01T10:00Z", host="old"))
    deleting = asyncio.create_task(backend.delete([("host", "old")], dry_run=False))
    while not deleting.done():
        sent += await send(other, hits("2020-01-01T10:01Z"))
        assert (await totals(other, start="2020-01-01", end="2020-01-02"))["a"] == sent
    assert deleting.result().events == 1
    await assert_holds(backend, sent)


async def test_a_rebuild_that_has_lost_its_turn_leaves_the_span_stale(backend, dba, monkeypatch):
    real_rebuild, real_renew = summaries.rebuild, ledger.Ledger.renew

    def overtaken(state, session):
        real_rebuild(state, session)
        columns = "Slot, Host, Event, Epoch, Events"
        table = "timebuckets.DaySummary"
        dba(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {table}")

    await send(backend, hits("2020-01-01T10:00Z") + hits("2020-01-01T10:00Z", host="b"))
    backend._upkeep.cancel()
    monkeypatch.setattr(summaries, "rebuild", overtaken)
    monkeypatch.setattr(ledger.Ledger, "renew", lambda *_: asyncio.sleep(0, False))
    await backend.delete([("host", "b")], dry_run=False)
    monkeypatch.setattr(summaries, "rebuild", real_rebuild)
    monkeypatch.setattr(ledger.Ledger, "renew", real_renew)
    await assert_holds(backend, 1)
