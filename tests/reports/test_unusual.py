"""Alerts on what is unusual for the time of the week."""

import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from support.backend import hits, send
from support.judging import alert, summary
from support.removal import expire
from timebuckets.core.clock import to_micros
from timebuckets.core.errors import InvalidInputError
from timebuckets.reports.alerts.conditions import Judge, judge
from timebuckets.reports.alerts.judgement import Case
from timebuckets.reports.alerts.preview import replay
from timebuckets.reports.alerts.unusual import WEEKS, learn_shares, surely_above

# The Tuesday after the clocks went forward. Arithmetic on it keeps to the wall clock.
NINE = datetime(2024, 4, 2, 9, tzinfo=ZoneInfo("Europe/Berlin"))
NOW = to_micros(NINE + timedelta(minutes=15, seconds=10))


def weekly(host, counts, values=None):
    """A job that runs at nine each Tuesday. The last count is today's."""
    events = []
    for ago, count in enumerate(reversed(counts)):
        time = NINE - timedelta(weeks=ago) + timedelta(minutes=2)
        events += hits(*[time] * count, host=host, value=values[-1 - ago] if values else None)
    return events + hits(NINE - timedelta(weeks=len(counts) - 1, hours=5), host=host)


def unusual(direction="both", **query):
    return alert(query={"tz": "Europe/Berlin"} | query, unusual=direction)


async def test_it_compares_with_the_same_time_on_the_clock_of_its_zone(open_office, on_every_store):
    backend = (await open_office(db=on_every_store)).backend
    counts = {
        "doubled": [100, 90, 110, 200],
        "stopped": [100, 90, 110, 0],
        "steady": [100, 90, 110, 115],
        "sparse": [1, 0, 1, 5],
        "had an outage": [100, 95, 0, 100],
        "young": [100, 100, 900],
    }
    await send(backend, [event for host in counts for event in weekly(host, counts[host])])
    high, low = ("doubled", "breach", 200), ("stopped", "breach", 0)
    for direction, expected in {"high": [high], "low": [low], "both": [high, low]}.items():
        judgement = await judge(backend.queries, unusual(direction), [], NOW)
        assert summary(judgement) == expected
        assert {each.usual for each in judgement.series} == {100}
    asked_about = [{"host": "steady"}, {"host": "young"}]
    judgement = await judge(backend.queries, unusual("high"), asked_about, NOW)
    assert summary(judgement) == [high, ("steady", "fine", 115), ("young", "no data", None)]
    in_utc = await judge(backend.queries, unusual("high", tz="UTC"), [], NOW)
    assert ("steady", "breach", 115) in summary(in_utc)
    replayed = await replay(backend.queries, unusual(), to_micros(NINE - timedelta(days=1)), NOW)
    assert [each.labels["host"] for each in replayed.episodes] == ["doubled", "stopped"]


async def test_other_stats_can_be_unusual(office):
    await send(office.backend, weekly("slow", [90] * 4, [50, 52, 48, 200]))
    await send(office.backend, weekly("busy", [90, 90, 90, 270], [50, 52, 48, 53]))
    expected = {"p95": ("slow", 200, 50), "rate": ("busy", 0.3, 0.1)}
    for stat, (host, value, usual) in expected.items():
        [seen] = (await judge(office.backend.queries, unusual(stat=stat), [], NOW)).series
        assert (seen.labels["host"], seen.value, seen.usual) == (host, value, usual)


