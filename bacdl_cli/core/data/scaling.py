"""Scale a view by its kind, so that distances between its samples mean something.

arcsinh(x / c) is linear below the cofactor c and logarithmic above it, on both sides of 0. The cofactor is chosen by
maximum likelihood, as in Box and Cox (1964) and Burbidge, Magee and Robb (1988). The residuals are the differences
between each sample and its nearest neighbour in other features. So a feature that is skewed only because a small class
lies far out keeps its scale: within the classes, its noise is already even.

A dense view goes through three steps: missing values below a detection limit are filled, the values are transformed
so that their noise is even, and each feature is standardised. docs/method.md gives the formulas.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.kind_names import Kind
from bacdl_cli.core.data.kinds import WIDE, measurement_columns, size_factors
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.numeric.neighbours import nearest_neighbours
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

ROWS = 400
FOLDS = 3
TRIMMED = 0.01
CANDIDATES = (np.inf, 2.0, 0.7, 0.25, 0.08, 0.025)
"""Cofactors in units of the feature's typical size. Infinity leaves the feature as it is."""
FEWEST_VALUES = 12
"""A feature with fewer distinct values is a rating or a code. It can be skewed, but has no long tail."""
LEAST_GAIN = 0.03
"""The gain in log-likelihood per sample that is worth a transformation."""

DESCRIPTIONS: dict[Kind, str] = {
    "sparse": "logarithm, inverse document frequency, unit rows",
    "counts": "divided by library size, logarithm, standardised",
    "amounts": "arcsinh for long tails and else square root, standardised",
    "log": "standardised",
    "signed": "arcsinh for long tails, standardised",
    "scaled": "left as it is",
}
TAIL, REACH = 0.025, 2
"""A value is an outlier if it lies beyond the central 95% of its feature by more than twice their range."""
PILE = 0.03
"""The share of the samples that must have one value for a feature to count as discrete."""
LARGEST_EMPHASIS = 4.0
"""The limit keeps a stray column in other units, such as an age among genes, from taking over."""


def choose_cofactors(x: Array) -> Array:
    """For each column of ``x`` (samples by features, NaN where missing), its cofactor, or infinity for none."""
    x = x.astype(np.float64)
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
    trimmed = np.ceil(TRIMMED * counts).astype(int)
    features = np.arange(x.shape[1])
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


class Scaling(TypedDict):
    """All that scaling a view needs. Stored models hold this, so the keys and their meaning are part of the format."""

    kind: Kind
    detection_limit: float | None
    """The value that a missing cell gets, where cells are missing because they are low."""
    typical: float
    """For counts and sparse views, the value from which the logarithm takes hold."""
    profile: Array
    """For counts, each feature's mean. A sample with this profile has the size factor 1."""
    size_weights: Array | None
    """For counts, each feature's weight in the size factor. None weighs all alike."""
    long_tailed: Array
    cofactors: Array
    """The features that get arcsinh(x / cofactor), and their cofactors."""
    clipped: Array
    low: Array
    high: Array
    """The features that have outliers, and the bounds to which their transformed values are clipped."""
    centre: Array
    scale: Array
    """The factor of each centred feature. It is 0 for a feature that does not vary."""


@dataclass(frozen=True, eq=False)
class FittedScaling:
    """A scaling, and the rows from which it was learned."""

    scaling: Scaling
    values: Matrix
    """The scaled rows, in float32. Dense rows are centred, and keep NaN where a value is missing."""
    steps: Array
    """For each scaled feature, the distance between its neighbouring values if it is discrete, and else 0."""


