"""A server's SQL, by name."""

import re
from functools import cache

from timebuckets.core.clock import to_datetime
from timebuckets.sql.scripts import Migration, load_migrations, load_statements

TRACKS = ("events", "summaries")

_FILES = ("schema.sql", "statements.sql", "expressions.sql", "tables.sql")
_COMMENT_LINE = re.compile(r"^ *--.*\n?", re.MULTILINE)
_BATCH_END = re.compile(r"^GO$", re.MULTILINE)


def batches_of(script: str) -> list[str]:
    return [batch.strip() for batch in _BATCH_END.split(script) if batch.strip()]


class Dialect:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_sql_server = name == "mssql"
        package = f"timebuckets.sql.{name}"
        texts = load_statements("timebuckets.sql.odbc", "portable.sql")
        for file in _FILES:
            texts |= load_statements(package, file)
        self.templates = {key: _COMMENT_LINE.sub("", text).strip() for key, text in texts.items()}
        self.migrations: dict[str, list[Migration]] = {
            track: load_migrations(package, f"migrations/{track}") for track in TRACKS
        }
        self._words = {word: self.templates[word] for word in ("events", "hints", "count", "ln")}

    def sql(self, template: str, /, **fields: object) -> str:
        """A template, filled in. The field `most` also fills {top} and {limit}."""
        if (most := fields.get("most")) is not None:
            fields |= {word: self.templates[word].format(rows=most) for word in ("top", "limit")}
        return self.templates[template].format(**self._words, **fields)

    def time(self, instant: int) -> str:
        return self.sql("time", iso=to_datetime(instant).isoformat())

    def text(self, text: str) -> str:
        return self.sql("text", text=text.replace("'", "''"))

    def identifier(self, name: str) -> str:
        opening, closing = "[]" if self.is_sql_server else '""'
        return f"{opening}{name.replace(closing, closing * 2)}{closing}"


@cache
def dialect_named(name: str) -> Dialect:
    return Dialect(name)
