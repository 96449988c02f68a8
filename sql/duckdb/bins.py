"""The set of tiers that has the bins of the values, for percentiles."""

from dataclasses import dataclass, replace

from timebuckets.core.clock import DAY, HOUR, SECOND
from timebuckets.sql.duckdb.session import DIALECT, Cursor, execute
from timebuckets.sql.duckdb.tiers import STORED_EXPIRED, ExpiredTables, Tiers, second_of_slot
from timebuckets.sql.query.sources import BinsTable, times_within
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import DAYS, HOURS, MINUTES, QUARTERS, Tier

SQL = load_statements("timebuckets.sql.duckdb", "bins.sql")
BIN_OF_VALUE = DIALECT.sql("bin", value="Value")
LONG_TIERS = (DAYS, HOURS)  # a quarter hour seldom has two values in one bin

# The buckets of the last hour. A single second would have about a bin for each event.
_QUARTER_MINUTES = Tier("QuarterMinuteBins", 15 * SECOND)
_TABLES = {DAY: "DayBins", HOUR: "HourBins", MINUTES.width: "MinuteBins"}


@dataclass(frozen=True)
class BinTiers(Tiers):
    recent_tiers = (MINUTES, _QUARTER_MINUTES)
    per_host_tier = DAYS

    @property
    def keys(self) -> str:
        return ", ".join(map(str.title, self.names))

    @property
    def state_row(self) -> dict[str, str]:
        return {"table": "BinsWatermark", "condition": "true"}

    def table(self, tier: Tier) -> str:
        return "HostDayBins" if self.merges_events else _TABLES.get(tier.width, tier.table)

    def source(self, tier: Tier) -> BinsTable:
        return BinsTable(DIALECT, self.table(tier), tier, frozenset(self.names), size="Size")

    def create(self, cursor: Cursor, tier: Tier) -> None:
        cursor.execute(SQL["create"].format(table=self.table(tier)))

    def add_events(self, cursor: Cursor, condition: str) -> None:
        finest = second_of_slot(self.kept[-1]) if self.kept else "NULL::BIGINT"
        second = self.recent_second(otherwise=finest)
        self._add(
            cursor, SQL["of_events"].format(second=second, bin=BIN_OF_VALUE, condition=condition)
        )

    def add_expired(
        self, cursor: Cursor, condition: str, tables: ExpiredTables = STORED_EXPIRED
    ) -> None:
        rows = _unpacked(tables.series, QUARTERS, f"HasBins AND {condition}")
        replace(self, recent=())._add(cursor, rows)

    def add_per_host(self, cursor: Cursor, start: int, end: int) -> None:
        days = _unpacked(self.table(DAYS), DAYS, DAYS.slots(start, end))
        self.per_host()._extend(cursor, DAYS, f"({days})", DAYS.slot(start), DAYS.slot(end - 1))

    def _add(self, cursor: Cursor, rows: str) -> None:
        execute(cursor, SQL["gather"].format(rows=rows))
        [(first, last)] = cursor.execute(SQL["gathered"]).fetchall()
        for own, tier in self.each() if first is not None else ():
            seconds = tier.width // SECOND
            slots = max(first // seconds, tier.slot(tier.start)), last // seconds
            if slots[0] <= slots[1]:
                own._extend(cursor, tier, "GatheredBins", *slots)

    def _extend(self, cursor: Cursor, tier: Tier, rows: str, first: int, last: int) -> None:
        fields = {"table": self.table(tier), "keys": self.keys, "first": first, "last": last}
        cursor.execute(SQL["extend"].format(rows=rows, seconds=tier.width // SECOND, **fields))

    def comparison(self, tier: Tier, start: int, end: int) -> str:
        events = f"Batch <= {self.watermark} AND {times_within(DIALECT, start, end)}"
        truth = [
            SQL["of_events"].format(second=second_of_slot(tier), bin=BIN_OF_VALUE, condition=events)
        ]
        if tier in LONG_TIERS:
            expired = f"HasBins AND {QUARTERS.slots(start, end)}"
            truth.append(_unpacked(STORED_EXPIRED.series, QUARTERS, expired))
        return SQL["compare"].format(
            table=self.table(tier),
            keys=self.keys,
            seconds=tier.width // SECOND,
            truth=" UNION ALL ".join(truth),
            condition=tier.slots(start, end),
        )


def _unpacked(table: str, tier: Tier, condition: str) -> str:
    return SQL["unpacked"].format(table=table, seconds=tier.width // SECOND, condition=condition)
