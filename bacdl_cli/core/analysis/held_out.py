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
from bacdl_cli.core.methods.default.groups import MOST_GROUPS
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.partitions import MANY_CLUSTERS
from bacdl_cli.core.methods.default.subsample import NOISE_WEIGHT
from bacdl_cli.core.model.align import derived
from bacdl_cli.core.model.reference import column_moments
from bacdl_cli.core.numeric.arrays import Array, Matrix, draw, draw_by_cluster, indicators, is_sparse
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import kmeans, replicate_kmeans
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
            kept = [np.flatnonzero(of_features != fold) for of_features in folds]
            views = [_columns(view, columns) for view, columns in zip(dataset.views, kept, strict=True) if len(columns)]
            candidates = _clusterings(replace(dataset, views=tuple(views)), training, k, np.random.default_rng(fold))
            with_run = [_correlations(labels, candidate, k) for candidate in candidates]
            best = int(np.argmax([table.max(axis=1).sum() for table in with_run]))
            with_best = [_correlations(candidates[best] % k, candidate, k) for candidate in candidates]
            different = sum(table.max(axis=1).mean() < SAME for table in with_best)
            return candidates[best], with_run[best].argmax(axis=1), min(1 + different, len(candidates))

        fold_labels, partners, choices = zip(*parallel_map(without, range(count)), strict=True)
        return cls(folds, np.array(fold_labels), np.array(partners), np.array(choices))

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
    """Partitions by samples: Gaussian mixtures that are fitted to the ``training`` samples, by angles and by distances.

    A sample that has none of these features gets the label k.
    """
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
    if len(training) < k:
        return np.full((1, len(rows)), k)

    found = []
    for by_angles in (True, False):
        representations = [
            fit_representation(x, width, flatten=by_angles, unit=by_angles)
            for x, width in zip(components.xs, widths, strict=True)
        ]
        points = represented(components, representations)
        training_points = points[training]
        starts = indicators(_starts(training_points, weights, k, rng), k)
        memberships = expectation_maximisation(training_points, starts, weights)
        mixtures = Mixture.fit(training_points, memberships, weights)
        # There is a mixture for each start, so these are starts by clusters by samples.
        posteriors = mixtures.memberships(points)
        found += list(posteriors.argmax(axis=1))
        if len(known := dataset.guided):
            _, classes = np.unique(np.asarray(dataset.guide)[known], return_inverse=True)
            guided = Mixture.fit(points[known], indicators(classes, k), weights)
            found.append(guided.memberships(points).argmax(axis=0))
    return np.where(components.present.any(axis=1), np.array(found), k)


def _starts(points: Points, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """k-means, and small clusters merged by likelihood, which spares a small class."""
    factors = shared_factors(points.weighted(weights), min(k + 2, COMPONENTS), rng, steps=3)
    if k > MOST_GROUPS:
        # So many clusters are all small, and merging them would take a fifth of the whole run.
        return np.array([kmeans(factors, k, rng, restarts=1).labels])
    (small,) = partitions.small_clusters(factors, 2 * k + 6, k, 1, rng)
    (run,) = replicate_kmeans(factors, k, rng, 1, 3 if k <= MANY_CLUSTERS else 1)
    return np.array([run.labels, partitions.by_likelihood(points, weights, small, k)])


def _correlations(labels: Array, others: Array, k: int) -> Array:
    """Clusters by other clusters: the correlation of their indicators."""
    joint = np.bincount(labels * (k + 1) + others, minlength=k * (k + 1)).reshape(k, k + 1) / len(labels)
    rows = joint.sum(1, keepdims=True)
    columns = joint.sum(0)
    covariances = joint - rows * columns
    deviations = np.sqrt(rows * (1 - rows) * columns * (1 - columns) + 1e-12)
    return np.asarray(covariances / deviations)[:, :k]
