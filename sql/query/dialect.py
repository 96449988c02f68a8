"""The words in which a database's SQL differs, and how users' text gets into a statement."""

import re
from collections.abc import Callable, Iterable

from timebuckets.core.clock import to_datetime
from timebuckets.sql.templates import Templates

_MARKED = re.compile("\0([0-9a-f]*)\0")


class Dialect(Templates):
    tag_end = ""  # follows a tag's text wherever that is compared or grouped
    largest_summed: float | None = None  # where an overflow is an error, and not infinity
    fetches_lists = False  # whether a column of lists comes back as one
    has_snapshots = True  # whether all the statements of a query see the same rows
    most_cells_in_one_pass = 500_000
    most_sampled_events = 400_000
    most_spans = 2  # that one statement reads, where it could skip the time between them

    def __init__(self, name: str, files: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__(name, [("query", "statements.sql"), (name, "expressions.sql"), *files])

    def time(self, instant: int) -> str:
        return self.sql("time", iso=to_datetime(instant).isoformat(), micros=instant)

    def total_time(self, instant: int) -> str:
        """The instant as FirstTime and LastTime hold it."""
        return self.time(instant)

    def parameter(self, text: str) -> str:
        """A mark that `with_parameters` turns into one. Sent as it is, it is a syntax error."""
        return self.sql("parameter", marker=marked(text))


def marked(text: str) -> str:
    return f"\0{text.encode('utf-8', 'surrogatepass').hex()}\0"


def replace_marks(statement: str, replacement: Callable[[str], str]) -> str:
    """`replacement` is given each text in hexadecimal."""
    return _MARKED.sub(lambda match: replacement(match[1]), statement)


def with_parameters(statement: str) -> tuple[str, list[str]]:
    """The statement with a question mark for each of the users' texts, and those texts."""
    texts = [bytes.fromhex(each).decode() for each in _MARKED.findall(statement)]
    return replace_marks(statement, lambda _: "?"), texts
