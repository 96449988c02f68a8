"""Debug lines around each step that writes, which show what a crash interrupted."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def phase(name: str) -> Iterator[None]:
    log.debug("%s began", name, extra={"phase": name, "is_running": True})
    try:
        yield
    finally:
        log.debug("%s ended", name, extra={"phase": name, "is_running": False})
