"""Clusters found without some of the features, against which those features can be tested.

Clusters that were found from a feature make it look different even if it is noise. So the features are dealt into
folds, and for each fold the samples are clustered again, by a cheap start, on the other folds.
"""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.feature_groups import with_weighted_categories
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.pca import COMPONENTS, fit_reduction, fit_representation, project, represented
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.methods.default import partitions
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.partitions import MANY_CLUSTERS
from bacdl_cli.core.methods.default.subsample import NOISE_WEIGHT
from bacdl_cli.core.model.align import derived
from bacdl_cli.core.model.reference import column_moments
from bacdl_cli.core.numeric.arrays import Array, Matrix, draw, draw_by_cluster, indicators, is_sparse
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import replicate_kmeans
from bacdl_cli.core.utils.parallel import parallel_map

SIZE = 1500
"""The samples that the clusters are fitted to, or 30 for each if that is more."""
SAME = 0.7
"""The mean correlation of their clusters from which two clusterings count as one."""
FEW, MORE_FOLDS = 50, 5
"""Among so few features, half may hold too little of the clusters, and more folds cost next to nothing."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The clusters without each fold."""

    folds: list[Array]
    """Per view, each feature's fold."""
    labels: Array
    """Folds by samples: from 0 to k - 1, and k for a sample that has none of the other folds' features."""
    partners: Array
    """Folds by the run's clusters: the most alike of that fold's."""
    choices: Array
    """Per fold, the number of different clusterings from which the most alike was taken. A p is multiplied by it."""

    @classmethod
    def of(cls, dataset: Dataset, labels: Array, k: int) -> "HeldOut":
        """``labels`` are the run's. They deal the features, stratify the training samples and match the clusters."""
        widths = [view.width for view in dataset.views]
        count = min(MORE_FOLDS, sum(widths)) if sum(widths) <= FEW else 2
        # Dealt in turn, so that no cluster has all its few markers in one fold.
        order = np.lexsort(np.hstack([_leanings(view, labels, k) for view in dataset.views]))
        folds = np.split(np.argsort(order) % count, np.cumsum(widths)[:-1])
        training = draw_by_cluster(labels, max(SIZE, 30 * k), 30, np.random.default_rng(0))

        def without(fold: int) -> tuple[Array, Array, int]:
            pairs = zip(dataset.views, folds, strict=True)
            views = [_columns(view, np.flatnonzero(at != fold)) for view, at in pairs if (at != fold).any()]
            candidates = _clusterings(replace(dataset, views=tuple(views)), training, k, np.random.default_rng(fold))
            alike = [_correlations(labels, found, k) for found in candidates]
            best = int(np.argmax([table.max(1).sum() for table in alike]))
            others = sum(_correlations(candidates[best] % k, found, k).max(1).mean() < SAME for found in candidates)
            return candidates[best], alike[best].argmax(1), min(1 + others, len(candidates))

        return cls(folds, *map(np.array, zip(*parallel_map(without, range(count)), strict=True)))

    def part(self, r: int, rows: Array) -> "HeldOut":
        """Of view ``r`` alone, and of these samples."""
        return HeldOut([self.folds[r]], self.labels[:, rows], self.partners, self.choices)


def _leanings(view: View, labels: Array, k: int) -> Array:
    """Two rows by features: how far the most distinct cluster's mean stands out, and which cluster that is."""
    rows = view.some_rows(max(SIZE // 10, 10 * k))
    leanings = np.zeros((2, view.width))
    x = view.take(rows)
    members = indicators(labels[rows], k)
    _, mean, variance = column_moments(x)
    at = np.flatnonzero(variance > 0)
    sizes = members.sum(1, keepdims=True)
    z = np.abs(members @ x[:, at] - sizes * mean[at]) / np.sqrt(np.maximum(sizes, 1) * variance[at])
    leanings[:, at] = z.max(0), z.argmax(0)
    return leanings


def _columns(view: View, columns: Array) -> View:
    part = derived(view, lambda rows: _some_columns(view.read(rows), columns), len(columns), view.row_cost)
    return replace(part, fill=None if view.fill is None else view.fill[columns])


def _some_columns(x: Matrix, columns: Array) -> Matrix:
    return x[:, columns] if is_sparse(x) else x.take(columns, 1)


def _clusterings(dataset: Dataset, training: Array, k: int, rng: np.random.Generator) -> Array:
    """Several partitions of the samples, each fitted to the ``training`` ones."""
    rows = np.arange(dataset.samples)
    training = np.union1d(training, draw(dataset.mask, SIZE // 5, rng))
    trained_on = subset(dataset, training)
    count = min(k + 4, COMPONENTS)
    fitted = [fit_reduction(r, view, count) for r, view in enumerate(trained_on.views)]
    fitted = with_weighted_categories(trained_on, [one for one in fitted if one.reducer["basis"].any()], count)
    if not fitted:
        return np.full((1, len(rows)), k)
    components = project(dataset, [[one.reducer] for one in fitted], rows)
    widths = [one.width for one in fitted]
    weights = np.array([1 if one.signals or one.width <= NARROW else NOISE_WEIGHT for one in fitted])
    weights = weights / weights.max()
    training = training[components.present[training].any(1)]
    found = []
    if len(training) < k:
        return np.full((1, len(rows)), k)
    for unit in (True, False):
        how = [
            fit_representation(x, width, flatten=unit, unit=unit)
            for x, width in zip(components.xs, widths, strict=True)
        ]
        points = represented(components, how)
        some = points[training]
        memberships = expectation_maximisation(some, indicators(_starts(some, weights, k, rng), k), weights)
        found.append(Mixture.fit(some, memberships, weights).memberships(points).argmax(1))
        if len(known := dataset.guided):
            classes = np.unique(np.asarray(dataset.guide)[known], return_inverse=True)[1]
            found.append(
                Mixture.fit(points[known], indicators(classes, k), weights).memberships(points).argmax(0)[None]
            )
    return np.where(components.present.any(1), np.concatenate(found), k)


def _starts(points: Points, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """k-means, and small clusters merged by likelihood, which spares a small class."""
    factors = shared_factors(points.weighted(weights), min(k + 2, COMPONENTS), rng, steps=3)
    (small,) = partitions.small_clusters(factors, 2 * k + 6, k, 1, rng)
    (run,) = replicate_kmeans(factors, k, rng, 1, 3 if k <= MANY_CLUSTERS else 1)
    return np.array([run.labels, partitions.by_likelihood(points, weights, small, k)])


def _correlations(labels: Array, others: Array, k: int) -> Array:
    """Clusters by other clusters: the correlation of their indicators."""
    joint = np.bincount(labels * (k + 1) + others, minlength=k * (k + 1)).reshape(k, k + 1) / len(labels)
    rows = joint.sum(1, keepdims=True)
    columns = joint.sum(0)
    return np.asarray((joint - rows * columns) / np.sqrt(rows * (1 - rows) * columns * (1 - columns) + 1e-12))[:, :k]
