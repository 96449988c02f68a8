"""The right answers, calculated by numpy from the generated events."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import events
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from comparison.datasets import MILLION, Dataset
from comparison.graph import Answer, Graph

_FOLDS = {"mean": (np.add, 0), "min": (np.fmin, np.nan), "max": (np.fmax, np.nan)}


class _Tally:
    """One graph's cells, which take in the events a part at a time."""

    def __init__(self, dataset: Dataset, graph: Graph) -> None:
        self._graph = graph
        self._column = graph.by.removeprefix("tag.")
        hosts = [f"fe{n + 1}" for n in range(dataset.series // len(events.KINDS))]
        self._labels = hosts if graph.by == "host" else list(events.STATUSES)
        self._counts = np.zeros(len(self._labels) * len(graph.starts))
        self._fold, initial = _FOLDS.get(graph.stat, (None, np.nan))
        self._folded = np.full_like(self._counts, initial)
        self._ranked: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, part: pa.Table, times: np.ndarray) -> None:
        graph = self._graph
        first, last = times.searchsorted([graph.start * MILLION, graph.end * MILLION])
        if first == last:
            return
        rows = part[first:last]
        if graph.status:
            rows = rows.filter(pc.field("status") == graph.status)
        buckets = graph.starts.searchsorted(_microseconds(rows) // MILLION, "right") - 1
        labels = pc.index_in(rows[self._column], pa.array(self._labels)).to_numpy()
        cells = labels.astype(int) * len(graph.starts) + buckets
        self._counts += np.bincount(cells, minlength=len(self._counts))
        if self._fold:
            self._fold.at(self._folded, cells, rows["value"].to_numpy())
        elif graph.stat == "p95":
            self._ranked.append((cells, rows["value"].to_numpy()))

    def _nearest_rank_p95(self) -> np.ndarray:
        cells, values = map(np.concatenate, zip(*self._ranked, strict=True))
        counts = self._counts.astype(int)
        ranks = counts.cumsum() - counts + -(-counts * 95 // 100)
        return np.where(counts, values[np.lexsort((values, cells))][ranks - 1], np.nan)

    def _cells(self) -> np.ndarray:
        graph = self._graph
        match graph.stat:
            case "count":
                return self._counts
            case "rate":
                covered = np.diff([graph.start, *graph.starts[1:], graph.end])
                return self._counts / np.tile(covered, len(self._labels))
            case "mean":
                return self._folded / np.where(self._counts, self._counts, np.nan)
            case "p95":
                return self._nearest_rank_p95()
        return self._folded

    def save(self, file: Path) -> None:
        unfinished = file.with_suffix(".part.npz")
        np.savez(unfinished, labels=self._labels, rows=self._cells().reshape(len(self._labels), -1))
        unfinished.replace(file)


def _microseconds(rows: pa.Table) -> np.ndarray:
    return rows["time"].cast("int64").to_numpy()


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
    missing = {file: _Tally(dataset, graph) for graph, file in files.items() if not file.exists()}
    for part in dataset.parts() if missing else ():
        times = _microseconds(part)
        for tally in missing.values():
            tally.add(part, times)
    for file, tally in missing.items():
        tally.save(file)
    return {graph: _read(file) for graph, file in files.items()}
