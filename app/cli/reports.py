"""timebuckets report."""

from typing import Annotated

import typer

from timebuckets.cli.common import Db, Key, Text, Texts, option
from timebuckets.cli.resources import Commands, Destinations, Which, group, query_fields

commands = group("Scheduled reports.")
_shared = Commands(
    "reports",
    {
        "id": lambda report: report["id"],
        "name": lambda report: report["name"],
        "cron": lambda report: report["cron"],
        "tz": lambda report: report["tz"],
        "to": lambda report: " ".join(report["destinations"]),
    },
)

_CRON = option("As in a crontab, such as '0 8 * * 1'.", "LINE")
_QUERY = option("As in a URL, such as 'from=now-1w/w&to=now/w&every=1h'; may repeat.", "QUERY")
Zone = Annotated[Text, option("The zone of the schedule and the queries. [UTC]", "ZONE")]


@commands.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    cron: Annotated[str, _CRON],
    query: Annotated[list[str], _QUERY],
    destinations: Destinations = None,
    tz: Zone = None,
    db: Db = None,
    key: Key = None,
) -> None:
    """Schedule a report."""
    fields = {"name": name, "cron": cron, "tz": tz, "destinations": destinations or []}
    _shared.save(db, key, None, fields | {"queries": list(map(query_fields, query))})


@commands.command()
def edit(
    which: Which,
    name: Annotated[Text, option("Another name.", "NAME", "--name")] = None,
    cron: Annotated[Text, _CRON] = None,
    query: Annotated[Texts, _QUERY] = None,
    destinations: Destinations = None,
    tz: Zone = None,
    db: Db = None,
    key: Key = None,
) -> None:
    """Change what is given. --query and --to replace their whole lists."""
    fields = {"name": name, "cron": cron, "tz": tz, "destinations": destinations}
    _shared.save(db, key, which, fields | {"queries": [*map(query_fields, query or [])] or None})


_shared.add_to(commands)
