"""Turn a sample's lead over the runner-up into the chance that its label is right."""

from dataclasses import replace

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.numeric.arrays import Array, one_hot
from bacdl_cli.core.numeric.linalg import gram
from bacdl_cli.core.numeric.points import Points

FOLDS = 4
ROUNDS = 6
SPHERE = 30
"""The samples per dimension that the sphere in these covariances is worth; more than a start's, to fit less noise."""
DESCRIBED = 0.8
"""The share of the labels that a mixture must give, for its posteriors to speak for them."""


def cross_fitted(points: Points, labels: Array, k: int, weights: Array) -> Array | None:
    """Samples by clusters: posteriors under a mixture that was fitted to the other samples.

    A fit to all samples is too sure of each, since each has pulled its own cluster towards itself. None where the
    clusters have shapes that a mixture cannot follow.
    """
    memberships = one_hot(labels, k)
    if np.mean(Mixture.fit(points, memberships, weights).memberships(points).argmax(1) == labels) < DESCRIBED:
        return None
    folds = []
    for fold in range(FOLDS):
        held = np.arange(len(points)) % FOLDS == fold
        others = points[np.flatnonzero(~held)]
        folds.append((held, points[np.flatnonzero(held)], others, list(map(gram, others.xs))))
    for _ in range(ROUNDS):
        for held, own, others, scatters in folds:
            mixture = Mixture.fit(others, memberships[~held], weights, scatters, SPHERE)
            memberships[held] = _without_luck(mixture, others, memberships[~held]).memberships(own)
    return memberships


def _without_luck(mixture: Mixture, points: Points, memberships: Array) -> Mixture:
    """The means drawn together by the part of their spread that sampling alone would give (James and Stein)."""
    shrunk = []
    for rows, means, covariance in zip(points.rows, mixture.means, mixture.covariances, strict=True):
        own = memberships[rows]
        spread = mixture.shares @ np.einsum("ij,ji->i", means, np.linalg.solve(covariance, means.T))
        errors = np.einsum("ij,ij->j", own, own) / (own.sum(0) + 1e-3) ** 2
        luck = means.shape[1] * max(mixture.shares @ errors - 1 / max(len(rows), 1), 0)
        shrunk.append(means * max(1 - luck / max(spread, 1e-12), 0.05))
    return replace(mixture, means=shrunk)


def calibration(margins: Array, chances: Array, k: int) -> tuple[Array, Array]:
    """Rising margins from 0, and the mean chance of the samples around each, which never falls."""
    groups = np.array_split(np.argsort(margins), int(np.clip(len(margins) // 10, 1, 25)))
    knots = np.array([0, *(margins[group].mean() for group in groups)])
    means = np.array([chances[group].mean() for group in groups], np.float64)
    # The mean of the least rising curve above the means and the greatest below them.
    rising = (np.maximum.accumulate(means) + np.minimum.accumulate(means[::-1])[::-1]) / 2
    rising = np.clip(rising, 1 / k, 1)
    return knots, np.append(min(rising[0], 0.5), rising)
