"""The base partitions of the ensemble. Each kind is right on some data where the others fail together."""

from collections.abc import Mapping, Sequence

import numpy as np

from bacdl_cli.core.methods.default import merging
from bacdl_cli.core.methods.default.mixture import expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.walk import Walk, embedding_width
from bacdl_cli.core.numeric.arrays import Array, indicators, unit_rows
from bacdl_cli.core.numeric.lloyd import lloyd, means, replicate_kmeans
from bacdl_cli.core.utils.threads import parallel_map

Plan = Mapping[str, Sequence[str]]
"""For each representation, the algorithms that are run in it."""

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
            small = merging.small_clusters(embedding, 2 * k + 6, k, replicates, rng)
            merged = np.array([merging.by_likelihood(extended, weights, labels, k) for labels in small])
            refined = lloyd(spectral, means(spectral, merged, k), max_iter=5)
            return {name: np.array([run.labels for run in refined])}
        case "link merging" if k <= MANY_CLUSTERS:
            small = merging.small_clusters(embedding, 4 * k + 18, k, replicates, rng)
            return {name: np.array([merging.by_links(walk, labels, k) for labels in small])}
    return {}
