"""timebuckets delete."""

import sys
from typing import Annotated

import typer

from timebuckets.cli.flags import (
    Conditions,
    Db,
    Events,
    Hosts,
    KeyOption,
    Since,
    Tags,
    Until,
    Zone,
    pairs_of,
    tag_pairs,
)
from timebuckets.cli.output import plural, warn
from timebuckets.cli.running import reporting_errors, run
from timebuckets.core.backend import Deletion
from timebuckets.core.errors import InvalidInputError


def delete(
    start: Since = None,
    end: Until = None,
    tz: Zone = None,
    host: Hosts = None,
    event: Events = None,
    tag: Tags = None,
    where: Conditions = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    db: Db = None,
    key: KeyOption = None,
) -> None:
    """Remove events for good, from the summaries too."""
    from timebuckets.backend.locating import opened
    from timebuckets.settings import load_settings

    flags = {"from": start, "to": end, "tz": tz, "host": host, "event": event, "where": where}

    async def work(*, only_count: bool) -> Deletion:
        parameters = pairs_of(flags) + tag_pairs(tag)
        settings = load_settings(db=db, key=key)
        async with opened(settings, "read" if only_count else "update") as backend:
            return await backend.delete(parameters, dry_run=only_count)

    with reporting_errors():
        # The store is closed while the question is open, so that it keeps nobody out.
        if not (yes or dry_run):
            _confirm_deletion(run(work(only_count=True)))
        found = run(work(only_count=dry_run))
    verb = "Would delete" if dry_run else "Deleted"
    typer.echo("\n".join([f"{verb} {_in_words(found)}.", *_remarks(found)]))


def _in_words(found: Deletion) -> str:
    return f"{plural(found.events, 'event')} of {plural(found.hosts, 'host')}"


def _remarks(found: Deletion) -> list[str]:
    remarks = [
        f"Matching only for lack of {field}: {plural(count, 'event')}. "
        f"The condition {field}=* leaves such events out."
        for field, count in found.lacking.items()
    ]
    if found.expired_left:
        bound = "" if found.is_left_exact else "up to "
        remarks.append(
            f"Left as they are: {bound}{plural(found.expired_left, 'expired event')}. "
            "Their totals cannot be split by a tag or a value."
        )
    return remarks


def _confirm_deletion(found: Deletion) -> None:
    for remark in _remarks(found):
        warn(remark)
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidInputError(
            f"this would delete {_in_words(found)}, and there is no terminal to ask on; add --yes",
            code="invalid_parameter",
        )
    if not found.events:
        typer.echo("No events match.")
        raise typer.Exit
    typer.confirm(f"Delete {_in_words(found)} for good?", abort=True, err=True)
