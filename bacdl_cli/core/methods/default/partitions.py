"""The base partitions of the ensemble. Each kind is right on some data, and none on all."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.subsample import Subsample, Walk, embedding_width
from bacdl_cli.core.numeric.arrays import Array, divide_rows, indicators, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import lloyd, means, renumbered, replicate_kmeans
from bacdl_cli.core.utils.parallel import parallel_map

Plan = Mapping[str, Sequence[str]]
"""For each representation, the algorithms that are run in it.

"distances" keeps each source's principal components as they are. "angles" brings each sample to length 1, and "leading
angles" and "first angles" do so with ever fewer components. "flat distances" evens out the components' variances.
"""

FULL_PLAN: Plan = {
    "distances": ("spectral", "factors", "likelihood merging", "link merging", "k-means"),
    "angles": ("spectral", "factors", "likelihood merging"),
    "leading angles": ("spectral", "factors"),
    "first angles": ("spectral", "factors"),
}
QUICK_PLAN: Plan = {"distances": ("likelihood merging", "link merging"), "angles": ("spectral", "factors")}
"""It gives nearly the same mean accuracy, and serves where many values of k or many clusters must be fitted."""
MANY_CLUSTERS = 30
"""Beyond this k, every run of k-means has some clusters wrong, so restarts and link merging repay no time."""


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


def base_partitions(
    subsample: Subsample, walks: Mapping[str, Walk], plan: Plan, k: int, replicates: int, rng: np.random.Generator
) -> dict[str, Array]:
    """For each kind of base partition, by its name: the labels, replicates by samples."""
    jobs = [(representation, algorithm) for representation, algorithms in plan.items() for algorithm in algorithms]
    streams = rng.spawn(len(jobs))

    def run(job: int) -> dict[str, Array]:
        representation, algorithm = jobs[job]
        return _run(algorithm, subsample, representation, walks[representation], k, replicates, streams[job])

    return {name: labels for found in parallel_map(run, range(len(jobs))) for name, labels in found.items()}


def _run(
    algorithm: str,
    subsample: Subsample,
    representation: str,
    walk: Walk,
    k: int,
    replicates: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """One algorithm's partitions in one representation: as it gives them, after EM, or both."""
    points = subsample.points[representation].in_views(subsample.used)
    weights = subsample.weights[subsample.used]
    embedding = walk.embedding[:, : embedding_width(k)]
    spectral = unit_rows(embedding[:, : k + 1])
    name = f"{algorithm} on {representation}"

    def kmeans(x: Array) -> Array:
        restarts = 4 if k <= MANY_CLUSTERS else 1
        return np.array([run.labels for run in replicate_kmeans(x, k, rng, replicates, restarts)])

    def after_em(labels: Array) -> dict[str, Array]:
        for_mixture = subsample.points["flat distances" if representation == "distances" else "angles"]
        memberships = expectation_maximisation(for_mixture, indicators(labels, k), subsample.weights)
        return {f"{name}, then EM": memberships.argmax(axis=1)}

    match algorithm:
        case "spectral":
            labels = kmeans(spectral)
            return {name: labels} | after_em(labels)
        case "factors":
            return after_em(kmeans(shared_factors(points.weighted(weights), k + 2, rng)))
        case "k-means":
            return after_em(kmeans(points.weighted(weights).joined))
        case "likelihood merging":
            # The walk's directions, beside each source's own, keep the small clusters of one curved class together.
            extended = points.with_coordinates([np.hstack([x, spectral[rows] / 2]) for rows, x in points.by_view()])
            small = small_clusters(embedding, 2 * k + 6, k, replicates, rng)
            merged = np.array([by_likelihood(extended, weights, labels, k) for labels in small])
            refined = lloyd(spectral, means(spectral, merged, k), max_iter=5)
            return {name: np.array([run.labels for run in refined])}
        case "link merging" if k <= MANY_CLUSTERS:
            small = small_clusters(embedding, 4 * k + 18, k, replicates, rng)
            return {name: np.array([by_links(walk, labels, k) for labels in small])}
    return {}
