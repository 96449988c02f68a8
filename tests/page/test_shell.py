"""What every view shares, in a real browser: the first run, logging in, and live graphs."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.backend import hits
from support.browser import click, enter, wait_for_totals
from support.processes import run, wait_until

pytestmark = pytest.mark.usefixtures("browser")


def ago(**length):
    return (datetime.now(UTC) - timedelta(**length)).isoformat()


def test_the_first_run_shows_a_line_that_works_and_then_its_event(page, start_service):
    page.goto(start_service().url)
    line = page.locator(".welcome code").first.text_content()
    subprocess.run(f"{line} --noproxy 127.0.0.1", shell=True, check=True)
    expect(page.locator(".welcome")).to_contain_text("has arrived, from fe1")
    wait_for_totals(page, {"fe1": 1})


def test_after_an_import_the_invitation_gives_way_to_its_events(page, start_service):
    page.goto(start_service().url)
    expect(page.locator(".welcome")).to_contain_text("No events yet")
    Path("old.csv").write_text(
        "time,host,event\n2024-05-17T10:00Z,fe1,hit\n2024-05-18T10:00Z,fe1,hit\n"
    )
    assert run("import", "old.csv").returncode == 0
    wait_for_totals(page, {"fe1": 2})
    expect(page.locator("main")).not_to_contain_text("No events yet")


@pytest.mark.parametrize("chart", ["line", "heatmap"])
def test_the_live_graph_scrolls_and_stays_equal_to_a_fresh_answer(page, start_service, chart):
    service, asked = start_service(), []
    service.post([*hits(None), *hits(None, host="b")])
    page.on("request", lambda request: "/v1/" in request.url and asked.append(request.url))
    page.goto(f"{service.url}/?from=now-1m&every=1s&tz=UTC&chart={chart}")
    expect(page.locator(".badge")).to_have_text("Live")
    drawn = "(d => d && [d.x, d.z?.[0] ?? d.y])(document.getElementById('graph').data?.[0])"
    first = wait_until(lambda: page.evaluate(drawn))[0][0]
    service.post(hits(None, ago(seconds=20), ago(seconds=20)))
    times, counts = wait_until(
        lambda: (d := page.evaluate(drawn))[0][0] > first and sum(d[1]) == 4 and d
    )
    fresh = service.ask(start="now-5m", every="1s", host="a", fill="none")
    assert {time.replace(" ", "T"): n for time, n in zip(times, counts, strict=True) if n} == dict(
        zip((time[:19] for time in fresh["time"]), fresh["series"][0]["values"], strict=True)
    )
    assert len(set(times)) == len(counts) == 61
    assert [url.partition("?")[0] for url in asked] == [f"{service.url}/v1/live"]


def test_it_says_when_it_is_stale_and_reconnects(page, start_service):
    service = start_service()
    service.post(hits(None))
    page.goto(service.url)
    expect(page.locator(".badge")).to_have_text("Live")
    service.kill()
    expect(page.locator(".badge")).to_have_text("Stale")
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    start_service(listen=service.url.removeprefix("http://")).post(hits(None))
    wait_for_totals(page, {"a": 2})
    expect(page.get_by_role("alert")).to_be_hidden()


def test_only_a_graph_loads_plotly_and_a_failed_load_is_tried_again(page, start_service):
    service, asked = start_service(), []
    service.post(hits(None))
    page.on("request", lambda sent: sent.url.endswith(".min.js") and asked.append(sent))
    page.route("**/plotly-cartesian.min.js", lambda route: route.abort(), times=1)
    page.goto(f"{service.url}/?view=alerts")
    expect(page.locator("main")).to_contain_text("None yet")
    assert not asked
    page.get_by_role("link", name="Explore").click()
    wait_for_totals(page, {"a": 1})
    assert len(asked) == 2


def test_past_the_viewer_limit_it_polls(page, start_service):
    service = start_service("--max-viewers", 0)
    page.goto(service.url)
    expect(page.locator("#graph")).to_contain_text("No events")
    service.post(hits(None))
    wait_for_totals(page, {"a": 1})


def test_logging_in_and_out_under_a_prefix(page, start_service):
    service = start_service("--path-prefix", "/tb")
    service.post(hits(None))
    key = run("key", "create", "wall", "--scope", "read").stdout.strip()
    page.goto(service.url)
    enter(page, "Access key", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.keyboard.press("Escape")
    enter(page, "Access key", key)
    wait_for_totals(page, {"a": 1})
    assert page.evaluate("document.cookie + localStorage.length") == "0"
    page.reload()
    wait_for_totals(page, {"a": 1})
    click(page, "Log out")
    enter(page, "Access key", key)
    wait_for_totals(page, {"a": 1})
    run("key", "revoke", "wall")
    expect(page.get_by_role("dialog")).to_be_visible()
