"""The jobs of reports and alerts. Each destination has its own, so none holds up another."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from timebuckets.analytics.queries import Queries
from timebuckets.core import clock
from timebuckets.core.errors import InvalidInputError
from timebuckets.reports import conditions, content, folder, mail, webhook
from timebuckets.reports.channels import Channels
from timebuckets.reports.destinations import DeliveryOptions
from timebuckets.reports.documents import (
    ALERT_STATES,
    ALERTS,
    REPORTS,
    Alert,
    AlertState,
    Reading,
    state_id,
)
from timebuckets.reports.message import Message, Section, number, series_name
from timebuckets.sql.control.database import Database
from timebuckets.sql.control.jobs import GiveUp, Job, Retire
from timebuckets.sql.control.transaction import Transaction
from timebuckets.sql.control.worker import Handler

ACTOR = "timebuckets"
ALERT_SECONDS = 15
JOBS_KEPT = timedelta(days=35)
# From 10 seconds up to 15 minutes apart, this many attempts take about three days.
PERSISTENT: dict[str, Any] = {"max_attempts": 300, "backoff": 10}

_LONGEST_IN_KEY = 100
_LATE = timedelta(seconds=5)
_DELIVERERS = {"mailto": mail.deliver, "webhook": webhook.deliver, "folder": folder.deliver}


class Run(msgspec.Struct):
    report: str
    time: datetime
    name: str  # the same in every process, for one scheduled run
    destination: str = ""


class _Notice(msgspec.Struct):
    id: str
    time: datetime
    alert: str
    name: str
    condition: str
    state: str
    count: int
    series: list[Reading]
    destination: str


def run_name(report_id: str, time: datetime) -> str:
    return f"{report_id}-{time.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def _delivery_key(name: str, destination: str) -> str:
    is_short = len(destination) <= _LONGEST_IN_KEY and destination == destination.rstrip()
    return f"{name} {destination if is_short else hashlib.sha256(destination.encode()).hexdigest()}"


async def watch(transaction: Transaction, alert_id: str) -> Job:
    """The alert's reusable row, which is added if it is missing."""
    return await transaction.enqueue(
        "alert", alert_id, key=alert_id, every=ALERT_SECONDS, max_attempts=1
    )


class Work:
    def __init__(self, database: Database, queries: Queries, options: DeliveryOptions) -> None:
        self._database = database
        self._queries = queries
        self._options = options
        self._report_channels, self._alert_channels = Channels(), Channels()
        self._passed_over: set[str] = set()
        # Each of these has a worker of its own, so that nothing slow keeps an alert waiting.
        self.planning: dict[str, Handler] = {
            "report": self._start_report,
            "alert": self._evaluate_job,
            "prune": self._prune,
        }
        self.report_delivery: dict[str, Handler] = {"report-delivery": self._deliver_report}
        self.alert_delivery: dict[str, Handler] = {"alert-delivery": self._deliver_notice}

    async def _start_report(self, job: Job) -> None:
        run = msgspec.convert(job.payload, Run)
        async with self._database.transaction(actor=ACTOR) as transaction:
            report = await transaction.load(REPORTS, run.report)
            for destination in report.destinations if report else []:
                payload = msgspec.structs.replace(run, destination=destination)
                key = _delivery_key(run.name, destination)
                await transaction.enqueue("report-delivery", payload, key=key, **PERSISTENT)
            await transaction.commit()

    async def _deliver_report(self, job: Job) -> None:
        run = msgspec.convert(job.payload, Run)
        async with self._database.transaction() as transaction:
            report = await transaction.load(REPORTS, run.report)
        if report is None or run.destination not in report.destinations:
            return  # it is no longer wanted there
        kind, target = self._options.split(run.destination)
        async with self._report_channels.turn(kind, target):
            try:
                message = await content.compose(self._queries, report, run.time, run.name)
            except InvalidInputError as error:
                raise GiveUp(f"{report.id}: {error}") from None
            await _DELIVERERS[kind](message, target, self._options)

    async def _prune(self, _: Job) -> None:
        await self._database.queue.prune(JOBS_KEPT.total_seconds())

    async def _evaluate_job(self, job: Job) -> None:
        # A late turn follows an outage. Senders get one more to catch up, or all would seem silent.
        is_late = job.started and job.due and job.started - job.due > _LATE
        if is_late and job.key not in self._passed_over:
            self._passed_over.add(job.key)
            return
        self._passed_over.discard(job.key)
        await self.evaluate(job.payload, clock.now())

    async def evaluate(self, alert_id: str, now: int) -> None:
        """The new state commits together with its messages, so each is sent for one change."""
        async with self._database.transaction() as transaction:
            alert = await transaction.load(ALERTS, alert_id)
            state = await transaction.load(ALERT_STATES, state_id(alert_id))
        if alert is None:
            raise Retire
        verdict = await conditions.judge(self._queries, alert, state.firing if state else [], now)
        if not (verdict.fired or verdict.cleared):
            return
        changed = AlertState(id=state_id(alert_id), alerts=[alert_id], firing=verdict.firing)
        async with self._database.transaction(actor=ACTOR) as transaction:
            if await transaction.load(ALERTS, alert_id) != alert:
                return  # edited meanwhile; its next turn judges the new one
            if state:
                changed.version = state.version
                await transaction.update(ALERT_STATES, changed)
            else:
                await transaction.insert(ALERT_STATES, changed)
            for name, series in (("firing", verdict.fired), ("cleared", verdict.cleared)):
                if series:
                    await _announce(transaction, alert, name, series, now)
            await transaction.commit()

    async def _deliver_notice(self, job: Job) -> None:
        notice = msgspec.convert(job.payload, _Notice)
        names = [series_name(reading.labels) for reading in notice.series]
        who = ", ".join(names[:3]) + (f" and {notice.count - 3} more" if notice.count > 3 else "")
        table = [["Series", "Last value"]]
        table += [
            [name, number(each.value)] for name, each in zip(names, notice.series, strict=True)
        ]
        caption = (
            f"The condition is {notice.condition}. Seen at {notice.time:%Y-%m-%d %H:%M:%S} UTC."
        )
        title = (
            "These meet the condition" if notice.state == "firing" else "These are back to normal"
        )
        data = {"id": notice.alert, "name": notice.name, "state": notice.state, "time": notice.time}
        data |= {"condition": notice.condition, "count": notice.count, "series": notice.series}
        subject = f"[{notice.state.upper()}] {notice.name}: {who}"
        message = Message(
            notice.id, notice.time, subject, [Section(title, caption, table)], {"alert": data}
        )
        kind, target = self._options.split(notice.destination)
        async with self._alert_channels.turn(kind, target):
            await _DELIVERERS[kind](message, target, self._options)


async def _announce(
    transaction: Transaction, alert: Alert, state: str, series: Sequence[Reading], now: int
) -> None:
    time = clock.to_datetime(now).replace(tzinfo=UTC)
    name = f"{run_name(alert.id, time)}-{time.microsecond:06}-{state}"
    for destination in alert.destinations:
        notice = _Notice(
            name, time, alert.id, alert.name, conditions.describe(alert), state, len(series),
            list(series[: content.MOST_ROWS]), destination,
        )  # fmt: skip
        key = _delivery_key(name, destination)
        await transaction.enqueue("alert-delivery", notice, key=key, **PERSISTENT)