async def test_a_share_is_unusual_only_beyond_chance_and_also_near_all(office):
    failures = {"broken": [2, 1, 2, 30], "unlucky": [0, 0, 0, 3], "idle": [0, 0, 0, 2]}
    for host, counts in failures.items():
        successes = [198, 199, 198, 170 if host != "idle" else 0]
        await send(office.backend, weekly(host, counts, [1] * 4) + weekly(host, successes, [0] * 4))
    queries, day_before = office.backend.queries, to_micros(NINE - timedelta(days=1))
    for side, stat, value, usual in [
        ("high", "share(value=1)", 0.15, 0.01),
        ("low", "share(value=0)", 0.85, 0.99),
    ]:
        [seen] = (await judge(queries, unusual(side, stat=stat), [], NOW)).series
        assert (seen.labels["host"], seen.value, seen.usual) == ("broken", value, usual)
        [episode] = (await replay(queries, unusual(side, stat=stat), day_before, NOW)).episodes
        assert (episode.labels["host"], episode.value) == ("broken", value)
    counted = await judge(queries, unusual("high", stat="count(value=1)"), [], NOW)
    assert summary(counted) == [("broken", "breach", 30)]


@pytest.mark.parametrize(
    ("usual", "drift", "incident"), [(0.0002, 0, 0.05), (0.01, 0, 0.1), (0.01, 0.3, 0.15)]
)
def test_a_share_is_quiet_on_chance_and_an_empty_night_does_not_blind_it(usual, drift, incident):
    rng = np.random.default_rng(7)
    traffic = 1003 + 1000 * np.sin(np.arange(7 * 96) * 2 * np.pi / 96)
    events = rng.poisson(traffic, (20, WEEKS + 1, len(traffic))) + 1
    failures = rng.binomial(events, usual * rng.lognormal(0, drift, events.shape))
    shares, now = failures / events, events[:, -1]
    band = learn_shares(shares[:, :-1], events[:, :-1])
    assert not surely_above(shares[:, -1], band.highest, now).any()
    caught = surely_above(rng.binomial(now, incident) / now, band.highest, now)
    assert caught[now > 500].mean() > 0.95


async def test_the_unusual_is_judged_only_in_the_wanted_hours(office):
    await send(office.backend, weekly("a", [100, 90, 110, 0]))
    low, queries = unusual("low", where="hour=9"), office.backend.queries
    assert summary(await judge(queries, low, [], NOW)) == [("a", "breach", 0)]
    later = await judge(queries, low, [{"host": "a"}], to_micros(NINE + timedelta(hours=2)))
    assert (summary(later), later.detail) == ([("a", "off hours", None)], "")


async def test_with_too_little_history_it_says_so_and_does_not_fire(office):
    await send(office.backend, weekly("a", [100, 100, 900]))
    judgement = await judge(office.backend.queries, unusual(), [], NOW)
    assert (judgement.series, judgement.health) == ([], "ok")
    assert "3 weeks of history" in judgement.detail


async def test_expired_weeks_serve_unless_the_stat_needs_single_values(office):
    await send(office.backend, weekly("a", [100, 90, 110, 200], [1] * 4))
    await expire(office.backend, datetime(2024, 4, 1, tzinfo=UTC))
    assert summary(await judge(office.backend.queries, unusual(), [], NOW)) == [
        ("a", "breach", 200)
    ]
    of_values = await judge(office.backend.queries, unusual(stat="p95"), [], NOW)
    assert (of_values.health, of_values.detail) == ("ok", "")
    with pytest.raises(InvalidInputError, match="retention"):
        await judge(office.backend.queries, unusual(stat="share(value>0)"), [], NOW)


async def test_earlier_weeks_are_not_read_on_every_turn(office):
    await send(office.backend, weekly("a", [100, 90, 110, 200]))
    judging, asked = Judge(office.backend.queries), []
    cases = [Case(unusual(direction)) for direction in ("high", "both")]
    first = await judging.round(cases, NOW)
    office.backend.queries.on_query = asked.append
    assert await judging.round(cases, NOW + 15_000_000) == first
    assert (summary(first[0]), len(asked)) == ([("a", "breach", 200)], 1)


async def test_it_catches_planted_incidents_with_few_false_alarms():
    bench = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "unusual.py"))
    tally = await bench["score"](bench["SHAPES"]["waves"], seed=201, window=15, series=40)
    assert tally["caught"] >= 0.95 * tally["planted"] > 100
    assert tally["false"] <= 1  # two fifths of the series for five weeks
