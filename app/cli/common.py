"""What commands share: their common flags, and how they run and fail."""

import sys
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from timebuckets.core.errors import InvalidInputError, TimebucketsError, quote

T = TypeVar("T")

FAILURE = 1
WRONG_USAGE = 2

_USAGE_CODES = ("invalid_parameter", "unknown_parameter", "invalid_setting", "unknown_scheme")
_MOST_PROBLEMS_SHOWN = 10


def option(help_text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, show_default=False)


Text = str | None
Texts = list[str] | None
Db = Annotated[
    Text,
    option(
        "A file, mssql://…, postgresql://…, odbc:…, clickhouse://…, chdb:FOLDER, or a service's "
        "URL. [timebuckets.duckdb]",
        "PLACE",
    ),
]


def _spare_databases(path: Path | None) -> Path | None:
    if path and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            if path.suffix == ".wal" or file.read(12).endswith(b"DUCK"):
                raise typer.BadParameter("is part of a database; name another file")
    return path


Output = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", help="Write to a file.", metavar="FILE", callback=_spare_databases
    ),
]
Since = Annotated[Text, option("From this time on. [the first]", "WHEN", "--from")]
Until = Annotated[Text, option("Up to this time, not included. [the last]", "WHEN", "--to")]
Zone = Annotated[Text, option("The zone of those times. [UTC]", "ZONE")]
Hosts = Annotated[Texts, option("Only this host; may repeat, and hold *.", "NAME")]
Events = Annotated[Texts, option("Only this event; likewise.", "NAME")]
Tags = Annotated[Texts, option("Only with this tag; likewise.", "NAME=VALUE")]
Key = Annotated[Text, option("The access key of a service.", "TEXT")]


def pairs_of(flags: dict[str, str | list[str] | None]) -> list[tuple[str, str]]:
    return [
        (name, text)
        for name, given in flags.items()
        for text in ([given] if isinstance(given, str) else given or [])
    ]


def split_tags(texts: Sequence[str] | None) -> list[tuple[str, str]]:
    for text in texts or []:
        if "=" not in text:
            message = f"--tag {quote(text)} has no value; write --tag NAME=VALUE"
            raise InvalidInputError(message, code="invalid_parameter")
    return [(name, value) for name, _, value in (text.partition("=") for text in texts or [])]


def warn(message: str) -> None:
    typer.echo(message, err=True)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_problems(place: str, problems: Sequence[object]) -> None:
    for problem in problems[:_MOST_PROBLEMS_SHOWN]:
        warn(f"  {place}{problem}")


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except TimebucketsError as error:
        warn(f"Error: {error}")
        raise typer.Exit(WRONG_USAGE if error.code in _USAGE_CODES else FAILURE) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        warn(f"Error: {error}")
        raise typer.Exit(FAILURE) from None


def run(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        import asyncio

        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)
