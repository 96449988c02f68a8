"""Storing batches. Each commit leaves a mark, so one whose outcome is unknown is safe to repeat."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial

from timebuckets.core import clock
from timebuckets.core.errors import TimebucketsError
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.sql.control.link import DuplicateError
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.encoding import as_array_literals, as_json, as_json_objects
from timebuckets.sql.odbc.faults import InDoubtError
from timebuckets.sql.odbc.pool import Pool
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.store import IdempotencyRecord, KeyTakenError, commit_unknown

_COMMIT_SECONDS = 60
_LOOKUP_SECONDS = 30
_SETTLING_SECONDS = 10
_SETTLING_PAUSE_SECONDS = 0.2
_MARK_LIFETIME = clock.HOUR
_MOST_REMEMBERED_SERIES = 200_000


def _encode(dialect: Dialect, batch: Batch) -> tuple[list[str], set[SeriesKey]]:
    if not batch:
        return [], set()
    events = batch.to_table().combine_chunks()
    encode = as_json_objects if dialect.is_sql_server else as_array_literals
    return encode(events), Batch.from_table(events).series


def encode_idempotency_records(records: Iterable[IdempotencyRecord]) -> str:
    # In order of key, so that two processes with the same keys wait rather than deadlock.
    return as_json(
        [
            {"k": record.key.hex(), "f": record.fingerprint.hex(), "a": record.answer}
            | {"x": None if record.expires is None else clock.to_datetime(record.expires)}
            for record in sorted(records, key=lambda record: record.key)
        ]
    )


async def _with_keys(
    session: Session, template: str, keys: Iterable[bytes]
) -> list[IdempotencyRecord]:
    rows = await session.run(
        template,
        as_json([key.hex() for key in keys]),
        keys=session.dialect.sql("listed_keys"),
        now=session.dialect.time(clock.now()),
    )
    return [
        IdempotencyRecord(
            bytes(key), bytes(fingerprint), answer, expires and clock.to_micros(expires)
        )
        for key, fingerprint, answer, expires in rows
    ]


class Writer:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._listed_series: set[SeriesKey] = set()

    async def idempotency_records(self, keys: Collection[bytes]) -> dict[bytes, IdempotencyRecord]:
        find = partial(_with_keys, template="find_idempotency_records", keys=keys)
        found = await self._pool.transact("lookup", "begin_read", find, _LOOKUP_SECONDS)
        return {record.key: record for record in found}

    async def series_keys(self) -> set[SeriesKey]:
        rows = await self._pool.transact(
            "lookup", "begin_read", lambda session: session.run("series_keys"), _LOOKUP_SECONDS
        )
        self._listed_series = await asyncio.to_thread(
            lambda: {(host, event) for host, event in rows}
        )
        return set(self._listed_series)

    async def append(self, batch: Batch, records: Sequence[IdempotencyRecord]) -> None:
        mark = IdempotencyRecord(os.urandom(16), bytes(16), "", clock.now() + _MARK_LIFETIME)
        # The events are encoded while the transaction begins, so that the server waits less.
        dialect = await self._pool.dialect()
        encoding = asyncio.get_running_loop().run_in_executor(None, _encode, dialect, batch)

        async def insert(session: Session) -> None:
            if records:
                await _with_keys(session, "free_keys", [record.key for record in records])
            # First, so that a repeat waits here for a first attempt that is still committing.
            try:
                await session.run(
                    "insert_idempotency_records", encode_idempotency_records([mark, *records])
                )
            except DuplicateError:
                raise KeyTakenError from None
            events, series = await encoding
            if new_series := sorted(series - self._listed_series):
                listed = [{"h": host, "e": event} for host, event in new_series]
                await session.run("insert_series", as_json(listed))
            if events:
                await session.run("insert_events", *events)

        attempt = partial(self._pool.transact, "write", "begin_write", insert, _COMMIT_SECONDS)
        try:
            await attempt()
        except InDoubtError:
            await self._settle(attempt, mark)
        finally:
            encoding.cancel()  # if the transaction failed before it was needed
        _, series = encoding.result()
        if len(self._listed_series) > _MOST_REMEMBERED_SERIES:
            self._listed_series.clear()
        self._listed_series |= series

    async def _settle(
        self, attempt: Callable[[], Awaitable[None]], mark: IdempotencyRecord
    ) -> None:
        """Repeat the commit until it goes through, or its mark shows that the first one did."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _SETTLING_SECONDS
        while loop.time() < deadline:
            try:
                try:
                    await attempt()
                except KeyTakenError:
                    if not await self.idempotency_records([mark.key]):
                        raise
                return
            except TimebucketsError:
                await asyncio.sleep(_SETTLING_PAUSE_SECONDS)
        raise commit_unknown()
