"""Merge many small clusters into k. k-means alone would split a large class and swallow a small one."""

from collections.abc import Callable

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, divide_rows, indicators, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import replicate_kmeans
from bacdl_cli.core.numeric.partitions import renumbered
from bacdl_cli.core.numeric.points import Points


def small_clusters(x: Array, count: int, k: int, replicates: int, rng: np.random.Generator) -> list[Array]:
    """Rough partitions of the rows' directions into about ``count`` clusters, and at least k."""
    count = max(min(count, len(x) // 3), k)
    restarts = 2 if count <= 64 else 1
    runs = replicate_kmeans(unit_rows(x), count, rng, replicates, restarts, max_iter=15)
    return [renumbered(run.labels) for run in runs]


def by_likelihood(points: Points, weights: Array, labels: Array, k: int) -> Array:
    """Merge the two clusters whose union costs a Gaussian mixture least, until k remain. It spares a small class."""
    sizes = np.bincount(labels).astype(np.float64)
    mixture = Mixture.fit(points, indicators(labels, len(sizes)), weights)
    counts = list(mixture.sizes.T.astype(np.float64))
    sums = [count[:, None] * means for count, means in zip(counts, mixture.whitened_means(), strict=True)]

    def costs(clusters: Array) -> Array:
        own_sizes = sizes[clusters, None]
        union_sizes = sizes + own_sizes
        loss = sizes * np.log(sizes / union_sizes) + own_sizes * np.log(own_sizes / union_sizes)
        for count, summed in zip(counts, sums, strict=True):
            means = divide_rows(summed, count)
            added_squares = squared_distances(means[clusters], means) / (1 / count + 1 / count[clusters, None])
            loss += added_squares / 2
        return np.asarray(loss)

    return _agglomerate(labels, k, costs, [sizes, *counts, *sums])


def by_links(walk: Walk, labels: Array, k: int) -> Array:
    """Merge a cluster into the one to which the walk leaves it most often. It follows a curved class to its end."""
    sizes = np.bincount(labels).astype(np.float64)
    members = indicators(labels, len(sizes))
    # The faint second term orders the clusters between which the walk never passes.
    flows = members @ (walk.outward @ (walk.backward @ members.T)) + 1e-12 * np.outer(sizes, sizes)

    def costs(clusters: Array) -> Array:
        leaving = flows[clusters] / sizes[clusters, None]
        arriving = flows.T[clusters] / sizes
        return np.asarray(-np.maximum(leaving, arriving))

    return _agglomerate(labels, k, costs, [sizes, flows, flows.T])


def _agglomerate(labels: Array, k: int, costs: Callable[[Array], Array], tallies: list[Array]) -> Array:
    """Merge the cheapest pair of clusters until k remain.

    ``costs`` gives the rows of some clusters in a symmetric table. It computes them from the ``tallies``, which have a
    row per cluster, and whose rows add up when two clusters merge.
    """
    clusters = np.arange(labels.max() + 1)
    merged_into = clusters.copy()
    table = costs(clusters)
    np.fill_diagonal(table, np.inf)
    for _ in range(len(clusters) - k):
        kept, absorbed = divmod(int(table.argmin()), len(clusters))
        for tally in tallies:
            tally[kept] += tally[absorbed]
        merged_into[merged_into == absorbed] = kept
        table[absorbed] = table[:, absorbed] = np.inf
        new_costs = np.where(np.isfinite(table[kept]), costs(np.array([kept]))[0], np.inf)
        table[kept] = table[:, kept] = new_costs
    return renumbered(merged_into[labels])
