"""Agglomerate many small clusters into k. k-means alone would split a large class and swallow a small one."""

from collections.abc import Callable

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, divide_rows, indicators, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import replicate_kmeans
from bacdl_cli.core.numeric.points import Points


def small_clusters(x: Array, count: int, k: int, replicates: int, rng: np.random.Generator) -> list[Array]:
    """Partitions of the rows' directions into about ``count`` clusters, none empty. They need not be good."""
    count = max(min(count, len(x) // 3), k)
    runs = replicate_kmeans(unit_rows(x), count, rng, replicates, restarts=1 + (count <= 64), max_iter=15)
    return [np.unique(run.labels, return_inverse=True)[1] for run in runs]


def by_likelihood(points: Points, weights: Array, labels: Array, k: int) -> Array:
    """Merge the two clusters whose union costs a Gaussian mixture least, until k remain. It spares a small class."""
    sizes = np.bincount(labels).astype(np.float64)
    mixture = Mixture.fit(points, indicators(labels, len(sizes)), weights)
    counts = list(mixture.sizes.T.astype(np.float64))
    sums = [seen[:, None] * means for seen, means in zip(counts, mixture.whitened_means(), strict=True)]

    def costs(some: Array) -> Array:
        union = sizes + sizes[some, None]
        total: Array = sizes * np.log(sizes / union) + sizes[some, None] * np.log(sizes[some, None] / union)
        for seen, summed in zip(counts, sums, strict=True):
            means = divide_rows(summed, seen)
            total += squared_distances(means[some], means) / (2 / seen + 2 / seen[some, None])
        return total

    return _agglomerate(labels, k, costs, [sizes, *counts, *sums])


def by_links(walk: Walk, labels: Array, k: int) -> Array:
    """Merge a cluster into the one that the walk leaves it for most. It follows a long or curved class to its end."""
    sizes = np.bincount(labels).astype(np.float64)
    members = indicators(labels, len(sizes))
    # The faint term orders clusters between which the walk never passes.
    flows = members @ (walk.out @ (walk.back @ members.T)) + 1e-12 * np.outer(sizes, sizes)

    def costs(some: Array) -> Array:
        return np.asarray(-np.maximum(flows[some] / sizes[some, None], flows.T[some] / sizes))

    return _agglomerate(labels, k, costs, [sizes, flows, flows.T])


def _agglomerate(labels: Array, k: int, costs: Callable[[Array], Array], tallies: list[Array]) -> Array:
    """``costs`` gives rows of a symmetric table from the ``tallies``, whose rows add up when two clusters merge."""
    clusters = np.arange(labels.max() + 1)
    table, merged_into = costs(clusters), clusters.copy()
    np.fill_diagonal(table, np.inf)
    for _ in range(len(clusters) - k):
        a, b = divmod(int(table.argmin()), len(clusters))
        for tally in tallies:
            tally[a] += tally[b]
        merged_into[merged_into == b] = a
        table[b] = table[:, b] = np.inf
        table[a] = table[:, a] = np.where(np.isfinite(table[a]), costs(np.array([a]))[0], np.inf)
    return np.unique(merged_into[labels], return_inverse=True)[1]
