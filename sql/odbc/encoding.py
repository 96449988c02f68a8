"""A batch of events as the parameters of `insert_events`, in the form its server reads fastest."""

from collections.abc import Callable

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

_ROWS_AT_ONCE = 5000  # other threads get the interpreter between these


class _Event(msgspec.Struct, omit_defaults=True, gc=False):
    e: str
    h: str
    t: str
    v: float | None = None
    g: dict[str, str] | None = None


def as_json(content: object) -> str:
    return msgspec.json.encode(content).decode()


def as_json_objects(events: pa.Table) -> list[str]:
    """For SQL Server: one array, with an object for each event."""
    times = pc.binary_replace_slice(events["time"].cast(pa.string()), 10, 11, "T")
    parts = []
    for rows in events.set_column(2, "time", times).to_batches(_ROWS_AT_ONCE):
        columns = (column.to_pylist() for column in rows.columns[:-1])
        tags = rows["tags"].to_pylist(maps_as_pydicts="strict")
        parts.append(as_json(list(map(_Event, *columns, tags)))[1:-1])
    return [f"[{','.join(filter(None, parts))}]"]


def as_array_literals(events: pa.Table) -> list[str]:
    """For PostgreSQL: an array for each column. Times are microseconds since 1970."""
    names, hosts, times, values, tags = (column.combine_chunks() for column in events.columns)
    return [
        _array(_rewritten(names, _quoted)),
        _array(_rewritten(hosts, _quoted)),
        _array(times.view(pa.int64()).cast(pa.string())),
        _array(values.cast(pa.string())) if values.null_count < len(values) else "{}",
        _array(_quoted_objects(tags)) if tags.null_count < len(tags) else "{}",
    ]


def _array(elements: pa.Array) -> str:
    if elements.null_count:
        elements = elements.fill_null("NULL")
    whole = pa.ListArray.from_arrays([0, len(elements)], elements)
    return f"{{{pc.binary_join(whole, ',')[0].as_py()}}}"


def _escaped(text: str) -> str:
    """Between an element's quotes, only these two characters mean anything."""
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _quoted(text: str | None) -> str:
    return "NULL" if text is None else f'"{_escaped(text)}"'


def _rewritten(texts: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """Texts repeat, so each different one is rewritten once."""
    encoded = texts.dictionary_encode(null_encoding="encode")
    different = pa.array(map(rewrite, encoded.dictionary.to_pylist()), pa.string())
    return different.take(encoded.indices)


def _quoted_objects(tags: pa.MapArray) -> pa.Array:
    """Each event's tags as an element that holds a JSON object."""
    names, texts = (
        _rewritten(each, lambda text: _escaped(as_json(text))) for each in (tags.keys, tags.items)
    )
    members = pc.binary_join_element_wise(names, texts, ":")
    of_each_event = pa.ListArray.from_arrays(tags.offsets, members)
    objects = pc.binary_join_element_wise('"{', pc.binary_join(of_each_event, ","), '}"', "")
    return pc.if_else(tags.is_valid(), objects, None)
