"""The page and HTML files, in a real browser."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import expect

from support.backend import hits
from support.processes import run, wait_until

NASTY = ["<img src=x onerror=alert(1)>", "<b>$x$</b> &amp; %{meta.tz}", "</script><!--"]


def wait_for_totals(page, expected):
    totals = """document.getElementById("graph").data?.map(
        line => [line.name, line.y.reduce((a, b) => a + b, 0)]
    )"""
    wait_until(lambda: page.evaluate(totals) == list(map(list, expected.items())))


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def test_controls_refresh_and_no_other_origin(page, start_service):
    service, requested = start_service(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(service.url)
    expect(page.locator("#graph")).to_contain_text("No events")
    expect(page.get_by_label("Time zone")).to_have_value("Europe/Berlin")
    earlier = (datetime.now(UTC) - timedelta(hours=3)).isoformat()
    service.post([*hits(None, None, earlier), {"event": "miss", "host": "b"}])
    wait_for_totals(page, {"a": 2, "b": 1})
    expect(page.locator(".scatterlayer .js-line")).to_have_count(2)

    page.get_by_label("Span").select_option(label="Last 6 hours")
    wait_for_totals(page, {"a": 3, "b": 1})
    enter(page, "Event", "miss")
    wait_for_totals(page, {"b": 1})
    page.go_back()
    enter(page, "Host", "a")
    wait_for_totals(page, {"a": 3})
    enter(page, "Time zone", "Asia/Tokyo")
    expect(page.locator(".xtitle")).to_have_text("Asia/Tokyo")

    enter(page, "Resolution", "5x")
    expect(page.get_by_role("alert")).to_contain_text("'5x' is not a resolution")
    enter(page, "Resolution", "1h")
    expect(page.locator(".gtitle")).to_have_text("Events in buckets of 1h")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.reload()
    wait_for_totals(page, {"a": 3})
    assert all(url.startswith(service.url) for url in requested)

    service.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date", timeout=30_000)


def test_old_events_show_at_once_and_the_repeated_hour_runs_on(page, start_service):
    service = start_service()
    service.post(hits("2024-10-27T00:00Z", "2024-10-27T01:00Z", "2024-10-27T01:50Z"))
    page.goto(service.url)
    wait_for_totals(page, {"a": 3})
    enter(page, "Resolution", "30m")
    points = page.locator(".scatterlayer .point")
    expect(points).to_have_count(4)
    lefts = [point.bounding_box()["x"] for point in points.all()]
    assert lefts == sorted(set(lefts))
    ticks = page.locator(".xtick").all_text_contents()
    assert [tick[:12] for tick in ticks if tick.startswith("02:30")] == [
        "02:30 +02:00",
        "02:30 +01:00",
    ]


def test_an_html_file_needs_no_network_and_shows_names_as_text(page, start_service):
    start_service().post([{"event": "e", "host": name} for name in NASTY])
    assert run("query", "-o", "graph.html").returncode == 0
    page.context.set_offline(True)
    page.goto(Path("graph.html").resolve().as_uri())
    expect(page.locator(".legendtext")).to_have_text(sorted(NASTY))


def test_logging_in_and_out_under_a_prefix(page, start_service):
    service, blocked = start_service("--path-prefix", "/tb"), []
    page.on("console", lambda line: "Content Security" in line.text and blocked.append(line.text))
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
    with page.expect_download():
        page.get_by_label("Download plot as a PNG").dispatch_event("click")
    page.get_by_role("button", name="Log out").click()
    enter(page, "Access key", key)
    wait_for_totals(page, {"a": 1})
    run("key", "revoke", "wall")
    expect(page.get_by_role("dialog")).to_be_visible(timeout=30_000)
    assert blocked == []
