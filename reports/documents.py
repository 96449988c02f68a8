"""Reports and alerts as they are stored."""

from datetime import datetime

import msgspec

from timebuckets.core.parameters import Pairs
from timebuckets.sql.control.maps import Column, Document, DocumentMap, Unique

QueryFields = dict[str, str | int | list[str | int]]
Labels = dict[str, str | None]


class Report(Document, kw_only=True):
    name: str
    cron: str
    tz: str = "UTC"
    queries: list[QueryFields]
    destinations: list[str]
    scheduled_since: datetime | None = None  # no run from before this is made up


class Alert(Document, kw_only=True):
    name: str
    query: QueryFields = {}  # noqa: RUF012 (msgspec copies an empty default)
    above: float | None = None
    below: float | None = None
    buckets: int = 1
    silent_for: str | None = None
    destinations: list[str]


class Reading(msgspec.Struct):
    labels: Labels
    value: float | None


class AlertState(Document, kw_only=True):
    """The series for which an alert has fired and not yet cleared."""

    alerts: list[str]
    firing: list[Reading]


REPORTS = DocumentMap(
    Report,
    columns=[Column("name", "Name")],
    unique=[Unique(["name"], "there is already a report called {name!r}; choose another name")],
)
ALERTS = DocumentMap(
    Alert,
    columns=[Column("name", "Name")],
    unique=[Unique(["name"], "there is already an alert called {name!r}; choose another name")],
)
ALERT_STATES = DocumentMap(AlertState, columns=[Column("alerts", "Alerts")])


def state_id(alert_id: str) -> str:
    return f"{alert_id}-state"


def as_pairs(query: QueryFields) -> Pairs:
    return [
        (name, str(value))
        for name, given in query.items()
        for value in (given if isinstance(given, list) else [given])
    ]
