"""Finding a file's time, host and event columns by the names that they usually have."""

import re
from collections.abc import Iterable
from dataclasses import replace

from timebuckets.core.errors import quote
from timebuckets.core.events import NO_HOST
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import unreadable

_CLOCKS = ("time", "time_of_day")
_HOURS = ("hour",)
_DATES = ("date", "day")
# For each role, from the surest names to the least sure.
_USUAL = {
    "time": (
        ("time",),
        ("timestamp", "@timestamp", "time_stamp", "datetime", "date_time", "date/time", "ts",
         "event_time", "time_iso8601", "time_local", "time_of_day"),
        ("created_at", "created", "occurred_at", "logged_at"),
        _DATES,
    ),
    "host": (
        ("host",),
        ("hostname", "host_name"),
        ("server", "server_name", "machine", "computer", "node", "instance"),
    ),
    "event": (("event",), ("event_name",), ("event_type",), ("action",)),
    "value": (("value",),),
    "tags": (("tags",),),
}  # fmt: skip
ALL_NAMES = {*_HOURS, *(name for ranks in _USUAL.values() for rank in ranks for name in rank)}


def plain(name: str) -> str:
    """Without its case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _word(name: str) -> str:
    """eventTime and Event time (UTC) are both event_time."""
    return re.sub(r"_?(\(utc\)|(?<=_)utc)$", "", plain(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))


def is_usual(name: str) -> bool:
    return _word(name[:100]) in ALL_NAMES or plain(name) in ALL_NAMES


def complete(mapping: Mapping, names: Iterable[str]) -> Mapping:
    """A field that the user has named stays, and so does their name for all hosts or events."""
    taken = set(map(plain, mapping.named_fields()))
    free = sorted({name for name in names if is_usual(name) and plain(name) not in taken})
    has_default = {"host": mapping.host != NO_HOST, "event": mapping.event is not None}

    def pick(role: str, ranks: Iterable[tuple[str, ...]]) -> str | None:
        for rank in ranks:
            found = [name for name in free if _word(name) in rank or plain(name) in rank]
            if len(found) > 1 and role not in found:
                choices = " or ".join(map(quote, found[:5]))
                raise unreadable(None, f"the {role} could be {choices}; choose with --{role}-field")
            if found:
                return role if role in found else found[0]
        return None

    chosen = {
        role: name
        for role, ranks in _USUAL.items()
        if role in mapping.fields and role not in mapping.mapped
        if (name := pick(role, ranks[:1] if has_default.get(role) else ranks))
    }
    time = chosen.get("time", "")
    if re.search(r"[(_]utc\)?$", plain(time)) and mapping.times.zone.key != "UTC":
        raise unreadable(
            None, f"{quote(time)} says UTC; leave out --source-tz, or give --time-field"
        )
    if _word(time) in _DATES and (hour := pick("time", [_HOURS])):
        chosen |= {"date": time, "time": hour}
    is_clock = _word((mapping.fields | chosen)["time"]) in _CLOCKS
    if is_clock and "date" not in mapping.fields and (date := pick("date", [_DATES])):
        chosen["date"] = date
    others = {role for role, name in chosen.items() if name != role or role == "date"}
    return replace(
        mapping,
        fields=mapping.fields | chosen,
        mapped=mapping.mapped | others - {"tags", "date"},
        is_foreign=mapping.is_foreign or bool(others),
    )
