"""Reports, from the events to a real mail server, webhook and folder."""

import asyncio
import base64
import hmac
import json
import re
import socket
import ssl
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from playwright.sync_api import expect

from support.backend import hits, pairs, send
from support.forking import advance_timers
from support.processes import run, wait_until
from support.receivers import Mailbox
from support.removal import expire
from timebuckets.reports import background
from timebuckets.reports.scheduled.documents import Run

MONDAY = datetime(2024, 4, 1, 6, tzinfo=UTC)  # 08:00 in Berlin, after a week with a clock change
WEEK = {"from": "now-1w/w", "to": "now/w", "every": "1d"}
REPORT = {"name": "Load", "cron": "0 8 * * 1", "tz": "Europe/Berlin", "queries": [WEEK]}
EVENTS = [
    *hits("2024-03-17T22:59Z", "2024-03-17T23:00Z", "2024-03-24T22:59Z"),  # two in the week before
    *hits(
        "2024-03-24T23:00Z", *["2024-03-27T10:00Z"] * 3, "2024-03-31T21:59Z", "2024-03-31T22:00Z"
    ),
    *hits("2024-03-26T10:00Z", host="fresh"),
    *hits("2024-03-20T10:00Z", host="gone"),
]
ROWS = [
    ["a", "5", "3", "2024-03-27 00:00", "2", "+150.0%"],
    ["fresh", "1", "1", "2024-03-26 00:00", "0", "new"],
    ["gone", "0", "", "", "1", "-100.0%"],
]


def rows_of(html):
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in html.split("<tr>")[2:]]


async def deliver(office, *destinations, events=EVENTS, **changes):
    await send(office.backend, events)
    report = await office.create("reports", **REPORT | changes, destinations=destinations)
    await office.backend.database.queue.enqueue(
        "report", Run(report["id"], MONDAY, report["name"], "run-1")
    )
    await office.drain()
    return await office.backend.database.queue.jobs(kind="report-delivery")


async def test_a_report_tells_of_a_mistyped_name(open_office, without_kaleido):
    office = await open_office()
    await deliver(office, "webhook:chat", queries=[WEEK | {"where": "host!=fersh"}])
    hook = json.loads(office.hooks[0][1])
    assert "has the host 'fersh' (did you mean 'fresh'?)" in hook["text"]
    assert [note["code"] for note in hook["report"]["queries"][0]["notes"]] == ["unknown_name"]


async def test_every_destination_gets_the_querys_numbers(
    open_office, on_every_store, mailbox, without_kaleido
):
    office = await open_office(db=on_every_store)
    jobs = await deliver(office, "mailto:ops@example.com", "webhook:chat", "folder:archive")
    assert [job.state for job in jobs] == ["done"] * 3
    span = {"from": "2024-03-25", "to": "2024-04-01", "tz": "Europe/Berlin", "format": "csv"}
    csv = await office.backend.query(pairs(WEEK | span))

    [mail] = mailbox.mails
    assert (mail["Subject"], mailbox.recipients) == ("Load, 2024-04-01 08:00", ["ops@example.com"])
    assert rows_of(mail.get_body(("html",)).get_content()) == ROWS
    assert re.search(
        r"a +5 +3 +2024-03-27 00:00 +2 +\+150.0%", mail.get_body(("plain",)).get_content()
    )
    attached = {
        part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()
    }
    assert attached == {"report.html": Path("archive/run-1.html").read_bytes(), "query-1.csv": csv}
    assert Path("archive/run-1-1.csv").read_bytes() == csv

    [(headers, body)] = office.hooks
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.new(b"shared secret", signed, "sha256").digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    hook = json.loads(body)
    assert "+150.0%" in hook["text"]
    assert hook["report"]["queries"][0]["series"][0] == {
        "labels": {"host": "a"},
        "total": 5,
        "peak": 3,
        "peak_at": "2024-03-27T00:00:00+01:00",
        "before": 2,
    }


async def test_months_other_stats_folds_and_empty_spans(office):
    events = [
        hits(f"2024-{day}T12:00Z", value=value)[0]
        for day, value in {"01-31": 99, "02-01": 2, "03-01": 1, "03-02": 1, "03-03": 7}.items()
    ]
    month = {"from": "now-1mo/mo", "to": "now/mo", "stat": "mean"}
    queries = [
        month | {"every": "weekday-hour", "fill": "none"},
        {"from": "first", "host": "nobody"},
    ]
    await deliver(office, "folder:archive", events=events, queries=queries)
    page = Path("archive/run-1.html").read_text().partition("<script>")[0]
    assert rows_of(page) == [["a", "3", "7", "Sunday 13:00", "2", "+50.0%"]]
    assert "No events match" in page


