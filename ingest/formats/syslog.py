"""Syslog messages (RFC 3164 and 5424), and the request logs of nginx and HAProxy inside them."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from timebuckets.core.errors import quote
from timebuckets.core.times import TimeReader
from timebuckets.ingest.formats import access_log
from timebuckets.ingest.formats.wire import Record, add_tags, blocks_of
from timebuckets.ingest.records import Block, Number

_OTHER_EVENT = "log"
_SEVERITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
_HIGHEST_PRIORITY = 191

_PRIORITY = re.compile(r"<([0-9]{1,3})>")
_ISO_TIME = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)"
_RFC_5424 = re.compile(
    r"1 (?P<time>\S++) (?P<host>\S++) (?P<app>\S++) \S++ \S++ "
    r'(?:-|(?>(?:\[(?>(?:[^]"]++|"(?:[^"\\]++|\\.)*+")*)\])+))(?: \ufeff?|$)',
    re.ASCII | re.DOTALL,
)
# Every part may be absent. The old form of the time has no year or zone, so it is not used.
_RFC_3164 = re.compile(
    rf"(?:(?:[A-Z][a-z]{{2}} [ \d]?\d \d\d:\d\d:\d\d|(?P<time>{_ISO_TIME})) "
    r"(?:(?P<host>[\w.:-]{1,255})(?<!:) )?)?"
    r"(?:(?P<app>[\w./-]{1,48})(?:\[[^] ]{0,128}\])?:(?: |$))?",
    re.ASCII,
)
_HAPROXY = re.compile(
    r"\S++ \[[^]]{1,40}\] \S++ (?P<backend>[^ /]++)/(?P<server>\S++) (?:-?\d++/){4}"
    r'\+?(?P<total>-1|\d{1,12}) (?P<status>-1|\d{1,3}) [^"]*+(?:"(?P<method>[A-Z]{1,20}) )?',
    re.ASCII,
)
_STATUS = re.compile(r"[0-9]{3}")
_SECONDS = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,9})?")
_OBJECT = msgspec.json.Decoder(dict[str, Any], float_hook=Number)
_TIMES = TimeReader(ZoneInfo("UTC"))


class Datagram(NamedTuple):
    content: bytes
    sender: str
    arrival: int


class _Request(NamedTuple):
    tags: Iterable[tuple[str, object]]
    time: str | None = None
    milliseconds: float | None = None


def read(datagrams: Iterable[Datagram]) -> Iterator[Block]:
    return blocks_of(map(_record_or_fault, datagrams))


def _record_or_fault(datagram: Datagram) -> Record:
    try:
        return _record(datagram)
    except ValueError as error:
        return Record(fault=str(error))


def _record(datagram: Datagram) -> Record:
    # A visitor chooses the bytes of a URL, and must not be able to hide a request with them.
    text = datagram.content.decode(errors="replace").rstrip("\r\n\0")
    priority = _PRIORITY.match(text)
    if not priority or int(priority[1]) > _HIGHEST_PRIORITY:
        raise ValueError(f"{quote(text)} does not start with a priority; send syslog, as in <14>")
    start = priority.end()
    header = _RFC_5424.match(text, start) or _RFC_3164.match(text, start)
    assert header
    host, app, time = (
        None if part == "-" else part for part in header.group("host", "app", "time")
    )
    message = text[header.end() :]
    request = _from_json(message) or _from_access_log(message) or _from_haproxy(message)
    about = request or _Request([("app", app), ("severity", _SEVERITIES[int(priority[1]) % 8])])
    tags: dict[str, str] = {}
    add_tags(tags, (pair for pair in about.tags if pair[1] not in (None, "")))
    written = about.time or time
    return Record(
        access_log.EVENT if request else _OTHER_EVENT,
        host or datagram.sender,
        _instant(written) if written else datagram.arrival,
        about.milliseconds,
        tags,
    )


@lru_cache(maxsize=64)  # a busy server writes each second many times
def _instant(text: str) -> int:
    return _TIMES.from_text(text)


def _from_access_log(message: str) -> _Request | None:
    fields = access_log.parse_line(message)
    if fields is None:
        return None
    return _Request([("status", fields["status"]), ("method", fields["method"])], fields["time"])


def _from_haproxy(message: str) -> _Request | None:
    match = _HAPROXY.match(message)
    if not match:
        return None
    tags = [(name, match[name]) for name in ("status", "method", "backend", "server")]
    return _Request(tags, None, None if match["total"] == "-1" else float(match["total"]))


def _from_json(message: str) -> _Request | None:
    """The keys are named after nginx's variables."""
    if not message.startswith("{"):
        return None
    try:
        fields = _OBJECT.decode(message)
    except (msgspec.DecodeError, RecursionError):
        return None
    status, seconds = _text(fields, "status"), _text(fields, "request_time")
    if not _STATUS.fullmatch(status):
        return None
    own_tags = fields["tags"] if isinstance(fields.get("tags"), dict) else {}
    method = _text(fields, "request_method") or _text(fields, "method")
    return _Request(
        [("status", status), ("method", method), *own_tags.items()],
        _text(fields, "msec") or _text(fields, "time_iso8601") or _text(fields, "time_local"),
        float(f"{seconds}e3") if _SECONDS.fullmatch(seconds) else None,
    )


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return str(value) if isinstance(value, str | int) else ""