def fit_scaling(x: Matrix, kind: Kind, feature_weights: Array | None = None) -> FittedScaling:
    """Learn the scaling of ``x``: samples by features, with NaN where missing. A sparse ``x`` is overwritten.

    ``feature_weights`` has a further factor for each standardised feature.
    """
    no_features = np.zeros(0, np.int64)
    zeros = np.zeros(x.shape[1], np.float32)
    scaling = Scaling(
        kind=kind,
        detection_limit=None,
        typical=1.0,
        profile=zeros,
        size_weights=None,
        long_tailed=no_features,
        cofactors=np.zeros(0),
        clipped=no_features,
        low=np.zeros(0),
        high=np.zeros(0),
        centre=zeros,
        scale=zeros,
    )
    if kind == "sparse":
        return _fit_tf_idf(sparse.csr_array(x), scaling)
    x = dense(x)
    if len(x) == 0:
        return FittedScaling(scaling, x.astype(np.float32), zeros)
    if kind == "scaled":
        scaling["centre"] = column_means(x)
        scaling["scale"] = (np.fmax.reduce(x) > np.fmin.reduce(x)).astype(np.float64)
        return FittedScaling(scaling, scaled(x.copy(), scaling), zeros)

    scaling["detection_limit"] = detection_limit(x, kind)
    measurements = measurement_columns(x)
    # A wide signed view is a signal, a spectrum or an embedding, in which large values are information.
    may_have_tails = kind == "amounts" or (kind == "signed" and len(measurements) <= WIDE)
    if may_have_tails or kind == "counts" or scaling["detection_limit"] is not None:
        x = _filled(x.copy(), scaling)
        if may_have_tails:
            cofactors = choose_cofactors(x[:: 1 + len(x) // ROWS, measurements])
            scaling["long_tailed"] = measurements[np.isfinite(cofactors)]
            scaling["cofactors"] = cofactors[np.isfinite(cofactors)]
        elif kind == "counts":
            scaling["typical"] = _typical_value(x[:: max(x.size // 100_000, 1)])
            scaling["profile"] = np.maximum(column_means(x), 0)
            scaling["size_weights"] = _size_weights(scaling["profile"])
        x = _transformed(x, scaling)
    return _fit_standardisation(x, scaling, feature_weights)


def scaled(x: Matrix, scaling: Scaling) -> Matrix:
    """The scaled rows, as in ``FittedScaling.values``. ``x`` is overwritten."""
    if scaling["kind"] == "sparse":
        return _tf_idf(sparse.csr_array(x), scaling)
    x = _filled(dense(x), scaling)
    x = _transformed(x, scaling)
    return _standardised(x, scaling)


def column_means(x: Array) -> Array:
    """The mean of each column's values that are not NaN, in float64; 0 where there is none."""
    means: Array = x.sum(axis=0, dtype=np.float64) / max(len(x), 1)
    incomplete = np.flatnonzero(np.isnan(means))
    known = ~np.isnan(x[:, incomplete])
    means[incomplete] = x[:, incomplete].sum(axis=0, dtype=np.float64, where=known) / np.maximum(known.sum(axis=0), 1)
    return means


def detection_limit(x: Array, kind: Kind) -> float | None:
    """A low value of a wide view whose cells are missing mainly in its low features; None for any other view."""
    if kind == "scaled" or len(measurement_columns(x)) <= WIDE:
        return None
    x = x[:: 1 + len(x) // 300]
    missing_shares = np.isnan(x).mean(axis=0)
    seen = np.flatnonzero(missing_shares < 1)
    if not missing_shares.any() or len(seen) < 2:
        return None
    by_level = seen[np.argsort(column_means(x)[seen])]
    low_features, high_features = np.array_split(by_level, 2)
    if missing_shares[low_features].mean() < 3 * missing_shares[high_features].mean() + 0.005:
        return None
    return float(np.nanquantile(x, 0.01))


# Sparse views


def _fit_tf_idf(x: sparse.csr_array, scaling: Scaling) -> FittedScaling:
    samples, features = x.shape
    scaling["typical"] = _typical_value(x.data)
    samples_with_feature = np.bincount(x.indices, np.abs(x.data) > 0, features)
    scaling["scale"] = (1 + np.log((1 + samples) / (1 + samples_with_feature))).astype(np.float32)
    return FittedScaling(scaling, _tf_idf(x, scaling), np.zeros(features, np.float32))


def _tf_idf(x: sparse.csr_array, scaling: Scaling) -> sparse.csr_array:
    # Nearly all sparse views hold counts, which need no care for signs and gaps. With a NaN, the comparison is false.
    are_plain = x.data.min(initial=0) >= 0
    values = x.data if are_plain else np.nan_to_num(np.abs(x.data), copy=False)
    values /= scaling["typical"]
    np.log1p(values, out=values)
    if not are_plain:
        np.copysign(values, x.data, out=values)
    x.data = values.astype(np.float32, copy=False)
    x.data *= scaling["scale"].take(x.indices, mode="clip")
    if x.nnz:
        cells_per_row = np.diff(x.indptr)
        has_cells = cells_per_row > 0
        squared_lengths = np.add.reduceat(np.square(x.data), x.indptr[:-1][has_cells])
        lengths = np.sqrt(np.where(squared_lengths > 0, squared_lengths, 1))
        x.data /= np.repeat(lengths, cells_per_row[has_cells])
    return x


def _typical_value(cells: Array) -> float:
    sizes = np.abs(cells)
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if len(sizes) else 1.0


# Dense views


def _size_weights(means: Array) -> Array:
    """Weights that cap each feature's part in a library's size, so that a few huge features cannot set it."""
    positive = means[means > 0]
    cap = np.quantile(positive, 0.9) if len(positive) else 1.0
    return np.asarray(cap / np.maximum(means, cap), np.float32)


def _filled(x: Array, scaling: Scaling) -> Array:
    if scaling["detection_limit"] is not None:
        x[np.isnan(x)] = scaling["detection_limit"]
    return x


def _transformed(x: Array, scaling: Scaling) -> Array:
    if scaling["kind"] == "counts":
        np.maximum(x, 0, out=x)
        factors = size_factors(x, scaling["profile"], scaling["size_weights"])
        divisors = scaling["typical"] * np.where(factors > 0, factors, np.inf)
        x /= divisors[:, None].astype(x.dtype)
        return np.log1p(x, out=x)
    long_tailed = scaling["long_tailed"]
    evened = np.arcsinh(x[:, long_tailed] / scaling["cofactors"].astype(x.dtype))
    if scaling["kind"] == "amounts":
        np.copysign(np.sqrt(np.abs(x)), x, out=x)
    x[:, long_tailed] = evened
    return x


def _standardised(x: Array, scaling: Scaling) -> Array:
    clipped = scaling["clipped"]
    x[:, clipped] = np.clip(x[:, clipped], scaling["low"], scaling["high"])
    x -= scaling["centre"].astype(x.dtype)
    x *= scaling["scale"].astype(x.dtype)
    return x.astype(np.float32, copy=False)


def _fit_standardisation(x: Array, scaling: Scaling, feature_weights: Array | None) -> FittedScaling:
    """Clip the outliers, centre each feature, and divide it by the root of its standard deviation times its range.

    The standard deviation alone would blow up a rare event. The range alone would let a yes/no column drown the
    measurements.
    """
    # A few columns at a time stay in the processor's cache.
    blocks = parallel_map(lambda columns: _describe(x[:, columns]), row_blocks(x.shape[1], 4 * len(x)))
    low, high, has_outliers, centre, deviations, steps = np.hstack(blocks)
    varies = deviations > 0
    spreads = np.where(varies, np.sqrt(deviations) * np.sqrt(high - low), np.inf)

    clipped = np.flatnonzero(has_outliers)
    scaling["clipped"] = clipped
    scaling["low"] = low[clipped]
    scaling["high"] = high[clipped]
    scaling["centre"] = centre
    scaling["scale"] = _emphasis(deviations, scaling["kind"]) / spreads
    if feature_weights is not None:
        scaling["scale"] *= feature_weights
    # ``x`` may be the view's own values, and a whole copy of them in float64 may be large.
    standardised = np.empty(x.shape, np.float32)
    for rows in row_blocks(len(x), 4 * x.shape[1]):
        standardised[rows] = _standardised(x[rows].copy(), scaling)
    return FittedScaling(scaling, standardised, steps * scaling["scale"])


def _describe(x: Array) -> Array:
    """Six rows by features: the bounds, whether values lie beyond them, the mean, standard deviation and step."""
    ordered = np.sort(np.ascontiguousarray(x[:: max(len(x) // 500, 1)].T))
    features = np.arange(len(ordered))
    counts = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1), 1)
    tail = np.where(counts >= 20, np.ceil(TAIL * counts), 0).astype(int)
    low = ordered[features, tail].astype(np.float64)
    high = ordered[features, counts - 1 - tail].astype(np.float64)
    reach = np.where(high > low, REACH * (high - low), np.inf)
    least = np.fmin.reduce(x).astype(np.float64)
    most = np.fmax.reduce(x).astype(np.float64)
    low = np.fmax(low - reach, least)
    high = np.fmin(high + reach, most)
    has_outliers = (low > least) | (high < most)

    x = np.clip(x, low.astype(x.dtype), high.astype(x.dtype))
    means = column_means(x)
    # In units of the range, no square overflows or vanishes.
    ranges = np.where(high > low, high - low, np.inf)
    x -= means.astype(x.dtype)
    x /= ranges.astype(x.dtype)
    deviations = np.sqrt(column_means(np.square(x, out=x))) * np.where(high > low, ranges, 0)
    return np.array([low, high, has_outliers, means, deviations, _steps(ordered)])


def _steps(ordered: Array) -> Array:
    """For each sorted row, the largest step between two piles of equal values, or failing that beside one pile."""
    pile = max(int(PILE * ordered.shape[1]), 2)
    is_pile = ordered[:, pile:] == ordered[:, :-pile]
    differences = np.diff(ordered, axis=1)
    follows_pile, precedes_pile = np.zeros((2, *differences.shape), bool)
    follows_pile[:, pile:] = is_pile[:, :-1]
    precedes_pile[:, :-pile] = is_pile[:, 1:]
    between = np.fmax.reduce(differences, axis=1, where=follows_pile & precedes_pile, initial=0)
    beside = np.fmax.reduce(differences, axis=1, where=follows_pile | precedes_pile, initial=0)
    return np.asarray(np.where(between > 0, between, beside))


def _emphasis(deviations: Array, kind: Kind) -> Array:
    """A factor for each standardised feature: among many in one unit, the root of its relative standard deviation.

    Without it, a few genes that change 16-fold would count no more than as many that hardly change. Amounts get none,
    since their spread follows their level.
    """
    varying = deviations[deviations > 0]
    if len(varying) <= WIDE or kind == "amounts":
        return np.ones(len(deviations))
    lowest, median, highest = np.quantile(varying, [0.05, 0.5, 0.95])
    have_one_unit = highest <= 30 * lowest
    return np.minimum(np.sqrt(deviations / median), LARGEST_EMPHASIS) if have_one_unit else np.ones(len(deviations))
