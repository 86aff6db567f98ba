"""Calibrate the confidence: turn a sample's lead over the runner-up into the chance that its label is right."""

from dataclasses import replace

import numpy as np

from bacdl_cli.core.methods.default.mixture import EM_STEPS, SHRINKAGE, Mixture
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.predictors.classifier import Classifier, scores
from bacdl_cli.core.numeric.arrays import Array, best_and_margin, indicators, softmax
from bacdl_cli.core.numeric.points import Points

FOLDS = 4
"""Each posterior then comes from three quarters of the samples, which is nearly as many as the fit had."""
DESCRIBED = 0.8
"""The share of the labels that a mixture must reproduce for its posteriors to speak for them."""


def calibrate(
    subsample: Subsample, classifier: Classifier, k: int, *, is_clear: bool, are_separated: bool
) -> tuple[Array, Array]:
    """Rising margins from 0, and for each the chance that a label with this margin is right."""
    odds = scores(classifier, subsample.sources.points[subsample.rows])
    labels, margins = best_and_margin(odds)
    posteriors = None
    if not (is_clear or subsample.has_signal):
        posteriors = np.full_like(odds, 1 / k)
    elif not are_separated:
        posteriors = _cross_fitted(subsample.points["distances"], labels, k, subsample.weights)
    if posteriors is None:
        posteriors = softmax(odds)
    return _rising_curve(margins, posteriors[labels, np.arange(len(labels))], k)


def _cross_fitted(points: Points, labels: Array, k: int, weights: Array) -> Array | None:
    """Clusters by samples: the posteriors under mixtures that were fitted to the other samples.

    A fit to all samples is too sure of each, since each has pulled its own cluster towards itself. The result is None
    where the clusters have shapes that a mixture cannot follow.
    """
    memberships = indicators(labels, k)
    reproduced = Mixture.fit(points, memberships, weights).memberships(points).argmax(axis=0) == labels
    if reproduced.mean() < DESCRIBED:
        return None
    folds = []
    for fold in range(FOLDS):
        is_held_out = np.arange(len(points)) % FOLDS == fold
        folds.append((is_held_out, points[np.flatnonzero(is_held_out)], points[np.flatnonzero(~is_held_out)]))
    for _ in range(EM_STEPS):
        for is_held_out, held_out, others in folds:
            of_others = memberships[:, ~is_held_out]
            # These covariances are shrunk more than a base partition's, so that they fit less noise.
            mixture = Mixture.fit(others, of_others, weights, 6 * SHRINKAGE)
            memberships[:, is_held_out] = _with_shrunk_means(mixture, others, of_others).memberships(held_out)
    return memberships


def _with_shrunk_means(mixture: Mixture, points: Points, memberships: Array) -> Mixture:
    """Draw the means together by the part of their spread that sampling alone would give (James and Stein, 1961)."""
    variances_of_means = memberships**2 @ points.present / mixture.sizes**2
    shrunk = []
    for r, (means, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        spread = mixture.proportions @ np.vecdot(means, np.linalg.solve(covariance, means.T).T)
        variance_of_overall_mean = 1 / max(len(points.rows[r]), 1)
        by_chance = means.shape[1] * max(mixture.proportions @ variances_of_means[:, r] - variance_of_overall_mean, 0)
        shrunk.append(means * max(1 - by_chance / max(spread, 1e-12), 0.05))
    return replace(mixture, means=shrunk)


def _rising_curve(margins: Array, chances: Array, k: int) -> tuple[Array, Array]:
    """The mean margin and the mean chance in bins of the margin, smoothed so that the chance never falls."""
    bins = np.array_split(np.argsort(margins), int(np.clip(len(margins) // 10, 1, 25)))
    knots = np.array([0, *(margins[members].mean() for members in bins)])
    means = np.array([chances[members].mean() for members in bins], np.float64)
    least_rising_above = np.maximum.accumulate(means)
    greatest_rising_below = np.minimum.accumulate(means[::-1])[::-1]
    curve = np.clip((least_rising_above + greatest_rising_below) / 2, 1 / k, 1)
    return knots, np.append(min(curve[0], 0.5), curve)
