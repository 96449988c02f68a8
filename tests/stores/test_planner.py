"""The planner, with no database: sources here only say which instants their rows stand for."""

import random
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from timebuckets.core.clock import DAY, HOUR, MINUTE, to_micros
from timebuckets.core.grid import Calendar, build_grid
from timebuckets.core.query.parsing import parse_query
from timebuckets.core.query.predicates import Match
from timebuckets.core.widths import parse_every
from timebuckets.sql.query.planner import plan
from timebuckets.sql.query.shape import Shape
from timebuckets.sql.query.sources import ExpiredTable, Sources, Summaries, TotalsTable
from timebuckets.sql.tiers import DAYS, HOURS, QUARTERS, TIERS, Tier

MARCH = to_micros(datetime(2024, 3, 1))
ZONES = ["UTC", "Europe/Berlin", "Asia/Kolkata", "Pacific/Chatham", "Australia/Lord_Howe"]
WIDTHS = ["7m", "10m", "15m", "45m", "1h", "6h", "1d", "1w", "all", "weekday", "hour-of-day"]


@dataclass(frozen=True)
class Named:
    table: str


def totals(tier, *fields, table=None):
    return TotalsTable(None, table or tier.table, tier, frozenset(fields or ["host", "event"]))


def sources_with(*summaries, **more):
    return Sources(None, Named("events"), str, summaries=summaries, **more)


def shape_of(every, zone="UTC", start=MARCH, end=MARCH + 60 * DAY, **more):
    grid = build_grid(parse_every(every), Calendar(ZoneInfo(zone)), start, end)
    return Shape(start, end, grid, **more)


def tables_read(shape, sources):
    return [source.table for source, _ in plan(shape, sources)]


MAIN = Summaries(
    [totals(DAYS), totals(HOURS, "host", table="hosts"), totals(HOURS), totals(QUARTERS)]
)
BY_STATUS = Summaries([totals(DAYS, "host", "event", "tag.status", table="statuses")])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (shape_of("1d"), ["DaySummary"]),
        (shape_of("1h", by=["host"]), ["hosts"]),
        (shape_of("1h", filters=[Match("event", (("e",),))]), ["HourSummary"]),
        (shape_of("1d", "Asia/Kolkata", by=["event"]), ["HourSummary", "QuarterHourSummary"]),
        (shape_of("30m"), ["QuarterHourSummary"]),
        (shape_of("7m"), ["events"]),
        (shape_of("1d", by=["tag.status"]), ["statuses"]),
        (shape_of("1d", by=["tag.status", "tag.path"]), ["events"]),
        (shape_of("1d", bins=[0.0]), ["events"]),
        (
            shape_of("all", start=MARCH - 80 * MINUTE),
            ["events", "QuarterHourSummary", "hosts", "DaySummary"],
        ),
    ],
)
def test_the_coarsest_source_that_can_answer(shape, expected):
    assert tables_read(shape, sources_with(MAIN, BY_STATUS)) == expected


@pytest.mark.parametrize(
    ("name", "text", "table"),
    [
        ("stat", "share(tag.status>=500)", "statuses"),
        ("stat", "distinct(tag.status)", "statuses"),
        ("stat", "mean(tag.status)", "statuses"),
        ("stat", "distinct(host)", "DaySummary"),
        ("stat", "share(hour<9)", "hosts"),
        ("where", "host!=canary-*", "DaySummary"),
        ("where", "weekday!=Sunday", "DaySummary"),
        ("where", "hour>=9", "hosts"),
        ("stat", "p50(tag.status)", "events"),
        ("stat", "share(value>250)", "events"),
        ("where", "value=*", "events"),
    ],
)
def test_summaries_answer_the_stats_and_conditions_whose_fields_they_hold(name, text, table):
    query = parse_query([(name, text)], MARCH)
    derived = [each for each in query.stat.aggregates if not each.is_stored]
    shape = shape_of("1d", by=["host"], filters=query.filters, derived=derived)
    assert tables_read(shape, sources_with(MAIN, BY_STATUS)) == [table]


def test_a_ragged_end_after_the_last_summarized_event_needs_no_finer_source():
    end = MARCH + 3 * DAY + 80 * MINUTE
    for until, expected in [
        (end, ["DaySummary"]),
        (end + 1, ["DaySummary", "hosts", "QuarterHourSummary", "events"]),
    ]:
        sources = sources_with(Summaries(MAIN.tiers, until=until))
        assert tables_read(shape_of("1d", end=end), sources) == expected


def test_a_tags_summaries_serve_no_other_query():
    assert tables_read(shape_of("1d"), sources_with(Summaries([]), BY_STATUS)) == ["events"]


def random_sources(chance, start, end):
    tiers = [totals(tier) for tier in TIERS[: chance.randint(0, 3)]]
    if len(tiers) == 3 and chance.random() < 0.5:
        horizon = start - start % HOUR + chance.randrange(100) * HOUR
        tiers.append(totals(Tier("fives", 5 * MINUTE, horizon, shortest_read=HOUR)))
    hours = sorted(chance.sample(range(start // HOUR - 9, end // HOUR + 9), chance.choice([0, 4])))
    stale = [(a * HOUR, b * HOUR) for a, b in zip(hours[::2], hours[1::2], strict=True)]
    expired = ExpiredTable(None, "expired")
    return sources_with(
        Summaries(tiers, Named("pending")), stale=stale, expired=expired, inbox=Named("inbox")
    )


def test_every_kind_of_event_is_read_once_and_no_total_spans_an_edge():
    chance = random.Random(1)
    for _ in range(400):
        start = MARCH + chance.randrange(40 * DAY) // (step := chance.choice([1, HOUR, DAY])) * step
        end = start + chance.randrange(MINUTE, chance.choice([HOUR, DAY, 9 * DAY]))
        shape = shape_of(chance.choice(WIDTHS), chance.choice(ZONES), start, end)
        sources = random_sources(chance, start, end)
        instants = np.array([start - 1, end - 1, end, *range(start, end, 2 * MINUTE)])
        edges = np.array(
            [run.start + n * run.width for run in shape.grid.runs for n in range(run.buckets)][1:]
        )
        reads = dict.fromkeys(["tier", "events", "pending", "expired", "inbox"], 0)

        def within(piece, times):
            in_hours = np.isin(times // HOUR % 24, list(piece.hours or range(24)))
            return (piece.start <= times) & (times < piece.end) & in_hours

        for source, piece in plan(shape, sources):
            kind = source.table if source.table in reads else "tier"
            reads[kind] = reads[kind] + within(piece, instants)
            if kind == "tier":
                cuts = np.array([piece.start, piece.end, *edges[within(piece, edges)]])
                assert not (cuts % source.tier.width).any()
                assert piece.start >= source.tier.start
                assert not any(a < piece.end and piece.start < b for a, b in sources.stale)
        once = ((start <= instants) & (instants < end)).astype(int).tolist()
        assert (reads["tier"] + reads["events"]).tolist() == once  # summarized events
        assert (reads["pending"] + reads["events"]).tolist() == once  # newer ones
        assert (reads["tier"] + reads["expired"]).tolist() == once
        assert reads["inbox"].tolist() == once
