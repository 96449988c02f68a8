"""From partial totals, which every store can sum and merge, to a result's series and cells."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from timebuckets.core.query import Stat
from timebuckets.core.result import Cells, Series
from timebuckets.sql.store import Aggregation, TooManyCellsError, TooManySeriesError

Labels = tuple[str | None, ...]

# How two totals of each kind merge. Valued counts the events that have a value.
MERGES = {"Events": "sum", "Valued": "sum", "Total": "sum", "Smallest": "min", "Largest": "max",
          "FirstTime": "min", "LastTime": "max"}  # fmt: skip
_NEEDED = {"sum": ["Total"], "mean": ["Total", "Valued"], "min": ["Smallest"], "max": ["Largest"]}


def needed_totals(stat: Stat) -> list[str]:
    return ["Events", *_NEEDED.get(stat.name, [])]


def label_columns(request: Aggregation) -> list[str]:
    return [f"Label{position}" for position in range(len(request.by))]


def most_kept(request: Aggregation) -> int:
    return min(request.top or request.most_series, request.most_series)


def _by_name(labels: Labels) -> list[tuple[bool, str | None]]:
    return [(label is None, label) for label in labels]


def keep(request: Aggregation, busiest: Sequence[Labels]) -> tuple[list[Labels], bool]:
    """Of the series in order of weight: those that stand apart, and whether there is a rest."""
    most = most_kept(request)
    if min(len(busiest), most + 1) > request.most_series:
        raise TooManySeriesError
    return sorted(busiest[:most], key=_by_name), len(busiest) > most


def as_series(request: Aggregation, kept: Sequence[Labels], has_rest: bool) -> list[Series]:
    series = [Series(dict(zip(request.by, labels, strict=True))) for labels in kept]
    return series + [Series({}, rest=True)] * has_rest


def from_labelled(request: Aggregation, totals: pa.Table) -> tuple[list[Series], Cells]:
    """`totals` has Bucket, the label columns and the needed totals, for all series."""
    names = label_columns(request)
    found, groups = _distinct(totals.select(names), len(totals))
    events = np.bincount(groups, totals["Events"].cast(pa.int64()).to_numpy(), len(found))
    weights = dict(zip(found, events.tolist(), strict=True))
    kept, has_rest = keep(request, sorted(found, key=lambda s: (-weights[s], _by_name(s))))
    position_of = {labels: position for position, labels in enumerate(kept)}
    positions = np.array([position_of.get(labels, len(kept)) for labels in found], np.int64)[groups]
    needed = needed_totals(request.stat)
    totals = totals.select(["Bucket", *needed]).append_column("Series", pa.array(positions))
    series = as_series(request, kept, False)
    if has_rest:
        totals = _with_rest_merged(totals, positions == len(kept), needed)
        series.append(Series({}, True, frozenset(found).difference(kept)))
    return series, as_cells(request, totals)


def _distinct(labels: pa.Table, rows: int) -> tuple[list[Labels], np.ndarray]:
    """The different rows of labels, and which of them each row is."""
    found: list[Labels] = [()] * bool(rows)
    groups = np.zeros(rows, np.int64)
    for column in labels.columns if rows else ():
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary.to_pylist()
        codes = encoded.indices.to_numpy().astype(np.int64)
        if len(found) == 1:
            found, groups = [(*found[0], text) for text in texts], codes
            continue
        pairs = pa.array(groups * len(texts) + codes).dictionary_encode()
        numbers = (divmod(pair, len(texts)) for pair in pairs.dictionary.to_pylist())
        found = [(*found[group], texts[text]) for group, text in numbers]
        groups = pairs.indices.to_numpy().astype(np.int64)
    return found, groups


def _with_rest_merged(totals: pa.Table, is_rest: np.ndarray, names: Sequence[str]) -> pa.Table:
    cells = totals.filter(is_rest).group_by(["Bucket", "Series"], use_threads=False)
    merged = cells.aggregate([(name, MERGES[name]) for name in names])
    merged = merged.rename_columns({f"{name}_{MERGES[name]}": name for name in names})
    return pa.concat_tables([totals.filter(~is_rest), merged], promote_options="permissive")


def as_cells(request: Aggregation, totals: pa.Table) -> Cells:
    """`totals` has a row for each cell: Bucket, Series, and the needed totals or a Percentile."""
    if len(totals) > request.most_cells:
        raise TooManyCellsError

    def column(name: str, kind: pa.DataType) -> np.ndarray:
        values: np.ndarray = totals[name].cast(kind).to_numpy()
        return values

    stat = request.stat
    if stat.counts_events:
        values = column("Events", pa.int64())
    elif stat.quantile is not None:
        values = column("Percentile", pa.float64())
    else:
        values = column(_NEEDED[stat.name][0], pa.float64())
    if stat.name == "mean":
        valued = column("Valued", pa.int64())
        values = values / np.where(valued > 0, valued, np.nan)
    return Cells(column("Bucket", pa.int64()), column("Series", pa.int64()), values)
