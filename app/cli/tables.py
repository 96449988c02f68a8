"""timebuckets backfill and timebuckets index-ddl."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from timebuckets.cli import mapping_flags as flags
from timebuckets.cli.common import Db, Key, plural, reporting_errors, run, warn

if TYPE_CHECKING:
    from timebuckets.sql.store import BackfillReport

Force = Annotated[bool, typer.Option("--force", help="Copy rows that were copied before.")]


def backfill(
    table: flags.Table,
    time_field: flags.TimeField = None,
    host_field: flags.HostField = None,
    event_field: flags.EventField = None,
    value_field: flags.ValueField = None,
    tag_field: flags.TagField = None,
    host: flags.DefaultHost = None,
    event: flags.DefaultEvent = None,
    source_tz: flags.SourceTz = None,
    on_dst: flags.OnDst = None,
    on_error: flags.OnError = None,
    force: Force = False,
    db: Db = None,
    key: Key = None,
) -> None:
    """Copy an existing table into TimedEvent, inside the database."""
    from timebuckets.cli.backfill_run import copy_table
    from timebuckets.settings import load_settings

    with reporting_errors():
        mapping = flags.table_mapping(
            table, time_field=time_field, host_field=host_field, event_field=event_field,
            value_field=value_field, tag_field=tag_field, host=host, event=event,
            source_tz=source_tz, on_dst=on_dst, on_error=on_error,
        )  # fmt: skip
        skips_errors = (on_error or "").strip().lower() == "skip"
        settings = load_settings(db=db, key=key)
        _summarize(
            table, run(copy_table(settings, mapping, skips_errors=skips_errors, force=force))
        )


def _summarize(table: str, report: BackfillReport) -> None:
    earlier = f", after {report.copied_before:,} from earlier runs" if report.copied_before else ""
    typer.echo(f"{table}: copied {plural(report.copied, 'row')}{earlier}.")
    for cause, rows in report.skipped.items():
        typer.echo(f"  Skipped {plural(rows, 'row')}: {cause}.")
    if report.skipped:
        typer.echo("  A later run does not go back for them, even if they are mended.")
    if report.waiting:
        typer.echo(f"  Left for a later run: {plural(report.waiting, 'row')} dated in the future.")
    if report.drift:
        warn(
            f"Warning: in the span that earlier runs copied, {table} has {abs(report.drift):,} "
            f"{'more' if report.drift > 0 else 'fewer'} than the {report.copied_before:,} rows "
            "they took. Rows added to that span cannot be told from the others, and are not copied."
        )


def index_ddl(
    table: flags.Table,
    time_field: flags.TimeField = None,
    host_field: flags.HostField = None,
    event_field: flags.EventField = None,
    value_field: flags.ValueField = None,
    tag_field: flags.TagField = None,
    db: Db = None,
    key: Key = None,
) -> None:
    """Print the SQL that gives an existing table YYYY..SS, DW and their index."""
    from timebuckets.settings import load_settings
    from timebuckets.sql.stores import server_address

    with reporting_errors():
        mapping = flags.table_mapping(
            table, time_field=time_field, host_field=host_field, event_field=event_field,
            value_field=value_field, tag_field=tag_field,
        )  # fmt: skip
        address = server_address(load_settings(db=db, key=key).db, "index-ddl")
        from timebuckets.sql.odbc import tools

        typer.echo(run(tools.index_ddl(address, mapping)), nl=False)
