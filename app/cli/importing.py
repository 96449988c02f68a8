"""timebuckets import."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from timebuckets.cli.common import Db, Key, Text, Texts, option, pairs_of, reporting_errors, run

Files = Annotated[
    list[Path], typer.Argument(help="CSV, NDJSON or Parquet, plain or gzipped.", metavar="FILE...")
]
Force = Annotated[bool, typer.Option("--force", help="Import a file that was imported before.")]


def import_files(
    files: Files,
    time_field: Annotated[Text, option("The field with the time. [time]", "FIELD")] = None,
    host_field: Annotated[Text, option("The field with the host. [host]", "FIELD")] = None,
    event_field: Annotated[Text, option("The field with the event. [event]", "FIELD")] = None,
    value_field: Annotated[Text, option("The field with the value. [value]", "FIELD")] = None,
    tag_field: Annotated[
        Texts, option("Keep a field as a tag; may repeat.", "[NAME=]FIELD")
    ] = None,
    host: Annotated[Text, option("The host of records that name none. [-]", "NAME")] = None,
    event: Annotated[Text, option("The event of records that name none.", "NAME")] = None,
    source_tz: Annotated[Text, option("The zone of times without an offset. [UTC]", "ZONE")] = None,
    time_unit: Annotated[Text, option("The unit of Unix times.", "s|ms|us|ns")] = None,
    time_format: Annotated[Text, option("As for strptime, such as %d/%m/%Y.", "FORMAT")] = None,
    on_dst: Annotated[Text, option("Settles a repeated or skipped time.", "earlier|later")] = None,
    on_error: Annotated[Text, option("skip stores the good records. [fail]", "fail|skip")] = None,
    force: Force = False,
    db: Db = None,
    key: Key = None,
) -> None:
    """Store the events in files, each file exactly once."""
    from timebuckets.cli.import_run import import_all
    from timebuckets.core.parameters import Parameters
    from timebuckets.ingest.mapping import parse_mapping
    from timebuckets.settings import load_settings

    parameters = pairs_of(
        {"time_field": time_field, "host_field": host_field, "event_field": event_field}
        | {"value_field": value_field, "tag_field": tag_field, "host": host, "event": event}
        | {"source_tz": source_tz, "time_unit": time_unit, "time_format": time_format}
        | {"on_dst": on_dst, "on_error": on_error}
    )
    with reporting_errors():
        mapping = parse_mapping(Parameters(parameters), is_file=True)
        run(import_all(files, mapping, load_settings(db=db, key=key), force=force))
