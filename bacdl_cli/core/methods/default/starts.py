"""Starts of different kinds. Each is right on some data where the others fail together."""

from collections.abc import Mapping, Sequence

import numpy as np

from bacdl_cli.core.methods.default import merging
from bacdl_cli.core.methods.default.mixture import expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.walk import Walk, direction_count
from bacdl_cli.core.numeric.arrays import Array, indicators, unit_rows
from bacdl_cli.core.numeric.lloyd import lloyd, means, replicate_kmeans
from bacdl_cli.core.utils.threads import parallel_map

Plan = Mapping[str, Sequence[str]]
"""Per representation, the kinds of start to build in it."""

ALL_STARTS: Plan = {
    "distances": ("spectral", "factors", "likelihood merging", "link merging", "k-means"),
    "angles": ("spectral", "factors", "likelihood merging"),
    "leading angles": ("spectral", "factors"),
    "first angles": ("spectral", "factors"),
}
FEW_STARTS: Plan = {"distances": ("likelihood merging", "link merging"), "angles": ("spectral", "factors")}
"""These give nearly the same mean accuracy, and serve to choose k and to check another method's data."""
MANY_CLUSTERS = 30
"""Beyond this k, every run of k-means has some clusters wrong, so restarts and merging by links repay no time."""


def build_starts(
    subsample: Subsample, walks: Mapping[str, Walk], plan: Plan, k: int, replicates: int, rng: np.random.Generator
) -> dict[str, Array]:
    """By the start's name, the labels of its replicates."""
    jobs = [(name, kind) for name, kinds in plan.items() for kind in kinds]
    found = parallel_map(
        lambda job: _starts(subsample, walks[job[0][0]], *job[0], k, replicates, job[1]),
        zip(jobs, rng.spawn(len(jobs)), strict=True),
    )
    return {name: labels for starts in found for name, labels in starts.items()}


def _starts(
    subsample: Subsample, walk: Walk, name: str, kind: str, k: int, replicates: int, rng: np.random.Generator
) -> dict[str, Array]:
    points, weights = subsample.points[name].in_views(subsample.used), subsample.weights[subsample.used]
    weighted = points.weighted(weights)
    embedding, title = walk.embedding[:, : direction_count(k)], f"{kind} on {name}"
    leading = unit_rows(embedding[:, : k + 1])

    def kmeans(x: Array) -> Array:
        return np.array([run.labels for run in replicate_kmeans(x, k, rng, replicates, 4 if k <= MANY_CLUSTERS else 1)])

    def after_em(labels: Array) -> dict[str, Array]:
        mixed = subsample.points["flat distances" if name == "distances" else "angles"]
        return {
            f"{title}, then EM": expectation_maximisation(mixed, indicators(labels, k), subsample.weights).argmax(1)
        }

    match kind:
        case "spectral":
            labels = kmeans(leading)
            return {title: labels} | after_em(labels)
        case "factors":
            return after_em(kmeans(shared_factors(weighted, k + 2, rng)))
        case "k-means":
            return after_em(kmeans(weighted.joined))
        case "likelihood merging":
            # The walk's directions beside each source's own keep the small clusters of one curved class together.
            beside = points.with_coordinates([np.hstack([x, leading[rows] / 2]) for rows, x in points.by_view()])
            small = merging.small_clusters(embedding, 2 * k + 6, k, replicates, rng)
            merged = np.array([merging.by_likelihood(beside, weights, labels, k) for labels in small])
            return {title: np.array([run.labels for run in lloyd(leading, means(leading, merged, k), 5)])}
        case "link merging" if k <= MANY_CLUSTERS:
            small = merging.small_clusters(embedding, 4 * k + 18, k, replicates, rng)
            return {title: np.array([merging.by_links(walk, labels, k) for labels in small])}
    return {}
