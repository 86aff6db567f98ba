"""Turn the unguided consensus towards the classes that are known for some samples.

Kernel ridge regression carries the classes to the other samples. Its kernel holds what the unguided fit has found, so
one known sample names a whole cluster; and it holds the views, so many known samples can overrule the clusters.
"""

import numpy as np

from bacdl_cli.core.methods.default.ballot import Ballot
from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.walk import Walk, direction_count
from bacdl_cli.core.numeric.arrays import Array, indicators, one_hot, row_squares, softmax, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.points import Points

RIDGE = 1.0
"""Enough that a wrong label is outvoted by its neighbours."""
PRIOR = 0.3
"""The weight of the unguided labels where each class has one known sample. It falls as more are known."""
SHARPNESS, STEPS = 8, 3
"""What turns the regression's values into log-odds, and the steps of EM that add a mixture's."""


def guided(
    subsample: Subsample, walks: dict[str, Walk], ballot: Ballot, unguided: Array, classes: Array, known: int
) -> Array:
    """The subsample's labels. ``classes`` has -1 for unknown; the clusters from ``known`` on are further ones."""
    from scipy.optimize import linear_sum_assignment

    k, points = ballot.k, subsample.points["flat distances"]
    classes = _with_further_clusters(classes, unguided, ballot, known)
    rows = np.flatnonzero(classes >= 0)
    kernel = _kernel(subsample, walks, ballot, rows)
    smoother = np.linalg.solve(kernel[rows] + RIDGE * np.eye(len(rows)), kernel.T).T
    targets = one_hot(classes[rows], k) - 1 / k
    matched = linear_sum_assignment(indicators(unguided, k) @ (smoother @ targets), maximize=True)[1]
    prior = PRIOR * np.sqrt(min(k / len(rows), 1)) * (one_hot(matched[unguided], k) - 1 / k)
    odds = regression = np.float32(SHARPNESS) * (prior + smoother @ (targets - prior[rows])).T.astype(np.float32)
    for _ in range(STEPS):
        memberships = softmax(odds.copy())
        memberships[:, rows] = indicators(classes[rows], k)
        odds = regression + np.log(Mixture.fit(points, memberships, subsample.weights).memberships(points) + 1e-3)
    return np.asarray(odds.argmax(0))


def _with_further_clusters(classes: Array, unguided: Array, ballot: Ballot, known: int) -> Array:
    """The unguided clusters with the fewest known samples for their size become classes, known at their cores."""
    k, classes, votes = ballot.k, classes.copy(), ballot.votes()
    sizes, inside = np.bincount(unguided, minlength=k), np.bincount(unguided[classes >= 0], minlength=k)
    each = max(int(np.count_nonzero(classes >= 0)) // known, 1)
    for number, cluster in enumerate(np.argsort((inside + 0.1) / (sizes + 1e-9))[: k - known], known):
        members = np.flatnonzero((unguided == cluster) & (classes < 0))
        core = np.argsort(-votes[members] @ votes[members].sum(0), kind="stable")[: len(members) // 2 + 1]
        classes[members[core[:: max(len(core) // each, 1)]]] = number
    return classes


def _kernel(subsample: Subsample, walks: dict[str, Walk], ballot: Ballot, rows: Array) -> Array:
    """Samples by known samples: the walks, the starts' votes and the views, each centred and of unit variance."""

    def linear(x: Array) -> Array:
        x = x - x.mean(0)
        return np.asarray(x @ x[rows].T / (row_squares(x).mean() + 1e-9), np.float64)

    points, weights = subsample.points["flat distances"], subsample.weights
    embeddings = (unit_rows(walks[name].embedding[:, : direction_count(ballot.k)]) for name in ("angles", "distances"))
    of_clusters = sum(map(linear, embeddings)) + linear(ballot.votes())
    return np.asarray(of_clusters / 2 + linear(points.weighted(weights).joined) + 2 * _gaussian(points, weights, rows))


def _gaussian(points: Points, weights: Array, rows: Array) -> Array:
    """The weighted mean over the sources; 0 in a source that one of the two samples lacks."""
    total = np.zeros((len(points), len(rows)))
    for (members, x), present, weight in zip(points.by_view(), points.present.T, weights, strict=True):
        known = np.flatnonzero(present[rows])
        total[np.ix_(members, known)] += weight * np.exp(
            -squared_distances(x, x[np.searchsorted(members, rows[known])])
        )
    return np.asarray(total / weights.sum())
