"""timebuckets alert."""

from typing import Annotated

import typer

from timebuckets.cli.common import Db, Key, Text, option
from timebuckets.cli.resources import Commands, Destinations, Fields, Which, group, query_fields

_LIMITS = ("above", "below", "silent_for")


def _condition(alert: Fields) -> str:
    return " or ".join(
        f"{name.replace('_', ' ')} {alert[name]}" for name in _LIMITS if alert[name] is not None
    )


commands = group("Alerts on thresholds and on silent hosts.")
_shared = Commands(
    "alerts",
    {
        "id": lambda alert: alert["id"],
        "name": lambda alert: alert["name"],
        "when": _condition,
        "to": lambda alert: " ".join(alert["destinations"]),
    },
)

Query = Annotated[Text, option("As in a URL, such as 'every=1m&event=Failed'.", "QUERY", "--query")]
Above = Annotated[float | None, option("Fire when the stat is above this.", "NUMBER")]
Below = Annotated[float | None, option("Fire when the stat is below this.", "NUMBER")]
Buckets = Annotated[int | None, option("For so many complete buckets. [1]", "N")]
SilentFor = Annotated[
    Text, option("Fire when a host sends nothing for so long, such as 10m.", "TIME")
]


@commands.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    query: Query = None,
    above: Above = None,
    below: Below = None,
    buckets: Buckets = None,
    silent_for: SilentFor = None,
    destinations: Destinations = None,
    db: Db = None,
    key: Key = None,
) -> None:
    """Add an alert."""
    fields = _fields(name, query, above, below, buckets, silent_for)
    _shared.save(db, key, None, fields | {"destinations": destinations or []})


@commands.command()
def edit(
    which: Which,
    name: Annotated[Text, option("Another name.", "NAME", "--name")] = None,
    query: Query = None,
    above: Above = None,
    below: Below = None,
    buckets: Buckets = None,
    silent_for: SilentFor = None,
    destinations: Destinations = None,
    db: Db = None,
    key: Key = None,
) -> None:
    """Change what is given. Any of --above, --below and --silent-for replaces all three."""
    fields = _fields(name, query, above, below, buckets, silent_for)
    cleared = [*_LIMITS] if any(fields[limit] is not None for limit in _LIMITS) else []
    cleared += ["buckets"] if silent_for else []
    _shared.save(db, key, which, fields | {"destinations": destinations}, cleared)


def _fields(
    name: Text,
    query: Text,
    above: float | None,
    below: float | None,
    buckets: int | None,
    silent_for: Text,
) -> Fields:
    fields: Fields = {"name": name, "query": None if query is None else query_fields(query)}
    return fields | {"above": above, "below": below, "buckets": buckets, "silent_for": silent_for}


_shared.add_to(commands)