async def test_a_mail_server_that_is_down_delays_a_report_and_loses_none(
    office, mailbox, without_kaleido
):
    mailbox.stop()
    hook, mail = await deliver(office, "mailto:ops@example.com", "webhook:chat")
    assert (hook.state, mail.state, "check the setting smtp" in mail.error) == (
        "done",
        "pending",
        True,
    )
    mailbox.start().replies.append("451 Taken, but the answer is lost")
    for _ in range(2):
        assert (await office.http.post(f"/v1/jobs/{mail.id}/retry")).status == 200
        await office.drain()
    assert (await office.backend.database.queue.get(mail.id)).state == "done"
    first, second = mailbox.mails
    assert first["Message-ID"] == second["Message-ID"]
    assert (rows_of(second.get_body(("html",)).get_content()), len(office.hooks)) == (ROWS, 1)


async def test_refusals_are_told_apart_and_show_no_url(office, without_kaleido):
    hook, mail = await deliver(office, "mailto:nobody@example.com", "webhook:gone")
    assert (mail.state, mail.error) == (
        "failed",
        "the mail server refused nobody@example.com: 550 No such user",
    )
    assert (hook.state, hook.error) == ("pending", "the webhook gone answered 404; check its URL")


@pytest.mark.filterwarnings("ignore:Requiring AUTH")  # aiosmtpd does not know that smtps is TLS
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize("is_trusted", [True, False])
async def test_tls_and_login(open_office, monkeypatch, without_kaleido, scheme, is_trusted):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    tls = {"tls_context": context, "require_starttls": True}
    box = Mailbox(
        **(tls if scheme == "smtp" else {"ssl_context": context, "auth_require_tls": False}),
        auth_required=True,
        authenticator=lambda *given: AuthResult(success=given[-1] == (b"me@x", b"p/w")),
    ).start()
    try:
        office = await open_office(
            smtp=f"{scheme}://me%40x:p%2Fw@127.0.0.1:{box.port}?starttls=yes"
        )
        [job] = await deliver(office, "mailto:ops@example.com")
    finally:
        box.stop()
    assert len(box.mails) == is_trusted
    assert is_trusted or "certificate" in job.error


@pytest.mark.parametrize("name", ["A\r\nBcc: x@example.com <b>", "=?utf-8?q?A=0D=0ABcc:_x?= <b>"])
async def test_names_stay_text(office, mailbox, without_kaleido, name):
    hosts = ["=cmd()", "</script><script>x", "```<!channel>"]
    events = [hits("2024-03-27T10:00Z", host=host)[0] for host in hosts]
    queries = [WEEK | {"title": "<i>\n"}]
    await deliver(
        office, "mailto:ops@example.com", "webhook:chat", events=events, name=name, queries=queries
    )
    [mail] = mailbox.mails
    assert (mail["Bcc"], mailbox.recipients) == (None, ["ops@example.com"])
    assert "Bcc:" in mail["Subject"]
    assert not re.search("[\r\n]", mail["Subject"])
    page, csv = (part.get_content() for part in mail.iter_attachments())
    for html in (mail.get_body(("html",)).get_content(), page.partition("<script>")[0]):
        assert not re.search("<b>|<i>|<script>", html)
        assert "&lt;/script&gt;&lt;script&gt;x" in html
    assert ",'=cmd()," in csv
    text = json.loads(office.hooks[0][1])["text"]
    assert ("<" in text, text.count("```")) == (False, 2)


async def test_with_kaleido_graphs_are_inline_pictures(office, mailbox, browser_path):
    await deliver(office, "mailto:ops@example.com")
    [mail] = mailbox.mails
    [picture] = [part for part in mail.walk() if part.get_content_type() == "image/png"]
    assert picture.get_content().startswith(b"\x89PNG")
    assert f'src="cid:{picture["Content-ID"][1:-1]}"' in mail.get_body(("html",)).get_content()
    assert [part.get_filename() for part in mail.iter_attachments()] == ["query-1.csv"]
    reply = await office.http.get("/v1/buckets?from=first&to=last&format=png")
    assert (reply.content_type, (await reply.read())[:4]) == ("image/png", b"\x89PNG")


async def test_png_without_kaleido_says_what_to_install(office, without_kaleido):
    problem = await (await office.http.get("/v1/buckets?format=png")).json()
    assert (problem["code"], "[png]" in problem["detail"]) == ("png_unavailable", True)


