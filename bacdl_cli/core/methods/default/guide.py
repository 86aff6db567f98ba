"""Turn the unguided consensus towards the classes that are known for some samples.

Kernel ridge regression carries the known classes to the other samples. Its kernel holds what the unguided fit has
found, so that one known sample names a whole cluster. It also holds the views, so that many known samples can overrule
that.
"""

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.ensemble import Ensemble
from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.subsample import Subsample, Walk, embedding_width
from bacdl_cli.core.numeric.arrays import Array, indicators, one_hot, row_squares, softmax, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import best_matching
from bacdl_cli.core.utils.errors import InputError

RIDGE = 1.0
"""Enough that a wrong label is outvoted by its neighbours."""
PRIOR = 0.3
"""The weight of the unguided labels where each class has one known sample. It falls as more are known."""
SHARPNESS = 8
"""The factor that turns the regression's values into log-odds."""
EM_STEPS = 3


def guide_classes(dataset: Dataset, subsample: Subsample) -> tuple[list[str], Array]:
    """The names of the guide's classes, and for each sample of the subsample its number among them, or -1."""
    if dataset.guide is None:
        return [], np.full(len(subsample), -1)
    given = dataset.guide[subsample.sources.rows[subsample.rows]]
    names = np.unique(given[given != ""])
    if len(names) == 0:
        raise InputError("--guide gives a class only to samples that are in no view")
    return names.tolist(), np.where(given == "", -1, np.searchsorted(names, given))


def guided_labels(
    subsample: Subsample, walks: dict[str, Walk], ensemble: Ensemble, unguided: Array, classes: Array, class_count: int
) -> Array:
    """The subsample's labels. The first ``class_count`` clusters are the guide's classes, and any others are new."""
    k = ensemble.k
    classes = _with_further_clusters(classes, unguided, ensemble, class_count)
    known = np.flatnonzero(classes >= 0)
    kernel = _kernel(subsample, walks, ensemble, known)
    ridges = RIDGE * _relative_rates(classes[known], unguided[known], np.bincount(unguided, minlength=k))
    smoother = np.linalg.solve(kernel[known] + np.diag(ridges), kernel.T).T
    targets = one_hot(classes[known], k) - 1 / k

    _, class_of_cluster = best_matching(indicators(unguided, k) @ (smoother @ targets))
    prior_weight = PRIOR * np.sqrt(min(k / len(known), 1))
    prior = prior_weight * (one_hot(class_of_cluster[unguided], k) - 1 / k)
    fitted = prior + smoother @ (targets - prior[known])
    regression_odds = (SHARPNESS * fitted.T).astype(np.float32)

    points = subsample.points["flat distances"]
    odds = regression_odds
    for _ in range(EM_STEPS):
        memberships = softmax(odds)
        memberships[:, known] = indicators(classes[known], k)
        posteriors = Mixture.fit(points, memberships, subsample.weights).memberships(points)
        odds = regression_odds + np.log(posteriors + 1e-3)
    return np.asarray(odds.argmax(axis=0))


def _relative_rates(classes: Array, clusters: Array, cluster_sizes: Array) -> Array:
    """For each known sample, how much more often than usual the samples of its class are known.

    Its weight is the inverse, as in a survey. Otherwise the errors in a class with 200 known samples would outnumber
    all that is known of a class with five. The size of a class is taken from the unguided cluster that matches it.
    """
    k = len(cluster_sizes)
    counts = np.maximum(np.bincount(classes, minlength=k), 1)
    _, cluster_of_class = best_matching(indicators(classes, k) @ one_hot(clusters, k) / counts[:, None])
    rates = counts / np.maximum(cluster_sizes[cluster_of_class], counts)
    return np.asarray((rates / np.exp(np.log(rates).mean()))[classes])


def _with_further_clusters(classes: Array, unguided: Array, ensemble: Ensemble, class_count: int) -> Array:
    """Make classes of the unguided clusters that have the fewest known samples, by marking some of their cores."""
    k, features = ensemble.k, ensemble.features
    is_known = classes >= 0
    known_per_class = max(int(is_known.sum()) // class_count, 1)
    known_shares = (np.bincount(unguided[is_known], minlength=k) + 0.1) / (np.bincount(unguided, minlength=k) + 1e-9)
    classes = classes.copy()
    for number, cluster in enumerate(np.argsort(known_shares)[: k - class_count], start=class_count):
        members = np.flatnonzero((unguided == cluster) & (classes < 0))
        typicality = features[members] @ features[members].sum(axis=0)
        core = members[np.argsort(-typicality, kind="stable")[: len(members) // 2 + 1]]
        classes[core[:: max(len(core) // known_per_class, 1)]] = number
    return classes


def _kernel(subsample: Subsample, walks: dict[str, Walk], ensemble: Ensemble, known: Array) -> Array:
    """Samples by known samples: a sum of kernels on the walks, on the ensemble and on the views."""

    def linear(x: Array) -> Array:
        x = x - x.mean(axis=0)
        return np.asarray(x @ x[known].T / (row_squares(x).mean() + 1e-9), np.float64)

    of_clusters = linear(ensemble.features)
    for name in ("angles", "distances"):
        of_clusters += linear(unit_rows(walks[name].embedding[:, : embedding_width(ensemble.k)]))
    points = subsample.points["flat distances"]
    weights = subsample.weights
    of_views = linear(points.weighted(weights).joined) + 2 * _gaussian_kernel(points, weights, known)
    return np.asarray(of_clusters / 2 + of_views)


def _gaussian_kernel(points: Points, weights: Array, known: Array) -> Array:
    """The weighted mean over the sources. A source that one of the two samples lacks adds 0."""
    total = np.zeros((len(points), len(known)))
    for r, (rows, x) in enumerate(points.by_view()):
        columns = np.flatnonzero(points.present[known, r])
        x_of_known = x[np.searchsorted(rows, known[columns])]
        total[np.ix_(rows, columns)] += weights[r] * np.exp(-squared_distances(x, x_of_known))
    return np.asarray(total / weights.sum())
