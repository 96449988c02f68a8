"""Runs a timebuckets command with lock_sampler.c in it: python sampled_service.py LIBRARY ...

At each SIGUSR1, it prints the samples so far and each thread's nanoseconds of CPU, as JSON.
"""

import ctypes
import json
import signal
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from timebuckets.cli import main


def _print_counts(*_: object) -> None:
    names = {thread.native_id: thread.name for thread in threading.enumerate()}
    counts = Counter[str]()
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            nanoseconds = int((thread / "schedstat").read_text().split()[0])
            counts[names.get(int(thread.name), "native")] += nanoseconds
    for name in ("samples", "samples_with_lock"):
        counts[name] = ctypes.c_long.in_dll(sampler, name).value
    print(json.dumps(counts), flush=True)


if __name__ == "__main__":
    sampler = ctypes.CDLL(sys.argv.pop(1))
    assert sampler.start_sampling() == 0
    signal.signal(signal.SIGUSR1, _print_counts)
    main()
