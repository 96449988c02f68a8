"""A wall screen is current, or says that it is not."""

import os
import signal
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.backend import hits
from support.browser import click
from support.dashboards import Board
from support.processes import wait_until

PANELS = [{"title": "Hits", "kind": "number"}, {"title": "Misses", "kind": "events"}]

pytestmark = pytest.mark.usefixtures("browser")


def put_on_wall(page, service, **fields):
    service.post(hits(None))
    board = Board.create(service, [*PANELS, {"kind": "number", "host": "b"}], **fields)
    page.clock.install()
    board.open(page, "&wall")
    return board


def expect_current(page, count):
    expect(page.locator(".big").first).to_have_text(str(count))
    expect(page.locator(".badge")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_have_count(0)


def expect_stale(page):
    badge = page.locator(".badge")
    wait_until(lambda: page.clock.run_for(2000) or badge.text_content() == "Stale")
    expect(page.get_by_role("alert").first).to_contain_text("out of date")
    expect(page.locator(".figure").first).to_have_css("opacity", "0.35")


def test_while_the_service_hangs(page, start_service):
    service = start_service()
    put_on_wall(page, service)
    os.kill(service.process.pid, signal.SIGSTOP)
    expect_stale(page)
    os.kill(service.process.pid, signal.SIGCONT)
    service.post(hits(None))
    expect_current(page, 2)


def test_while_a_proxy_answers_404_during_a_restart(page, start_service):
    service = start_service()
    put_on_wall(page, service)
    page.expects_404 = True
    page.route("**/v1/**", lambda route: route.fulfill(status=404, body="No such backend"))
    service.kill()
    for path in ("**/v1/live", "**/v1/dashboards/*"):
        with page.expect_response(path):
            page.clock.run_for(5000)
    expect_stale(page)
    expect(page.get_by_role("alert").first).to_contain_text("a proxy answered 404")
    start_service(listen=service.url.removeprefix("http://")).post(hits(None))
    page.unroute("**/v1/**")
    expect_current(page, 2)


def test_a_fixed_end_is_live_until_it_has_passed(page, start_service):
    service, now = start_service(), datetime.now(UTC)
    board = put_on_wall(page, service, to=(now + timedelta(hours=1)).isoformat())
    service.post(hits(None))
    expect_current(page, 2)
    board.change(to=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    page.clock.run_for(5000)
    expect(page.locator(".badge")).to_have_text("Fixed span")


def test_when_the_dashboard_is_deleted(page, start_service):
    board = put_on_wall(page, start_service())
    page.expects_404 = True
    board.delete()
    page.clock.run_for(5000)
    expect(page.get_by_role("alert")).to_contain_text("has been deleted")
    expect(page.locator(".panel")).to_have_count(0)


def test_after_save_this_span_it_follows_later_changes(page, start_service):
    service = start_service()
    service.post(hits(None, "2024-05-17T10:00Z", "2024-05-17T11:00Z"))
    board = Board.create(service, PANELS)
    page.clock.install()
    board.open(page, "&from=2024-05-17&to=2024-05-18")
    click(page, "Save this span")
    expect(page.locator("#toast")).to_have_text("Saved.")
    click(page, "Wall screen")
    expect(page.locator(".big")).to_have_text("2")
    expect(page.locator(".badge")).to_have_text("Fixed span")
    board.change(**{"from": "now-1h", "to": "now"})
    page.clock.run_for(5000)
    expect_current(page, 1)


def test_a_fixed_span_takes_in_late_events_through_shared_polls(page, start_service):
    service, shared = start_service(), set()
    page.on(
        "response",
        lambda reply: (
            "timebuckets-next-poll" in reply.headers and shared.add(urlsplit(reply.url).path)
        ),
    )
    put_on_wall(page, service, **{"from": "2024-05-17", "to": "2024-05-18"})
    expect(page.locator(".big").first).to_have_text("0")
    service.post(hits("2024-05-17T10:00Z"))
    page.clock.fast_forward(60_000)
    expect(page.locator(".big").first).to_have_text("1")
    paths = {"/v1/buckets", "/v1/events", "/v1/dashboards/Dashboards-1"}
    wait_until(lambda: page.evaluate("true") and shared == paths)  # which lets Playwright listen
