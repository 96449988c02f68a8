"""Reports and alerts as they are stored."""

from datetime import datetime

import msgspec

from timebuckets.core.saved_queries import QueryFields
from timebuckets.sql.control.collection import Named
from timebuckets.sql.control.maps import Column, Document, DocumentMap, Unique

Labels = dict[str, str | None]


class Delivered(Named, kw_only=True):
    destinations: list[str]


class Report(Delivered, kw_only=True):
    cron: str
    tz: str = "UTC"
    queries: list[QueryFields]
    scheduled_since: datetime | None = None  # no run from before this is made up


class Alert(Delivered, kw_only=True):
    query: QueryFields = {}  # noqa: RUF012 (msgspec copies an empty default)
    above: float | None = None
    below: float | None = None
    buckets: int = 1
    silent_for: str | None = None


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
