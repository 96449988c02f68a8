"""A series' name and colour. Both follow from its labels alone, so they are the same everywhere."""

import math
import re
import zlib
from functools import lru_cache

from timebuckets.core.query import tag_of
from timebuckets.core.result import Series

REST_COLOUR = "#9ca3af"

_ALL_COLOUR = "#3b82f6"
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_LIGHTNESSES = (0.62, 0.72, 0.54)  # all of which stand out from white, and from near black
_CHROMA = 0.16
_LAST_NUMBER = re.compile(r"[0-9]{1,9}(?=[^0-9]*$)")
# Plotly reads labels as HTML, as TeX between dollar signs, and as templates after "%".
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "%": "&#37;"})


def plain_name(series: Series) -> str:
    if series.rest:
        return "(all others)"
    parts = []
    for label, text in series.labels.items():
        tag = tag_of(label)
        parts.append(f"(no {tag})" if text is None else f"{tag}={text}" if tag else text)
    return " · ".join(parts) or "all events"


def name_for_plotly(series: Series) -> str:
    return plain_name(series).translate(_ESCAPES)


def colour_of(series: Series) -> str:
    if series.rest:
        return REST_COLOUR
    return _colour(plain_name(series)) if series.labels else _ALL_COLOUR


@lru_cache(maxsize=4096)
def _colour(name: str) -> str:
    """Numbered names, such as fe1 to fe40, take hues as far apart as can be."""
    number = _LAST_NUMBER.search(name)
    step = zlib.crc32(_LAST_NUMBER.sub("", name, 1).encode()) % 9973 + int(
        number[0] if number else 0
    )
    return _from_oklch(_LIGHTNESSES[step % 3], step * _GOLDEN_ANGLE)


def _from_oklch(lightness: float, hue: float) -> str:
    a, b = _CHROMA * math.cos(hue), _CHROMA * math.sin(hue)
    long = (lightness + 0.3963 * a + 0.2158 * b) ** 3
    medium = (lightness - 0.1056 * a - 0.0639 * b) ** 3
    short = (lightness - 0.0895 * a - 1.2915 * b) ** 3
    linear = (
        4.0767 * long - 3.3077 * medium + 0.2310 * short,
        -1.2684 * long + 2.6098 * medium - 0.3413 * short,
        -0.0042 * long - 0.7034 * medium + 1.7076 * short,
    )
    return "#" + bytes(round(255 * min(1, max(0, c)) ** (1 / 2.2)) for c in linear).hex()
