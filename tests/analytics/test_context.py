"""A graph outlives the queries for its context, where the database has no memory for those."""

from datetime import datetime

import pytest

from support.backend import ask, hits, send
from timebuckets.core.clock import to_micros
from timebuckets.core.errors import InvalidInputError
from timebuckets.sql.duckdb.session import DIALECT
from timebuckets.sql.query import execute

GRAPH = {"start": "2024-04-06T15:00Z", "end": "2024-04-06T16:00Z", "every": "1m", "format": "view"}


def run_out_of_memory(store, monkeypatch, is_too_large):
    """Fails some statements as a store does: the work that asked for them is never resumed."""
    read = store.read

    def failing(steps):
        rows = None
        while True:
            try:
                statement = steps.send(rows)
            except StopIteration as end:
                return end.value
            if is_too_large(statement.text):
                raise InvalidInputError("the query needs more memory", code="result_too_large")
            rows = yield statement

    monkeypatch.setattr(store, "read", lambda work: read(lambda sources: failing(work(sources))))


async def test_a_graph_is_drawn_without_the_context_that_the_database_refuses(
    open_backend, monkeypatch
):
    backend = await open_backend()
    await send(backend, hits("2024-04-06T15:30Z", "2024-04-05T15:30Z", tags={"user": "new"}))
    await send(backend, hits("2024-04-06T14:30Z", tags={"user": "gone"}))
    query = GRAPH | {"by": "tag.user", "compare": "day"}
    whole = await ask(backend, **query)
    assert [(row["total"], row["before"]) for row in whole["rows"]] == [(0, 0), (1, 1)]

    own_end = DIALECT.time(to_micros(datetime.fromisoformat(GRAPH["end"])))
    run_out_of_memory(backend.store, monkeypatch, lambda text: own_end not in text)
    bare = await ask(backend, **query)
    assert "The day before cannot be shown" in str(bare["layout"])
    assert [(row["labels"], row["total"]) for row in bare["rows"]] == [({"tag.user": "new"}, 1)]

    run_out_of_memory(backend.store, monkeypatch, lambda text: True)
    with pytest.raises(InvalidInputError, match="more memory"):
        await ask(backend, **query)


@pytest.mark.parametrize("most_members", [100, 5])
async def test_series_in_a_large_rest_are_not_taken_for_silent(
    open_backend, monkeypatch, most_members
):
    monkeypatch.setattr(execute, "_may_fit_in_one_pass", lambda *_: False)
    monkeypatch.setattr(execute, "_MOST_MEMBERS", most_members)
    backend = await open_backend()
    for count, host in enumerate("abcdefg", 1):
        await send(backend, hits("2024-04-06T14:30Z", *["2024-04-06T15:30Z"] * count, host=host))
    await send(backend, hits("2024-04-06T14:30Z", host="gone"))
    rows = (await ask(backend, **GRAPH, by="host", top=2))["rows"]
    drawn = {row["labels"].get("host"): row["total"] for row in rows}
    assert drawn == {"f": 6, "g": 7, "gone": 0, None: 15}
