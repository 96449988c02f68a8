"""A database of each released format still opens, with all that fixtures/make_store.py put in."""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import ANY

import pytest

from support.backend import send, totals
from support.embedded import sql
from support.shop import ORDERS, Order, save
from timebuckets import ConflictError, InvalidInputError, KeyReusedError
from timebuckets.core import clock
from timebuckets.core.resources import Request
from timebuckets.ingest.http.delivery import Delivery

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("*.duckdb.gz"))
ODD_EVENT, ODD_HOST = "='%_\\\"|*", "Zürich 東京 🙂"
HOSTS = {"-": 1, "fe1": 1204, "fe2": 3, "fe3": 1, "shop": 1, ODD_HOST: 1}
TO = ["folder:archive"]

assert FIXTURES, "without one, every test here would be skipped"


@pytest.fixture(autouse=True, params=FIXTURES, ids=lambda path: path.name.partition(".")[0])
def database(request, database, monkeypatch):
    Path(database).write_bytes(gzip.decompress(request.param.read_bytes()))
    # Before any fixture was made, so that no idempotency record ever expires.
    monkeypatch.setattr(clock, "now", lambda: clock.to_micros(datetime(2025, 1, 1)))
    return database


async def listed(backend, collection, *fields):
    items = json.loads(await backend.resource(Request("GET", collection)))["items"]
    return [tuple(item[field] for field in fields) for item in items]


def test_the_fixture_has_waiting_events_and_a_summarized_tag(database):
    assert sql(database, "SELECT count(*) FROM Inbox0") == [(1,)]
    assert sql(database, "SELECT count(*) FROM Inbox1") == [(1,)]
    assert sql(database, "SELECT count(*) FROM TimedEvent WHERE Event = 'Late'") == [(200,)]
    assert sql(database, "SELECT Tag FROM SummarizedTag WHERE Batch > 0") == [("status",)]


def test_events(cli):
    cli("migrate")
    cli("export", "-o", "all.ndjson")
    events = map(json.loads, Path("all.ndjson").read_text("utf-8").splitlines())
    fields = ("time", "host", "event", "value", "tags")
    assert [tuple(map(event.get, fields)) for event in events] == [
        ("1900-01-01T00:00:00.000000Z", "-", "First", -0.5, None),
        ("2023-01-01T00:00:00.000000Z", "fe2", "Imported", None, None),
        ("2024-05-17T09:30:00.123456Z", "fe1", "Hit", 12.5, {"status": "200", "path": "/a b"}),
        *[("2024-05-17T09:40:00.000000Z", "fe1", "Late", 1, {"status": "200"})] * 1200,
        ("2024-05-17T09:50:00.000000Z", "fe1", "Hit", 700, {"status": "500"}),
        ("2024-05-17T12:00:00.000000Z", ODD_HOST, ODD_EVENT, 1e100, {"note": "é\n,\"'"}),
        ("2024-05-18T23:59:59.999999Z", "fe2", "Hit", None, None),
        ("2024-05-19T08:00:00.000000Z", "shop", "Bought", None, None),
        ("2024-05-20T00:00:00.000000Z", "fe3", "Late", 3, {"status": "404"}),
    ]


def test_check(cli, database):
    cli("migrate")
    assert cli("check").output == "OK: the summaries agree with 1,208 events.\n"
    assert sql(database, "SELECT count(*) FROM TimedEvent") == [(1208,)]


async def test_summaries_before_and_after_they_catch_up(backend):
    may = {"start": "2024-05-01", "end": "2024-06-01"}
    for _ in range(2):
        assert await totals(backend) == HOSTS
        by_status = await totals(backend, by="tag.status", **may)
        assert by_status == {"200": 1201, "404": 1, "500": 1, None: 3}
        for start, end in (("09:30", "10:00"), ("09:00", "10:00"), ("00:00", "11:00")):
            span = {"start": f"2024-05-17T{start}", "end": f"2024-05-17T{end}"}
            assert await totals(backend, stat="sum", **span) == {"fe1": 1912.5}
            assert await totals(backend, by="event", **span) == {"Hit": 2, "Late": 1200}
        assert (await backend.check(repair=False)).mismatches == []
        await backend.catch_up()


async def test_new_events_join_the_old(backend):
    await send(backend, [{"event": "Hit", "host": "fe3", "time": "2024-05-17T09:30:00Z"}])
    await backend.catch_up()
    assert await totals(backend) == HOSTS | {"fe3": 2}
    assert (await backend.check(repair=False)).mismatches == []


async def test_expired_totals(backend):
    span = {"start": "2020-01-01", "end": "2021-01-01"}
    assert await totals(backend, **span) == {"fe1": 2, "fe2": 1}
    for stat, value in {"sum": 7, "mean": 3.5, "min": 2, "max": 5}.items():
        assert await totals(backend, host="fe1", stat=stat, **span) == {"fe1": value}
    with pytest.raises(InvalidInputError) as refusal:
        await totals(backend, stat="p50", **span)
    assert refusal.value.code == "detail_expired"
    await send(backend, [{"event": "Old", "host": "fe2", "time": "2020-03-02T00:01Z", "value": 7}])
    assert await totals(backend, host="fe2", stat="p50", **span) == {"fe2": 7}


