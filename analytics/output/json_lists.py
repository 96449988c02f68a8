"""Long JSON lists, encoded a part at a time so that neither memory nor other threads suffer."""

from typing import Any

import msgspec
import pyarrow as pa

_ITEMS_AT_ONCE = 32_768


def json_list(array: Any) -> msgspec.Raw:
    """A NumPy or Arrow array as JSON. NaN becomes null."""
    if len(array) <= _ITEMS_AT_ONCE:
        return msgspec.Raw(msgspec.json.encode(array.tolist()))
    parts = (
        msgspec.json.encode(array[start : start + _ITEMS_AT_ONCE].tolist())[1:-1]
        for start in range(0, len(array), _ITEMS_AT_ONCE)
    )
    return msgspec.Raw(b"[%b]" % b",".join(parts))


def encode(content: object) -> bytes:
    """JSON, in which arrays may stand anywhere."""
    labels: dict[int, msgspec.Raw] = {}  # by id: a figure's traces all have the same times

    def listed(array: Any) -> msgspec.Raw:
        if not isinstance(array, pa.Array):
            return json_list(array)
        if id(array) not in labels:
            labels[id(array)] = json_list(array)
        return labels[id(array)]

    return msgspec.json.encode(content, enc_hook=listed)
