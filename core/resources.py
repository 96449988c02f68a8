"""A request about reports, alerts, jobs or the audit trail, and its reply."""

from typing import NamedTuple

from timebuckets.core.parameters import Pairs


class Request(NamedTuple):
    method: str
    collection: str
    id: str | None = None
    action: str | None = None
    parameters: Pairs = ()
    body: bytes = b""
    actor: str = "command line"


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"
