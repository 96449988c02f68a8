"""timebuckets check and timebuckets migrate."""

from typing import Annotated

import typer

from timebuckets.cli.common import FAILURE, Db, Key, plural, reporting_errors, run, warn
from timebuckets.core.backend import CheckReport


def check(
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild wrong summaries.")] = False,
    db: Db = None,
    key: Key = None,
) -> None:
    """Compare the summaries with TimedEvent."""
    from timebuckets.backends import opened
    from timebuckets.settings import load_settings

    async def compare() -> CheckReport:
        settings = load_settings(db=db, key=key)
        async with opened(settings, "update" if repair else "read") as backend:
            return await backend.check(repair=repair)

    with reporting_errors():
        report = run(compare())
    for mismatch in report.mismatches:
        typer.echo(f"{mismatch.summary}: {plural(mismatch.rows, 'wrong row')}")
    if report.mismatches and not report.repaired:
        remedy = "even after a rebuild" if repair else "so run timebuckets check --repair"
        warn(f"Error: the summaries differ from TimedEvent, {remedy}")
        raise typer.Exit(FAILURE)
    rebuilt = "were rebuilt, and now " if report.repaired else ""
    typer.echo(f"OK: the summaries {rebuilt}agree with {plural(report.events, 'event')}.")


def migrate(db: Db = None, key: Key = None) -> None:
    """Create the database, or upgrade it to this release's format."""
    from timebuckets.backends import opened
    from timebuckets.settings import load_settings

    async def upgrade() -> None:
        async with opened(load_settings(db=db, key=key), "upgrade") as backend:
            await backend.series()  # a service migrates as it starts, so it need only answer

    with reporting_errors():
        run(upgrade())
    typer.echo("The database is up to date.")