async def test_an_idempotency_key_is_remembered(backend):
    def post(body):
        return backend.intake.accept(Delivery(body, key=b"order-17"), backend.intake.reserve())

    body = b'{"event": "Bought", "host": "shop", "time": "2024-05-19T08:00:00Z"}'
    assert await post(body) == '{"accepted":1}'
    with pytest.raises(KeyReusedError):
        await post(b'{"event": "Other"}')
    assert await totals(backend) == HOSTS


def test_an_imported_file_is_remembered(cli):
    cli("migrate")
    Path("again.csv").write_bytes(b"time,host,event\n2023-01-01T00:00:00Z,fe2,Imported\n")
    assert "already imported (1 event)" in cli("import", "again.csv").output


async def test_the_report(backend):
    queries = [{"title": "Load", "from": "now-1w/w", "to": "now/w", "tag.status": ["200", "500"]}]
    fields = ("id", "name", "cron", "tz", "queries", "destinations")
    assert await listed(backend, "reports", *fields) == [
        ("Reports-1", "Weekly", "0 8 * * 1", "Europe/Berlin", queries, TO)
    ]


async def test_the_alert_and_its_state(backend):
    query = {"every": "1h", "stat": "max", "event": "Hit"}
    assert await listed(backend, "alerts", "id", "name", "query", "above", "destinations") == [
        ("Alerts-1", "Slow", query, 500, TO)
    ]
    page = json.loads(await backend.resource(Request("GET", "alerts", "Alerts-1", "episodes")))
    assert [(each["labels"], each["state"], each["value"]) for each in page["items"]] == [
        ({"host": "fe1"}, "firing", 700)
    ]


async def test_the_dashboard(backend):
    panel = {"id": ANY, "kind": "graph", "title": "Latency", "stat": "p95"}
    assert await listed(backend, "dashboards", "panels") == await listed(
        backend, "dashboards", "panels"
    )
    assert await listed(backend, "dashboards", "id", "name", "from", "to", "panels") == [
        ("Dashboards-1", "Wall", "now-6h", "now", [panel])
    ]


async def test_access_keys(backend, http):
    assert await listed(backend, "keys", "id", "name", "scopes", "rate") == [
        ("Keys-1", "reader", ["read"], 50),
        ("Keys-2", "former", ["admin"], None),
    ]
    for letter, path, status in (("a", "series", 200), ("a", "keys", 403), ("b", "series", 401)):
        headers = {"Authorization": f"Bearer tb_{letter * 43}"}
        assert (await http.get(f"/v1/{path}", headers=headers)).status == status


async def test_own_documents(backend):
    async def never(_):
        pytest.fail("a step that had been applied ran again")

    database, placed = backend.database, datetime(2024, 5, 19, 8, tzinfo=UTC)
    await database.migrate("shop", [never])
    first = Order("A-1", 19.5, True, 2, placed, ["Products-1"], "größer", id="Orders-1", version=2)
    async with database.transaction() as transaction:
        orders = await transaction.query(ORDERS).to_list()
        assert orders == [first, Order("A-2", id="Orders-2", version=1)]
        assert await transaction.query(ORDERS).referring_to("products", "Products-1").count() == 1
    assert [order.id for order in await save(database, Order("A-4"))] == ["Orders-21"]
    with pytest.raises(ConflictError, match="order A-2 exists already"):
        await save(database, Order("A-2"))


async def test_the_audit_trail(backend, request):
    has_alert_states = "format-8" in request.node.name  # later ones are episodes, and not audited
    entries = reversed(await backend.database.audit())
    assert [(each.actor, each.action, each.document["id"]) for each in entries] == [
        ("maker", "insert", "Reports-1"),
        ("maker", "insert", "Alerts-1"),
        *([("timebuckets", "insert", "Alerts-1-state")] if has_alert_states else []),
        ("maker", "insert", "Dashboards-1"),
        ("maker", "insert", "Keys-1"),
        ("maker", "insert", "Keys-2"),
        ("maker", "update", "Keys-2"),
        ("clerk", "insert", "Orders-1"),
        ("clerk", "insert", "Orders-2"),
        ("clerk", "insert", "Orders-3"),
        ("till", "update", "Orders-1"),
        ("till", "delete", "Orders-3"),
    ]
    related = await backend.database.audit("Products-1")
    assert [each.document["is_paid"] for each in related] == [True, False]


async def test_jobs(backend):
    queue = backend.database.queue
    own = [job for job in await queue.jobs() if not job.kind.startswith("alert")]
    assert [(j.kind, j.key, j.state, j.attempts, j.payload, j.error) for j in own] == [
        ("ship", "held", "running", 1, [1, 2], None),
        ("resize", "later", "pending", 0, None, None),
        ("resize", "bad", "failed", 1, {"picture": "bad.png"}, "no such picture"),
        ("resize", "good", "done", 1, {"picture": "good.png"}, None),
    ]
    assert (await queue.enqueue("resize", key="good")).state == "done"
    assert (await queue.enqueue("resize", key="new")).id > own[0].id
