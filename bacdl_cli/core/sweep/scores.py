"""Scores that need no true labels.

Quality is the modularity of a partition on each view's own graph of nearest neighbours. No method builds these graphs,
and a graph holds only samples that have its view, so that clusters which follow the missing views earn nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.pca import angles_of, components_of
from bacdl_cli.core.model.batches import without_batches
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.neighbours import nearest_neighbours
from bacdl_cli.core.utils.parallel import parallel_map

SAMPLE = 2500
"""The samples of a view that its graph holds, at most."""
NEIGHBOURS = 10
PEERS = 20
"""The other seeds that a run is compared with, at most."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Some samples of one view, and for each the places of its nearest among them."""

    rows: Array
    neighbours: Array

    @classmethod
    def of(cls, view: View) -> "Graph | None":
        """None for a view with too few samples, or no spread."""
        rows = view.some_rows(SAMPLE)
        count = min(NEIGHBOURS, len(rows) // 4)
        points = angles_of(*components_of(view, rows))
        return cls(rows, nearest_neighbours(points, count)) if count and points.size else None

    def modularity(self, labels: Array) -> float:
        """The share of the edges that stay in a cluster, less the share that would by chance. -1 is no cluster."""
        sampled = labels[self.rows] + 1
        reached = sampled[self.neighbours]
        inside = ((reached == sampled[:, None]) & (reached > 0)).mean()
        leaving, arriving = (
            np.bincount(ends.ravel(), minlength=sampled.max() + 1) / ends.size for ends in (sampled, reached)
        )
        return float(inside - leaving[1:] @ arriving[1:])


@dataclass(frozen=True, eq=False)
class NeighbourGraphs:
    """The views' graphs. They depend on the data and the mask alone: on no method, k or seed."""

    graphs: list[Graph]

    @classmethod
    def of(cls, dataset: Dataset) -> "NeighbourGraphs":
        """The graphs of all partitions of this dataset."""
        return cls([graph for graph in parallel_map(Graph.of, without_batches(dataset).views) if graph])

    def quality(self, labels: Array) -> float:
        """The views' modularities, weighted by their samples: about 0 by chance, and under 1 - 1/k."""
        judged = sum(len(graph.rows) for graph in self.graphs)
        return sum(graph.modularity(labels) * len(graph.rows) for graph in self.graphs) / max(judged, 1)


def stabilities(partitions: Sequence[Array]) -> list[float]:
    """For each of two partitions or more, its mean adjusted Rand index with the others."""
    count = len(partitions)
    agreements: list[list[float]] = [[] for _ in partitions]
    pairs = {tuple(sorted((i, (i + step) % count))) for i in range(count) for step in range(1, PEERS // 2 + 1)}
    for i, j in sorted(pairs):
        if i != j:
            agreement = scores(partitions[i], partitions[j])["ari"]
            agreements[i].append(agreement)
            agreements[j].append(agreement)
    return [float(np.mean(values)) for values in agreements]
