"""A query's answer as aligned text."""

import json
from datetime import datetime

import pyarrow as pa
from rich.cells import cell_len


def as_text(arrow: bytes) -> tuple[bytes, list[str]]:
    """The table, and the messages of its notes."""
    table = pa.ipc.open_stream(arrow).read_all()
    notes = [note["message"] for note in json.loads(table.schema.metadata[b"notes"])]
    return aligned(table).encode(), notes


def aligned(table: pa.Table) -> str:
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        # Labels repeat, so each is formatted once.
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        texts = [*map(_text, encoded.dictionary.to_pylist()), field.name]
        width = max(map(cell_len, texts))
        is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        padded = [_pad(text, width, is_number) for text in texts]
        columns.append([padded[-1], *(padded[index] for index in encoded.indices.to_numpy())])
    return "".join("  ".join(row).rstrip(" ") + "\n" for row in zip(*columns, strict=True))


def _pad(text: str, width: int, is_number: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if is_number else text + padding


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, bool):
        return str(value).lower()
    # A tag may hold what a terminal would obey.
    return str(value) if str(value).isprintable() else repr(value)