def test_a_preview_draws_its_graphs_offline(page, start_service, monkeypatch):
    monkeypatch.setenv("TIMEBUCKETS_FOLDERS", '{"archive": "archive"}')
    service = start_service()
    service.post(EVENTS)
    assert (
        service.request(
            "/v1/reports", json.dumps(REPORT | {"destinations": ["folder:archive"]}).encode()
        )[0]
        == 201
    )
    assert (
        run("report", "preview", "Load", "--at", "2024-04-01T08:00", "-o", "p.html").returncode == 0
    )
    page.context.set_offline(True)
    page.goto(Path("p.html").resolve().as_uri())
    expect(page.locator(".legendtext")).to_have_text(["a", "fresh", "gone"])
    expect(page.locator("tr").nth(1).locator("td")).to_have_text(ROWS[0])
    assert not Path("archive").exists()


def test_two_services_with_one_schedule_send_one_mail(
    start_service, new_server_database, mailbox, monkeypatch
):
    database = new_server_database("postgresql")
    monkeypatch.setenv("TIMEBUCKETS_SMTP", mailbox.url)
    soon = datetime.now(UTC) + timedelta(seconds=6)
    due = (soon + timedelta(minutes=10)).replace(second=0, microsecond=0)
    ahead = partial(advance_timers, due - soon)
    services = [start_service("--db", database.url, wait=False, prepare=ahead) for _ in range(2)]
    service = [each.wait() for each in services][0]  # noqa: RUF015
    report = {"name": "Once", "cron": f"{due.minute} {due.hour} * * *", "queries": [{}]}
    body = json.dumps(report | {"destinations": ["mailto:ops@example.com"]}).encode()
    assert service.request("/v1/reports", body)[0] == 201
    wait_until(lambda: mailbox.mails, 120)
    jobs = (
        "SELECT kind, in_process, attempts FROM timebuckets.Job "
        "WHERE kind LIKE 'report%' ORDER BY id"
    )
    wait_until(lambda: database.sql(jobs) == [("report", 2, 1), ("report-delivery", 2, 1)])
    assert [each.stop() for each in services] == [0, 0]
    assert [mail["Subject"] for mail in mailbox.mails] == [f"Once, {due:%Y-%m-%d %H:%M}"]


@pytest.mark.parametrize(
    ("span", "hours", "hours_before"),
    [
        ({"from": "now-1d/d"}, 31, 31),
        ({"from": "now-1w/w", "to": "now/w"}, 167, 168),
        ({"from": "now-2mo/mo", "to": "now-1mo/mo"}, 29 * 24, 31 * 24),
        ({"from": "2024-02-01", "to": "2024-03-01"}, 29 * 24, 31 * 24),
    ],
)
async def test_the_period_before(office, span, hours, hours_before):
    hourly = hits(*(MONDAY - timedelta(hours=n + 0.5) for n in range(2500)))
    await deliver(office, "webhook:chat", events=hourly, queries=[span])
    [row] = json.loads(office.hooks[0][1])["report"]["queries"][0]["series"]
    assert (row["total"], row["before"]) == (hours, hours_before)


async def test_a_span_that_is_empty_at_one_run_does_not_lose_the_report(office):
    await deliver(
        office, "webhook:chat", cron="@hourly", queries=[{"from": "now/d", "tz": "Etc/GMT+6"}, WEEK]
    )
    empty, week = json.loads(office.hooks[0][1])["report"]["queries"]
    assert (empty["series"], week["series"][0]["total"]) == ([], 5)


async def test_a_webhook_that_hangs_holds_up_nothing_else(open_office):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        office = await open_office(webhooks={"mute": f"http://127.0.0.1:{mute.getsockname()[1]}/"})
        stuck = await office.create("reports", **REPORT, destinations=["webhook:mute"])
        for _ in range(30):
            await office.http.post(f"/v1/reports/{stuck['id']}/run")
        other = await office.create(
            "reports", **REPORT | {"name": "B"}, destinations=["folder:archive"]
        )
        await office.http.post(f"/v1/reports/{other['id']}/run")
        async with background.running(office.backend.database, office.work):
            await asyncio.to_thread(wait_until, lambda: list(Path().glob("archive/*.html")), 25)


async def test_an_expired_period_before_is_left_empty(office):
    await send(office.backend, hits("2024-03-20T00:00Z", "2024-03-27T00:00Z", tags={"t": 1}))
    await expire(office.backend, datetime(2024, 3, 21, tzinfo=UTC))
    week = {"from": "2024-03-25", "to": "2024-04-01", "by": "tag.t"}
    await office.create("reports", **REPORT | {"queries": [week]}, destinations=["webhook:chat"])
    await office.http.post("/v1/reports/Reports-1/run")
    await office.drain()
    [row] = json.loads(office.hooks[0][1])["report"]["queries"][0]["series"]
    assert (row["total"], row["before"]) == (1, None)
