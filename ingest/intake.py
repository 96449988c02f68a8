"""The one way in for events: parse, validate, wait for the commit, answer."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b

import msgspec

from timebuckets.core import clock
from timebuckets.core.backend import ImportProgress
from timebuckets.core.errors import InvalidInputError, bad_parameter
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.core.parameters import Parameters
from timebuckets.ingest.batcher import Batcher, repeat_answer, shutting_down, too_many_series
from timebuckets.ingest.bodies import Encoding, check_size, read_blocks, unpack
from timebuckets.ingest.buffer import Buffer, Reservation
from timebuckets.ingest.formats.json import lone_event
from timebuckets.ingest.formats.wire import WireFormat
from timebuckets.ingest.mapping import Mapping, RecordLimits, parse_mapping
from timebuckets.ingest.validation import Validator
from timebuckets.sql.store import EventStore, Receipt

LONGEST_KEY = 255
# A body this small is parsed in less time than a trip to another thread takes.
_INLINE_BYTES = 4096
# Larger bodies have a thread of their own, so that ordinary ones never queue behind them. More
# threads would only pass the interpreter back and forth.
_ORDINARY_BYTES = 512 * 1024
# What a waiting request costs besides its events, so that their number has a bound too.
_BYTES_PER_REQUEST = 2048

_Parsed = tuple[Batch, str, Receipt | None]  # with the answer to give after the commit


@dataclass(frozen=True, slots=True)
class IntakeOptions:
    max_request_bytes: int = 32 * 2**20
    max_buffer_bytes: int = 256 * 2**20
    max_series: int = 100_000
    idempotency_seconds: float = 24 * 3600
    records: RecordLimits = field(default_factory=RecordLimits)


@dataclass(slots=True)
class Delivery:
    body: bytes
    parameters: tuple[tuple[str, str], ...] = ()
    encoding: Encoding = field(default_factory=Encoding)
    key: bytes | None = None
    wire: WireFormat | None = None  # None: our own JSON or CSV


@lru_cache(maxsize=256)
def _mapping(parameters: tuple[tuple[str, str], ...], limits: RecordLimits) -> Mapping:
    return parse_mapping(Parameters(parameters), is_file=False, limits=limits)


def _digest(purpose: bytes, *parts: bytes) -> bytes:
    digest = blake2b(digest_size=16, person=purpose)
    for part in parts:
        digest.update(part)
    return digest.digest()


def _chunk_key(import_id: str, start: int) -> bytes:
    return _digest(b"import", f"{import_id}:{start}".encode())


def _fingerprint(delivery: Delivery) -> bytes:
    reading = ascii(sorted(delivery.parameters)) + (ascii(delivery.wire) if delivery.wire else "")
    return _digest(b"request", reading.encode(), delivery.body)


class Intake:
    def __init__(self, store: EventStore, options: IntakeOptions) -> None:
        self.options = options
        self._store = store
        self.buffer = Buffer(options.max_buffer_bytes)
        self.batcher = Batcher(store, options.max_series, lambda: self._parsing > 2)
        self._parsers = [ThreadPoolExecutor(1, name) for name in ("parse", "parse-large")]
        self._tasks: set[asyncio.Task[str]] = set()
        self._parsing = 0
        self._is_closing = False
        self.on_skipped: Callable[[int], None] = lambda events: None
        self.on_not_kept: Callable[[str, int], None] = lambda wire_format, fields: None

    def reserve(self) -> Reservation:
        return Reservation(self.buffer)

    async def accept(self, delivery: Delivery, reservation: Reservation) -> str:
        """The JSON answer, after the commit. Releases the reservation when that is over.

        Once a body is here it is stored even if its sender leaves, as beacons do.
        """
        try:
            outcome = self._begin(delivery, reservation)
        except BaseException:
            reservation.release()
            raise
        return await outcome

    def _begin(self, delivery: Delivery, reservation: Reservation) -> asyncio.Future[str]:
        if self._is_closing:
            raise shutting_down()
        if delivery.key is not None and not 0 < len(delivery.key) <= LONGEST_KEY:
            raise bad_parameter("Idempotency-Key", f"must be 1 to {LONGEST_KEY} bytes long")
        check_size(len(delivery.body), self.options.max_request_bytes)
        if delivery.key is None and self._is_quick(delivery):
            return self.batcher.submit(*self._parse(delivery, reservation), reservation.release)

        def finish(done: asyncio.Task[str]) -> None:
            reservation.release()
            self._tasks.discard(done)
            if not done.cancelled():
                done.exception()  # marks it as seen, for when nobody waits any more

        task = asyncio.create_task(self._parse_and_commit(delivery, reservation))
        self._tasks.add(task)
        task.add_done_callback(finish)
        return asyncio.shield(task)

    @staticmethod
    def _is_quick(delivery: Delivery) -> bool:
        return len(delivery.body) <= _INLINE_BYTES and not (
            delivery.encoding.codec or delivery.wire
        )

    async def _parse_and_commit(self, delivery: Delivery, reservation: Reservation) -> str:
        try:
            if self._is_quick(delivery):
                parsed = self._parse(delivery, reservation)
            else:
                parsed = await self._parse_in_thread(delivery, reservation)
        except InvalidInputError:
            # A 400 says that nothing is stored under this key, so make sure of that.
            if delivery.key is not None:
                for first in (await self._store.receipts([_digest(b"key", delivery.key)])).values():
                    return repeat_answer(first, await asyncio.to_thread(_fingerprint, delivery))
            raise
        return await self.batcher.submit(*parsed)

    async def _parse_in_thread(self, delivery: Delivery, reservation: Reservation) -> _Parsed:
        self._parsing += 1
        try:
            if codec := delivery.encoding.codec:
                limit = self.options.max_request_bytes
                delivery.body = await asyncio.wrap_future(
                    self._parser_for(delivery).submit(
                        unpack, delivery.body, codec, limit, reservation
                    )
                )
            parser = self._parser_for(delivery)
            return await asyncio.wrap_future(parser.submit(self._parse, delivery, reservation))
        finally:
            self._parsing -= 1

    def _parser_for(self, delivery: Delivery) -> ThreadPoolExecutor:
        return self._parsers[len(delivery.body) > _ORDINARY_BYTES]

    def _parse(self, delivery: Delivery, reservation: Reservation) -> _Parsed:
        arrival = clock.now()
        mapping = _mapping(delivery.parameters, self.options.records)
        is_plain = self._is_quick(delivery) and not (
            delivery.parameters or delivery.encoding.is_csv
        )
        if is_plain and (batch := lone_event(delivery.body, mapping, arrival)) is not None:
            reservation.grow_to(batch.size + _BYTES_PER_REQUEST)
            answer = '{"accepted":1}'
        else:
            batch, answer = self._validate(delivery, mapping, arrival, reservation)
        if delivery.key is None:
            return batch, answer, None
        expires = arrival + round(self.options.idempotency_seconds * clock.SECOND)
        key = _digest(b"key", delivery.key)
        return batch, answer, Receipt(key, _fingerprint(delivery), answer, expires)

    def _validate(
        self, delivery: Delivery, mapping: Mapping, arrival: int, reservation: Reservation
    ) -> tuple[Batch, str]:
        batch, validator = Batch(), Validator(mapping, arrival)
        if delivery.wire:
            blocks = delivery.wire.read(delivery.body, mapping, arrival)
        else:
            blocks = read_blocks(delivery.body, delivery.encoding, mapping)
        for block in blocks:
            batch.extend(validator.check(block))
            reservation.grow_to(batch.size + _BYTES_PER_REQUEST)
            if len(batch.series) > max(self.options.max_series, 100_000):
                raise too_many_series(self.options.max_series)
        answer: dict[str, object] = {"accepted": validator.records - validator.rejected}
        if mapping.skips_errors:
            self.on_skipped(validator.rejected)
            answer |= {"rejected": validator.rejected, "errors": validator.problems}
        return batch, msgspec.json.encode(answer).decode()

    async def read_chunk(self, body: bytes, reservation: Reservation) -> Batch:
        """The events of an import chunk that has come over HTTP."""
        delivery = Delivery(body, (("time_unit", "us"),))
        return (await self._parse_in_thread(delivery, reservation))[0]

    async def known_series(self) -> set[SeriesKey]:
        return await self._store.series_keys()

    async def begin_import(self, import_id: str, series: Collection[SeriesKey]) -> ImportProgress:
        await self.batcher.check_room(series)
        records = stored = 0
        while found := await self._store.receipts([_chunk_key(import_id, records)]):
            chunk = msgspec.json.decode(found.popitem()[1].answer, type=ImportProgress)
            records, stored = records + chunk.records, stored + chunk.stored
        return ImportProgress(records, stored)

    async def import_chunk(
        self, import_id: str, start: int, records: int, events: Batch
    ) -> ImportProgress:
        if self._is_closing:
            raise shutting_down()
        answer = msgspec.json.encode(ImportProgress(records, len(events))).decode()
        key = _chunk_key(import_id, start)
        outcome = self.batcher.submit(events, answer, Receipt(key, key, answer, None))
        return msgspec.json.decode(await outcome, type=ImportProgress)

    async def close(self) -> None:
        """Commit all that has been taken in, and take no more."""
        self._is_closing = True
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.batcher.drain()
        for parser in self._parsers:
            parser.shutdown(wait=False)
