"""Scores that need no true labels.

Quality is the modularity of a partition on each view's own graph of nearest neighbours. No method builds these graphs,
and a graph holds only samples that have its view, so that clusters which follow the missing views earn nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.standardize import learn_scaling, scaled
from bacdl_cli.core.model.batches import without_batches
from bacdl_cli.core.numeric.arrays import Array, largest, unit_rows
from bacdl_cli.core.numeric.linalg import ShiftedSparse, squared_distances, top_directions
from bacdl_cli.core.numeric.sampling import stream
from bacdl_cli.core.utils.threads import parallel_map

SAMPLE = 2500
"""The samples of a view that its graph holds, at most."""
NEIGHBOURS = 10
COMPONENTS = 50
NARROW = 8
"""In a view of more features, samples are compared by their angle, and a row of zeros says nothing."""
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
        rng, wide = stream(0), view.width > NARROW
        # Shuffled even if all are taken, so that ties do not go by the order of the rows, which may be by class.
        rows = rng.permutation(np.flatnonzero(view.observed & ~(view.all_zero & wide)))[:SAMPLE]
        count = min(NEIGHBOURS, len(rows) // 4)
        if not count:
            return None
        points = _components(view, rows, rng)
        if not points.size:
            return None
        points = unit_rows(points) if wide else points
        nearness = -squared_distances(points, points)
        np.fill_diagonal(nearness, -np.inf)
        return cls(rows, largest(nearness, count)[0])

    def modularity(self, labels: Array) -> float:
        """The share of the edges that stay in a cluster, less the share that would by chance. -1 is no cluster."""
        own = labels[self.rows] + 1
        reached = own[self.neighbours]
        inside = ((reached == own[:, None]) & (reached > 0)).mean()
        leaving, arriving = (np.bincount(ends.ravel(), minlength=own.max() + 1) / ends.size for ends in (own, reached))
        return float(inside - leaving[1:] @ arriving[1:])


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The views' graphs. They depend on the data and the mask alone: on no method, k or seed."""

    graphs: list[Graph]

    @classmethod
    def of(cls, dataset: Dataset) -> "Yardstick":
        """The yardstick of all partitions of this dataset."""
        return cls([graph for graph in parallel_map(Graph.of, without_batches(dataset).views) if graph])

    def quality(self, labels: Array) -> float:
        """The views' modularities, weighted by their samples: about 0 by chance, and under 1 - 1/k."""
        judged = sum(len(graph.rows) for graph in self.graphs)
        return sum(graph.modularity(labels) * len(graph.rows) for graph in self.graphs) / max(judged, 1)


def _components(view: View, rows: Array, rng: np.random.Generator) -> Array:
    """The leading principal components of these rows, after the usual scaling."""
    x = view.take(rows)
    x = scaled(x, learn_scaling(x))
    mean = np.asarray(x.mean(axis=0)).reshape(-1, 1)
    centred = ShiftedSparse(x, -np.ones((len(rows), 1)), mean) if sparse.issparse(x) else x - mean.T
    points: Array = centred @ top_directions(centred, COMPONENTS, rng)[1]
    return points.astype(np.float32)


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
