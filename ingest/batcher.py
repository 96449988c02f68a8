"""Group commit: while one transaction commits, the next gathers. No timer delays a lone event."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from timebuckets.core.errors import (
    InvalidInputError,
    KeyReusedError,
    StoreError,
    TimebucketsError,
    TimedOutError,
    UnavailableError,
    setting_hint,
)
from timebuckets.core.events import Batch, SeriesKey
from timebuckets.core.phases import phase
from timebuckets.sql.store import EventStore, KeyTakenError, Receipt

log = logging.getLogger(__name__)

_GROUP_BYTES = 32 * 2**20
_SERIES_LOOK_SECONDS = 10
_LONGEST_WAIT_SECONDS = 5


@dataclass(slots=True)
class _Submission:
    batch: Batch
    answer: str
    receipt: Receipt | None
    outcome: asyncio.Future[str]
    arrival: float
    on_end: Callable[[], None] | None
    has_ended: bool = False

    def end(self, result: str | Exception) -> None:
        self.has_ended = True
        if self.on_end:
            self.on_end()
        if self.outcome.cancelled():
            return
        if isinstance(result, str):
            self.outcome.set_result(result)
        else:
            self.outcome.set_exception(result)


def too_many_series(most: int) -> InvalidInputError:
    return InvalidInputError(
        f"these events would take the store past {most:,} host-and-event pairs; keep values that "
        f"vary without end, such as ids, in tags, free some with timebuckets delete, "
        f"or raise {setting_hint('max_series')}",
        code="too_many_series",
    )


def repeat_answer(first: Receipt, fingerprint: bytes) -> str:
    if first.fingerprint != fingerprint:
        raise KeyReusedError(
            "this Idempotency-Key was used with another body or other parameters; "
            "use a new key for each new request"
        )
    return first.settled().answer


class Batcher:
    def __init__(self, store: EventStore, most_series: int) -> None:
        self._store = store
        self._most_series = most_series
        self._loop = asyncio.get_running_loop()  # asking for it is a system call
        self._known_series: set[SeriesKey] | None = None
        self._next_look = 0.0
        self._last_failure = ""
        self._waiting: deque[_Submission] = deque()  # bounded by its senders' reservations
        self._worker: asyncio.Task[None] | None = None
        self.on_commit: Callable[[int, float], None] = lambda events, seconds: None

    def submit(
        self,
        batch: Batch,
        answer: str,
        receipt: Receipt | None,
        on_end: Callable[[], None] | None = None,
    ) -> asyncio.Future[str]:
        """Resolves after the commit: to `answer`, or for a repeated key to the first answer.

        Cancelling it ends only the waiting: the commit goes on, and `on_end` follows it.
        """
        outcome: asyncio.Future[str] = self._loop.create_future()
        self._waiting.append(_Submission(batch, answer, receipt, outcome, time.monotonic(), on_end))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._commit_all())
        return outcome

    async def check_room(self, series: Collection[SeriesKey]) -> None:
        known = await self._store.series_keys()
        if not known.issuperset(series) and len(known.union(series)) > self._most_series:
            raise too_many_series(self._most_series)

    def are_known(self, series: set[SeriesKey]) -> bool:
        return series <= (self._known_series or set())

    def look_again_at_series(self) -> None:
        self._next_look = 0

    async def drain(self) -> None:
        if self._worker is not None:
            await self._worker

    async def _commit_all(self) -> None:
        while self._waiting:
            await self._commit_or_fail(self._take_group())

    def _take_group(self) -> list[_Submission]:
        group: list[_Submission] = []
        repeats: list[_Submission] = []
        keys: set[bytes] = set()
        size = 0
        while self._waiting and size < _GROUP_BYTES:
            submission = self._waiting.popleft()
            if submission.receipt:
                if submission.receipt.key in keys:
                    repeats.append(submission)  # it waits to see how the first one ends
                    continue
                keys.add(submission.receipt.key)
            group.append(submission)
            size += submission.batch.size
        self._waiting.extendleft(reversed(repeats))
        return group

    async def _commit_or_fail(self, group: Sequence[_Submission]) -> None:
        try:
            while not await self._commit(group):
                pass
        except (UnavailableError, TimedOutError, InvalidInputError) as error:
            self._known_series = None
            if str(error) != self._last_failure:  # an outage is one line, not one for each commit
                self._last_failure = str(error)
                log.warning("A commit failed: %s", error)
            for submission in _undecided(group):
                submission.end(error)
            self._turn_away_the_overdue(str(error))
        except Exception as error:
            undecided = _undecided(group)
            if len(undecided) > 1:
                # The cause may lie in one sender's events, which must not fail the others'.
                for submission in undecided:
                    await self._commit_or_fail([submission])
                return
            is_foreseen = isinstance(error, TimebucketsError)
            log.error("The store refused a batch: %s", error, exc_info=not is_foreseen)
            refusal = StoreError(f"nothing was stored: {error}", code=getattr(error, "code", None))
            for submission in undecided:
                submission.end(refusal)

    def _turn_away_the_overdue(self, cause: str) -> None:
        """Those who queued behind a commit that hung should not wait out another."""
        overdue = time.monotonic() - _LONGEST_WAIT_SECONDS
        while self._waiting and self._waiting[0].arrival < overdue:
            refusal = UnavailableError(
                f"an earlier commit failed: {cause}", code="database_unavailable"
            )
            self._waiting.popleft().end(refusal)

    async def _series_known_for(self, group: Sequence[_Submission]) -> set[SeriesKey]:
        """Other processes may have added some, so a new one prompts a fresh look now and then."""
        known, now = self._known_series, time.monotonic()
        if known is None or (
            now >= self._next_look and not all(each.batch.series <= known for each in group)
        ):
            known = self._known_series = await self._store.series_keys()
            self._next_look = now + _SERIES_LOOK_SECONDS
        return known

    async def _commit(self, group: Sequence[_Submission]) -> bool:
        """False if another process got in first with one of the keys, which is now a repeat."""
        await self._answer_repeats(group)
        known = await self._series_known_for(group)
        new_series = self._admit_series(_undecided(group), known)
        admitted = _undecided(group)
        batch = Batch.joined(submission.batch for submission in admitted)
        receipts = [submission.receipt for submission in admitted if submission.receipt]
        if batch or receipts:
            began = time.monotonic()
            try:
                with phase("commit"):
                    await self._store.append(batch, receipts)
            except KeyTakenError:
                return False
            self.on_commit(len(batch), time.monotonic() - began)
        known |= new_series
        self._last_failure = ""
        for submission in _undecided(admitted):
            submission.end(submission.answer)
        return True

    async def _answer_repeats(self, group: Sequence[_Submission]) -> None:
        keys = [submission.receipt.key for submission in group if submission.receipt]
        if not keys:
            return
        earlier = await self._store.receipts(keys)
        for submission in _undecided(group):
            if submission.receipt and (first := earlier.get(submission.receipt.key)):
                try:
                    answer = repeat_answer(first, submission.receipt.fingerprint)
                except (KeyReusedError, TimedOutError) as error:
                    submission.end(error)
                else:
                    submission.end(answer)

    def _admit_series(self, group: Sequence[_Submission], known: set[SeriesKey]) -> set[SeriesKey]:
        admitted: set[SeriesKey] = set()
        for submission in group:
            series = submission.batch.series
            if not series <= known and (new := series - known - admitted):
                if len(known) + len(admitted) + len(new) > self._most_series:
                    submission.end(too_many_series(self._most_series))
                else:
                    admitted |= new
        return admitted


def _undecided(group: Sequence[_Submission]) -> list[_Submission]:
    return [submission for submission in group if not submission.has_ended]


def shutting_down() -> UnavailableError:
    return UnavailableError("the service is stopping; send this again", code="shutting_down")
