"""The right answers, calculated by numpy from the generated events."""

import hashlib
from collections.abc import Iterable
from itertools import pairwise, product
from pathlib import Path

import events
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from comparison.datasets import MILLION, Dataset
from comparison.graph import ERROR_SHARE, REST, Answer, Graph

_FOLDS = {"min": np.fmin, "max": np.fmax}
_BIN_EDGES = [0, *(digit * 10.0**power for power in range(-3, 6) for digit in (1, 2, 5))]
# Values have one decimal, so a cell and a value fit one integer, which sorts fast.
_TENTHS_IN_A_CELL = 2**24


def _names(field: str, series: int) -> list[str]:
    return {
        "host": [f"fe{n + 1}" for n in range(series // len(events.KINDS))],
        "event": events.KINDS,
        "tag.status": list(events.STATUSES),
        "value": [f"{low:g}..{high:g}" for low, high in pairwise(_BIN_EDGES)],
    }[field]


class Tally:
    """One graph's cells, which take in the events a part at a time."""

    def __init__(self, graph: Graph, series: int) -> None:
        self._graph = graph
        self._names = {field: _names(field, series) for field in graph.by.split(",")}
        self._labels = [",".join(names) for names in product(*self._names.values())]
        self._counts = np.zeros(len(self._labels) * len(graph.starts))
        self._sums = np.zeros_like(self._counts)
        self._extremes = np.full_like(self._counts, np.nan)
        self._cells_and_tenths: list[np.ndarray] = []

    def add(self, part: pa.Table) -> None:
        """The rows are in order of time. One counts as its `copies`, if there is such a column."""
        graph = self._graph
        span = [graph.start * MILLION, graph.end * MILLION]
        first, last = _microseconds(part).searchsorted(span)
        if first == last:
            return
        rows = part[first:last]
        if graph.status:
            rows = rows.filter(pc.field("status") == graph.status)
        cells = self._cells_of(rows)
        copies = rows["copies"].to_numpy() if "copies" in rows.column_names else 1
        np.add.at(self._counts, cells, copies * 1.0)
        if graph.stat == "mean":
            np.add.at(self._sums, cells, rows["value"].to_numpy() * copies)
        elif graph.stat == ERROR_SHARE:
            is_error = rows["status"].cast("int64").to_numpy() >= 500
            np.add.at(self._sums, cells, is_error * 1.0 * copies)
        elif graph.stat in _FOLDS:
            _FOLDS[graph.stat].at(self._extremes, cells, rows["value"].to_numpy())
        elif graph.percent:
            tenths = np.rint(rows["value"].to_numpy() * 10).astype(int)
            self._cells_and_tenths.append(np.repeat(cells * _TENTHS_IN_A_CELL + tenths, copies))

    def _cells_of(self, rows: pa.Table) -> np.ndarray:
        series, starts = np.zeros(len(rows), int), self._graph.starts
        for field, names in self._names.items():
            column = rows[field.removeprefix("tag.")]
            if field == "value":
                places = np.searchsorted(_BIN_EDGES, column.to_numpy(), "right") - 1
            else:
                places = pc.index_in(column, pa.array(names)).to_numpy()
            series = series * len(names) + places
        buckets = starts.searchsorted(_microseconds(rows) // MILLION, "right") - 1
        return series * len(starts) + buckets

    def _percentiles(self, percent: int) -> np.ndarray:
        ordered, counts = np.sort(np.concatenate(self._cells_and_tenths)), self._counts.astype(int)
        ranks = (counts * percent + (50 if self._graph.rounds_rank else 99)) // 100
        values = ordered[counts.cumsum() - counts + ranks - 1] % _TENTHS_IN_A_CELL / 10
        return np.where(counts, values, np.nan)

    def _cells(self) -> np.ndarray:
        graph = self._graph
        if graph.stat == "count":
            return self._counts
        if graph.stat == "rate":
            covered = np.diff([graph.start, *graph.starts[1:], graph.end])
            return self._counts / np.tile(covered, len(self._labels))
        if graph.stat in _FOLDS:
            return self._extremes
        if graph.percent:
            return self._percentiles(graph.percent)
        return self._sums / np.where(self._counts, self._counts, np.nan)

    def answer(self) -> Answer:
        answer = dict(zip(self._labels, self._cells().reshape(len(self._labels), -1), strict=True))
        return _top_counts(answer, self._graph.top) if self._graph.top else answer


def _top_counts(counts: Answer, top: int) -> Answer:
    ranked = sorted(counts, key=lambda label: (-counts[label].sum(), label))
    rest = sum(counts[label] for label in ranked[top:])
    return {label: counts[label] for label in ranked[:top]} | {REST: rest}


def _microseconds(rows: pa.Table) -> np.ndarray:
    return rows["time"].to_numpy().view("int64")


def _save(answer: Answer, file: Path) -> None:
    unfinished = file.with_suffix(".part.npz")
    np.savez(unfinished, labels=list(answer), rows=list(answer.values()))
    unfinished.replace(file)


def _read(file: Path) -> Answer:
    with np.load(file) as saved:
        return dict(zip(saved["labels"].tolist(), saved["rows"], strict=True))


def expected_answers(
    folder: Path, dataset: Dataset, graphs: Iterable[Graph]
) -> dict[Graph, Answer]:
    """Kept in the folder, since generating the events takes longer than the measurements."""
    kept = folder / "expected" / dataset.file_name
    kept.mkdir(parents=True, exist_ok=True)
    files = {
        graph: kept / f"{hashlib.sha256(repr((graph, graph.width)).encode()).hexdigest()[:16]}.npz"
        for graph in graphs
    }
    missing = {
        file: Tally(graph, dataset.series) for graph, file in files.items() if not file.exists()
    }
    for part in dataset.parts() if missing else ():
        for tally in missing.values():
            tally.add(part)
    for file, tally in missing.items():
        _save(tally.answer(), file)
    return {graph: _read(file) for graph, file in files.items()}
