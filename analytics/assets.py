"""The page's files, and plotly.js from the installed package, so that nothing needs a CDN."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib import resources

CONTENT_TYPES = {
    "index.html": "text/html; charset=utf-8",
    "page.css": "text/css; charset=utf-8",
    "page.js": "text/javascript; charset=utf-8",
    "login.js": "text/javascript; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "plotly.min.js": "text/javascript; charset=utf-8",
}


@dataclass(frozen=True, slots=True)
class Asset:
    plain: bytes
    gzipped: bytes
    etag: str


@cache
def _read(name: str) -> bytes:
    if name == "plotly.min.js":
        return resources.files("plotly").joinpath("package_data", name).read_bytes()
    return resources.files("timebuckets.analytics").joinpath("page", name).read_bytes()


@cache
def load(name: str) -> Asset:
    plain = _read(name)
    return Asset(plain, gzip.compress(plain, 4), f'W/"{hashlib.sha256(plain).hexdigest()[:20]}"')


def plotly_js() -> bytes:
    return _read("plotly.min.js")


def as_script_content(json: bytes) -> bytes:
    """In JSON, "<" occurs only inside strings, where it could otherwise end the script element."""
    return json.replace(b"<", b"\\u003c")


def standalone_page(figure: bytes) -> bytes:
    before, between, after = _read("figure.html").split(b"/* inserted */")
    return b"".join([before, plotly_js(), between, as_script_content(figure), after])
