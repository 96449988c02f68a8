"""A server's SQL, by name."""

import re
from functools import cache

from timebuckets.sql.migrations import Migration, load_migrations
from timebuckets.sql.query import dialect as query

TRACKS = ("events", "summaries")
LARGEST_SUMMED = 1e280

_FILES = ("schema.sql", "statements.sql", "tables.sql", "control.sql", "bulk.sql", "expired.sql")
_BATCH_END = re.compile(r"^GO$", re.MULTILINE)


def batches_of(script: str) -> list[str]:
    return [batch.strip() for batch in _BATCH_END.split(script) if batch.strip()]


class Dialect(query.Dialect):
    tag_end = "\x01"  # as the word `label` adds it
    largest_summed = LARGEST_SUMMED
    most_cells_in_one_pass = 100_000
    most_spans = 128
    most_sampled_events = 200_000

    def __init__(self, name: str) -> None:
        shared = [("odbc", "portable.sql"), ("odbc", "backfill.sql"), ("control", "portable.sql")]
        self.is_sql_server = name == "mssql"
        self.has_detail_tiers = not self.is_sql_server  # those of bins, and the recent ones
        self.fetches_lists = not self.is_sql_server  # as text, which the reader splits
        own = [*_FILES, "details.sql"] if self.has_detail_tiers else _FILES
        super().__init__(name, [*shared, *((name, file) for file in own)])
        self.migrations: dict[str, list[Migration]] = {
            track: load_migrations(f"timebuckets.sql.{name}", f"migrations/{track}")
            for track in TRACKS
        }

    def text(self, text: str) -> str:
        return self.sql("text", text=text.replace("'", "''"))

    def identifier(self, name: str) -> str:
        opening, closing = "[]" if self.is_sql_server else '""'
        return f"{opening}{name.replace(closing, closing * 2)}{closing}"


@cache
def dialect_named(name: str) -> Dialect:
    return Dialect(name)
