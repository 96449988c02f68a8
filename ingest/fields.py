"""The rules for one field of one record. Each raises ValueError with the cause and the remedy."""

import math
import re
from decimal import Decimal

import msgspec

from timebuckets.core.clock import SECOND, format_instant
from timebuckets.core.errors import quote, setting_hint
from timebuckets.core.events import (
    EARLIEST_TIME,
    LONGEST_EVENT,
    LONGEST_HOST,
    MOST_TAGS,
    check_tag_name,
    check_tag_value,
    clean_name,
)
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import Number

NO_VALUE = ("", "NA", "-")
PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_PLAIN_NUMBER = re.compile(PLAIN_NUMBER)
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
_COMMA_EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_TAGS = msgspec.json.Decoder(dict[str, object], float_hook=Number)
_KINDS = {bool: "true or false", int: "a number", float: "a number", Number: "a number",
          str: "text", list: "a list", dict: "an object"}  # fmt: skip


def _kind(given: object) -> str:
    return _KINDS.get(type(given), f"of the type {type(given).__name__}")


class FieldRules:
    def __init__(self, mapping: Mapping, arrival: int, *, is_text: bool) -> None:
        self.mapping = mapping
        self.arrival = arrival
        self.latest = arrival + int(mapping.limits.max_future * SECOND)
        self.is_text = is_text
        self.reads_text_values = is_text or "value" in mapping.mapped

    @property
    def allowed_times(self) -> range:
        return range(EARLIEST_TIME, self.latest + 1)

    def event(self, given: object) -> str:
        name = self._name(given, "event", LONGEST_EVENT) or self.mapping.event
        if not name:
            raise ValueError("is missing; name the event, or set a default with event (--event)")
        return name

    def host(self, given: object) -> str:
        return self._name(given, "host", LONGEST_HOST) or self.mapping.host

    def _name(self, given: object, role: str, longest: int) -> str:
        if type(given) is str:
            return clean_name(given, longest)
        if given is None:
            return ""
        if role not in self.mapping.mapped or type(given) not in (int, float, Number):
            raise ValueError(f"is {_kind(given)}; write the name as text, in quotes")
        return clean_name(str(given), longest)

    def time(self, given: object) -> int:
        if given is None or (self.is_text and str(given).strip() in NO_VALUE):
            if self.mapping.needs_time:
                raise ValueError(
                    "is missing; add it, or name its field in time_field (--time-field)"
                )
            return self.arrival
        times = self.mapping.times
        if isinstance(given, str) or (times.format and type(given) is int):
            instant = times.from_text(str(given))
        elif type(given) is int:
            instant = times.from_number(given)
        elif type(given) is float and math.isfinite(given):
            instant = times.from_number(Decimal(repr(given)))
        else:
            raise ValueError(f"is {_kind(given)}; write it like 2024-05-17T09:30:00Z")
        if instant < EARLIEST_TIME:
            raise ValueError(f"{quote(str(given))} is before 1900; correct it, or its time_unit")
        if instant > self.latest:
            raise ValueError(
                f"{quote(str(given))} is over {self.mapping.limits.max_future / 3600:g} hours "
                f"ahead of {format_instant(self.arrival)}; correct the sender's clock or the "
                f"time_unit, or raise {setting_hint('max_future')}"
            )
        return instant

    def value(self, given: object) -> float | None:
        if given is None:
            return None
        if type(given) is str and self.reads_text_values:
            if given.strip() in NO_VALUE:
                return None
            given = Number(_number_text(given.strip()))
        if type(given) is bool or not isinstance(given, int | float | Number):
            raise ValueError(f"is {_kind(given)}; write a number without quotes, or leave it out")
        number = float(str(given))
        if not math.isfinite(number):
            raise ValueError(f"{quote(str(given))} is not a finite number; leave it out")
        return number

    def tags(self, given: object) -> dict[str, str] | None:
        if given is None or not (given := self.tag_object(given)):
            return None
        tags = {name: tag_text(name, value) for name, value in given.items() if value is not None}
        if len(tags) > MOST_TAGS:
            raise ValueError(f"has {len(tags)} tags; keep {MOST_TAGS} at most")
        for name, text in tags.items():
            check_tag_name(str(name))
            check_tag_value(text)
        return {str(name): text for name, text in tags.items()} or None

    def tag_object(self, given: object) -> dict[str, object] | None:
        if self.is_text and isinstance(given, str):
            try:
                return _TAGS.decode(given) if given.strip() not in NO_VALUE else None
            except (ValueError, RecursionError, msgspec.DecodeError):
                if self.mapping.is_foreign:
                    return None
        if given is not None and not isinstance(given, dict):
            raise ValueError(f'is {_kind(given)}; write an object such as {{"status": 200}}')
        return given


def tag_text(name: object, value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str | int | float):
        raise ValueError(f"{quote(str(name))} is {_kind(value)}; use text, a number or a boolean")
    return str(value)


def _number_text(text: str) -> str:
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    if _COMMA_EITHER_WAY.fullmatch(text):
        raise ValueError(
            f"the comma in {quote(text)} could mark decimals or thousands; "
            f"write {text.replace(',', '.')} or {text.replace(',', '')}"
        )
    if _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    raise ValueError(
        f"{quote(text)} is not a plain number; write it like 1234.5, with no unit or "
        "thousands separator, or leave it empty"
    )
