import math
import random

import pytest

from support.backend import ask, by_host, by_labels, hits, send, totals
from support.oracle import REST
from support.stores import only_counts
from timebuckets import InvalidInputError
from timebuckets.sql.query import execute

DAY = {"start": "2022-03-01", "end": "2022-03-02"}

pytestmark = only_counts


async def test_stats_of_full_valueless_and_empty_buckets(backend, settle):
    events = [hits("2022-03-01T01:00Z", value=value)[0] for value in (4, -1, 9, None)]
    await send(backend, events + hits("2022-03-01T09:00Z"))
    await settle(backend)
    expected = {
        "count": [4, 1, 0],
        "rate": [4 / 28800, 1 / 28800, 0],
        "sum": [12, 0, 0],
        "mean": [4, None, None],
        "min": [-1, None, None],
        "max": [9, None, None],
        "p50": [4, None, None],
    }
    for stat, values in expected.items():
        assert by_host(await ask(backend, every="8h", stat=stat, **DAY)) == {"a": values}, stat


async def test_percentiles_are_within_one_percent_of_the_nearest_rank(backend):
    chance = random.Random(5)
    values = sorted(chance.choice([1, 1, -1]) * chance.lognormvariate(0, 6) for _ in range(5000))
    await send(backend, [hits("2022-03-01T01:00Z", value=value)[0] for value in values])
    for percent in (0, 5, 33.4, 50, 99.9, 100):
        wanted = values[max(1, math.ceil(round(percent * 50, 6))) - 1]
        assert (await totals(backend, stat=f"p{percent}"))["a"] == pytest.approx(wanted, rel=0.01)


async def test_names_are_case_sensitive_and_stay_text(backend, settle):
    names = [
        "web",
        "Web",
        "wéb",
        "w😀",
        "x'); DROP TABLE TimedEvent; --",
        "50%",
        "5_0",
        "[a]",
        "\\",
    ]
    await send(backend, [{"event": name, "host": name, "tags": {"t": name}} for name in names])
    await settle(backend)
    for label in ("host", "event", "tag.t"):
        assert list((await totals(backend, by=label)).items()) == [(n, 1) for n in sorted(names)]
        for name in names:
            assert await totals(backend, **{label: name}) == {name: 1}
        assert await totals(backend, **{label: ["*%", "[*", "*_*"]}) == {
            "50%": 1,
            "5_0": 1,
            "[a]": 1,
        }


async def test_a_star_is_a_wildcard_unless_escaped(backend):
    await send(backend, [{"event": "e", "host": host} for host in ("a*", "ab", "a", "ba")])
    assert set(await totals(backend, host="a*")) == {"a*", "ab", "a"}
    assert set(await totals(backend, host="a\\*")) == {"a*"}


async def test_a_missing_tag_is_null_and_an_empty_one_is_not(backend):
    tags = [{"a.b": "x"}, {"a.b": ""}, {"a.b": "x "}, {"A.B": "y"}, None]
    await send(backend, [{"event": "e", "tags": each} for each in tags])
    assert await totals(backend, by="tag.a.b") == {"": 1, "x": 1, "x ": 1, None: 2}
    assert await totals(backend, **{"tag.a.b": "*"}) == {"-": 3}
    assert await totals(backend, **{"tag.a.b": "x"}) == {"-": 1}


async def test_top_breaks_ties_by_name_and_merges_the_rest_exactly(backend, settle):
    values = {"c": [1, 1], "b": [2, 2], "d": [0, 0, 0], "a": [10]}
    await send(backend, [{"event": "e", "host": h, "value": v} for h in values for v in values[h]])
    await settle(backend)
    assert await totals(backend, top=2, stat="mean") == {"b": 2, "d": 0, REST: 4}
    assert REST not in await totals(backend, top=4)


async def test_the_rest_of_a_large_result_has_the_kept_hosts_other_series(backend, monkeypatch):
    monkeypatch.setattr(execute, "_may_fit_in_one_pass", lambda *_: False)
    values = {("a", "x"): [1, 2, 3], ("a", "y"): [20], ("b", "x"): [-4, None], ("c", "y"): [8]}
    for (host, event), own in values.items():
        for value in own:
            await send(backend, hits("2022-03-01T01:00Z", host=host, event=event, value=value))
    await backend.catch_up()
    query = DAY | {"every": "all", "by": "host,event", "stat": "count,mean,min,max"}
    answer = await ask(backend, top=1, **query)
    expected = {"count": (3, 4), "mean": (2, 8), "min": (1, -4), "max": (3, 20)}
    for stat, (kept, rest) in expected.items():
        assert by_labels(answer, stat) == {("a", "x"): [kept], REST: [rest]}


async def test_a_series_appears_only_with_an_event_in_the_span(backend, settle):
    await send(backend, hits("2022-03-01T01:00Z") + hits("2022-03-02T00:00Z", host="later"))
    await settle(backend)
    assert list(by_host(await ask(backend, **DAY))) == ["a"]
    assert by_labels(await ask(backend, by="none", host="nobody", **DAY)) == {}


async def test_fill_none_keeps_series_aligned_over_billions_of_buckets(backend, settle):
    await send(backend, hits("1901-01-01T00:00:01Z") + hits("2022-03-01T01:00Z", host="b"))
    await settle(backend)
    answer = await ask(backend, start="first", end="last", every="1s", fill="none")
    assert answer["time"] == ["1901-01-01T00:00:01+00:00", "2022-03-01T01:00:00+00:00"]
    assert by_host(answer) == {"a": [1, 0], "b": [0, 1]}


async def test_centuries_of_clock_changes(backend, settle):
    await send(backend, hits("1900-01-01T12:00Z", "1975-07-01T12:00Z", "2022-03-01T12:00Z"))
    await settle(backend)
    span = {"start": "first", "end": "last", "tz": "Europe/London"}
    for every in ("1d", "1mo", "hour-of-day"):
        assert sum(by_host(await ask(backend, every=every, **span))["a"]) == 3


async def test_first_and_last_follow_the_filters(backend, settle):
    await send(backend, hits("2020-01-01T00:00Z", "2023-01-01T00:00Z"))
    await send(backend, hits("2021-01-01T00:00Z", "2022-01-01T00:00Z", host="b", tags={"t": "1"}))
    await settle(backend)
    for chosen in ({"host": "b"}, {"tag.t": "1"}):
        answer = await ask(backend, start="first", end="last", every="1y", **chosen)
        assert answer["from"] == "2021-01-01T00:00:00+00:00"
        assert answer["to"] == "2022-01-01T00:00:00.000001+00:00"
        assert by_host(answer) == {"b": [1, 1]}


async def test_the_cell_limit(open_backend):
    backend = await open_backend(max_cells=48)
    await send(backend, [hits(f"2022-03-01T00:{n:02}Z", host=f"h{n % 3}")[0] for n in range(49)])
    assert len((await ask(backend, every="1h", top=1, **DAY))["series"]) == 2
    sparse = [("from", "2022-03-01T00:01Z"), ("every", "1s"), ("fill", "none"), ("format", "csv")]
    assert (await backend.query(sparse)).count(b"\n") == 49
    for query in ({"every": "1h"}, {"every": "1m", "by": "none"}, {"every": "1s", "fill": "none"}):
        with pytest.raises(InvalidInputError, match="max_cells") as refusal:
            await ask(backend, **query, **DAY)
        assert refusal.value.code == "result_too_large"
