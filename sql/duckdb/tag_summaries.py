"""Choosing the tags that get summaries of their own, and extending those.

Each has its own watermark, so a newly chosen one is built in the background, and exact meanwhile.
"""

import logging
from dataclasses import replace
from itertools import count

from timebuckets.core.phases import phase
from timebuckets.sql.duckdb.session import STATEMENTS, Cursor, scalar, transaction
from timebuckets.sql.duckdb.summaries import add_all_expired, add_batches, next_step, read_sets
from timebuckets.sql.duckdb.totals import TotalsTiers
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import DAYS, TIERS

log = logging.getLogger(__name__)

SAMPLE = 100_000  # a smaller store is quick without
_MOST_CHOSEN = 3
_FEW_VALUES = 32
_TOO_MANY_VALUES = 256  # in one day
_SQL = load_statements("timebuckets.sql.duckdb", "tag_summaries.sql")


class TagSummaries:
    """`named` is the user's choice. With None, it takes common tags that have few values."""

    def __init__(self, named: tuple[str, ...] | None) -> None:
        self._named = named
        self._given_up: set[str] = set()
        self._sampled_row = -1

    def extend(self, cursor: Cursor) -> bool:
        """A step for each tag, and whether more may be waiting."""
        watermark = scalar(cursor, STATEMENTS["watermark"])
        self._choose(cursor, watermark)
        steps = [self._extend(cursor, tiers, watermark) for tiers in read_sets(cursor).tags]
        return any(steps)

    def to_keep_at_expiry(self, cursor: Cursor) -> list[str]:
        """The old events get a look of their own, since a tag may have changed or be too new."""
        summarized = [tiers.tag for tiers in read_sets(cursor).tags if tiers.tag]
        if self._named is not None:
            return summarized
        of_oldest = _with_few_values(cursor, f"LIMIT {SAMPLE}")[:_MOST_CHOSEN]
        return list(dict.fromkeys([*summarized, *of_oldest]))

    def _choose(self, cursor: Cursor, watermark: int) -> None:
        present = {tiers.tag: tiers for tiers in read_sets(cursor).tags}
        if self._named is not None:
            for tag in present.keys() - set(self._named):
                _drop(cursor, present[tag])
            new = [tag for tag in dict.fromkeys(self._named) if tag not in present]
        elif (room := _MOST_CHOSEN - len(present)) > 0:
            taken = self._given_up | present.keys()
            new = [tag for tag in self._candidates(cursor, watermark) if tag not in taken][:room]
        else:
            new = []
        for tag in new:
            _create(cursor, tag)

    def _candidates(self, cursor: Cursor, watermark: int) -> list[str]:
        if not scalar(cursor, _SQL["known_tags"]):
            return []
        newest = scalar(cursor, _SQL["newest_row"], watermark=watermark) or 0
        # The further apart, the larger the store: a look costs more than summarizing its rows.
        if abs(newest - self._sampled_row) < max(SAMPLE, self._sampled_row // 20):
            return []
        self._sampled_row = newest
        return _with_few_values(cursor, f"WHERE rowid > {newest - SAMPLE} AND rowid <= {newest}")

    def _extend(self, cursor: Cursor, tiers: TotalsTiers, watermark: int) -> bool:
        upto, is_full = next_step(cursor, tiers.watermark, watermark)
        if upto is None:
            return False
        with phase("compaction"), transaction(cursor):
            add_batches(cursor, tiers, upto)
        if self._named is None and tiers.tag and _values_in_a_day(cursor, tiers) > _TOO_MANY_VALUES:
            log.info("The tag %s has come to have too many values to summarize", tiers.tag)
            self._given_up.add(tiers.tag)
            _drop(cursor, tiers)
        return is_full


def _with_few_values(cursor: Cursor, sample: str) -> list[str]:
    limits = {"fewest_events": SAMPLE // 100, "most_values": _FEW_VALUES}
    found = cursor.execute(_SQL["sampled_tags"].format(sample=sample, **limits)).fetchall()
    return [tag for (tag,) in found]


def _values_in_a_day(cursor: Cursor, tiers: TotalsTiers) -> int:
    return int(scalar(cursor, _SQL["values_in_a_day"].format(table=tiers.table(DAYS))))


def _create(cursor: Cursor, tag: str) -> None:
    used = {tiers.number for tiers in read_sets(cursor).tags}
    number = next(number for number in count(1) if number not in used)
    with transaction(cursor):
        for own, tier in TotalsTiers(0, tag=tag, number=number).each():
            own.create(cursor, tier)
        cursor.execute(_SQL["register"], {"number": number, "tag": tag})
        add_all_expired(cursor, next(each for each in read_sets(cursor).tags if each.tag == tag))


def _drop(cursor: Cursor, tiers: TotalsTiers) -> None:
    with transaction(cursor):
        for own, tier in replace(tiers, kept=TIERS).each():
            cursor.execute(_SQL["drop_tier"].format(table=own.table(tier)))
        cursor.execute(_SQL["unregister"], {"number": tiers.number})
