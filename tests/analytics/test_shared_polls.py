"""Screens that poll one address share its answers, and nobody else gets one of those."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from support.backend import hits, send
from timebuckets.analytics.live import polls

POLL = {"Timebuckets-Poll": "60"}
BOARD = "/v1/dashboards/Dashboards-1"


@pytest.fixture(autouse=True)
def _a_minute_has_just_begun(monkeypatch):
    monkeypatch.setattr(polls, "time", SimpleNamespace(monotonic=time.monotonic, time=lambda: 0))


async def read(http, path, headers=None):
    reply = await http.get(path, headers=headers)
    assert reply.status == 200
    return await reply.json()


async def listed(http, headers=None):
    return len((await read(http, "/v1/events", headers))["items"])


@pytest.mark.parametrize("path", ["/v1/events", "/v1/buckets?format=view"])
async def test_fifty_screens_cost_one_query(http, backend, path):
    await send(backend, hits(None))
    asked = []
    backend.queries.on_query = asked.append
    answers = await asyncio.gather(*(read(http, path, POLL) for _ in range(25)))
    answers += [await read(http, path, POLL) for _ in range(25)]
    assert (len(asked), answers) == (1, answers[:1] * 50)


async def test_any_other_request_is_current_and_no_poll_goes_back_behind_it(http, backend):
    assert await listed(http, POLL) == 0
    await send(backend, hits(None))
    assert [await listed(http, each) for each in (POLL, None, POLL)] == [0, 1, 1]
    await send(backend, hits(None))
    assert await listed(http, {"Timebuckets-Poll": "5"}) == 2  # it cannot wait for a minute


async def test_an_answer_ends_when_it_says(http, backend, monkeypatch):
    monkeypatch.setattr(polls, "_REST_PER_WORK", 0)
    reply = await http.get("/v1/events", headers={"Timebuckets-Poll": "1"})
    await send(backend, hits(None))
    left = float(reply.headers["Timebuckets-Next-Poll"])
    assert left <= 1
    await asyncio.sleep(left + 0.01)
    assert await listed(http, POLL) == 1


async def test_a_save_shows_at_once_and_a_failure_is_not_kept(http):
    assert (await http.get(BOARD, headers=POLL)).status == 404
    await http.post("/v1/dashboards", json={"name": "Ops"})
    await http.put(BOARD, json=await read(http, BOARD, POLL) | {"name": "New"})
    assert (await read(http, BOARD, POLL))["name"] == "New"


async def test_alerts_are_shared_only_with_those_who_may_read(open_http):
    http, _ = await open_http(admin_key=(key := "an-admin-key-of-some-length"))
    admitted = POLL | {"Authorization": f"Bearer {key}"}
    assert "Timebuckets-Next-Poll" in (await http.get("/v1/alerts", headers=admitted)).headers
    assert (await http.get("/v1/alerts", headers=POLL)).status == 401


@pytest.mark.parametrize("bound", ["_MOST_ANSWERS", "_MOST_BYTES"])
async def test_past_a_bound_answers_are_not_kept(http, backend, monkeypatch, bound):
    monkeypatch.setattr(polls, bound, 0)
    assert await listed(http, POLL) == 0
    await send(backend, hits(None))
    assert await listed(http, POLL) == 1


async def test_a_bad_period_is_refused(http):
    for text in ("0", "61", "soon", ""):
        reply = await http.get("/v1/events", headers={"Timebuckets-Poll": text})
        assert (reply.status, "from 1 to 60" in await reply.text()) == (400, True)
