"""What a run was asked to measure, and the stores that it does so on."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from comparison.datasets import Dataset, Datasets
from comparison.systems.base import Store, System
from comparison.systems.lineup import STORES

AnySystem = TypeVar("AnySystem", bound=System)
AnyStore = TypeVar("AnyStore", bound=Store)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=parent) as name:
        Path(name).chmod(0o755)  # PostgreSQL may run as another user
        yield Path(name)


def _read_into_page_cache(folder: Path) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb", buffering=0) as stream:
            while stream.read(2**20):
                pass


@dataclass(frozen=True)
class Workspace:
    folder: Path
    systems: list[type[System]]
    datasets: Datasets
    seconds: int
    rounds: int

    @property
    def stores(self) -> list[type[Store]]:
        return [kind for kind in STORES if kind in self.systems]

    def loaded(self, kind: type[AnyStore], dataset: Dataset) -> AnyStore:
        """The kept store, which is loaded first unless an earlier run finished doing so."""
        store = kind(self.folder / kind.key / dataset.file_name)
        store.folder.parent.mkdir(exist_ok=True)
        finished = store.folder / "loaded"
        with store.folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another run may be loading it
            if not finished.exists():
                shutil.rmtree(store.folder, ignore_errors=True)
                store.folder.mkdir()
                print(f"Loading {dataset} into {kind.name}", file=sys.stderr)
                began = time.perf_counter()
                store.load(dataset)
                finished.touch()
                print(f"  took {time.perf_counter() - began:.0f} s", file=sys.stderr)
        return store

    @contextmanager
    def kept(self, kind: type[AnyStore], dataset: Dataset) -> Iterator[AnyStore]:
        """Running, and only to be read."""
        store = self.loaded(kind, dataset)
        _read_into_page_cache(store.folder)
        with store.running():
            store.settle()
            yield store

    @contextmanager
    def all_kept(self, dataset: Dataset) -> Iterator[list[Store]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self.kept(kind, dataset)) for kind in self.stores]

    @contextmanager
    def copy(self, kind: type[AnyStore], dataset: Dataset) -> Iterator[AnyStore]:
        """Running, and thrown away afterwards."""
        original = self.loaded(kind, dataset).folder
        with scratch_folder(self.folder) as scratch:
            store = kind(scratch / "copy")
            subprocess.run(["cp", "-a", original, store.folder], check=True)  # keeps the owner
            os.sync()  # or the first commits would wait for the copy to be written
            with store.running():
                store.settle()
                yield store

    @contextmanager
    def empty(self, kind: type[AnySystem]) -> Iterator[AnySystem]:
        with scratch_folder(self.folder) as scratch:
            system = kind(scratch)
            with system.running():
                yield system
