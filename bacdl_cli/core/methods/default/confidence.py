"""Turn a sample's lead over the runner-up into the chance that its label is right."""

from dataclasses import replace

import numpy as np

from bacdl_cli.core.methods.default.mixture import EM_STEPS, SPHERE, Mixture
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.points import Points

FOLDS = 4
"""Each posterior then comes from three quarters of the samples, nearly as many as the fit had."""
DESCRIBED = 0.8
"""The share of the labels that a mixture must give, for its posteriors to speak for them."""


def cross_fitted(points: Points, labels: Array, k: int, weights: Array) -> Array | None:
    """Clusters by samples: posteriors under a mixture that was fitted to the other samples.

    A fit to all samples is too sure of each, since each has pulled its own cluster towards itself. None where the
    clusters have shapes that a mixture cannot follow.
    """
    memberships = indicators(labels, k)
    if np.mean(Mixture.fit(points, memberships, weights).memberships(points).argmax(0) == labels) < DESCRIBED:
        return None
    held_out = [np.arange(len(points)) % FOLDS == fold for fold in range(FOLDS)]
    folds = [(held, points[np.flatnonzero(held)], points[np.flatnonzero(~held)]) for held in held_out]
    for held, inside, others in folds * EM_STEPS:
        # More of the sphere than a start has, to fit less noise.
        mixture = Mixture.fit(others, memberships[:, ~held], weights, 6 * SPHERE)
        memberships[:, held] = _shrunk(mixture, others, memberships[:, ~held]).memberships(inside)
    return memberships


def _shrunk(mixture: Mixture, points: Points, memberships: Array) -> Mixture:
    """The means drawn together by the part of their spread that sampling alone would give (James and Stein)."""
    shrunk, errors = [], memberships**2 @ points.present / mixture.sizes**2
    for rows, means, covariance, error in zip(points.rows, mixture.means, mixture.covariances, errors.T, strict=True):
        spread = mixture.shares @ np.vecdot(means, np.linalg.solve(covariance, means.T).T)
        luck = means.shape[1] * max(mixture.shares @ error - 1 / max(len(rows), 1), 0)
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
