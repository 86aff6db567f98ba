"""Guess what kind of values a view holds. Reading guesses once, and all later steps take ``View.kind`` as given."""

import numpy as np

from bacdl_cli.core.data.kind_names import Kind
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of
from bacdl_cli.core.numeric.linalg import dense

NARROW = 8
"""A view with at most this many features is a small table, in which a sample's total is no library size."""
WIDE = 100
"""A view with more features than this is taken to hold measurements of one sort, such as genes."""
MOSTLY_ZERO = 0.9
SKEWED = 1.0
"""The skewness from which a feature counts as skewed. A feature's unit does not change it."""
LARGEST_LOGARITHM = 40
"""No assay reports an intensity above 2 to this power."""
HIGHEST_CODE = 1000
PROBED_FEATURES = 2500


def guess_kind(x: Matrix) -> Kind:
    """The kind of a view, from some of its observed rows. Missing values are NaN."""
    is_wide = x.shape[1] > WIDE
    if is_wide and zero_share(x) > MOSTLY_ZERO:
        return "sparse"
    x = dense(x)
    if len(x) == 0:
        return "signed"
    if is_wide and are_logarithms(x):
        return "log"
    # A few samples with a -999 or a slip of the sign do not make a view signed.
    tolerated = 0.01 * len(x) + (1 if len(x) >= 20 else 0)
    if np.count_nonzero((x < 0).any(axis=1)) > tolerated:
        return "signed"
    x = _varying_features(np.maximum(x, 0))
    return "counts" if x.shape[1] > NARROW and _varies_in_library_size(x) else "amounts"


def zero_share(x: Matrix) -> float:
    """The share of zeros among the cells that are not NaN."""
    cells = cells_of(x)
    missing = np.count_nonzero(np.isnan(cells))
    non_zero = np.count_nonzero(cells) - missing
    known = x.shape[0] * x.shape[1] - missing
    return float(1 - non_zero / max(known, 1))


def are_whole_numbers(x: Matrix) -> bool:
    """Whether all values that are not NaN are whole numbers."""
    cells = cells_of(x)
    return not bool((np.abs(cells - np.rint(cells)) > 0).any())


def are_counts(x: Matrix) -> bool:
    """Whether the features of a view that is not narrow are whole numbers that get rarer gradually.

    Indicators, genotypes and ratings end abruptly instead, and copy numbers mostly have one value.
    """
    cells = cells_of(x)
    cells = cells[np.abs(cells) > 0]
    if x.shape[1] <= NARROW or len(cells) == 0 or (cells < 0).any() or not are_whole_numbers(cells):
        return False
    frequencies = np.bincount(cells[cells <= HIGHEST_CODE + 1].astype(int), minlength=HIGHEST_CODE + 2)
    is_common = frequencies[:-1] > 0.03 * len(cells)
    next_is_far_rarer = frequencies[:-1] > 10 * frequencies[1:]
    return not (is_common & next_is_far_rarer).any() and bool(frequencies.max() < x.shape[0] * x.shape[1] / 2)


def has_library_size(x: Matrix, kind: Kind) -> bool:
    """Whether the values mean something only as shares of their sample's total. Sparse indicators do not."""
    return are_counts(x) if kind == "sparse" else kind == "counts"


def is_skewed(x: Matrix, kind: Kind) -> bool:
    """Whether the typical feature is better compared by ratios than by differences."""
    if kind not in ("counts", "sparse", "amounts") or (cells_of(x) < 0).any():
        return False
    if kind != "amounts":
        return True
    x = _varying_features(dense(x))
    return x.size > 0 and bool(np.median(skewness(x)) > SKEWED)


def skewness(x: Array) -> Array:
    """The skewness of each column. NaN cells count as the column's mean."""
    z = _z_scores(x)
    return np.asarray((z * z * z).mean(axis=0))


def are_logarithms(x: Array) -> bool:
    """Logarithms are small, mostly positive fractions whose spread does not grow in proportion to their level."""
    totals = np.nansum(x, axis=1)
    x = _varying_features(x[:, :: x.shape[1] // PROBED_FEATURES + 1])
    if x.shape[1] < 2 or are_whole_numbers(x):
        return False
    cells = x[~np.isnan(x)]
    is_in_range = np.abs(cells).max() <= LARGEST_LOGARITHM and np.quantile(cells, 0.99) > 2
    if not is_in_range or np.mean(cells < 0) > 0.25:
        return False
    if totals.max() < 101 and np.ptp(totals) < 1:
        # These are percentages.
        return False
    lowest, highest = np.quantile(cells, [0.01, 0.99])
    if lowest > max(highest / 4, 2):
        # Intensities above a background. Unlogged, so many features would differ far more than fourfold.
        return True
    means, spreads = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
    order = np.argsort(means)
    lower, upper = np.array_split(order[means[order] > 0], 2)
    if len(upper) == 0:
        return False
    growth_of_level = np.median(means[upper]) / np.median(means[lower])
    growth_of_spread = np.median(spreads[upper]) / np.median(spreads[lower])
    return bool(growth_of_level > 1.05 and growth_of_spread < growth_of_level**0.7)


def _varies_in_library_size(x: Array) -> bool:
    """Whether the features are many and skewed, or are counts that rise and fall together."""
    many_and_skewed = x.shape[1] > WIDE and bool(np.median(skewness(x)) > SKEWED)
    if not are_whole_numbers(x):
        return many_and_skewed
    # Counts share a unit, and some features have far more of them than others. Scores and symptoms do not.
    if skewness(x[~np.isnan(x)]) < 2 * SKEWED:
        return False
    z = _z_scores(x)
    correlations_with_total = _z_scores(z.sum(axis=1)) @ z / len(z)
    return many_and_skewed or bool(np.median(correlations_with_total) > 0.5)


def _varying_features(x: Array) -> Array:
    if len(x) == 0:
        return x[:, :0]
    return x[:, np.fmax.reduce(x) > np.fmin.reduce(x)].astype(np.float64)


def _z_scores(x: Array) -> Array:
    # Dividing by the largest value first keeps the squares of huge or tiny numbers finite.
    x = np.where(np.isnan(x).all(axis=0), 0, x.astype(np.float64, copy=False))
    x = x / (np.nanmax(np.abs(x), axis=0) + 1e-300)
    z = (x - np.nanmean(x, axis=0)) / (np.nanstd(x, axis=0) + 1e-300)
    return np.asarray(np.nan_to_num(z))
