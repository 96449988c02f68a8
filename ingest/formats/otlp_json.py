"""OTLP logs as JSON. Unknown keys are ignored, and 64-bit numbers may be text."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from timebuckets.core.errors import TooLargeError
from timebuckets.ingest.formats.nesting import is_deeper, too_deep
from timebuckets.ingest.formats.otlp_model import Attributes, LogRecord, ResourceLogs, ScopeLogs
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import LONGEST_RECORD, unreadable

# Decoded, each element of a list takes about 100 bytes, however short it was.
_MOST_COMMAS = 2_000_000

_Whole = int | Annotated[str, Meta(pattern=r"^-?[0-9]{1,20}$")] | None


class _Value(Struct, rename="camel", gc=False):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: _Whole = None
    double_value: float | str | None = None


class _Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Record(Struct, rename="camel", gc=False):
    event_name: str | None = None
    time_unix_nano: _Whole = None
    observed_time_unix_nano: _Whole = None
    severity_number: int | str | None = None
    severity_text: str | None = None
    attributes: list[_Attribute] | None = None


class _Scope(Struct, gc=False):
    name: str | None = None


class _ScopeLogs(Struct, rename="camel", gc=False):
    scope: _Scope | None = None
    log_records: list[Raw] | None = None


class _Resource(Struct, gc=False):
    attributes: list[_Attribute] | None = None


class _ResourceLogs(Struct, rename="camel", gc=False):
    resource: _Resource | None = None
    scope_logs: list[_ScopeLogs] | None = None


class _Request(Struct, rename="camel"):
    resource_logs: list[_ResourceLogs] | None = None


_REQUEST = msgspec.json.Decoder(_Request)
_RECORD = msgspec.json.Decoder(_Record)


def decode(body: bytes, mapping: Mapping) -> Iterator[ResourceLogs]:
    deepest = mapping.limits.max_nesting
    if body.count(b",") > _MOST_COMMAS:
        raise TooLargeError(
            f"the body has over {_MOST_COMMAS:,} commas; send fewer records at a time, or protobuf"
        )
    try:
        request = _REQUEST.decode(body)
    except RecursionError:
        raise too_deep(None, deepest) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = f'this is not OTLP JSON ({error}); send {{"resourceLogs": […]}}'
        raise unreadable(None, message) from None
    for logs in request.resource_logs or ():
        yield ResourceLogs(
            _attributes(logs.resource.attributes if logs.resource else None),
            (_scope_logs(each, deepest) for each in logs.scope_logs or ()),
        )


def _scope_logs(logs: _ScopeLogs, deepest: int) -> ScopeLogs:
    name = logs.scope.name if logs.scope else None
    return ScopeLogs(name or "", (_record(raw, deepest) for raw in logs.log_records or ()))


def _record(raw: Raw, deepest: int) -> LogRecord | str:
    if len(raw) > LONGEST_RECORD:
        return "is over 1 MiB; shorten it"
    if is_deeper(bytes(raw), deepest):
        return str(too_deep(None, deepest))
    try:
        record = _RECORD.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return f"is not an OTLP log record ({error}); correct the sender"
    return LogRecord(
        record.event_name or "",
        int(record.time_unix_nano or 0) or int(record.observed_time_unix_nano or 0),
        record.severity_number if isinstance(record.severity_number, int) else 0,
        record.severity_text or "",
        _attributes(record.attributes),
    )


def _attributes(attributes: list[_Attribute] | None) -> Attributes:
    return {each.key: each.value and _scalar(each.value) for each in attributes or ()}


def _scalar(value: _Value) -> object:
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        return int(value.int_value)
    if isinstance(value.double_value, str):
        try:
            return float(value.double_value)
        except ValueError:
            return None
    return value.bool_value if value.double_value is None else value.double_value
