"""Saving and running reports and alerts: what the two have in common, and what each adds."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from timebuckets.analytics.queries import Queries
from timebuckets.core import clock
from timebuckets.core.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    bad_parameter,
    quote,
)
from timebuckets.core.grid import Calendar
from timebuckets.core.resources import Reply, parse_body
from timebuckets.core.spans import parse_bound
from timebuckets.reports import conditions, content, validation, work
from timebuckets.reports.destinations import DeliveryOptions
from timebuckets.reports.documents import ALERT_STATES, Alert, Report, state_id
from timebuckets.reports.rendering import as_page
from timebuckets.sql.control.database import Database
from timebuckets.sql.control.jobs import Job
from timebuckets.sql.control.maps import DocumentMap
from timebuckets.sql.control.transaction import Transaction

N = TypeVar("N", Report, Alert)

MOST_OF_A_KIND = 1000


class Collection(ABC, Generic[N]):
    def __init__(
        self,
        documents: DocumentMap[N],
        database: Database,
        queries: Queries,
        options: DeliveryOptions,
    ) -> None:
        self._map: DocumentMap[N] = documents
        self._database = database
        self._queries = queries
        self._options = options

    @abstractmethod
    def _check(self, document: N) -> None: ...

    @abstractmethod
    async def _prepare(self, transaction: Transaction, new: N | None, old: N | None) -> None:
        """Does what goes with a change, before it is written."""

    @abstractmethod
    async def run(self, id: str) -> Job: ...

    @abstractmethod
    async def preview(self, id: str, at: str) -> Reply: ...

    def _parse(self, body: bytes) -> N:
        document = parse_body(body, self._map.type, self._map.table.lower())
        document.name = document.name.strip()
        document.destinations = list(dict.fromkeys(document.destinations))
        self._check(document)
        return document

    async def _load(self, transaction: Transaction, id: str) -> N:
        document = await transaction.load(self._map, id)
        if document is None:
            kind = self._map.table.lower()
            raise NotFoundError(f"there is no {kind} {quote(id)}; list the {kind}s for their ids")
        return document

    async def get(self, id: str) -> N:
        async with self._database.transaction() as transaction:
            return await self._load(transaction, id)

    async def page(self, skip: int, take: int) -> list[N]:
        async with self._database.transaction() as transaction:
            return await transaction.query(self._map).order_by("name").to_list(skip=skip, take=take)

    async def create(self, body: bytes, actor: str) -> N:
        document = replace(await asyncio.to_thread(self._parse, body), id="")
        async with self._database.transaction(actor=actor) as transaction:
            if await transaction.query(self._map).count() >= MOST_OF_A_KIND:
                message = f"there may be {MOST_OF_A_KIND:,} of these; delete one first"
                raise InvalidInputError(message, code="invalid_document")
            await self._prepare(transaction, document, None)
            document = await transaction.insert(self._map, document)
            if isinstance(document, Alert):
                await work.watch(transaction, document.id)
            await transaction.commit()
        return document

    async def update(self, id: str, body: bytes, actor: str) -> N:
        document = await asyncio.to_thread(self._parse, body)
        if document.version < 1 or document.version >= 2**63:
            raise bad_parameter("version", "is missing; send the one that you last read")
        if document.id not in ("", id):
            raise bad_parameter("id", "differs from the one in the URL; leave it out")
        document.id = id
        async with self._database.transaction(actor=actor) as transaction:
            await self._prepare(transaction, document, await self._load(transaction, id))
            document = await transaction.update(self._map, document)
            await transaction.commit()
        return document

    async def delete(self, id: str, actor: str) -> None:
        async with self._database.transaction(actor=actor) as transaction:
            document = await self._load(transaction, id)
            await self._prepare(transaction, None, document)
            await transaction.delete(self._map, document)
            await transaction.commit()


def _moment(at: str, zone: str) -> int:
    moment = parse_bound("at", at, Calendar(clock.find_zone(zone, "tz")), clock.now())
    if isinstance(moment, str):
        raise bad_parameter("at", "must be a time, such as 2024-05-20T08:00 or now-1d")
    return moment


class Reports(Collection[Report]):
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


class Alerts(Collection[Alert]):
    def _check(self, document: Alert) -> None:
        validation.check_alert(document, self._options)

    async def _prepare(
        self, transaction: Transaction, new: Alert | None, old: Alert | None
    ) -> None:
        """Another query has other series, and the old ones could never clear."""
        state = old and await transaction.load(ALERT_STATES, state_id(old.id))
        if old and state and not (new and new.query == old.query):
            await transaction.delete(ALERT_STATES, state)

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
