"""One set of summary tiers: the main one, or one that also tells a tag's values apart."""

from dataclasses import dataclass
from itertools import pairwise

from timebuckets.sql.duckdb.session import Cursor
from timebuckets.sql.plan import QUARTERS, SLOT_ORIGIN, TIERS, Tier
from timebuckets.sql.templates import load_statements

SQL = load_statements("timebuckets.sql.duckdb", "summaries.sql")


@dataclass(frozen=True, slots=True)
class Tiers:
    """They cover the events whose Batch is at most `watermark`."""

    watermark: int
    tag: str | None = None
    number: int = 0

    @property
    def keys(self) -> str:
        return "Host, Event" if self.tag is None else "Host, Event, TagValue"

    @property
    def keys_of_events(self) -> str:
        if self.tag is None:
            return self.keys
        quoted = self.tag.replace("'", "''")
        return f"Host, Event, Tags['{quoted}'] AS TagValue"

    def _same_keys(self, one: str, other: str) -> str:
        keys = self.keys.split(", ")
        return " AND ".join(f"{one}.{key} IS NOT DISTINCT FROM {other}.{key}" for key in keys)

    def table(self, tier: Tier) -> str:
        return tier.table if self.tag is None else f"{tier.table}_{self.number}"

    def quarters_of(self, table: str, condition: str) -> str:
        """The totals of a table of events. The main ones are as ExpiredSummary holds them."""
        return SQL["quarters"].format(
            origin=SLOT_ORIGIN, width=QUARTERS.width, keys=self.keys_of_events, table=table,
            condition=condition,
        )  # fmt: skip

    def add_events(
        self, cursor: Cursor, condition: str, parameters: dict[str, str] | None = None
    ) -> None:
        quarters = self.quarters_of("TimedEvent", condition)
        cursor.execute(SQL["gather"].format(quarters=quarters), parameters)
        self.add_gathered(cursor, is_grouped=True)

    def add_gathered(self, cursor: Cursor, *, is_grouped: bool = False) -> None:
        """Each tier is made from the one below. `is_grouped`: no two rows have the same keys."""
        [(first, last)] = cursor.execute(SQL["gathered_slots"]).fetchall()
        if first is None:
            return
        shared = {"keys": self.keys, "same_keys": self._same_keys("old", "Delta")}
        for finer, tier in pairwise([QUARTERS, *reversed(TIERS)]):
            if tier is not finer or not is_grouped:
                cursor.execute(SQL["coarsen"].format(factor=tier.width // finer.width, **shared))
            quarters = tier.width // QUARTERS.width
            slots = {"quarters": quarters, "first": first // quarters, "last": last // quarters}
            cursor.execute(SQL["extend_tier"].format(table=self.table(tier), **slots, **shared))
        if self.tag is None:
            cursor.execute(SQL["extend_series"])

    def comparison(self, tier: Tier) -> str:
        """A statement that counts the tier's wrong rows."""
        quarters = tier.width // QUARTERS.width
        is_main = self.tag is None
        return SQL["compare_tier"].format(
            table=self.table(tier), keys=self.keys, keys_of_events=self.keys_of_events,
            origin=SLOT_ORIGIN, width=tier.width, quarters=quarters, watermark=self.watermark,
            same_keys=self._same_keys("e", "s"),
            expired=SQL["expired_in_tier"].format(quarters=quarters) if is_main else "",
            compared="true" if is_main else SQL["after_expired"].format(quarters=quarters),
        )  # fmt: skip


def tag_tiers(cursor: Cursor) -> list[Tiers]:
    return [Tiers(*row) for row in cursor.execute(SQL["summarized_tags"]).fetchall()]
