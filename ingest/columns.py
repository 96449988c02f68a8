"""Whole columns at once, for the usual kinds of input.

Each function returns None where it is not sure, and the rules for single fields then decide.
"""

from collections.abc import Callable
from types import NoneType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.events import LONGEST_TAG_VALUE, MOST_TAGS, SCHEMA, TAG_NAME
from timebuckets.core.times import GUESSABLE, NANOSECONDS_IN, guess_unit
from timebuckets.ingest.fields import NO_VALUE, PLAIN_NUMBER, FieldRules, tag_text
from timebuckets.ingest.records import Column, Number

_TIME = SCHEMA.field("time").type
_TAGS = SCHEMA.field("tags").type


def convert(role: str, column: Column, rules: FieldRules) -> pa.Array | None:
    kinds = set(map(type, column))
    try:
        if role == "time":
            return _times(column, kinds, rules)
        if role == "value":
            return _values(column, kinds - {NoneType}, rules)
        if role == "tags":
            return _tags(column, kinds - {NoneType})
        return _names(column, kinds - {NoneType}, getattr(rules, role))
    except (ValueError, TypeError, OverflowError, pa.ArrowException):
        return None


def _names(column: Column, kinds: set[type], rule: Callable[[object], str]) -> pa.Array | None:
    if not (kinds <= {str} or kinds == {int}):
        return None
    cleaned = {given: rule(given) for given in set(column)}
    if any(given != name for given, name in cleaned.items()):
        column = [cleaned[given] for given in column]
    return pa.array(column, pa.string())


def _times(column: Column, kinds: set[type], rules: FieldRules) -> pa.Array | None:
    if kinds == {NoneType}:
        return pa.array(np.full(len(column), rules.time(None)), _TIME)
    if rules.mapping.times.format:
        return None
    if kinds == {int}:
        instants = _from_numbers(pa.array(column, pa.int64()), rules)
    elif kinds == {str}:
        instants = _from_texts(pa.array(column, pa.string()), rules)
    else:
        return None
    if instants is None or not all(end in rules.allowed_times for end in _ends(instants)):
        return None
    return instants.view(_TIME)


def _ends(numbers: pa.Array) -> tuple[int, int]:
    array = numbers.to_numpy()
    return int(array.min()), int(array.max())


def _from_numbers(numbers: pa.Array, rules: FieldRules) -> pa.Array | None:
    low, high = _ends(numbers)
    unit = rules.mapping.times.unit
    nanoseconds = NANOSECONDS_IN[unit] if unit else guess_unit(low)
    if nanoseconds is None or (not unit and high * nanoseconds // 1000 not in GUESSABLE):
        return None
    if nanoseconds < 1000:
        return pa.array(numbers.to_numpy() // 1000)
    return pc.multiply_checked(numbers, nanoseconds // 1000)


def _from_texts(texts: pa.Array, rules: FieldRules) -> pa.Array | None:
    first = texts[0].as_py()
    if first.isdigit():
        is_decimal = pc.all(pc.ascii_is_decimal(texts)).as_py()
        return _from_numbers(texts.cast(pa.int64()), rules) if is_decimal else None
    if len(first) > len("2024-05-17T09:30:00.123456Z") and first[26].isdigit():
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d{1,9}", r"\1")
    # A zoned type takes only times with an offset, and a plain one only those without.
    has_offset = first.endswith("Z") or "+" in first or "-" in first[10:]
    if not has_offset and rules.mapping.times.zone.key != "UTC":
        return None
    return texts.cast(pa.timestamp("us", "UTC" if has_offset else None)).view(pa.int64())


def _values(column: Column, kinds: set[type], rules: FieldRules) -> pa.Array | None:
    if not kinds:
        return pa.nulls(len(column), pa.float64())
    if kinds <= {int, float}:
        numbers = pa.array(column, pa.float64())
    elif kinds <= {int, Number}:
        numbers = pa.array([None if n is None else float(n) for n in column], pa.float64())
    elif kinds == {str} and rules.reads_text_values:
        texts = pa.array(column, pa.string())
        texts = pc.if_else(pc.is_in(texts, pa.array(NO_VALUE)), None, texts)
        if not pc.all(pc.match_substring_regex(texts, f"^{PLAIN_NUMBER}$"), min_count=0).as_py():
            return None
        numbers = texts.cast(pa.float64())
    else:
        return None
    return numbers if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def _tags(column: Column, kinds: set[type]) -> pa.Array | None:
    if not kinds:
        return pa.nulls(len(column), _TAGS)
    if kinds != {dict}:
        return None
    sizes = np.fromiter((len(tags) if tags else 0 for tags in column), np.int32, len(column))
    names = [name for tags in column if tags for name in tags]
    values = [value for tags in column if tags for value in tags.values()]
    if sizes.max() > MOST_TAGS or not all(map(TAG_NAME.fullmatch, set(names))):
        return None
    if set(map(type, values)) - {str}:
        if None in values:
            kept = [tags and {n: v for n, v in tags.items() if v is not None} for tags in column]
            return _tags(kept, kinds)
        values = [value if type(value) is str else tag_text("", value) for value in values]
    # A character takes two UTF-16 units at most.
    if max(map(len, values), default=0) > LONGEST_TAG_VALUE // 2 or "\x00" in "".join(values):
        return None
    return pa.MapArray.from_arrays(
        pa.array(np.concatenate([[0], sizes.cumsum()]), pa.int32()),
        pa.array(names, pa.string()),
        pa.array(values, pa.string()),
        mask=pa.array(sizes == 0),
    )
