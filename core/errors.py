"""The errors that reach users, the same over HTTP, on the command line and in Python."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_LONGEST_QUOTE = 60


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in the input. `index` counts records from 0, and `line` lines from 1."""

    index: int | None = None
    line: int | None = None
    field: str | None = None
    message: str = ""

    def __str__(self) -> str:
        places = []
        if self.line is not None:
            places.append(f"line {self.line}")
        elif self.index is not None:
            places.append(f"record {self.index + 1}")
        if self.field is not None:
            places.append(self.field if self.field.isprintable() else quote(self.field))
        return f"{', '.join(places)}: {self.message}" if places else self.message


class TimebucketsError(Exception):
    """Base of every error. `code` is stable; the wording of the message is not."""

    status = 500
    code = "internal_error"

    def __init__(
        self, message: str, *, code: str | None = None, errors: Sequence[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.errors = list(errors)


class InvalidInputError(TimebucketsError):
    """Bad events, a bad query or a result that is too large. Nothing was stored."""

    status = 400
    code = "invalid_input"


class UnauthorizedError(TimebucketsError):
    """The service needs a key, and got none that it knows."""

    status = 401
    code = "unauthorized"


class ForbiddenError(TimebucketsError):
    """The key lacks the scope, or the request comes from another site."""

    status = 403
    code = "forbidden"


class NotFoundError(TimebucketsError):
    status = 404
    code = "not_found"


class ConflictError(TimebucketsError):
    """A name is taken, or a version is stale. Nothing was stored."""

    status = 409
    code = "conflict"


class TooLargeError(TimebucketsError):
    """The request is over the size limit. Nothing was stored."""

    status = 413
    code = "request_too_large"


class KeyReusedError(TimebucketsError):
    """The idempotency key belongs to another request. Nothing was stored."""

    status = 422
    code = "idempotency_key_reused"


class RateLimitedError(TimebucketsError):
    """The key is over its rate. Nothing was stored; try again."""

    status = 429
    code = "rate_limited"


class UnavailableError(TimebucketsError):
    """The service is full, or the database is away. Nothing was stored; try again."""

    status = 503
    code = "unavailable"


class TimedOutError(TimebucketsError):
    """A query ran out of time, or the outcome of a commit is unknown."""

    status = 504
    code = "query_timeout"


class StoreError(TimebucketsError):
    """The database cannot be used as it is."""

    code = "store_error"


def bad_parameter(name: str, message: str, code: str = "invalid_parameter") -> InvalidInputError:
    problem = Problem(field=name[:_LONGEST_QUOTE], message=message)
    return InvalidInputError(str(problem), code=code, errors=[problem])


def quote(text: str) -> str:
    """Users' text as a message shows it: short, and with nothing that a terminal would obey."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def suggest(word: str, known: Iterable[str]) -> str:
    """A clause that offers the known word nearest to `word`, or nothing when none is near."""
    by_lower_case = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lower_case, n=1)
    return f" (did you mean {quote(by_lower_case[near[0]])}?)" if near else ""


def setting_hint(name: str) -> str:
    return f"the setting {name} (--{name.replace('_', '-')})"
