"""Deleting a span, a host or an event."""

from contextlib import suppress
from functools import partial

from timebuckets.core import clock
from timebuckets.core.backend import Deletion
from timebuckets.core.errors import InvalidInputError, TimebucketsError, bad_parameter
from timebuckets.core.events import ALL_TIME
from timebuckets.core.parameters import Pairs, Parameters
from timebuckets.core.query import parse_query
from timebuckets.sql.control import audit
from timebuckets.sql.control.link import transact
from timebuckets.sql.store import EventStore, Selection

PARAMETERS = ("from", "to", "tz", "host", "event")


def _selection(parameters: Pairs) -> Selection:
    given = Parameters(parameters)
    given.refuse_unknown(PARAMETERS)
    if not set(given.names()) - {"tz"}:
        raise InvalidInputError(
            "say what to delete, with --from, --to, --host or --event; "
            "for everything, give --from first",
            code="invalid_parameter",
        )
    query = parse_query(parameters, clock.now() + 1)
    if query.start == "last" or query.end == "first":
        raise bad_parameter("from" if query.start == "last" else "to", "must be a time here")
    start = query.start if isinstance(query.start, int) else ALL_TIME[0]
    end = query.end if given.many("to") and isinstance(query.end, int) else ALL_TIME[1]
    if start >= end:
        raise bad_parameter("from", "is not before to; make from earlier, or to later")
    return Selection(start, end, query.filters)


async def delete(store: EventStore, parameters: Pairs, actor: str, *, dry_run: bool) -> Deletion:
    selection = _selection(parameters)
    # This also refuses a span that would cut the totals of expired events in two.
    hosts, cells = await store.aggregate(selection.counting("host"))
    found = Deletion(int(cells.value.sum()), len(hosts))
    if dry_run or not found.events:
        return found
    entry = {
        "from": clock.format_instant(selection.start),
        "to": clock.format_instant(selection.end),
        "events": found.events,
    } | {name: Parameters(parameters).many(name) for name in ("host", "event")}
    # First, so that a deletion that is cut short is on record too.
    record = partial(audit.record, actor=actor, document=entry, related=["Events"])
    await transact(store.control(), "documents", partial(record, action="delete"))
    try:
        return Deletion(await store.delete(selection), found.hosts)
    except TimebucketsError:
        with suppress(TimebucketsError):
            await transact(store.control(), "documents", partial(record, action="failed"))
        raise
