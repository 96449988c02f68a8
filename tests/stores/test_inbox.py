"""On the embedded store, committed events wait in an inbox. Nobody may be able to tell."""

import asyncio
import gc
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from support.backend import hits, send, totals
from support.embedded import sql
from support.pages import all_pages
from timebuckets import TimebucketsError
from timebuckets.core.events import Batch
from timebuckets.ingest.http.delivery import Delivery
from timebuckets.sql.duckdb import inbox, writer
from timebuckets.sql.duckdb.session import transaction

WAITING = "SELECT count(*) FROM (FROM Inbox0 UNION ALL FROM Inbox1)"
MOMENT = "2024-05-17T09:30:00Z"


def test_waiting_events_outlive_a_kill_and_every_reader_sees_them(start_service, cli, database):
    service = start_service()
    while True:  # until the kill comes before the move
        assert service.post(hits(*[MOMENT] * 1500, tags={"status": "200"})) == 200
        stored = service.totals()["a"]
        service.kill()
        if sql(database, WAITING) != [(0,)]:
            break
        service = start_service()
    span = ("--from", "first", "--to", "last", "--every", "all", "--format", "csv")
    assert cli("query", *span, "--by", "tag.status").output.endswith(f",200,{stored}\n")
    cli("export", "-o", "all.ndjson")
    assert Path("all.ndjson").read_text().count("\n") == stored
    cli("backup", "copy.duckdb")
    for file in (database, "copy.duckdb"):
        cli("migrate", "--db", file)
        assert sql(file, "SELECT count(*) FROM TimedEvent") == [(stored,)]
        assert sql(file, WAITING) == [(0,)]


async def test_a_cursor_keeps_its_place_when_events_move(backend, monkeypatch):
    monkeypatch.setattr(backend, "catch_up", lambda: asyncio.sleep(0))
    tags = [None, {}, {"b": "é\n", "a": ""}, *({"n": str(n)} for n in range(9))]
    await send(backend, [hits(MOMENT, tags=each)[0] for each in tags] * 2)
    assert backend.store._inbox.events == 24
    waiting = await all_pages(backend, start="first", end="last", limit=5)
    await backend.store._empty_inbox()
    assert backend.store._inbox.events == 0
    assert await all_pages(backend, start="first", end="last", limit=5) == waiting


async def test_counts_stay_exact_while_events_move(backend, monkeypatch):
    monkeypatch.setattr(writer, "ROW_GROUP", 97)  # so that moves cut commits in two
    sent = acknowledged = 0

    async def keep_sending(size):
        nonlocal sent, acknowledged
        for _ in range(60):
            sent += size
            await send(backend, hits(*[MOMENT] * size))
            acknowledged += size

    await keep_sending(1)
    sending = asyncio.gather(*map(keep_sending, [1, 7, 40]))
    while not sending.done():
        least = acknowledged
        assert least <= (await totals(backend, start="2024-01-01", end="2025-01-01"))["a"] <= sent
    await sending
    assert await totals(backend) == {"a": 60 * 49}
    await backend.catch_up()
    assert (await backend.check(repair=False)).events == 60 * 49


async def test_a_commit_that_fails_after_it_is_stored_is_not_lost(backend, monkeypatch):
    real_transaction, real_settle = inbox.transaction, inbox.Inbox.settle

    class FailsAfterCommit:
        def __init__(self, cursor):
            self._inner = real_transaction(cursor)

        def __enter__(self):
            self._inner.__enter__()

        def __exit__(self, *error):
            self._inner.__exit__(*error)
            monkeypatch.setattr(inbox, "transaction", real_transaction)
            monkeypatch.setattr(inbox.Inbox, "settle", fail_once)
            raise duckdb.IOException

    def fail_once(*_):
        monkeypatch.setattr(inbox.Inbox, "settle", real_settle)
        raise duckdb.IOException

    def post():
        delivery = Delivery(b'{"event": "hit", "host": "a"}', key=b"once")
        return backend.intake.accept(delivery, backend.intake.reserve())

    await send(backend, hits(MOMENT))
    monkeypatch.setattr(inbox, "transaction", FailsAfterCommit)
    with pytest.raises(TimebucketsError) as unknown:
        await post()
    assert unknown.value.code == "commit_unknown"
    assert await post() == '{"accepted":1}'
    assert await totals(backend) == {"a": 2}
    await backend.catch_up()
    assert await totals(backend) == {"a": 2}


async def test_deleted_events_do_not_linger_in_the_inbox(backend):
    await send(backend, hits(MOMENT, MOMENT))
    span = [("from", "2024-01-01"), ("to", "2025-01-01")]
    assert (await backend.delete(span, dry_run=False)).events == 2
    with backend.store._engine.cursor() as cursor:
        assert cursor.execute(WAITING).fetchall() == [(0,)]


@pytest.mark.parametrize("rows_at_once", [3000, 300])
async def test_large_events_never_jam_the_inbox(open_backend, database, monkeypatch, rows_at_once):
    event = ("hit", "a", 0, None, {f"t{n}": f"{n:01000}" for n in range(32)})
    backend = await open_backend(database_memory="2GiB" if rows_at_once < 3000 else "64MiB")
    stored = 0
    with monkeypatch.context() as patch:  # as if it were killed
        patch.setattr(writer.Writer, "move_all", lambda *_: None)
        while stored < 3000:
            try:
                await backend.store.append(Batch.from_rows([event] * rows_at_once))
            except TimebucketsError:
                break
            stored += rows_at_once
        await backend.close()
    if rows_at_once < 3000:
        with pytest.raises(TimebucketsError, match="database_memory"):
            await open_backend(database_memory="64MiB")
    backend = await open_backend(database_memory="64MiB" if rows_at_once == 3000 else "256MiB")
    await send(backend, hits(MOMENT))
    await backend.close()
    assert sql(database, "SELECT count(*) FROM TimedEvent") == [(stored + 1,)]


async def test_what_has_moved_leaves_memory(backend):
    async def held_after_more():
        for _ in range(5):
            await send(backend, [{"event": "e", "value": n / 7} for n in range(5000)])
        await backend.catch_up()
        gc.collect()
        return pa.total_allocated_bytes()

    before = await held_after_more()
    assert await held_after_more() - before < 50_000


async def test_a_whole_row_group_has_the_parts_of_its_dates(backend, monkeypatch):
    monkeypatch.setattr(writer, "ROW_GROUP", 10)
    with backend.store._engine.cursor() as cursor:
        events = Batch.from_rows([("hit", "a", 1715938245 * 10**6, None, None)] * 10).to_table()
        with transaction(cursor):
            writer._insert(cursor, 1, events)
        parts = cursor.execute("SELECT DISTINCT YYYY, MM, DD, HH, NN, SS, DW FROM TimedEvent")
        assert parts.fetchall() == [(2024, 5, 17, 9, 30, 45, 6)]
