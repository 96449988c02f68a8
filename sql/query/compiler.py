"""From a plan to SQL: the pieces' rows, filtered, and totalled for each bucket and series."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import msgspec

from timebuckets.core.query.measures import Aggregate
from timebuckets.core.query.model import Labels
from timebuckets.core.query.predicates import tag_of
from timebuckets.sql.query import totals
from timebuckets.sql.query.conditions import all_of, columns_of, number_of
from timebuckets.sql.query.dialect import Dialect, marked
from timebuckets.sql.query.numbering import bin_number, bucket_number
from timebuckets.sql.query.planner import Plan
from timebuckets.sql.query.shape import BIN, Shape, bins_in_bucket
from timebuckets.sql.query.sources import Scan

_MOST_LISTED_NAMES = 50
_OF_BINS = {"Events": "Events", "Valued": "Valued", "Smallest": "Smallest", "Largest": "Largest"}


def union(selects: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(selects)


def scans_of(shape: Shape, plan: Plan) -> list[Scan]:
    return [scan for source, piece in plan for scan in source.scans(piece, shape)]


def named(columns: Mapping[str, str]) -> list[str]:
    return [name if sql == name else f"{sql} AS {name}" for name, sql in columns.items()]


class Compiler:
    """Each statement has a row for each bucket and series with events.

    A series is given by its labels; or, where some are `kept`, by its number among those.
    """

    def __init__(
        self,
        dialect: Dialect,
        shape: Shape,
        scans: Sequence[Scan],
        kept: Sequence[Labels] | None = None,
    ) -> None:
        self._dialect, self._shape, self._scans, self._kept = dialect, shape, scans, kept
        self._keys = ["Bucket", *(shape.labels if kept is None else ["Series"])]
        fields = [*shape.fields, *shape.clocks]
        self._fields = {field: f"Field{position}" for position, field in enumerate(fields)}

    def totals(self) -> str:
        """All of the shape's aggregates. For percentiles, it holds every number in memory."""
        dialect, shape, column_of = self._dialect, self._shape, self._fields.__getitem__
        kinds: dict[str, str] = {total: total for total in shape.totals}
        inputs, finished, unmerged = dict(kinds), list[str](), list[str]()
        for each in shape.derived:
            name = shape.column(each)
            if each.merges:
                kinds[name], inputs[name] = each.kind, totals.derived(dialect, each, column_of)
                continue
            given = f"{each.kind}Of{self._fields[each.field]}"  # percentiles share their numbers
            inputs[given] = totals.derived(dialect, each, column_of)
            unmerged += [] if given in unmerged else [given]
            finished.append(f"{self._finished(each, given)} AS {name}")
        if not (shape.derived or shape.bins) and shape.window == 1 and self._kept is None:
            return self._plain_totals(kinds)
        rows = self._rows(inputs)
        if shape.window > 1:
            if not shape.has_percentiles:
                rows = self._grouped(rows, [*self._keys, *unmerged], kinds)
            rows = self._spread(rows, list(inputs))
        return self._grouped(rows, self._keys, kinds, *finished)

    def _plain_totals(self, kinds: Mapping[str, str]) -> str:
        """With no level between the pieces and their totals, since each takes time to plan."""
        dialect, shape, column_of = self._dialect, self._shape, self._fields.__getitem__
        keys = {"Bucket": "Bucket"} | dict(zip(shape.labels, map(column_of, shape.by), strict=True))
        grouped_by = list(keys.values())
        if shape.grid.size == 1 and shape.by:  # a constant key would double the time of a scan
            keys["Bucket"], grouped_by = dialect.sql("integer", number=0), grouped_by[1:]
        merged = (totals.merged_column(dialect, name, kind) for name, kind in kinds.items())
        return dialect.sql(
            "grouped_pieces",
            columns=", ".join([*named(keys), *merged]),
            pieces=union(map(self._select, self._scans)),
            condition=all_of(dialect, shape.filters, column_of),
            keys=", ".join(grouped_by),
        )

    def _finished(self, aggregate: Aggregate, given: str) -> str:
        dialect = self._dialect
        if aggregate.quantile is None:
            return f"{dialect.sql('count')}(DISTINCT {given})"
        alike = [e.quantile for e in self._shape.derived if e.field == aggregate.field]
        quantiles = [each for each in alike if each is not None]
        return dialect.sql(
            "sorted_percentile",
            numbers=given,
            shares=", ".join(f"{float(each):.6f}" for each in quantiles),
            position=quantiles.index(aggregate.quantile) + 1,
        )

    def binned_percentiles(self) -> str:
        """Within 1%, in bounded memory. The shape has only percentiles, all of one field."""
        dialect, shape, keys = self._dialect, self._shape, self._keys
        field = shape.derived[0].field
        number = number_of(dialect, field, self._fields[field])
        rows = self._rows({"Events": "Events", "Ranked": number})
        bins = {name: dialect.sql(name, value="Ranked") for name in ("BinSign", "BinNumber")}
        one_event = {total: totals.of_event(dialect, total, "Ranked", "") for total in _OF_BINS}
        columns = ", ".join([*keys, *named(bins | one_event | {"Events": "Events"})])
        rows = dialect.sql("projected", columns=columns, rows=rows)
        rows = self._grouped(rows, [*keys, *bins], _OF_BINS)
        if shape.window > 1:
            rows = self._grouped(self._spread(rows, [*bins, *_OF_BINS]), [*keys, *bins], _OF_BINS)
        ranked = dialect.sql("ranked_bins", rows=rows, keys=", ".join(keys))
        return self._at_ranks(ranked, "percentile_of_bins")

    def bins(self) -> str:
        """The count of each Bin, for a shape in bins. Events without a value have a null one."""
        keys, counts = [*self._keys, "Bin"], {"Events": "Events"}
        rows = self._grouped(self._rows({"Bin": self._fields[BIN]} | counts), keys, counts)
        if self._shape.window > 1:
            rows = self._grouped(self._spread(rows, ["Bin", "Events"]), keys, counts)
        return rows

    def bins_of_percentiles(self) -> str:
        """The bin of each percentile of a shape in bins, for the cells that have values."""
        ranked = self._dialect.sql("counted_bins", rows=self.bins(), keys=", ".join(self._keys))
        return self._at_ranks(ranked, "bin_of_rank")

    def packed_rows(self, tail: int, tail_of_rest: int) -> str:
        """The rows of packed scans with their bucket and series, and at least their last bins."""
        dialect, lists = self._dialect, {"Bins": "Bins", "Counts": "Counts"}
        count = f"CASE WHEN Series = 0 THEN {tail_of_rest} ELSE {tail} END"
        tails = {name: dialect.sql("list_tail", list=name, length=count) for name in lists}
        if not dialect.has_snapshots:
            tails["Valued"] = dialect.sql("list_sum", list="Counts")
        columns = ", ".join([*self._keys, *named(tails)])
        return dialect.sql(
            "projected", columns=columns, rows=self._rows(lists, self._select_packed)
        )

    def packed_sizes(self) -> str:
        """As Events, the length of all lists of each bucket's packed rows."""
        rows = self._rows({"Events": "Size"}, self._select_packed)
        return self._grouped(rows, ["Bucket"], {"Events": "Events"})

    def _at_ranks(self, ranked: str, word: str) -> str:
        dialect, found = self._dialect, []
        for each in self._shape.derived:
            assert each.quantile is not None
            above = f"(AllValued * {each.quantile.numerator} + {each.quantile.denominator - 1})"
            rank = dialect.sql("divide", dividend=above, divisor=each.quantile.denominator)
            found.append(f"{dialect.sql(word, rank=rank)} AS {self._shape.column(each)}")
        return self._grouped(ranked, self._keys, {"Events": "Events"}, *found)

    def _grouped(self, rows: str, keys: Sequence[str], kinds: Mapping[str, str], *more: str) -> str:
        """`kinds` has the kind of total of each column to merge."""
        merged = (totals.merged_column(self._dialect, name, kind) for name, kind in kinds.items())
        columns = ", ".join([*keys, *merged, *more])
        return self._dialect.sql("grouped", columns=columns, rows=rows, keys=", ".join(keys))

    def _spread(self, rows: str, columns: Sequence[str]) -> str:
        """Each row once for each window that it lies in. Bucket 0 is the first whole window."""
        dialect, shape, stride = self._dialect, self._shape, bins_in_bucket(self._shape.bins)
        listed = ", ".join(f"({step})" for step in range(shape.window))
        return dialect.sql(
            "spread",
            bucket=f"Part.Bucket - Step * {stride}",
            columns=", ".join([*self._keys[1:], *columns]),
            rows=rows,
            steps=dialect.sql("steps", listed=listed, window=shape.window),
            buckets=(shape.grid.size - shape.window + 1) * stride,
        )

    def _rows(self, inputs: Mapping[str, str], select: Callable[[Scan], str] | None = None) -> str:
        """The filters stand once, outside the pieces: SQL Server takes only 2,100 parameters."""
        dialect, shape, column_of = self._dialect, self._shape, self._fields.__getitem__
        keys = {"Bucket": "Bucket"} | dict(zip(shape.labels, map(column_of, shape.by), strict=True))
        if shape.bins:
            own = bin_number(shape.bins, column_of("value"))
            number = f"CAST(Piece.Bucket AS bigint) * {bins_in_bucket(shape.bins)} + {own}"
            keys["Bucket"] = dialect.sql("integer", number=number)
        rows = dialect.sql(
            "placed",
            columns=", ".join(named(keys | dict(inputs))),
            pieces=union(map(select or self._select, self._scans)),
            condition=all_of(dialect, shape.filters, column_of),
        )
        return rows if self._kept is None else self._numbered(rows, self._kept, ", ".join(inputs))

    def _numbered(self, rows: str, kept: Sequence[Labels], columns: str) -> str:
        dialect, shape = self._dialect, self._shape
        if not shape.by:
            return dialect.sql("projected", columns=f"Bucket, 1 AS Series, {columns}", rows=rows)
        if self._fits_a_list(kept):
            names = marked(msgspec.json.encode([name for (name,) in kept]).decode())
            place = dialect.sql("place_in_list", names=names, label="Label0")
            columns = f"Bucket, COALESCE({place}, 0) AS Series, {columns}"
            return dialect.sql("projected", columns=columns, rows=rows)
        ends = [dialect.tag_end if tag_of(label) else "" for label in shape.by]
        keys = [label.lower() for label in shape.labels]
        listed = [
            {"series": number}
            | {k: t if t is None else t + end for k, t, end in zip(keys, texts, ends, strict=True)}
            for number, texts in enumerate(kept, 1)
        ]
        parts = (dialect.sql("kept_column", label=e, key=e.lower()) for e in shape.labels)
        texts = marked(msgspec.json.encode(listed).decode())
        return dialect.sql(
            "numbered",
            columns=columns,
            rows=rows,
            kept=dialect.sql("kept_series", series=texts, columns=", ".join(parts)),
            same_series=" AND ".join(dialect.sql("same_label", label=e) for e in shape.labels),
        )

    def _fits_a_list(self, kept: Sequence[Labels]) -> bool:
        """Whether a search of a few names may stand for the join, which is slower."""
        is_by_name = list(self._shape.by) in (["host"], ["event"])
        is_short = len(kept) <= _MOST_LISTED_NAMES
        return is_by_name and is_short and "place_in_list" in self._dialect.templates

    def _select(self, scan: Scan) -> str:
        dialect, shape = self._dialect, self._shape
        stored: dict[str, str] = {kind: kind for kind in shape.totals}
        if scan.time and scan.group_by and not shape.needs_each_event:
            scan = self._in_groups(scan)
        elif scan.time:
            value = scan.column_of("value")
            stored = {k: totals.of_event(dialect, k, value, scan.time) for k in shape.totals}
        elif scan.is_packed:
            columns = ", ".join(["Slot", *(each.title() for each in shape.fields if each != BIN)])
            table = dialect.sql(
                "unpacked", columns=columns, table=scan.table, condition=scan.condition
            )
            scan = replace(scan, table=table, condition="1 = 1")
        return self._placed(scan, self._fields, stored)

    def _select_packed(self, scan: Scan) -> str:
        fields = {field: name for field, name in self._fields.items() if field != BIN}
        return self._placed(scan, fields, {"Bins": "Bins", "Counts": "Counts", "Size": scan.size})

    def _placed(self, scan: Scan, fields: Mapping[str, str], stored: Mapping[str, str]) -> str:
        dialect, shape = self._dialect, self._shape
        column_of = columns_of(dialect, scan, shape)

        def sql_of(field: str) -> str:
            if field == BIN and scan.time:
                return dialect.sql("bin", value=column_of("value"))
            return column_of(field)

        bucket = bucket_number(dialect, shape.grid, scan.start, scan.end, scan.timeline)
        found = {"Bucket": bucket, **{name: sql_of(field) for field, name in fields.items()}}
        columns = ", ".join(f"{sql} AS {name}" for name, sql in (found | dict(stored)).items())
        return f"SELECT {columns} FROM {scan.table} WHERE {scan.condition}"

    def _in_groups(self, scan: Scan) -> Scan:
        """Totalled in the order of the index, so that a bucket is worked out once for many."""
        assert scan.time
        fields = {self._fields[field]: scan.column_of(field) for field in self._shape.fields}
        columns = named({"Moment": scan.timeline.column} | fields)
        for kind in self._shape.totals:
            total = totals.of_group(self._dialect, kind, scan.column_of("value"), scan.time)
            columns.append(f"{total} AS {kind}")
        keys = ", ".join([*scan.group_by, *fields.values()])
        rows = f"SELECT {', '.join(columns)} FROM {scan.table} WHERE {scan.condition}"
        return replace(
            scan,
            table=f"({rows} GROUP BY {keys}) AS Grouped",
            condition="1 = 1",
            timeline=scan.timeline._replace(column="Moment"),
            column_of=self._fields.__getitem__,
        )
