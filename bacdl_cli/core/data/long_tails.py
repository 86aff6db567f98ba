"""Find the features with long tails, and the inverse hyperbolic sine that evens out their noise.

arcsinh(x / c) is linear below the cofactor c and logarithmic above it, on both sides of 0. The cofactor is chosen by
maximum likelihood, as in Box and Cox (1964) and Burbidge, Magee and Robb (1988). The residuals are the differences
between each sample and its nearest neighbour in other features. So a feature that is skewed only because a small class
lies far out keeps its scale: within the classes, its noise is already even.
"""

import numpy as np

from bacdl_cli.core.data.kinds import WIDE
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.neighbours import nearest_neighbours

ROWS = 400
FOLDS = 3
TRIMMED = 0.01
CANDIDATES = (np.inf, 2.0, 0.7, 0.25, 0.08, 0.025)
"""Cofactors in units of the feature's typical size. Infinity leaves the feature as it is."""
FEWEST_VALUES = 12
"""A feature with fewer distinct values is a rating or a code. It can be skewed, but has no long tail."""
LEAST_GAIN = 0.03
"""The gain in log-likelihood per sample that is worth a transformation."""


def choose_cofactors(x: Array) -> Array:
    """For each column of ``x`` (samples by features, NaN where missing), its cofactor, or infinity for none."""
    x = x[:: 1 + len(x) // ROWS].astype(np.float64)
    samples, features = x.shape
    if samples < FEWEST_VALUES:
        return np.full(features, np.inf)
    smallest, typical = _smallest_and_typical_sizes(x)
    judged = np.arange(0, features, 1 + (features - 1) // WIDE)
    gains = _gains_in_likelihood(x[:, judged] / typical[judged])
    of_view = np.median(gains, axis=1, keepdims=True)
    # The features of a wide view are of one sort. Those of a table differ, but still say something about one another.
    gains = of_view if features > WIDE else 0.7 * gains + 0.3 * of_view * gains.any(axis=0)
    is_worthwhile = gains.max(axis=0) > LEAST_GAIN + 3 / samples
    cofactors = np.array(CANDIDATES)[gains.argmax(axis=0)] * typical
    # A cofactor below the smallest value would only tear the zeros away from the rest.
    return np.asarray(np.where(is_worthwhile, np.maximum(cofactors, smallest), np.inf))


def _smallest_and_typical_sizes(x: Array) -> tuple[Array, Array]:
    """Each column's least and median absolute value that is neither 0 nor missing; 1 where there is none."""
    ordered = np.sort(np.where(x != 0, np.abs(x), np.nan), axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    medians = ordered[counts // 2, np.arange(x.shape[1])]
    return np.nan_to_num(ordered[0], nan=1.0), np.nan_to_num(medians, nan=1.0)


def _gains_in_likelihood(x: Array) -> Array:
    """Candidates by features: the log-likelihood per sample of normal residuals, less that without a transformation."""
    ordered = np.sort(x, axis=0)
    counts = np.count_nonzero(~np.isnan(x), axis=0)
    # A few outliers must not decide.
    trimmed, features = np.ceil(TRIMMED * counts).astype(int), np.arange(x.shape[1])
    ranks = _ranks(x, ordered)
    x = np.clip(x, ordered[trimmed, features], ordered[counts - 1 - trimmed, features])
    of_neighbours = np.take_along_axis(x, _neighbours_by_other_features(ranks), axis=0)
    # A pile of zeros would reward any stretching around 0.
    is_used = (np.abs(x) > 0) & (np.abs(of_neighbours) > 0)
    used_counts = np.maximum(is_used.sum(axis=0), 1)

    pairs = np.array([x, of_neighbours])
    likelihoods = []
    for cofactor in CANDIDATES:
        transformed = pairs if np.isinf(cofactor) else cofactor * np.arcsinh(pairs / cofactor)
        variances = np.square(transformed[0] - transformed[1]).sum(axis=0, where=is_used) / used_counts
        log_slopes = -np.log1p((pairs / cofactor) ** 2).mean(axis=0) / 2
        log_jacobians = log_slopes.sum(axis=0, where=is_used) / used_counts
        likelihoods.append(log_jacobians - np.log(variances + 1e-24) / 2)
    gains = np.array(likelihoods) - likelihoods[0]
    distinct_values = 1 + np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0)
    return np.asarray(gains * (distinct_values >= FEWEST_VALUES))


def _neighbours_by_other_features(ranks: Array) -> Array:
    """Samples by features: the nearest other sample, judged without that feature, which would else explain itself."""
    fold_of_feature = np.arange(ranks.shape[1]) % FOLDS
    neighbours = np.empty(ranks.shape, int)
    for fold in np.unique(fold_of_feature):
        neighbours[:, fold_of_feature == fold] = nearest_neighbours(ranks[:, fold_of_feature != fold], 1)
    return neighbours


def _ranks(x: Array, ordered: Array) -> Array:
    """Each value's rank in its column, from 0 to 1, which no transformation changes. A missing value gets 1/2."""
    ranks = np.empty(x.shape, np.float32)
    for j, (column, in_order) in enumerate(zip(x.T, ordered.T, strict=True)):
        ranks[:, j] = np.searchsorted(in_order, column, "left") + np.searchsorted(in_order, column, "right")
    is_known = ~np.isnan(x)
    return np.where(is_known, ranks / np.maximum(2 * is_known.sum(axis=0), 1), 0.5).astype(np.float32)
