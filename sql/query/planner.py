"""Choosing, for each part of a span, the coarsest source that no bucket edge cuts through."""

from collections.abc import Iterator, Sequence

from timebuckets.core.clock import HOUR
from timebuckets.core.events import ALL_TIME
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import Piece, Source, Sources, Summaries, Summary
from timebuckets.sql.tiers import QUARTERS, Span

Plan = list[tuple[Source, Piece]]

_MOST_CUT_HOURS = 8
_ALL_HOURS = frozenset(range(24))


def summaries_for(shape: Shape, sources: Sources) -> Summaries | None:
    serving = (each for each in sources.summaries if any(t.serves(shape) for t in each.tiers))
    return next(serving, None)


def plan(shape: Shape, sources: Sources) -> Plan:
    """Pieces that together hold each event of the span exactly once."""
    whole, summaries, pieces = Piece(shape.start, shape.end), summaries_for(shape, sources), Plan()
    main = next((each for each in sources.summaries if each.overall), None)
    if main and _wants_only_the_ends(shape):
        pieces += [(each, whole) for each in (main.overall, main.pending) if each]
    else:
        for (start, end), is_fresh in fresh_and_stale(shape.start, shape.end, sources.stale):
            pieces += _from_summaries(shape, sources, summaries if is_fresh else None, start, end)
    return [*pieces, (sources.inbox, whole)] if sources.inbox else pieces


def _wants_only_the_ends(shape: Shape) -> bool:
    is_all_time = (shape.start, shape.end) == ALL_TIME and shape.grid.size == 1
    return is_all_time and not shape.needs_detail and {"FirstTime", "LastTime"} >= {*shape.totals}


def fresh_and_stale(start: int, end: int, stale: Sequence[Span]) -> Iterator[tuple[Span, bool]]:
    """The parts of a span, and whether the summaries hold for each."""
    for since, until in stale:
        if max(start, since) < min(end, until):
            if start < since:
                yield (start, since), True
            yield (max(start, since), min(end, until)), False
            start = until
    if start < end:
        yield (start, end), True


def _from_summaries(
    shape: Shape, sources: Sources, summaries: Summaries | None, start: int, end: int
) -> Plan:
    tiers = [tier for tier in summaries.tiers if tier.serves(shape)] if summaries else []
    pieces, summarized = Plan(), list[Piece]()
    is_open = summaries is not None and summaries.until <= end
    for tier, piece in _cover(tiers, shape.edges, Piece(start, end), is_open=is_open):
        if tier:
            pieces.append((tier, piece))
            summarized.append(piece)
            continue
        pieces.append((sources.events, piece))
        expired = sources.expired
        if expired and expired.serves(shape) and piece.start < expired.until:
            pieces.append((expired, piece))
    if summaries and summaries.pending:
        pieces += [(summaries.pending, piece) for piece in _joined(summarized)]
    return pieces


def _cover(
    tiers: Sequence[Summary], edges: frozenset[int], piece: Piece, *, is_open: bool = False
) -> Iterator[tuple[Summary | None, Piece]]:
    """The summary that serves each part, in order of time. None stands for the events.

    `is_open`: the summaries hold nothing after the piece, so its last slot can be read whole.
    """
    if piece.start >= piece.end:
        return
    for position, summary in enumerate(tiers):
        tier, finer = summary.tier, tiers[position + 1 :]
        since = tier.ceiling(max(piece.start, tier.start))
        until = piece.end if is_open else tier.floor(piece.end)
        if until - since < max(1, tier.shortest_read):
            continue
        if summary.fits(edges):
            inner: list[tuple[Summary | None, Piece]] = [(summary, Piece(since, until))]
        elif tier.width == HOUR and (cut := _cut_hours(edges)):
            fitting = next((each for each in finer if each.tier == QUARTERS), None)
            inner = [
                (summary, Piece(since, until, _ALL_HOURS - cut)),
                (fitting, Piece(since, until, cut)),
            ]
        else:
            continue
        yield from _cover(finer, edges, Piece(piece.start, since))
        yield from inner
        yield from _cover(finer, edges, Piece(until, piece.end))
        return
    yield None, piece


def _cut_hours(edges: frozenset[int]) -> frozenset[int]:
    """In a 30- or 45-minute zone, days cut only one or two hours; the others can be read whole."""
    cut = frozenset(edge // HOUR for edge in edges if edge % HOUR)
    is_few = len(cut) <= _MOST_CUT_HOURS and not any(edge % QUARTERS.width for edge in edges)
    return cut if is_few else frozenset()


def _joined(pieces: Sequence[Piece]) -> list[Piece]:
    """The same time in fewer pieces, since each costs a scan."""
    joined: list[Piece] = []
    for piece in pieces:
        last = joined[-1] if joined else None
        if last and last.hours and piece.hours and last.start == piece.start:
            piece = Piece(piece.start, piece.end)  # the cut hours, with the others
            joined.pop()
            last = joined[-1] if joined else None
        if last and last.end == piece.start and not (last.hours or piece.hours):
            joined[-1] = Piece(last.start, piece.end)
        else:
            joined.append(piece)
    return joined
