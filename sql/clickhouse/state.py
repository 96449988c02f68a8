"""What readers and writers must know besides the rows: the horizon, and what is stale.

Before the horizon, events have expired, whether or not their rows are gone yet. In a stale span,
the summaries may be wrong, and the events are read in their place.
"""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from timebuckets.core import clock
from timebuckets.core.clock import DAY
from timebuckets.core.events import ALL_TIME
from timebuckets.sql.clickhouse.engine import Session
from timebuckets.sql.clickhouse.tiers import RECENT_TIERS
from timebuckets.sql.expiry import quarter_ceiling
from timebuckets.sql.tiers import Tier, few_spans

_COLUMNS = ["Kind", "Id", "Since", "Until", "IsOver"]
_MOST_SPANS = 4  # each adds some ten SELECTs to a query

Span = tuple[int, int]


class Unfilled(NamedTuple):
    """From `since` on, the bins and the recent tiers lack the events of earlier epochs."""

    since: int
    epoch: int


@dataclass(frozen=True, slots=True)
class State:
    horizon: int
    epoch: int  # the Id of the newest stale mark
    stale: dict[int, Span]  # by Id, in whole days
    ttl_days: int  # 0: there is no TTL
    ttl_renewed: int
    announced: int  # where retention is about to put the horizon
    unfilled: Unfilled | None
    now: int  # by ClickHouse's clock

    def late_before(self) -> int:
        """As far as the horizon can move while a commit is open and its keys are remembered."""
        by_ttl = _ttl_horizon(self.ttl_days, clock.now() + DAY)
        return max(self.horizon, self.announced, by_ttl)

    def recent_tiers(self) -> list[Tier]:
        """The recent tiers that can be read, each with its start."""
        tiers = () if self.unfilled else RECENT_TIERS
        return [each.readable(self.now, self.horizon) for each in tiers]

    def stale_spans(self) -> list[Span]:
        """A few, in order and apart, that take in all that is stale."""
        return few_spans(list(self.stale.values()), _MOST_SPANS)


def _ttl_horizon(days: int, now: int) -> int:
    """A TTL goes on removing rows while no service runs."""
    return quarter_ceiling(now - days * DAY + DAY // 2) if days else ALL_TIME[0]


def read_state(session: Session) -> State:
    rows = session.rows("marks")
    marks = {(kind, number): (since, until) for kind, number, since, until in rows}
    renewed, horizon = marks.get(("horizon", 0), (0, ALL_TIME[0]))
    days = marks.get(max((key for key in marks if key[0] == "ttl"), default=("", 0)), (0, 0))[1]
    horizon = max(horizon, _ttl_horizon(days, clock.now()))
    announced = marks.get(("announced", 0), (0, horizon))[1]
    stale = {number: span for (kind, number), span in marks.items() if kind == "stale"}
    epoch, now = marks.get(("epoch", 0), (0, 0))[1], marks["now", 0][1]
    unfilled = Unfilled(*marks["unfilled", 0]) if ("unfilled", 0) in marks else None
    return State(horizon, epoch, stale, days, renewed, announced, unfilled, now)


def _mark(session: Session, *rows: tuple[str, int, int, int, int]) -> None:
    session.insert("Mark", pa.table(list(zip(*rows, strict=True)), names=_COLUMNS))


def mark_stale(session: Session, start: int, end: int) -> int:
    """Begins a new epoch, which it returns. A rebuild covers only what earlier epochs stored."""
    epoch = max(read_state(session).epoch + 1, clock.now())
    days = start - start % DAY, end + -end % DAY
    _mark(session, ("stale", epoch, *days, 0), ("epoch", 0, 0, epoch, 0))
    return epoch


def mark_rebuilt(session: Session, stale: dict[int, Span]) -> None:
    _mark(session, *(("stale", number, *span, 1) for number, span in stale.items()))


def mark_filled(session: Session, until: int) -> None:
    _mark(session, ("unfilled", 0, until, 0, int(until >= ALL_TIME[1])))


def announce_horizon(session: Session, horizon: int) -> None:
    _mark(session, ("announced", 0, 0, horizon, 0))


def raise_horizon(session: Session, horizon: int) -> None:
    _mark(session, ("horizon", 0, clock.now(), horizon, 0))


def note_ttl(session: Session, days: int) -> None:
    _mark(session, ("ttl", clock.now(), 0, days, 0))
