"""How deeply a JSON text nests, found without decoding it."""

import numpy as np

from timebuckets.core.errors import InvalidInputError, setting_hint
from timebuckets.ingest.records import unreadable

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def is_deeper(text: bytes, most: int) -> bool:
    if text.count(b"[") + text.count(b"{") <= most:
        return False
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _ALL_BUT_STRUCTURE), np.uint8)
    is_quoted = np.logical_xor.accumulate(marks == ord('"'))
    return bool(np.where(is_quoted, 0, _STEPS[marks]).cumsum(dtype=np.int32).max() > most)


def too_deep(line: int | None, most: int) -> InvalidInputError:
    message = (
        f"a record is nested over {most} deep; flatten it, or raise {setting_hint('max_nesting')}"
    )
    return unreadable(line, message, code="nested_too_deeply")
