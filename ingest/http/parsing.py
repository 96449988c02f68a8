"""From requests' bodies to batches. Bodies that queue for the parsing thread are read together."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec

from timebuckets.core import clock
from timebuckets.core.errors import InvalidInputError, Problem
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.core.parameters import Parameters
from timebuckets.ingest.formats.json import lone_event
from timebuckets.ingest.http.bodies import read_blocks, unpack
from timebuckets.ingest.http.buffer import Reservation
from timebuckets.ingest.http.delivery import INLINE_BYTES, Delivery, digest
from timebuckets.ingest.http.options import IntakeOptions
from timebuckets.ingest.http.series_limit import too_many_series
from timebuckets.ingest.http.together import may_join_others, read_together
from timebuckets.ingest.mapping import Mapping, RecordLimits, parse_mapping
from timebuckets.ingest.validation import Validator, read_settled
from timebuckets.sql.store import IdempotencyRecord

# Larger bodies have a thread of their own, so that ordinary ones never queue behind them. More
# threads would only pass the interpreter back and forth.
_ORDINARY_BYTES = 512 * 1024
_GROUP_BYTES = 3 * 2**20
# What a waiting request costs besides its events, so that their number has a bound too.
_BYTES_PER_REQUEST = 2048
_BYTES_PER_SERIES = 256
# A bad record costs several times what a good one does, and may be two bytes long. The usual
# clients put no more records than this in a batch, so each of theirs is read to its end.
_MOST_BAD_RECORDS = 10_000
_RESEND_WINDOW = 10 * clock.MINUTE


class Accepted(msgspec.Struct):
    accepted: int
    rejected: int | msgspec.UnsetType = msgspec.UNSET
    errors: list[Problem] | msgspec.UnsetType = msgspec.UNSET
    no_room: str | msgspec.UnsetType = msgspec.UNSET


class Parsed(msgspec.Struct):  # quicker to make than a named tuple
    batch: Batch
    answer: str  # to give after the commit
    idempotency: IdempotencyRecord | None
    skipped: int  # bad records, where the sender asked to skip them


class _Waiting(NamedTuple):
    delivery: Delivery
    reservation: Reservation
    known_series: Set[SeriesKey]
    outcome: asyncio.Future[Parsed]


@lru_cache(maxsize=256)
def _mapping(parameters: tuple[tuple[str, str], ...], limits: RecordLimits) -> Mapping:
    return parse_mapping(Parameters(parameters), is_file=False, limits=limits)


def _resend_record(delivery: Delivery, answer: str, arrival: int) -> IdempotencyRecord | None:
    """Only a body whose points all have their own times can be known for a resend."""
    times = delivery.wire.timestamps if delivery.wire else None
    if not (delivery.attempt and times and times.are_all_given):
        return None
    key = digest(b"resend", delivery.fingerprint(), delivery.attempt.sender.encode())
    return IdempotencyRecord(key, key, answer, arrival + _RESEND_WINDOW)


def _bytes_held(delivery: Delivery, batch: Batch) -> int:
    """An attempt's known series are stored however many others it has, so those count too."""
    series = len(batch.series) if delivery.attempt else 0
    return batch.size + _BYTES_PER_REQUEST + series * _BYTES_PER_SERIES


