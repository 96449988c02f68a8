"""Answering queries. Where the server has snapshots, each is read from one."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.core.clock import to_micros
from timebuckets.core.grid import Grid
from timebuckets.core.query import tag_of
from timebuckets.core.result import Cells, Series
from timebuckets.sql import totals
from timebuckets.sql.control.link import Rows
from timebuckets.sql.odbc import selects
from timebuckets.sql.odbc.selects import EACH_VALUE, LARGEST_SUMMED, TAG_END, Shape
from timebuckets.sql.odbc.session import Session
from timebuckets.sql.odbc.sources import TIMES, Pieces, Source, over_all_time
from timebuckets.sql.store import Aggregation, Catalog, Sighting
from timebuckets.sql.totals import Labels

# A graph's cells are fetched for every series at once. Past this, the series are chosen first.
_MOST_CELLS_IN_ONE_PASS = 100_000
_MOST_BUCKETS_IN_ONE_PASS = 20_000
_ROWS_AT_ONCE = 20_000


async def aggregate(
    source: Source, request: Aggregation, session: Session
) -> tuple[list[Series], Cells]:
    aggregator = _Aggregator(session, await source.pieces(session), request)
    is_small = request.grid.size <= _MOST_BUCKETS_IN_ONE_PASS
    if is_small and request.stat.quantile is None and (answer := await aggregator.in_one_pass()):
        return answer
    kept, has_rest = await aggregator.choose_series()
    cells = await aggregator.measure(kept, has_rest)
    return totals.as_series(request, kept, has_rest), cells


async def catalog(source: Source, most: int, session: Session) -> Catalog:
    read = await source.pieces(session)

    async def sightings(label: str) -> list[Sighting]:
        shape = over_all_time(by=[label])
        rows = await session.run(
            "ordered_totals",
            most=most,
            columns=", ".join([session.dialect.sql("shown_label", label="Label0"), *TIMES]),
            totals=selects.totals(session.dialect, shape, read(shape))[0],
            order="Label0",
        )
        return [Sighting(name, to_micros(first), to_micros(last)) for name, first, last in rows]

    hosts, events = await sightings("host"), await sightings("event")
    return Catalog(hosts, events, await source.tags_seen(session, most))


def _from_stored(label: str, text: str) -> str | None:
    return text if tag_of(label) is None else text[:-1] if text else None


def _to_stored(label: str, text: str | None) -> str:
    return "" if text is None else text + TAG_END if tag_of(label) else text


class _Aggregator:
    def __init__(self, session: Session, read: Pieces, request: Aggregation) -> None:
        self._session = session
        self._dialect = session.dialect
        self._read = read
        self._request = request
        needed = totals.needed_totals(request.stat)
        needed += ["Smallest", "Largest"] if "Total" in needed else []
        self._shape = Shape(
            request.start, request.end, request.grid, needed, request.by, request.filters
        )
        self._shown = [self._dialect.sql("shown_label", label=key) for key in self._shape.keys]

    async def _totals(self, shape: Shape) -> tuple[str, list[str]]:
        return await asyncio.to_thread(
            lambda: selects.totals(self._dialect, shape, self._read(shape))
        )

    async def in_one_pass(self) -> tuple[list[Series], Cells] | None:
        shape = self._shape
        statement, parameters = await self._totals(shape)
        columns = ", ".join(["Bucket", *self._shown, *shape.totals])
        most = _MOST_CELLS_IN_ONE_PASS
        rows = await self._session.run(
            "some_totals", *parameters, most=most + 1, columns=columns, totals=statement
        )
        if len(rows) > most:
            return None

        def finish() -> tuple[list[Series], Cells]:
            table = _as_table(rows, ["Bucket", *shape.keys, *shape.totals])
            for position, label in enumerate(shape.by, 1):
                if tag_of(label):
                    texts = [_from_stored(label, row[position]) for row in rows]
                    column = pa.array(texts, pa.string())
                    table = table.set_column(position, table.field(position), column)
            return totals.from_labelled(self._request, table)

        return await asyncio.to_thread(finish)

    async def choose_series(self) -> tuple[list[Labels], bool]:
        shape, request = self._shape, self._request
        whole = replace(shape, grid=Grid.single(shape.start, shape.end), totals=["Events"])
        statement, parameters = await self._totals(whole)
        by_name = [f"CASE WHEN {key} = '' THEN 1 ELSE 0 END, {key}" for key in shape.keys]
        rows = await self._session.run(
            "ordered_totals",
            *parameters,
            most=totals.most_kept(request) + 1,
            columns=", ".join([*self._shown, "Events"]),
            totals=statement,
            order=", ".join(["Events DESC", *by_name]),
        )
        return await asyncio.to_thread(
            lambda: totals.keep(request, [tuple(map(_from_stored, shape.by, row)) for row in rows])
        )

    async def measure(self, kept: Sequence[Labels], has_rest: bool) -> Cells:
        request, quantile = self._request, self._request.stat.quantile
        names = list(self._shape.totals) if quantile is None else ["Percentile"]
        rows: Rows = []
        if kept:
            statement, parameters = await asyncio.to_thread(self._by_series, kept)
            fields = {"merged": selects.merged(names)} if quantile is None else {
                "numerator": quantile.numerator, "denominator": quantile.denominator
            }  # fmt: skip
            rows = await self._session.run(
                "kept_totals" if quantile is None else "percentiles",
                *parameters,
                most=request.most_cells + 1,
                by_series=statement,
                **fields,
            )

        def finish() -> Cells:
            table = _as_table(rows, ["Bucket", "Series", *names])
            # With no snapshot, a series may have begun since they were chosen.
            return totals.as_cells(request, table.filter(pc.field("Series") < len(kept) + has_rest))

        return await asyncio.to_thread(finish)

    def _by_series(self, kept: Sequence[Labels]) -> tuple[str, list[str]]:
        dialect, shape = self._dialect, self._shape
        if self._request.stat.quantile is None:
            rows, parameters = selects.totals(dialect, shape, self._read(shape))
        else:
            shape = replace(shape, totals=EACH_VALUE)
            rows, parameters = selects.placed(dialect, shape, self._read(shape))
        keys = [key.lower() for key in shape.keys]
        listed = [
            {"series": number} | dict(zip(keys, map(_to_stored, shape.by, labels), strict=True))
            for number, labels in enumerate(kept)
        ]
        columns = [dialect.sql("kept_column", label=key, key=key.lower()) for key in shape.keys]
        same = [f"Labelled.{key} = {dialect.sql('kept_label', label=key)}" for key in shape.keys]
        statement = dialect.sql(
            "by_series",
            rest=len(kept),
            columns=", ".join(shape.totals),
            rows=rows,
            kept=dialect.sql("kept_series", columns="".join(f", {each}" for each in columns)),
            same_series=" AND ".join(same) or "1 = 1",
        )
        return statement, [*parameters, msgspec.json.encode(listed).decode()]


def _as_table(rows: Rows, names: Sequence[str]) -> pa.Table:
    def kind(name: str) -> pa.DataType:
        if name.startswith("Label"):
            return pa.string()
        return pa.int64() if name in ("Bucket", "Series", "Events", "Valued") else pa.float64()

    schema = pa.schema([(name, kind(name)) for name in names])
    batches = [
        pa.record_batch(list(zip(*rows[at : at + _ROWS_AT_ONCE], strict=True)), schema)
        for at in range(0, len(rows), _ROWS_AT_ONCE)
    ]
    table = pa.Table.from_batches(batches, schema)
    if "Total" not in names:
        return table
    # The servers' sums leave out values so large that they might overflow: report that they did.
    largest = pc.max_element_wise(pc.abs(table["Smallest"]), pc.abs(table["Largest"]))
    is_left_out = pc.greater_equal(largest, float(LARGEST_SUMMED)).fill_null(False)
    total = pc.if_else(is_left_out, float("inf"), table["Total"])
    return table.set_column(names.index("Total"), "Total", total)
