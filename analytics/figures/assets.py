"""The page's files, and for self-contained files the whole of plotly.js. Nothing needs a CDN."""

import gzip
import hashlib
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable

from timebuckets.core.query.parameters import PARAMETERS

_PAGE = resources.files("timebuckets.analytics").joinpath("page")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Chromium then compiles a script on another thread as it arrives, and not while the page waits.
_COMPILE_EAGERLY = b"//# allFunctionsCalledOnLoad\n"
_IMPORT = re.compile(r'^(?:import|export|\}) .*?from "(\.[^"]+)";$', re.MULTILINE)


def _files_in(folder: Traversable) -> Iterator[str]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in _files_in(entry))
        else:
            yield entry.name


CONTENT_TYPES = {
    name: f"{_TYPES[suffix]}; charset=utf-8"
    for name in ("parameters.js", *_files_in(_PAGE))
    if (suffix := name.rpartition(".")[2]) in _TYPES and name != "figure.html"
}


@dataclass(frozen=True, slots=True)
class Asset:
    plain: bytes
    gzipped: bytes
    etag: str


def _parameters_module() -> bytes:
    facts = {
        name: {"default": parameter.default, "isFilter": parameter.is_filter}
        for name, parameter in PARAMETERS.items()
    }
    return f"export const PARAMETERS = {json.dumps(facts)};\n".encode()


def _modules_under(entry: str) -> list[str]:
    """The module and all that it imports, the nearest first."""
    found = [entry]
    for name in found:
        for path in _IMPORT.findall(_read(name).decode()):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), path))
            if imported not in found:
                found.append(imported)
    return found


def _index_page() -> bytes:
    """It names every module, or the browser would find each level of imports a round trip later."""
    modules = dict.fromkeys([*_modules_under("head-start.js"), *_modules_under("page.js")])
    links = "\n".join(f'<link rel="modulepreload" href="static/{name}">' for name in modules)
    return _PAGE.joinpath("index.html").read_bytes().replace(b"<!-- modules -->", links.encode())


@cache
def _read(name: str) -> bytes:
    if name == "parameters.js":
        return _parameters_module()
    if name == "index.html":
        return _index_page()
    if name == "vendor/plotly-cartesian.min.js":
        return _COMPILE_EAGERLY + _PAGE.joinpath(name).read_bytes()
    return _PAGE.joinpath(name).read_bytes()


@cache
def load(name: str) -> Asset:
    plain = _read(name)
    return Asset(plain, gzip.compress(plain, 4), f'W/"{hashlib.sha256(plain).hexdigest()[:20]}"')


@cache
def plotly_js() -> bytes:
    return resources.files("plotly").joinpath("package_data", "plotly.min.js").read_bytes()


def as_script_content(encoded: bytes) -> bytes:
    """Escapes "<", which could end the script element. In JSON it occurs only in strings."""
    return encoded.replace(b"<", b"\\u003c")


def standalone_page(figure: bytes) -> bytes:
    before, between, after = _read("figure.html").split(b"/* inserted */")
    return b"".join([before, plotly_js(), between, as_script_content(figure), after])
