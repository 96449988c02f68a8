"""A set of tiers of totals: the main one, or one that also tells a tag's values apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from timebuckets.core.clock import SECOND
from timebuckets.core.events import ALL_TIME
from timebuckets.core.query.predicates import TAG_PREFIX
from timebuckets.sql.duckdb.session import DIALECT, Cursor, execute, literal
from timebuckets.sql.duckdb.tiers import STORED_EXPIRED, ExpiredTables, Tiers
from timebuckets.sql.query.sources import TotalsTable, times_within
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import (
    DAYS,
    HOURS,
    MINUTES,
    QUARTERS,
    SECONDS,
    SLOT_ORIGIN,
    TIERS,
    Tier,
)

SQL = load_statements("timebuckets.sql.duckdb", "totals.sql")


@dataclass(frozen=True)
class TotalsTiers(Tiers):
    recent_tiers = (MINUTES, SECONDS)

    tag: str | None = None
    number: int = 0  # of the tag
    has_host_days: bool = False

    @property
    def kept_per_host(self) -> list[Tier]:
        days = [DAYS] if self.has_host_days else []
        return [*days, HOURS] if HOURS in self.kept else days

    @property
    def keys(self) -> str:
        return ", ".join([*map(str.title, self.names), *([] if self.tag is None else ["TagValue"])])

    @property
    def state_row(self) -> dict[str, str]:
        if self.tag is None:
            return {"table": "SummaryWatermark", "condition": "true"}
        return {"table": "SummarizedTag", "condition": f"Id = {self.number}"}

    @property
    def _keys_of_events(self) -> str:
        return self.keys.replace("TagValue", f"Tags[{literal(self.tag or '')}] AS TagValue")

    def _same_keys(self, one: str, other: str) -> str:
        keys = self.keys.split(", ")
        return " AND ".join(f"{one}.{key} IS NOT DISTINCT FROM {other}.{key}" for key in keys)

    def only(self, kept: Sequence[Tier] = (), recent: Sequence[Tier] = ()) -> Self:
        return replace(super().only(kept, recent), has_host_days=False)

    def table(self, tier: Tier) -> str:
        name = f"Host{tier.table}" if self.merges_events else tier.table
        return name if self.tag is None else f"{name}_{self.number}"

    def source(self, tier: Tier) -> TotalsTable:
        fields = [*self.names, *([] if self.tag is None else [TAG_PREFIX + self.tag])]
        return TotalsTable(DIALECT, self.table(tier), tier, frozenset(fields), has_times=False)

    def create(self, cursor: Cursor, tier: Tier) -> None:
        keys = ", ".join(f"{key} VARCHAR" for key in self.keys.split(", "))
        slot = "INTEGER" if tier.width >= MINUTES.width else "BIGINT"
        cursor.execute(SQL["create"].format(table=self.table(tier), slot=slot, keys=keys))

    def counts_by_day(self) -> str:
        if DAYS in (self.kept_per_host if self.merges_events else self.kept):
            return f"FROM {self.table(DAYS)}"
        of_series = f"FROM {replace(self, merges_events=False).table(DAYS)}"
        totals = of_series if DAYS in self.kept else self._truth(DAYS, *ALL_TIME)
        return SQL["counts_by_day"].format(totals=totals, keys=self.keys)

    def add_events(self, cursor: Cursor, condition: str) -> None:
        gather = SQL["gather_events"].format(
            origin=SLOT_ORIGIN,
            width=QUARTERS.width,
            second=self.recent_second(otherwise="NULL::BIGINT"),
            keys=self._keys_of_events,
            condition=condition,
        )
        execute(cursor, gather)
        self._add_gathered(cursor, is_grouped=True)

    def _expired(self, condition: str, tables: ExpiredTables = STORED_EXPIRED) -> str:
        if self.tag is None:
            return f"{tables.series} WHERE {condition}"
        return f"{tables.tags} WHERE Tag = {literal(self.tag)} AND {condition}"

    def add_expired(
        self, cursor: Cursor, condition: str, tables: ExpiredTables = STORED_EXPIRED
    ) -> None:
        rows = self._expired(condition, tables)
        execute(cursor, SQL["gather_expired"].format(keys=self.keys, rows=rows))
        self._add_gathered(cursor, is_grouped=False)

    def _add_gathered(self, cursor: Cursor, *, is_grouped: bool) -> None:
        """Each tier is made from the one below. `is_grouped`: no two rows have the same keys."""
        [(first, last, first_second, last_second)] = cursor.execute(SQL["gathered"]).fetchall()
        if first is None:
            return
        for tier in self.recent if last_second is not None else ():
            self._add_recent(cursor, tier, first_second, last_second)
            is_grouped = False
        for finer, tier in pairwise([QUARTERS, *reversed(TIERS)]):
            if tier is not finer or not is_grouped:
                factor = tier.width // finer.width
                cursor.execute(SQL["coarsen"].format(factor=factor, keys=self.keys))
            slots = (first * QUARTERS.width // tier.width, last * QUARTERS.width // tier.width)
            if tier in self.kept:
                self._extend(cursor, tier, "Gathered", *slots)
            if tier in self.kept_per_host:
                hosts = self.per_host()
                hosts._extend(cursor, tier, SQL["per_host"].format(keys=hosts.keys), *slots)
        if self.tag is None:
            cursor.execute(SQL["extend_series"])

    def _add_recent(self, cursor: Cursor, tier: Tier, first_second: int, last_second: int) -> None:
        seconds = tier.width // SECOND
        delta = SQL["recent"].format(
            seconds=seconds, keys=self.keys, since=SECONDS.slot(tier.start)
        )
        if tier.width == SECOND:  # a second seldom gets a further row, so none is looked for
            cursor.execute(
                SQL["append"].format(table=self.table(tier), delta=delta, keys=self.keys)
            )
        else:
            self._extend(cursor, tier, delta, first_second // seconds, last_second // seconds)

    def _extend(self, cursor: Cursor, tier: Tier, delta: str, first: int, last: int) -> None:
        """Adds totals that lie between two slots."""
        statements = SQL["extend"].format(
            table=self.table(tier),
            delta=delta,
            first=first,
            last=last,
            keys=self.keys,
            same_keys=self._same_keys("old", "Delta"),
            seconds=tier.width // SECOND,
        )
        cursor.execute(statements)

    def _truth(self, tier: Tier, start: int, end: int) -> str:
        """A row for each event that the tier covers, and for each total of expired ones."""
        expired = SQL["expired_in_tier"].format(
            quarters=tier.width // QUARTERS.width,
            keys=self.keys,
            rows=self._expired(QUARTERS.slots(start, end)),
        )
        return SQL["events_in_tier"].format(
            origin=SLOT_ORIGIN,
            width=tier.width,
            keys_of_events=self._keys_of_events,
            watermark=self.watermark,
            condition=times_within(DIALECT, start, end),
            expired=expired if tier in TIERS else "",
        )

    def comparison(self, tier: Tier, start: int, end: int) -> str:
        compared = "true"
        if self.tag is not None and tier in TIERS:
            compared = SQL["after_tagless"].format(
                quarters=tier.width // QUARTERS.width, condition=QUARTERS.slots(start, end)
            )
        return SQL["compare"].format(
            table=self.table(tier),
            keys=self.keys,
            truth=self._truth(tier, start, end),
            seconds=tier.width // SECOND,
            same_keys=self._same_keys("e", "s"),
            compared=compared,
            condition=tier.slots(start, end),
        )
