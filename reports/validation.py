"""Refusing a report or an alert that could not run, when it is saved."""

import math
from datetime import UTC, datetime
from itertools import filterfalse

from timebuckets.analytics.queries import Queries
from timebuckets.core import clock
from timebuckets.core.cron import Schedule
from timebuckets.core.errors import bad_parameter, quote
from timebuckets.core.query import parse_query
from timebuckets.core.saved_queries import as_pairs, check_lists, refuse_fields, within
from timebuckets.core.widths import Width, parse_every
from timebuckets.reports.content import graph_parameters_of, is_empty
from timebuckets.reports.destinations import DeliveryOptions
from timebuckets.reports.documents import Alert, Report

_RUNS_TRIED = 3
_MOST_QUERIES = 20
_MOST_DESTINATIONS = 50
_MOST_BUCKETS = 1000
_LONGEST_WINDOW = 366 * clock.DAY


def _check_common(document: Report | Alert, options: DeliveryOptions) -> None:
    if not 0 < len(document.destinations) <= _MOST_DESTINATIONS:
        message = f"needs 1 to {_MOST_DESTINATIONS}, such as mailto:ops@example.com"
        raise bad_parameter("destinations", message)
    for destination in document.destinations:
        options.split(destination)


def check_report(report: Report, options: DeliveryOptions, queries: Queries) -> None:
    schedule = Schedule.parse(report.cron, clock.find_zone(report.tz, "tz"))
    times = [datetime.now(UTC)]
    while len(times) <= _RUNS_TRIED and (following := schedule.next_after(times[-1])):
        times.append(following)
    if not 0 < len(report.queries) <= _MOST_QUERIES:
        raise bad_parameter("queries", f"needs 1 to {_MOST_QUERIES} queries")
    for position, fields in enumerate(report.queries):
        with within(f"queries[{position}]"):
            check_lists(fields)
            refuse_fields(fields, ["format"], "follows from the destination")
            pairs = as_pairs(graph_parameters_of(report, fields))
            runs = [parse_query(pairs, clock.to_micros(time)) for time in times[1:]]
            if all(map(is_empty, runs)):
                message = "is not before to at the scheduled times; make from earlier, or to later"
                raise bad_parameter("from", message)
            for query in filterfalse(is_empty, runs):
                queries.check_size(query)
    _check_common(report, options)


def _check_width(name: str, text: object, buckets: int) -> None:
    with within(name):
        width = parse_every(str(text))
    if not isinstance(width, Width):
        raise bad_parameter(name, f"{quote(str(text))} is not a length of time; use one such as 5m")
    if width.length * buckets > _LONGEST_WINDOW:
        raise bad_parameter(name, "would look back over a year; shorten it")


def check_alert(alert: Alert, options: DeliveryOptions) -> None:
    limits = [limit for limit in (alert.above, alert.below) if limit is not None]
    if bool(limits) == (alert.silent_for is not None) or not all(map(math.isfinite, limits)):
        raise bad_parameter("above", "give a number for above, below or both; or silent_for alone")
    if not 0 < alert.buckets <= (_MOST_BUCKETS if limits else 1):
        raise bad_parameter(
            "buckets", f"must be from 1 to {_MOST_BUCKETS:,}, and 1 with silent_for"
        )
    with within("query"):
        refuse_fields(
            alert.query, ["from", "to", "top", "fill", "format", "chart"], "is the alert's to set"
        )
        check_lists(alert.query)
        if limits and "every" not in alert.query:
            raise bad_parameter("every", "is missing; give the buckets' width, such as 1m")
        if not limits:
            refuse_fields(alert.query, ["every", "stat"], "does not go with silent_for")
        parse_query(as_pairs(alert.query), clock.now())
        if limits:
            _check_width("every", alert.query["every"], alert.buckets)
    if not limits:
        _check_width("silent_for", alert.silent_for, 1)
    _check_common(alert, options)
