"""Saving and running reports and alerts: what the two have in common, and what each adds."""

import asyncio
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from timebuckets.analytics.queries import Queries
from timebuckets.core import clock
from timebuckets.core.errors import (
    ConflictError,
    bad_parameter,
)
from timebuckets.core.grid import Calendar
from timebuckets.core.resources import Reply
from timebuckets.core.spans import parse_bound
from timebuckets.reports import conditions, content, validation, work
from timebuckets.reports.destinations import DeliveryOptions
from timebuckets.reports.documents import ALERT_STATES, Alert, Delivered, Report, state_id
from timebuckets.reports.rendering import as_page
from timebuckets.sql.control.collection import Collection
from timebuckets.sql.control.database import Database
from timebuckets.sql.control.jobs import Job
from timebuckets.sql.control.maps import DocumentMap
from timebuckets.sql.control.transaction import Transaction

N = TypeVar("N", bound=Delivered)


class _Delivered(Collection[N]):
    def __init__(
        self,
        documents: DocumentMap[N],
        database: Database,
        queries: Queries,
        options: DeliveryOptions,
    ) -> None:
        super().__init__(documents, database)
        self._queries = queries
        self._options = options

    def _parse(self, body: bytes) -> N:
        document = super()._parse(body)
        document.destinations = list(dict.fromkeys(document.destinations))
        return document


def _moment(at: str, zone: str) -> int:
    moment = parse_bound("at", at, Calendar(clock.find_zone(zone, "tz")), clock.now())
    if isinstance(moment, str):
        raise bad_parameter("at", "must be a time, such as 2024-05-20T08:00 or now-1d")
    return moment


class Reports(_Delivered[Report]):
    def _check(self, document: Report) -> None:
        validation.check_report(document, self._options, self._queries)

    async def _prepare(
        self, transaction: Transaction, new: Report | None, old: Report | None
    ) -> None:
        if new:
            is_unchanged = old and (old.cron, old.tz) == (new.cron, new.tz)
            new.scheduled_since = old.scheduled_since if old and is_unchanged else datetime.now(UTC)

    async def run(self, id: str) -> Job:
        report, now = await self.get(id), datetime.now(UTC)
        run = work.Run(report.id, now, f"{work.run_name(id, now)}-{secrets.token_hex(3)}")
        return await self._database.queue.enqueue("report", run, key=run.name, **work.PERSISTENT)

    async def preview(self, id: str, at: str) -> Reply:
        report = await self.get(id)
        time = clock.to_datetime(_moment(at, report.tz)).replace(tzinfo=UTC)
        message = await content.compose(self._queries, report, time, "preview")
        return Reply(200, await asyncio.to_thread(as_page, message), "text/html; charset=utf-8")


class Alerts(_Delivered[Alert]):
    def _check(self, document: Alert) -> None:
        validation.check_alert(document, self._options)

    async def _prepare(
        self, transaction: Transaction, new: Alert | None, old: Alert | None
    ) -> None:
        """Another query has other series, and the old ones could never clear."""
        state = old and await transaction.load(ALERT_STATES, state_id(old.id))
        if old and state and not (new and new.query == old.query):
            await transaction.delete(ALERT_STATES, state)

    async def _follow_creation(self, transaction: Transaction, document: Alert) -> None:
        await work.watch(transaction, document.id)

    async def run(self, id: str) -> Job:
        async with self._database.transaction() as transaction:
            job = await work.watch(transaction, (await self._load(transaction, id)).id)
            await transaction.commit()
        with suppress(ConflictError):  # it is running this moment
            return await self._database.queue.retry(job.id)
        return job

    async def preview(self, id: str, at: str) -> Reply:
        alert = await self.get(id)
        now = _moment(at, str(alert.query.get("tz", "UTC")))
        verdict = await conditions.judge(self._queries, alert, [], now)
        answer = {"condition": conditions.describe(alert), "firing": verdict.firing}
        return Reply(200, msgspec.json.encode(answer))
