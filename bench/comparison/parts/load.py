"""Everything that the other parts need, made ahead of them."""

from comparison.parts import counts, floor, graphs, growth, latencies, stats
from comparison.systems.ours import Ours
from comparison.workspace import Workspace


def run(workspace: Workspace) -> None:
    """Also lets this build migrate our kept stores, and fill the tiers that are new to them."""
    sets = workspace.datasets
    beside_peers = (sets.plain, sets.many_series, sets.rich_tenth)
    for dataset in beside_peers:
        for kind in workspace.stores:
            workspace.loaded(kind, dataset)
    for dataset in (*beside_peers, sets.recent, sets.tenth) if Ours in workspace.stores else ():
        with workspace.kept(Ours, dataset):
            pass
    counts.many_series_answers(workspace)
    for part in (counts, stats, floor, latencies, graphs, growth):
        part.answers(workspace)
