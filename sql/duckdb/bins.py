"""The set of tiers that has the bins of the values, for percentiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import DAY, HOUR, SECOND
from timebuckets.sql.duckdb import packing
from timebuckets.sql.duckdb.session import DIALECT, Cursor, execute, run_with_table, select
from timebuckets.sql.duckdb.tiers import STORED_EXPIRED, ExpiredTables, Tiers, second_of_slot
from timebuckets.sql.expiry import EXPIRED
from timebuckets.sql.query.compiler import union
from timebuckets.sql.query.sources import BinsTable, times_within
from timebuckets.sql.templates import load_statements
from timebuckets.sql.tiers import DAYS, HOURS, MINUTES, QUARTERS, SECONDS, Tier

SQL = load_statements("timebuckets.sql.duckdb", "bins.sql")
BIN_OF_VALUE = DIALECT.sql("bin", value="Value")
LONG_TIERS = (DAYS, HOURS)  # a quarter hour seldom has two values in one bin

# The buckets of the last hour. A single second would have about a bin for each event.
_FIVE_SECONDS = Tier("FiveSecondBins", 5 * SECOND)
# For a long span in one bucket, such as that by which a graph ranks its series.
_MONTHS = Tier("MonthBins", 32 * DAY)
_EVENTS_AT_ONCE = 1_200_000  # a step of the summaries, and its last batch
_PACKED_ROWS_AT_ONCE = 5000
_TABLES = {DAY: "DayBins", HOUR: "HourBins", MINUTES.width: "MinuteBins"}


@dataclass(frozen=True)
class BinTiers(Tiers):
    recent_tiers = (MINUTES, _FIVE_SECONDS)

    @property
    def kept_per_host(self) -> list[Tier]:
        return [DAYS, _MONTHS] if DAYS in self.kept else []

    @property
    def keys(self) -> str:
        return ", ".join(map(str.title, self.names))

    @property
    def state_row(self) -> dict[str, str]:
        return {"table": "BinsWatermark", "condition": "true"}

    def table(self, tier: Tier) -> str:
        name = _TABLES.get(tier.width, tier.table)
        return f"Host{name}" if self.merges_events else name

    def source(self, tier: Tier) -> BinsTable:
        return BinsTable(DIALECT, self.table(tier), tier, frozenset(self.names), size="Size")

    def create(self, cursor: Cursor, tier: Tier) -> None:
        cursor.execute(SQL["create"].format(table=self.table(tier)))

    def add_events(self, cursor: Cursor, condition: str) -> None:
        if self.kept:
            second = self.recent_second(otherwise=second_of_slot(self.kept[-1]))
        elif self.recent:
            second = self.recent_second(otherwise="0")
            condition += f" AND DateTime >= {DIALECT.time(min(e.start for e in self.recent))}"
        else:
            return
        valued = f"Value IS NOT NULL AND {condition}"
        for rows in _chunks(cursor, "TimedEvent", valued, _EVENTS_AT_ONCE):
            events = SQL["of_events"].format(second=second, bin=BIN_OF_VALUE, condition=rows)
            listed = select(cursor, SQL["listed"].format(events=events)).to_arrow_table()
            self._add(cursor, packing.of_events(listed).sort_by("Second"))

    def add_expired(
        self, cursor: Cursor, condition: str, tables: ExpiredTables = STORED_EXPIRED
    ) -> None:
        binned = f"HasBins AND Valued > 0 AND {condition}"
        for packed in _packed_rows(cursor, tables.series, self.keys, QUARTERS, binned):
            replace(self, recent=())._add(cursor, packed)

    def remove(self, cursor: Cursor, start: int, end: int, hosts: str) -> None:
        """A month goes whole, and gets its other days back."""
        super().remove(cursor, start, end, hosts)
        others = f"{DAYS.slots(_MONTHS.floor(start), _MONTHS.ceiling(end))} AND {hosts}"
        per_host = self.per_host()
        for packed in _packed_rows(cursor, per_host.table(DAYS), per_host.keys, DAYS, others):
            per_host._extend(cursor, _MONTHS, _coarsened(packed, _MONTHS))

    def _add(self, cursor: Cursor, packed: pa.Table) -> None:
        """Each tier is made from the one below. The first column is a row's Second."""
        for tier in reversed([*self.kept, *self.recent]):
            since = SECONDS.slot(tier.start)
            if pc.max(packed["Second"]).as_py() >= since:
                packed = _coarsened(packed, tier)
                is_kept = pc.greater_equal(packed["Second"], since)
                is_whole = pc.all(is_kept).as_py()
                self._extend(cursor, tier, packed if is_whole else packed.filter(is_kept))
        packed = packed.drop_columns("Event")
        for tier in self.kept_per_host:
            packed = _coarsened(packed, tier)
            self.per_host()._extend(cursor, tier, packed)

    def _extend(self, cursor: Cursor, tier: Tier, packed: pa.Table) -> None:
        slots = packed["Second"].to_numpy() // (tier.width // SECOND)
        packed = packed.set_column(0, "Slot", pa.array(slots))
        within = f"Slot BETWEEN {slots.min()} AND {slots.max()}"
        fields = {"table": self.table(tier), "keys": self.keys, "within": within}
        sizes = packed.drop_columns(["Bins", "Counts"]).append_column(
            "Size", pc.list_value_length(packed["Bins"])
        )
        [(merging,)] = run_with_table(
            cursor, SQL["choose_merged"].format(**fields), sizes
        ).fetchall()
        if merging:
            old = select(cursor, SQL["merged_rows"].format(**fields)).to_arrow_table()
            cursor.execute(SQL["delete_merged"].format(**fields))
            is_touched = pc.is_in(packed["Slot"], old["Slot"])
            both = pa.concat_tables([old.cast(packed.schema), packed.filter(is_touched)])
            packed = pa.concat_tables([packing.merged(both), packed.filter(pc.invert(is_touched))])
        run_with_table(cursor, SQL["insert"].format(**fields), packed).fetchall()

    def comparison(self, tier: Tier, start: int, end: int) -> str:
        start, end = tier.floor(start), tier.ceiling(end)
        return SQL["compare"].format(
            table=self.table(tier),
            keys=self.keys,
            seconds=tier.width // SECOND,
            truth=self._truth(tier, start, end),
            condition=tier.slots(start, end),
        )

    def _truth(self, tier: Tier, start: int, end: int) -> str:
        """A month is held to its days, since its events are far more than a check's slice."""

        def unpacked(table: str, own: Tier, condition: str = "true") -> str:
            rows = f"{own.slots(start, end)} AND {condition}"
            fields = {"keys": self.keys, "seconds": own.width // SECOND, "condition": rows}
            return SQL["unpacked"].format(table=table, **fields)

        if tier == _MONTHS:
            return unpacked(self.table(DAYS), DAYS)
        within = times_within(DIALECT, start, end)
        events = SQL["of_events"].format(
            second=second_of_slot(tier),
            bin=BIN_OF_VALUE,
            condition=f"Value IS NOT NULL AND Batch <= {self.watermark} AND {within}",
        )
        expired = [unpacked(EXPIRED.table, QUARTERS, "HasBins")] if tier in LONG_TIERS else []
        return union([f"SELECT Second, {self.keys}, Bin, 1 AS Events FROM ({events})", *expired])


def _coarsened(packed: pa.Table, tier: Tier) -> pa.Table:
    seconds = packed["Second"].to_numpy()
    floored = seconds - seconds % (tier.width // SECOND)
    return packing.merged(packed.set_column(0, "Second", pa.array(floored)))


def _chunks(cursor: Cursor, table: str, condition: str, rows: int) -> Iterator[str]:
    """Conditions for at most so many of the rows each. None is empty."""
    after = -1
    while True:
        rest = f"{condition} AND rowid > {after}"
        find = SQL["next_chunk"].format(table=table, condition=rest, rows=rows)
        [(last, count)] = execute(cursor, find).fetchall()
        if count:
            yield f"{rest} AND rowid <= {last}"
        if count < rows:
            return
        after = last


def _packed_rows(
    cursor: Cursor, table: str, keys: str, tier: Tier, condition: str
) -> Iterator[pa.Table]:
    for rows in _chunks(cursor, table, condition, _PACKED_ROWS_AT_ONCE):
        packed = SQL["packed"].format(
            table=table, keys=keys, seconds=tier.width // SECOND, condition=rows
        )
        yield select(cursor, packed).to_arrow_table()
