"""Reading the time of an event: RFC 3339, a Unix number, or a date as people write it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import ROUND_FLOOR, Context, Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from timebuckets.core.clock import HOUR, MINUTE, SECOND, to_datetime, to_micros
from timebuckets.core.errors import quote

NANOSECONDS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# A number that falls in this century in one unit cannot do so in another.
GUESSABLE = range(to_micros(datetime(2000, 1, 1)), to_micros(datetime(2100, 1, 1)))

_MONTH_NAMES = ("january", "february", "march", "april", "may", "june", "july", "august",
                "september", "october", "november", "december")  # fmt: skip
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}

_CLOCK = (
    r"(?:(?:T|,? +|:)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+))?)?)? ?(?P<half>[AP]M)?"
    r"(?: ?(?P<utc>Z|UTC|GMT)| ?(?P<sign>[+-])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?)?)?)?"
)
_DAY_NAME = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ISO, *_OTHER_SPELLINGS = (
    re.compile(date + _CLOCK, re.ASCII | re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        _DAY_NAME + r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3,9})[-/ ](?P<year>\d{4})",
        _DAY_NAME + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
        r"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<year>\d{4})",
    )
)
# What programs write, which Python reads five times as fast as the pattern above.
_USUAL = re.compile(
    r"\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,9})?(?:Z|\+00:00)", re.ASCII
)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?(?:[eE][+-]?\d{1,3})?", re.ASCII)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,]*(?: ?[AP]M)?", re.ASCII | re.IGNORECASE)
_LONGEST_TIME = 100
_EXACT = Context(prec=2 * _LONGEST_TIME)


class Written(NamedTuple):
    """A wall time, and its offset if it was written with one."""

    wall: int
    offset: int | None


def parse_iso(text: str) -> Written | None:
    """None where the text has another shape; ValueError where no such day or time exists."""
    match = _ISO.fullmatch(text)
    return match and _written(match, int(match["month"]), int(match["day"]))


def _written(match: re.Match[str], month: int, day: int) -> Written:
    hour, minute, second = (int(part or 0) for part in match.group("hour", "minute", "second"))
    micros = int((match["fraction"] or "")[:6].ljust(6, "0"))
    if match["half"] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    if second == 60:  # a leap second stays in its own minute
        second, micros = 59, SECOND - 1
    try:
        wall = to_micros(datetime(int(match["year"]), month, day, hour, minute, second, micros))
    except ValueError as error:
        raise ValueError(f"{quote(match[0])} is not a real time: {error}") from None
    if not match["sign"]:
        return Written(wall, 0 if match["utc"] else None)
    hours, minutes, seconds = (
        int(part or 0) for part in match.group("hours", "minutes", "seconds")
    )
    offset = hours * HOUR + minutes * MINUTE + seconds * SECOND
    return Written(wall, -offset if match["sign"] == "-" else offset)


def _parse_other_spelling(text: str) -> Written | None:
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _OTHER_SPELLINGS)), None)
    if not match:
        return None
    day = int(match["day"])
    if not match["month"].isdigit():
        named = _MONTHS.get(match["month"].lower())
        return _written(match, named, day) if named else None
    month = int(match["month"])
    if day != month and max(day, month) <= 12:
        mark, clock = match["mark"], _clock_format(match)
        raise ValueError(
            f"day and month could be swapped in {quote(text)}; set time_format (--time-format) "
            f"to '%d{mark}%m{mark}%Y{clock}' or '%m{mark}%d{mark}%Y{clock}'"
        )
    return _written(match, min(day, month), max(day, month))


def _clock_format(match: re.Match[str]) -> str:
    """The strptime format of what follows the date, so that a message can offer it."""
    codes = {"hour": "%I" if match["half"] else "%H", "minute": "%M", "second": "%S",
             "fraction": "%f", "half": "%p"}  # fmt: skip
    written, position = "", match.end("year")
    for group, code in codes.items():
        if match[group]:
            written += match.string[position : match.start(group)] + code
            position = match.end(group)
    rest = match.string[position:]
    return written + (re.sub(r"[+-].*|Z", "%z", rest) if match["sign"] or match["utc"] else rest)


def guess_unit(number: int | Decimal) -> int | None:
    """The nanoseconds in the one unit that puts a Unix number between 2000 and 2100."""
    for nanoseconds in NANOSECONDS_IN.values():
        if GUESSABLE.start * 1000 // nanoseconds <= number < GUESSABLE.stop * 1000 // nanoseconds:
            return nanoseconds
    return None


@dataclass(frozen=True, slots=True)
class TimeReader:
    """Turns written times into instants, cut to the microsecond. Raises ValueError."""

    zone: ZoneInfo
    unit: str | None = None
    format: str | None = None
    on_dst: str | None = None

    def from_text(self, text: str) -> int:
        if not self.format and _USUAL.fullmatch(text):
            try:
                return (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND
            except ValueError:
                pass  # a leap second is read below, and anything else explained
        text = text.strip()
        if len(text) > _LONGEST_TIME:
            raise ValueError(f"{quote(text)} is too long to be a time")
        if self.format:
            written: Written | None = self._parse_format(text, self.format)
        elif _NUMBER.fullmatch(text):
            return self.from_number(int(text) if text.isdigit() else Decimal(text))
        else:
            written = parse_iso(text) or _parse_other_spelling(text)
        if written is None and _TIME_OF_DAY.fullmatch(text):
            raise ValueError(
                f"{quote(text)} is not a time, as it has no date; add one, "
                "or name its field in date_field (--date-field)"
            )
        if written is None:
            raise ValueError(
                f"{quote(text)} is not a time; write it like 2024-05-17T09:30:00Z, "
                "or describe it with time_format (--time-format)"
            )
        if written.offset is None:
            return self.from_wall(written.wall)
        return written.wall - written.offset

    def from_number(self, number: int | Decimal) -> int:
        nanoseconds = NANOSECONDS_IN[self.unit] if self.unit else guess_unit(number)
        if nanoseconds is None:
            raise ValueError(
                f"{quote(str(number))} is not between 2000 and 2100 in any unit; set time_unit "
                "(--time-unit) to s, ms, us or ns, or time_format (--time-format) if it is a date"
            )
        if isinstance(number, Decimal):
            return int(_EXACT.multiply(number, nanoseconds).to_integral_value(ROUND_FLOOR)) // 1000
        return number * nanoseconds // 1000

    def from_wall(self, wall: int) -> int:
        if self.zone.key == "UTC":
            return wall
        naive = to_datetime(wall)
        before, after = (to_micros(naive.replace(tzinfo=self.zone, fold=fold)) for fold in (0, 1))
        if before == after:
            return before
        if self.on_dst:
            return min(before, after) if self.on_dst == "earlier" else max(before, after)
        cause = "happens twice" if before < after else "is skipped"
        raise ValueError(
            f"{naive} {cause} in {self.zone.key} as the clocks change; "
            "write its offset, or set on_dst (--on-dst) to earlier or later"
        )

    @staticmethod
    def _parse_format(text: str, pattern: str) -> Written:
        try:
            moment = datetime.strptime(text, pattern)
        except (ValueError, re.error):
            raise ValueError(f"{quote(text)} does not match time_format {quote(pattern)}") from None
        wall = to_micros(moment.replace(tzinfo=None))
        return Written(wall, wall - to_micros(moment) if moment.tzinfo else None)