def _refuse_if_mostly_bad(validator: Validator) -> None:
    if validator.rejected > max(_MOST_BAD_RECORDS, validator.records // 2):
        raise InvalidInputError(
            f"nothing was stored, since {validator.rejected:,} of the first "
            f"{validator.records:,} records are bad; correct them, and send the whole body "
            f"again. The first is {validator.problems[0]}",
            code="mostly_bad",
            errors=validator.problems,
        )


class Parser:
    def __init__(self, options: IntakeOptions) -> None:
        self._options = options
        self._plain = _mapping((), options.records)
        self._threads = [ThreadPoolExecutor(1, name) for name in ("parse", "parse-large")]
        self._waiting: deque[_Waiting] = deque()  # bounded by their reservations
        self._worker: asyncio.Task[None] | None = None

    async def parse_in_thread(
        self,
        delivery: Delivery,
        reservation: Reservation,
        known_series: Set[SeriesKey] = frozenset(),
    ) -> Parsed:
        """A batch that has only `known_series` may be spared the work of listing its own."""
        if codec := delivery.encoding.codec:
            limit, thread = self._options.max_request_bytes, self._thread_for(delivery)
            unpacking = thread.submit(unpack, delivery.body, codec, limit, reservation)
            delivery.body = await asyncio.wrap_future(unpacking)
        if len(delivery.body) > _ORDINARY_BYTES or not may_join_others(delivery):
            parsing = self._thread_for(delivery).submit(self.parse, delivery, reservation)
            return await asyncio.wrap_future(parsing)
        outcome: asyncio.Future[Parsed] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(delivery, reservation, known_series, outcome))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._parse_all())
        return await outcome

    def _thread_for(self, delivery: Delivery) -> ThreadPoolExecutor:
        return self._threads[len(delivery.body) > _ORDINARY_BYTES]

    async def _parse_all(self) -> None:
        while self._waiting:
            group, size = list[_Waiting](), 0
            while self._waiting and size < _GROUP_BYTES:
                group.append(self._waiting.popleft())
                size += len(group[-1].delivery.body)
            results = await asyncio.wrap_future(self._threads[0].submit(self._parse_group, group))
            for each, result in zip(group, results, strict=True):
                if each.outcome.cancelled():
                    continue
                if isinstance(result, Exception):
                    each.outcome.set_exception(result)
                else:
                    each.outcome.set_result(result)

    def _parse_group(self, group: Sequence[_Waiting]) -> list[Parsed | Exception]:
        results: list[Parsed | Exception] = []
        arrival = clock.now()
        ready = self._read_together(group, arrival)
        for position, (delivery, reservation, _, _) in enumerate(group):
            try:
                results.append(self._parse(delivery, reservation, arrival, ready.get(position)))
            except Exception as error:
                results.append(error)
        return results

    def _read_together(self, group: Sequence[_Waiting], arrival: int) -> dict[int, Batch]:
        alike = defaultdict[tuple[tuple[str, str], ...], dict[int, Delivery]](dict)
        for position, each in enumerate(group if len(group) > 1 else ()):
            alike[each.delivery.parameters][position] = each.delivery
        ready: dict[int, Batch] = {}
        for parameters, deliveries in alike.items():
            with suppress(Exception):  # the body that has the fault raises it again, alone
                mapping = _mapping(parameters, self._options.records)
                ready |= read_together(deliveries, mapping, group[-1].known_series, arrival)
        return ready

    def parse(self, delivery: Delivery, reservation: Reservation) -> Parsed:
        arrival, batch = clock.now(), None
        if len(delivery.body) <= INLINE_BYTES and delivery.is_plain_json:
            batch = lone_event(delivery.body, self._plain, arrival)
        if batch is not None and delivery.key is None:  # the commonest request
            reservation.grow_to(batch.size + _BYTES_PER_REQUEST)
            return Parsed(batch, '{"accepted":1}', None, 0)
        return self._parse(delivery, reservation, arrival, batch)

    def _parse(
        self, delivery: Delivery, reservation: Reservation, arrival: int, batch: Batch | None
    ) -> Parsed:
        """`batch` holds the body's events, if they have been read already."""
        if batch is None:
            batch, answer, skipped = self._validate(delivery, arrival, reservation)
        else:
            reservation.grow_to(_bytes_held(delivery, batch))
            none_rejected = ',"rejected":0,"errors":[]' if delivery.wire else ""
            answer, skipped = f'{{"accepted":{len(batch)}{none_rejected}}}', 0
        if delivery.key is None:
            return Parsed(batch, answer, _resend_record(delivery, answer, arrival), skipped)
        expires = arrival + round(self._options.idempotency_seconds * clock.SECOND)
        key = digest(b"key", delivery.key)
        idempotency = IdempotencyRecord(key, delivery.fingerprint(), answer, expires)
        return Parsed(batch, answer, idempotency, skipped)

    def _validate(
        self, delivery: Delivery, arrival: int, reservation: Reservation
    ) -> tuple[Batch, str, int]:
        mapping = _mapping(delivery.parameters, self._options.records)

        def read(validator: Validator) -> Batch:
            batch = Batch()
            if delivery.wire:
                blocks = delivery.wire.read(delivery.body, mapping, arrival)
            else:
                blocks = read_blocks(delivery.body, delivery.encoding, mapping)
            for block in blocks:
                batch.extend(validator.check(block))
                _refuse_if_mostly_bad(validator)
                is_past_limit = len(batch.series) > max(self._options.max_series, 100_000)
                if is_past_limit and not delivery.attempt:
                    raise too_many_series(self._options.max_series)
                reservation.grow_to(_bytes_held(delivery, batch))
            return batch

        batch, validator = read_settled(read, mapping, arrival)
        answer = Accepted(validator.records - validator.rejected)
        if mapping.skips_errors:
            answer.rejected, answer.errors = validator.rejected, validator.problems
        return batch, msgspec.json.encode(answer).decode(), validator.rejected

    def close(self) -> None:
        for thread in self._threads:
            thread.shutdown(wait=False)
