"""Comparing the summaries with the events, and rebuilding a span of them.

A rebuild touches only the rows of earlier epochs. Those no longer change, so it needs no snapshot,
and inserts go on beside it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from timebuckets.core.backend import CheckReport, Mismatch
from timebuckets.core.clock import DAY
from timebuckets.core.events import ALL_TIME
from timebuckets.core.phases import phase
from timebuckets.core.query.measures import Total
from timebuckets.sql.clickhouse import retention
from timebuckets.sql.clickhouse.engine import DIALECT, Session
from timebuckets.sql.clickhouse.state import Span, State, read_state
from timebuckets.sql.clickhouse.tiers import FIVE_MINUTES, RECENT_TIERS, RecentTier
from timebuckets.sql.query.planner import fresh_and_stale
from timebuckets.sql.query.sources import times_within
from timebuckets.sql.query.totals import MERGES, merged
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS, SLOT_ORIGIN, Tier, few_spans

BIN = DIALECT.sql("bin", value="Value")
VALUES_AT_ONCE = 1_000_000  # whose bins one statement holds in memory, unless one day has more
_MOST_DIFFERENCES = 100_000
_LOOKS = 3


class _Summary(NamedTuple):
    tier: Tier
    keys: str = "Host, Event"
    totals: Sequence[Total] = tuple(MERGES)
    has_bins: bool = False


_QUARTERS = _Summary(QUARTERS, has_bins=True)
_FIVES = _Summary(FIVE_MINUTES)
_TAGS = _Summary(Tier("TagSummary", DAYS.width), "Tag", ("Events", "FirstTime", "LastTime"))
# Views fill these from the quarter hours.
_COARSER = (
    _Summary(HOURS, has_bins=True),
    _Summary(Tier("HostHourSummary", HOURS.width), "Host"),
    _Summary(DAYS, has_bins=True),
)


def slot_of_event(session: Session, tier: Tier) -> str:
    return session.sql("slot_of_event", origin=SLOT_ORIGIN, width=tier.width)


def _expected(
    session: Session,
    summary: _Summary,
    span: Span,
    condition: str,
    bins_as: Literal["bins", "checksum"] | None,
) -> str:
    """The rows that the summary should have."""
    source = "quarters" if summary in _COARSER else "events"
    words = {"bin": BIN, "checksum_of_row": session.sql("checksum_of_row")}
    bins = session.sql(f"{bins_as}_of_{source}", **words) if bins_as else ""
    if summary in _COARSER:
        return session.sql(
            "coarser_than_quarters",
            factor=summary.tier.width // QUARTERS.width,
            keys=summary.keys,
            merged=", ".join(merged(DIALECT, summary.totals)),
            bins=bins,
            condition=f"{QUARTERS.slots(*span)} AND {condition}",
        )
    return session.sql(
        "tag_days_of_events" if summary is _TAGS else "totals_of_events",
        slot=slot_of_event(session, summary.tier),
        bins=bins,
        condition=f"{times_within(DIALECT, *span)} AND {condition}",
    )


def remove_rows(session: Session, tier: Tier, span: Span, epochs: str) -> None:
    session.run("delete_rows", table=tier.table, condition=f"{tier.slots(*span)} AND {epochs}")


def _add_rows(session: Session, summary: _Summary, span: Span, epochs: str) -> None:
    if span[0] >= span[1]:
        return
    bins = ["Binned", "BinCounts"] if summary.has_bins else []
    statement = session.sql(
        "add_rows",
        table=summary.tier.table,
        columns=", ".join(["Slot", summary.keys, "Epoch", *summary.totals, *bins]),
        rows=_expected(session, summary, span, epochs, "bins" if bins else None),
    )
    session.command(f"{session.sql('rebuild_marker')} {statement}")


def add_recent(session: Session, recent: RecentTier, state: State, span: Span, epochs: str) -> None:
    since = max(span[0], state.horizon, recent.kept_since(state.now))
    _add_rows(session, _Summary(recent.tier), (since, span[1]), epochs)


def in_slices(span: Span, days: Iterable[tuple[int, ...]]) -> Iterator[Span]:
    """Cuts the span at midnights. `days` has each slot and its number of values, in order."""
    start, gathered = span[0], 0
    for slot, values in days:
        if gathered > 0 and gathered + values > VALUES_AT_ONCE:
            midnight = SLOT_ORIGIN + slot * DAY
            yield start, midnight
            start, gathered = midnight, 0
        gathered += values
    yield start, span[1]


def rebuild(state: State, session: Session) -> None:
    """No commit of an earlier epoch may be open. If it is cut short, it can begin again."""
    session.run("stop_rebuilds")
    session.sync_replicas("TimedEvent", QUARTERS.table)
    # Exactly what is marked: a gap between marks would be left empty if this were cut short.
    spans = few_spans(state.stale.values(), len(state.stale))
    retention.hold_off(session, spans)
    with phase("compaction"):
        for span in spans:
            _rebuild_span(session, state, span)


def _rebuild_span(session: Session, state: State, span: Span) -> None:
    (start, end), earlier = span, f"Epoch < {state.epoch}"
    horizon = min(end, max(start, state.horizon))
    recent_tiers = [each for each in RECENT_TIERS if end > each.kept_since(state.now)]
    for summary in (*_COARSER, _FIVES, _TAGS):
        remove_rows(session, summary.tier, span, earlier)
    for recent in recent_tiers:
        remove_rows(session, recent.tier, span, earlier)
    remove_rows(session, QUARTERS, (horizon, end), earlier)
    days = session.rows(
        "values_by_day",
        day=slot_of_event(session, DAYS),
        events=times_within(DIALECT, horizon, end),
        quarters=QUARTERS.slots(start, horizon),
    )
    for since, until in in_slices(span, days):
        for summary in _COARSER:
            _add_rows(session, summary, (since, min(until, horizon)), earlier)
        for summary in (_QUARTERS, _FIVES, _TAGS):
            _add_rows(session, summary, (max(since, horizon), until), earlier)
    for recent in recent_tiers:
        add_recent(session, recent, state, span, earlier)


def _differences(session: Session, summary: _Summary, days: Span) -> Iterator[tuple[int, ...]]:
    def differs(name: Total) -> str:
        if name == "Total":
            return session.sql("total_differs")
        sides = (
            f"{MERGES[name].lower()}If({name}, {side})" for side in ("IsStored", "NOT IsStored")
        )
        return " != ".join(f"ifNull(toString({side}), '')" for side in sides)

    state = read_state(session)
    columns = stored = ", ".join(summary.totals)
    tests = list(map(differs, summary.totals))
    if compares_bins := summary.has_bins and not state.unfilled:
        columns += ", Checksum"
        stored += f", {session.sql('checksum_of_row')}"
        tests.append("sumIf(Checksum, IsStored) != sumIf(Checksum, NOT IsStored)")
    since = days[0] if summary in _COARSER else max(days[0], state.horizon, summary.tier.start)
    since += -since % summary.tier.width
    for span, is_fresh in fresh_and_stale(since, days[1], state.stale_spans()):
        if is_fresh:
            yield from session.rows(
                "differences",
                table=summary.tier.table,
                keys=summary.keys,
                columns=columns,
                stored=stored,
                expected=_expected(
                    session, summary, span, "1", "checksum" if compares_bins else None
                ),
                condition=summary.tier.slots(*span),
                differs=" OR ".join(tests),
                rows=_MOST_DIFFERENCES,
            )


def compare_days(days: Span, session: Session) -> tuple[list[Mismatch], Span | None]:
    """The mismatches and the span to rebuild. Inserts differ for a moment, damage each time."""
    mismatches, times = [], []
    recent = map(_Summary, read_state(session).recent_tiers())
    for summary in (_QUARTERS, *_COARSER, _FIVES, _TAGS, *recent):
        lasting = set(_differences(session, summary, days))
        for _ in range(_LOOKS - 1):
            lasting &= set(_differences(session, summary, days) if lasting else ())
        if lasting:
            mismatches.append(Mismatch(summary.tier.table, len(lasting)))
            times += [summary.tier.start_of(slot) for slot, *_ in lasting]
            times += days if len(lasting) >= _MOST_DIFFERENCES // 2 else ()
    return mismatches, (min(times), min(max(times) + DAY, days[1])) if times else None


def compare(session: Session) -> tuple[CheckReport, Span | None]:
    mismatches, span = compare_days(ALL_TIME, session)
    kept = times_within(DIALECT, read_state(session).horizon, ALL_TIME[1])
    [(events,)] = session.rows("count_rows", measure="count()", table="TimedEvent", condition=kept)
    return CheckReport(events, mismatches), span
