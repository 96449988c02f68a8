"""Wall screens as plain HTTP clients, which send the requests that the page sends."""

import asyncio
import json
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlencode

import aiohttp

POLL_SECONDS = 5
DASHBOARD = "/v1/dashboards/Dashboards-1"
_IMPLIED = {"graph": {}, "heatmap": {"chart": "heatmap"}, "number": {"by": "none"}}
_OWN_KEYS = ("id", "kind", "title", "size")

Get = Callable[[str], Awaitable[Any]]


def _patched(node: Any, path: list[Any], step: dict[str, Any]) -> Any:
    if path:
        node[path[0]] = _patched(node[path[0]], path[1:], step)
        return node
    if "at" not in step:
        return step["value"]
    items = dict(enumerate(node[step["drop"] :])) | dict(
        zip(step["at"], step["values"], strict=True)
    )
    return [items[place] for place in range(step["length"])]


async def _firing_alerts(get: Get) -> list[dict[str, Any]]:
    alerts = (await get("/v1/alerts?limit=1000"))["items"]
    firing = [alert for alert in alerts if alert["state"] == "firing"]
    for alert in firing:
        alert["episodes"] = (await get(f"/v1/alerts/{alert['id']}/episodes"))["items"]
    return firing


class Screen:
    def __init__(self) -> None:
        self.polled: dict[str, Any] = {}  # the last answer for the dashboard and each polled panel
        self.updates = 0
        self._titles: list[str] = []
        self._views: dict[str, Any] = {}
        self._unread = bytearray()  # a real screen would parse it on a processor of its own

    def views(self) -> dict[str, Any]:
        """What each streamed panel shows now, by its title."""
        end = self._unread.rfind(b"\n\n")
        if end >= 0:
            messages = self._unread[:end].decode().split("\n\n")
            del self._unread[: end + 2]
            for message in messages:
                self._follow(*(line.partition(": ")[2] for line in message.split("\n")))
        return self._views

    def _follow(self, place: str, event: str, data: str) -> None:
        assert event != "problem", data
        title = self._titles[int(place)]
        self.updates += event != "alive"
        if event == "snapshot":
            self._views[title] = json.loads(data)
        elif event == "update":
            for step in json.loads(data):
                _patched(self._views[title], step["path"], step)

    async def show(self, url: str) -> None:
        async with (
            aiohttp.ClientSession(url, raise_for_status=True) as http,
            asyncio.TaskGroup() as tasks,
        ):
            dashboard = await (await http.get(DASHBOARD)).json()
            span = {"from": dashboard["from"], "to": dashboard["to"], "tz": "Europe/Berlin"}
            loads = {"dashboard": lambda get: get(DASHBOARD)}
            streamed = []
            for panel in dashboard["panels"]:
                query = span | {key: panel[key] for key in panel if key not in _OWN_KEYS}
                if panel["kind"] == "alerts":
                    loads[panel["title"]] = _firing_alerts
                elif panel["kind"] == "events":
                    path = f"/v1/events?{urlencode({'limit': 20} | query)}"
                    loads[panel["title"]] = partial(lambda path, get: get(path), path)
                else:
                    self._titles.append(panel["title"])
                    streamed.append(query | _IMPLIED[panel["kind"]] | {"format": "view"})
            for title, load in loads.items():
                tasks.create_task(self._keep_polling(http, title, load))
            async with http.post("/v1/live", json={"queries": streamed}) as stream:
                async for piece in stream.content.iter_any():
                    self._unread += piece
            raise ConnectionError("the service has ended the stream")

    async def _keep_polling(
        self, http: aiohttp.ClientSession, title: str, load: Callable[[Get], Awaitable[Any]]
    ) -> None:
        """As analytics/page/lib/polling.js does."""
        headers: dict[str, str] = {}
        due: list[float] = []

        async def get(path: str) -> Any:
            reply = await http.get(path, headers=headers)
            if seconds := reply.headers.get("Timebuckets-Next-Poll"):
                due.append(time.monotonic() + float(seconds))
            return await reply.json()

        while True:
            self.polled[title] = await load(get)
            await asyncio.sleep(
                max(due) - time.monotonic() + random.random() if due else POLL_SECONDS
            )
            headers["Timebuckets-Poll"] = str(POLL_SECONDS)
            due.clear()


@contextmanager
def screens(url: str, count: int) -> Iterator[list[Screen]]:
    """They run on a thread. A failure of any is raised on leaving."""
    wall, loop = [Screen() for _ in range(count)], asyncio.new_event_loop()

    async def show_all() -> None:
        async with asyncio.TaskGroup() as tasks:
            for screen in wall:
                tasks.create_task(screen.show(url))

    showing = loop.create_task(show_all())
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([showing])])
    thread.start()
    try:
        yield wall
    finally:
        loop.call_soon_threadsafe(showing.cancel)
        thread.join()
        loop.close()
        if not showing.cancelled():
            showing.result()
