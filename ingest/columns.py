"""Whole columns at once, for the usual kinds of input.

Each function returns None where it is not sure, and the rules for single fields then decide.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain
from types import NoneType
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import wall_offsets
from timebuckets.core.events import LONGEST_TAG_VALUE, MOST_TAGS, SCHEMA, TAG_NAME, SeriesKey
from timebuckets.core.times import GUESSABLE, NANOSECONDS_IN, YEAR_1970, likely_unit
from timebuckets.ingest.fields import NULLS, FieldRules, tag_text
from timebuckets.ingest.numbers import NO_VALUE, POINT_EITHER_WAY, SMALL_AND_WHOLE
from timebuckets.ingest.records import ColumnValues, Number

_TIME = SCHEMA.field("time").type
_TAGS = SCHEMA.field("tags").type
_UNIX_FRACTION = r"^[1-4][0-9]{9}\.[0-9]{1,9}$"
_DECIMAL_COMMA = r"^[+-]?[0-9]+(,[0-9]+)?$"


def convert(role: str, column: ColumnValues, rules: FieldRules) -> pa.Array | None:
    try:
        if isinstance(column, pa.Array):
            return _of_array(role, column, rules)
        kinds = set(map(type, column))
        if role == "time":
            return _times(column, kinds, rules)
        if role == "value":
            return _values(column, kinds - {NoneType}, rules)
        if role == "tags":
            return _tags(column, kinds - {NoneType})
        return _names(column, kinds - {NoneType}, getattr(rules, role))
    except (ValueError, TypeError, OverflowError, pa.ArrowException):
        return None


def _of_array(role: str, array: pa.Array, rules: FieldRules) -> pa.Array | None:
    if array.type in (_TAGS, pa.float64()):
        is_valid = role == "tags" if array.type == _TAGS else role == "value" and _is_finite(array)
        return array if is_valid else None
    if role == "time" and array.type == pa.int64() and not rules.mapping.times.format:
        instants = None if array.null_count else _from_numbers(array, str(array[0]), rules)
        return None if instants is None else _allowed(instants, rules)
    if role == "value":
        return _values_of_texts(array, rules) if rules.reads_text_values else None
    if role == "tags":
        return None
    if role == "time" and not (array.null_count or rules.mapping.times.format):
        with suppress(pa.ArrowInvalid):
            if (instants := _from_texts(array, rules)) is not None:
                return _allowed(instants, rules)
    # Each different text is read once.
    encoded, kind = array.dictionary_encode(null_encoding="encode"), SCHEMA.field(role).type
    texts = encoded.dictionary.to_pylist()
    read = list(map(getattr(rules, role), texts))
    return (
        array
        if read == texts and array.type == kind
        else pa.array(read, kind).take(encoded.indices)
    )


def is_full_of_texts(column: ColumnValues) -> bool:
    return isinstance(column, pa.Array) and column.type == pa.string() and not column.null_count


def are_clean(series: Collection[SeriesKey], rules: FieldRules) -> bool:
    hosts, events = map(set, zip(*series, strict=True))
    try:
        return all(rules.host(n) == n for n in hosts) and all(rules.event(n) == n for n in events)
    except ValueError:
        return False


def _names(
    column: ColumnValues, kinds: set[type], rule: Callable[[object], str]
) -> pa.Array | None:
    if not (kinds <= {str} or kinds == {int}):
        return None
    cleaned = {given: rule(given) for given in set(column)}
    if any(given != name for given, name in cleaned.items()):
        column = [cleaned[given] for given in column]
    return pa.array(column, pa.string())


def _times(column: ColumnValues, kinds: set[type], rules: FieldRules) -> pa.Array | None:
    if kinds == {NoneType}:
        return pa.array(np.full(len(column), rules.time(None)), _TIME)
    if rules.mapping.times.format:
        return None
    if kinds == {int}:
        instants = _from_numbers(pa.array(column, pa.int64()), str(column[0]), rules)
    elif kinds in ({str}, {Number}):
        instants = _from_texts(pa.array(column, pa.string()), rules)
    else:
        return None
    return None if instants is None else _allowed(instants, rules)


def _allowed(instants: pa.Array, rules: FieldRules) -> pa.Array | None:
    is_allowed = all(end in rules.allowed_times for end in _ends(instants))
    return instants.view(_TIME) if is_allowed else None


def _ends(numbers: pa.Array) -> tuple[int, int]:
    array = numbers.to_numpy()
    return int(array.min()), int(array.max())


def _from_numbers(numbers: pa.Array, first: str, rules: FieldRules) -> pa.Array | None:
    """`first` is the first of them, as it was written."""
    low, high = _ends(numbers)
    unit = rules.times.unit or likely_unit(low)
    if unit not in NANOSECONDS_IN or not (rules.times.unit or likely_unit(high) == unit):
        return None
    nanoseconds = NANOSECONDS_IN[unit]
    if rules.times.doubts_1970 and low * nanoseconds // 1000 < YEAR_1970.stop:
        return None
    rules.times.unit_of(low, first)  # which the column's other blocks must share
    if nanoseconds < 1000:
        return pa.array(numbers.to_numpy() // 1000)
    return pc.multiply_checked(numbers, nanoseconds // 1000)


def _from_texts(texts: pa.Array, rules: FieldRules) -> pa.Array | None:
    first = texts[0].as_py()
    if first.isdigit():
        is_decimal = pc.all(pc.ascii_is_decimal(texts)).as_py()
        return _from_numbers(texts.cast(pa.int64()), first, rules) if is_decimal else None
    if re.fullmatch(_UNIX_FRACTION, first):
        return _from_fractions(texts, first, rules)
    if len(first) > len("2024-05-17T09:30:00.123456Z") and first[26].isdigit():
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d{1,9}", r"\1")
    # A zoned type takes only times with an offset, and a plain one only those without.
    has_offset = first.endswith("Z") or "+" in first or "-" in first[10:]
    times = texts.cast(pa.timestamp("us", "UTC" if has_offset else None)).view(pa.int64())
    zone = rules.mapping.times.zone
    return times if has_offset or zone.key == "UTC" else _from_walls(times, zone, rules)


def _from_fractions(texts: pa.Array, first: str, rules: FieldRules) -> pa.Array | None:
    """Unix seconds with a fraction, as nginx and Python write them."""
    if not pc.all(pc.match_substring_regex(texts, _UNIX_FRACTION)).as_py():
        return None
    digits = pc.utf8_rpad(pc.replace_substring(texts, ".", ""), len("1715938200123456"), "0")
    instants = pc.utf8_slice_codeunits(digits, 0, len("1715938200123456")).cast(pa.int64())
    are_seconds = rules.times.unit in (None, "s") and _ends(instants)[1] in GUESSABLE
    if not are_seconds:
        return None
    rules.times.unit_of(int(first[:10]), first)
    return instants


def _from_walls(walls: pa.Array, zone: ZoneInfo, rules: FieldRules) -> pa.Array | None:
    """The instants of wall times, or None if the clock repeats or skips any of them."""
    low, high = _ends(walls)
    if low not in rules.allowed_times or high not in rules.allowed_times:
        return None
    numbers, readings = walls.to_numpy(), []
    for later in (False, True):
        starts, offsets = wall_offsets(zone, low, high, later=later)
        readings.append(numbers - np.array(offsets)[np.searchsorted(starts, numbers, "right") - 1])
    return pa.array(readings[0]) if np.array_equal(*readings) else None


def _values(column: ColumnValues, kinds: set[type], rules: FieldRules) -> pa.Array | None:
    if not kinds:
        return pa.nulls(len(column), pa.float64())
    if kinds <= {int, float}:
        numbers = pa.array(column, pa.float64())
    elif kinds <= {int, Number}:
        numbers = pa.array([None if n is None else float(n) for n in column], pa.float64())
    elif kinds == {str} and rules.reads_text_values:
        return _values_of_texts(pa.array(column, pa.string()), rules)
    else:
        return None
    return numbers if _is_finite(numbers) else None


def _values_of_texts(texts: pa.Array, rules: FieldRules) -> pa.Array | None:
    """Beyond plain numbers, Arrow reads only the words for infinity and NaN."""
    mark = rules.conventions.decimal_mark
    texts = pc.if_else(pc.is_in(texts, pa.array(NO_VALUE)), None, texts)
    if mark.choice == "comma":
        if not pc.all(pc.match_substring_regex(texts, _DECIMAL_COMMA)).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    numbers = texts.cast(pa.float64())
    if not _is_finite(numbers):
        return None
    if not mark.choice:
        for text in _telling_values(texts, rules):
            rules.value(text)
    return numbers


def _telling_values(texts: pa.Array, rules: FieldRules) -> Iterator[str]:
    """The first plain number of each kind that bears on the decimal mark."""
    kinds = []
    if b"." in texts.buffers()[2].to_pybytes():
        texts = _without_most_either_way(texts)
        has_point = pc.match_substring(texts, ".")
        is_either_way = pc.match_substring_regex(texts, POINT_EITHER_WAY)
        kinds += [pc.and_not(has_point, is_either_way), is_either_way]
    if not rules.conventions.has_whole_values and rules.conventions.separator != ",":
        kinds.append(pc.match_substring_regex(texts, SMALL_AND_WHOLE))
    for is_of_kind in kinds:
        if (position := pc.index(is_of_kind, True).as_py()) >= 0:
            yield texts[position].as_py()


def _without_most_either_way(numbers: pa.Array) -> pa.Array:
    """Keeps only the first such as 1.250. A column of them never settles, and patterns are slow."""
    _, offsets, content = numbers.buffers()
    bounds = np.frombuffer(offsets, np.int32)[numbers.offset :][: len(numbers) + 1]
    octets, starts, ends = np.frombuffer(content, np.uint8), bounds[:-1], bounds[1:]
    first, mark, *decimals = (
        octets.take(at, mode="clip") for at in (starts, ends - 4, ends - 3, ends - 2)
    )
    is_needless = (first > ord("0")) & (mark == ord(".")) & (np.maximum(*decimals) <= ord("9"))
    is_needless &= (ends - starts >= len("1.250")) & (ends - starts <= len("100.250"))
    is_needless[is_needless.argmax()] = False
    return numbers.filter(pa.array(~is_needless))


def without_null_words(column: ColumnValues) -> ColumnValues:
    cleared = column
    if not isinstance(column, pa.Array):
        cleared = [None if type(cell) is str and cell in NULLS else cell for cell in column]
    elif pc.any(is_null := pc.is_in(column, pa.array(NULLS))).as_py():
        cleared = pc.if_else(is_null, None, column)
    return cleared


def _is_finite(numbers: pa.Array) -> bool:
    given = numbers.drop_null() if numbers.null_count else numbers
    return bool(np.isfinite(given.to_numpy()).all())


def tags_of_columns(columns: dict[str, ColumnValues]) -> pa.Array | None:
    arrays: list[pa.Array] = list(columns.values())
    is_text = all(isinstance(each, pa.Array) and each.type == pa.string() for each in arrays)
    if not is_text or len(arrays) > MOST_TAGS:
        return None
    values = pa.concat_arrays(arrays)
    _, offsets, content = values.buffers()
    ends = np.frombuffer(offsets, np.int32)[: len(values) + 1]
    if np.diff(ends).max() > LONGEST_TAG_VALUE or b"\0" in content.to_pybytes()[: ends[-1]]:
        return None
    if not values.null_count:
        return _tags_on_every_row(list(columns), values)
    is_given = values.is_valid().to_numpy(zero_copy_only=False).reshape(len(arrays), -1).T
    rows, tags = is_given.nonzero()
    sizes = is_given.sum(axis=1)
    return pa.MapArray.from_arrays(
        pa.array(np.concatenate([[0], sizes.cumsum()]), pa.int32()),
        pa.array(list(columns)).take(tags),
        values.take(tags * len(sizes) + rows),
        mask=pa.array(sizes == 0),
    )


def _tags_on_every_row(names: list[str], values: pa.Array) -> pa.Array:
    """`values` has one tag's after another's."""
    rows, spelled = len(values) // len(names), [name.encode() for name in names]
    bounds = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.tile(np.array(list(map(len, spelled)), np.int32), rows), out=bounds[1:])
    keys = pa.py_buffer(b"".join(spelled) * rows)
    return pa.MapArray.from_arrays(
        np.arange(0, len(values) + 1, len(names), dtype=np.int32),
        pa.StringArray.from_buffers(len(values), pa.py_buffer(bounds), keys),
        values.take(np.arange(len(values), dtype=np.int32).reshape(-1, rows).T.ravel()),
    )


def _tags(column: ColumnValues, kinds: set[type]) -> pa.Array | None:
    if not kinds:
        return pa.nulls(len(column), _TAGS)
    if kinds != {dict}:
        return None
    objects = [tags or {} for tags in column] if None in column else column
    sizes = np.fromiter(map(len, objects), np.int32, len(objects))
    names = list(chain.from_iterable(objects))
    values = list(chain.from_iterable(map(dict.values, objects)))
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
