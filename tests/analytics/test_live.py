"""GET /v1/live."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from support.backend import ask, by_host, hits, send
from support.keys import OWN_TOKEN
from support.processes import wait_until
from timebuckets.analytics.live.work import WorkClock
from timebuckets.core import clock

START = datetime(2024, 10, 27, 0, 55, tzinfo=UTC)  # five minutes before Berlin repeats an hour
QUERY = {"from": "now-10m", "every": "1m", "tz": "Europe/Berlin"}


@pytest.fixture
def set_clock(monkeypatch):
    def to(seconds):
        instant = int(START.timestamp() + seconds) * 10**6
        monkeypatch.setattr(clock, "now", lambda: instant)
        return START + timedelta(seconds=seconds)

    monkeypatch.setattr("timebuckets.analytics.live.streams._SHORTEST_PAUSE", 0.02)
    to(30)
    return to


async def next_message(reply, skips_heartbeats=True):
    async with asyncio.timeout(20):
        while True:
            lines = (await reply.content.readuntil(b"\n\n", max_size=2**24)).decode().splitlines()
            event, data = lines[0].removeprefix("event: "), lines[1].removeprefix("data: ")
            if not (skips_heartbeats and event == "alive"):
                return event, json.loads(data)


def follow(held, update):
    """What the manual tells a client to do."""

    def mend(old, changed):
        items = dict(enumerate(old[update["drop"] :])) | dict(
            zip(update["at"], changed, strict=True)
        )
        return [items[place] for place in range(len(items))]

    pairs = zip(held["series"], update["series"], strict=True)
    series = [old | {"values": mend(old["values"], new["values"])} for old, new in pairs]
    return held | {"time": mend(held["time"], update["time"]), "series": series}


async def test_a_hint_comes_and_goes(http, backend, set_clock):
    await send(backend, hits(START))
    reply = await http.get("/v1/live", params=QUERY | {"where": "host!=b"})
    assert [note["code"] for note in (await next_message(reply))[1]["notes"]] == ["unknown_name"]
    await send(backend, hits(START, host="b"))
    assert (await next_message(reply))[1]["notes"] == []


async def test_only_changed_buckets_come_and_late_events_correct_old_ones(http, backend, set_clock):
    await send(backend, hits(START))
    reply = await http.get("/v1/live", params=QUERY)
    assert (reply.content_type, reply.headers["X-Accel-Buffering"]) == ("text/event-stream", "no")
    assert await next_message(reply) == ("snapshot", await ask(backend, **QUERY))
    await send(backend, hits(*[START - timedelta(minutes=4)] * 2))
    event, update = await next_message(reply)
    assert (event, update["at"], update["time"]) == ("update", [6], ["2024-10-27T02:51:00+02:00"])
    assert by_host(update) == {"a": [2]}
    await send(backend, hits(START, host="new"))
    event, snapshot = await next_message(reply)
    assert (event, list(by_host(snapshot))) == ("snapshot", ["a", "new"])


@pytest.mark.parametrize("more", [{}, {"stat": "mean"}, {"fill": "none"}, {"every": "all"}])
async def test_following_the_updates_gives_each_new_answer(http, backend, set_clock, more):
    times, kinds = [START - timedelta(minutes=9), START], set()
    await send(backend, hits(*times, value=1))
    reply = await http.get("/v1/live", params=QUERY | more)
    _, held = await next_message(reply)
    for seconds in (31, 65, 200, 330, 331, 700):
        now = set_clock(seconds)
        times += [now, now - timedelta(seconds=seconds // 2)]
        await send(backend, hits(*times[-2:], value=seconds))
        wanted = await ask(backend, **QUERY | more)
        while (held["time"], held["series"]) != (wanted["time"], wanted["series"]):
            event, content = await next_message(reply)
            kinds.add(event)
            held = content if event == "snapshot" else follow(held, content)
        if "stat" not in more:
            start, end = (datetime.fromisoformat(wanted[bound]) for bound in ("from", "to"))
            assert sum(by_host(held)["a"]) == sum(start <= time < end for time in times)
    assert "update" in kinds


async def test_viewers_share_one_query_and_their_number_has_a_limit(open_http, set_clock):
    http, backend = await open_http(max_viewers=3)
    await send(backend, hits(START))
    queries = [QUERY, QUERY, dict(reversed(QUERY.items()))]
    replies = [await http.get("/v1/live", params=query) for query in queries]
    refused = await http.get("/v1/live", params=QUERY)
    assert (refused.status, "max_viewers" in await refused.text()) == (503, True)
    assert "timebuckets_live_queries 1.0" in await (await http.get("/metrics")).text()
    await send(backend, hits(START))
    for reply in replies:
        assert [(await next_message(reply))[0] for _ in range(2)] == ["snapshot", "update"]
        reply.close()
    async with asyncio.timeout(20):
        while "timebuckets_live_queries 0.0" not in await (await http.get("/metrics")).text():
            await asyncio.sleep(0.05)


async def test_a_viewer_who_does_not_read_holds_up_nobody_and_skips_ahead(
    http, backend, set_clock, monkeypatch
):
    for rest in ("_REST", "_REST_WHEN_BUSY"):
        monkeypatch.setattr(f"timebuckets.analytics.live.streams.{rest}", 0)
    query = QUERY | {"every": "1s", "by": "tag.n"}
    stalled, reading = [await http.get("/v1/live", params=query) for _ in range(2)]
    await next_message(reading)
    for turn in range(1, 41):  # each a snapshot, of up to 400 KB
        tags = [{"n": f"{turn}-{n}".ljust(1000, ".")} for n in range(5)]
        await send(backend, [hits(START, tags=each)[0] for each in tags])
        assert len((await next_message(reading))[1]["series"]) == 5 * turn
    sizes = []
    while 200 not in sizes:
        sizes.append(len((await next_message(stalled))[1]["series"]))
    assert len(sizes) < 41


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"every": "5x"}, "resolution"),
        ({"format": "csv"}, "json"),
        ({"from": "now-2d", "every": "1s"}, "150,000"),
    ],
)
async def test_a_bad_query_is_refused_before_the_stream(http, query, words):
    reply = await http.get("/v1/live", params=query)
    assert (reply.status, words in await reply.text()) == (400, True)


async def test_an_outage_is_told_and_then_mended(open_http, new_server_database, set_clock):
    dba = new_server_database("postgresql")
    http, _ = await open_http(db=dba.url, summaries=False)
    reply = await http.get("/v1/live", params=QUERY)
    await next_message(reply)
    dba.sql("ALTER TABLE TimedEvent RENAME TO Away")
    assert (await next_message(reply))[0] == "problem"
    dba.sql("INSERT INTO Away (Event, DateTime) VALUES ('e', '2024-10-27 00:55')")
    dba.sql("ALTER TABLE Away RENAME TO TimedEvent")
    while (message := await next_message(reply))[0] == "problem":
        pass
    assert (message[0], sum(by_host(message[1])["-"])) == ("snapshot", 1)


async def test_a_quiet_stream_has_a_heartbeat_and_ends_with_its_key(http):
    new = {"name": "a", "scopes": ["admin"]}
    made = await (await http.post("/v1/keys", json=new, headers=OWN_TOKEN)).json()
    key = {"Authorization": f"Bearer {made['key']}"}
    reply = await http.get("/v1/live?from=2020-01-01&to=2020-01-02", headers=key)
    assert [(await next_message(reply, False))[0] for _ in range(2)] == ["snapshot", "alive"]
    await http.delete(f"/v1/keys/{made['id']}", headers=key)
    assert await asyncio.wait_for(reply.read(), 20) == b""


def test_stopping_the_service_ends_its_streams_cleanly(start_service):
    service = start_service()
    with ThreadPoolExecutor(1) as thread:
        stream = thread.submit(service.request, "/v1/live")
        wait_until(lambda: b"live_viewers 1.0" in service.request("/metrics")[1])
        assert service.stop() == 0
    assert stream.result()[0] in (200, 503)


async def test_one_stream_follows_several_queries_and_survives_a_bad_one(http, backend, set_clock):
    await send(backend, hits(START))
    queries = [QUERY | {"host": "a"}, {"every": "5x"}, QUERY | {"host": ["b", "c"]}]
    reply = await http.post("/v1/live", json={"queries": queries})

    async def next_news():
        while True:
            place = int((await reply.content.readline()).removeprefix(b"query: "))
            event, data = await next_message(reply, skips_heartbeats=False)
            if event != "alive":
                return place, (event, data)

    heard = dict([await next_news() for _ in queries])
    assert [heard[place][0] for place in range(3)] == ["snapshot", "problem", "snapshot"]
    assert (heard[1][1]["status"], heard[1][1]["errors"][0]["field"]) == (400, "every")
    await send(backend, hits(START, START, host="c"))
    while (news := await next_news())[0] != 2:
        assert news[0] == 1
    assert [sum(series["values"]) for series in news[1][1]["series"]] == [2]
    for count in (0, 25):
        assert (await http.post("/v1/live", json={"queries": [{}] * count})).status == 400


async def test_a_view_says_whether_its_span_is_live(http, set_clock):
    live = ["now", "now-5m", "now/m", "last", "now+1d/d", "2024-10-27T00:56Z"]
    fixed = ["now/d", "2024-10-27T00:55Z"]
    for end in live + fixed:
        query = {"from": "2024-10-26", "to": end, "format": "view"}
        view = await (await http.get("/v1/buckets", params=query)).json()
        assert view["layout"]["meta"]["live"] == (end in live), end


def test_queries_that_overlap_share_the_time_that_they_took():
    wall = [0]
    work = WorkClock(lambda: wall[0])
    with work.working() as long_began:
        wall[0] += 1
        with work.working() as short_began:
            wall[0] += 4
        assert work.read() - short_began == 2
        wall[0] += 3
    assert work.read() - long_began == 1 + 2 + 3
