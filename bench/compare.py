"""Timebuckets beside InfluxDB, VictoriaMetrics and PostgreSQL: uv run python bench/compare.py

Needs Linux, wrk, and Debian's influxdb, victoria-metrics and postgresql. A wrong answer or a lost
event ends the run; a missed target is only reported. The targets are for 100 million events.
The part `load` just fills --folder, or brings it up to this build. One of its stores ends at the
last midnight in UTC, and so is loaded again on a later day.
"""

import argparse
import signal
from contextlib import nullcontext
from pathlib import Path

from comparison.datasets import MILLION, Datasets
from comparison.parts import counts, floor, graphs, growth, ingest, latencies, load, start, stats
from comparison.systems.lineup import SYSTEMS
from comparison.systems.ours import Ours
from comparison.table import print_head, print_row
from comparison.workspace import Workspace, scratch_folder

_BESIDE_PEERS = {
    "batches": ingest.batches,
    "singles": ingest.singles,
    "counts": counts.quiet,
    "busy-counts": counts.busy,
    "many-series": counts.many_series,
    "stats": stats.run,
}
_OURS_ALONE = {
    "floor": floor.run,
    "latencies": latencies.run,
    "graphs": graphs.quiet,
    "busy-graphs": graphs.busy,
    "live-graphs": graphs.live,
    "growth": growth.run,
    "start": start.run,
}
_PARTS = _BESIDE_PEERS | _OURS_ALONE | {"load": load.run}


def _arguments() -> argparse.Namespace:
    keys = [kind.key for kind in SYSTEMS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)}")
    add("--folder", type=Path, help="keeps loaded stores for later runs, as SYSTEM/SIZE")
    add("--millions", type=int, default=100, help="the events of the largest stores")
    add("--systems", nargs="+", choices=keys, default=keys)
    add("--seconds", type=int, default=6, help="of an ingest run, or a family of graphs")
    add("--rounds", type=int, default=3, help="the ingest runs of each system")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - _PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    if not arguments.parts:
        arguments.parts = [*_BESIDE_PEERS, *(_OURS_ALONE if Ours.key in arguments.systems else ())]
    return arguments


def main() -> None:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers stop too
    systems = [kind for kind in SYSTEMS if kind.key in arguments.systems]
    print_head("Systems", "System", "Version", "Durable acknowledgement")
    for kind in systems:
        print_row(kind.name, kind.version(), kind.durability)
    print("\nIn brackets is our ratio to that system: above 1, Timebuckets is the better.")
    with nullcontext(arguments.folder) if arguments.folder else scratch_folder() as folder:
        folder.mkdir(parents=True, exist_ok=True)
        datasets = Datasets(arguments.millions * MILLION)
        workspace = Workspace(
            folder.resolve(), systems, datasets, arguments.seconds, arguments.rounds
        )
        for part in arguments.parts:
            _PARTS[part](workspace)


if __name__ == "__main__":
    main()
