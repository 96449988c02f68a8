"""Reading the events themselves, a page at a time."""

import asyncio
from dataclasses import replace

import pyarrow as pa

from timebuckets.core import clock
from timebuckets.core.errors import bad_parameter
from timebuckets.core.events import ALL_TIME
from timebuckets.core.parameters import Pairs, Parameters
from timebuckets.core.query import parse_query
from timebuckets.sql.expiry import without_tags
from timebuckets.sql.store import EventStore, Selection


def selection_of(parameters: Pairs) -> Selection:
    """A query's span and filters, where a missing end means all of time."""
    query = parse_query(parameters, clock.now() + 1)
    if query.start == "last" or query.end == "first":
        raise bad_parameter("from" if query.start == "last" else "to", "must be a time here")
    start = query.start if isinstance(query.start, int) else ALL_TIME[0]
    end = (
        query.end
        if Parameters(parameters).many("to") and isinstance(query.end, int)
        else ALL_TIME[1]
    )
    if start >= end:
        raise bad_parameter("from", "is not before to; make from earlier, or to later")
    return Selection(start, end, query.filters)


async def page(store: EventStore, parameters: Pairs) -> bytes:
    """An Arrow stream. Its metadata has the next page's `from` and `to`, unless it is the last."""
    selection = selection_of(parameters)
    rows, reached = await store.scan(selection)
    passed = replace(selection, end=reached, filters=tuple(without_tags(selection.filters)))
    facts = {"expired": "yes"} if len((await store.scan_expired(passed)).rows) else {}
    if reached < selection.end:
        facts |= {"from": clock.format_instant(reached), "to": clock.format_instant(selection.end)}

    def encode() -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema.with_metadata(facts)) as writer:
            writer.write_table(rows)
        return bytes(sink.getvalue())

    return await asyncio.to_thread(encode)
