"""Decide what kind of values a view holds. That is the last step of reading, and all later stages take it as given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.checks import Coverage
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kind_names import Kind
from bacdl_cli.core.data.sampling import LARGE, learning_rows, subset
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of, draw, is_sparse, row_sums, stream
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed
from bacdl_cli.core.utils.parallel import parallel_map

NARROW = 8
"""A view with at most this many features is a small table, in which a sample's total is no library size."""
WIDE = 100
"""A view with more features than this is taken to hold measurements of one sort, such as genes."""
WIDEST_TABLE = 500
"""Among more features than this, no categories are looked for."""
MOSTLY_ZERO = 0.9
SKEWED = 1.0
"""The skewness from which a feature counts as skewed. A feature's unit does not change it."""
LARGEST_LOGARITHM = 40
"""No assay reports an intensity above 2 to this power."""
HIGHEST_CODE = 1000
HIGHEST_LEVEL = 2
"""Indicators and genotypes have no higher value. Rare ones are skewed, but they are not counts."""
PROBED_FEATURES = 2500

SETTLING_SEED = 0
JUDGED_CELLS = 200_000
JUDGED_ROWS = 200
"""A view is judged by this many rows, or by up to five times as many where ``JUDGED_CELLS`` allow."""


def guess_kind(x: Matrix) -> Kind:
    """The kind of a view, from some of its observed rows. Missing values are NaN."""
    if len(measurements := measurement_columns(x)) < x.shape[1]:
        x = x[:, measurements]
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


def measurement_columns(x: Matrix) -> Array:
    """The columns of a table that vary, and not just between 0 and 1. Of any other view, all columns.

    A rare word or gene is only ever 0 or 1 too. But the features beside it are mostly 0, and measurements are not.
    """
    every = np.arange(x.shape[1])
    if len(every) > WIDEST_TABLE:
        return every
    x = dense(x)
    is_indicator = ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)
    is_measurement = ~is_indicator & (x != x[:1]).any(axis=0)
    return every[is_measurement] if zero_share(x[:, is_measurement]) < 0.5 else every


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
    if x.shape[1] <= NARROW or not are_whole_numbers(cells.flat[:PROBED_FEATURES]):
        return False
    cells = cells[np.abs(cells) > 0]
    if len(cells) == 0 or (cells < 0).any() or not are_whole_numbers(cells):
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
    whole_rows = x
    x = _varying_features(x[:, :: x.shape[1] // PROBED_FEATURES + 1])
    if x.shape[1] < 2 or are_whole_numbers(x):
        return False
    cells = x[~np.isnan(x)]
    is_in_range = np.abs(cells).max() <= LARGEST_LOGARITHM and np.quantile(cells, 0.99) > 2
    if not is_in_range or np.mean(cells < 0) > 0.25:
        return False
    totals = library_sizes(whole_rows)
    if totals.max() < 101 and np.ptp(totals) < 1:
        # These are percentages.
        return False
    lowest, highest = np.quantile(cells, [0.01, 0.99])
    if lowest > max(highest / 4, 2):
        # Intensities above a background. Unlogged, so many features would differ far more than fourfold.
        return True
    means = np.nanmean(x, axis=0)
    spreads = np.nanstd(x, axis=0)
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
    cells = x[~np.isnan(x)]
    if skewness(cells) < 2 * SKEWED or cells.max() <= HIGHEST_LEVEL:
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


def library_sizes(x: Matrix) -> Array:
    """The total of each row. Missing cells add nothing."""
    if is_sparse(x):
        row_of_cell = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
        return np.bincount(row_of_cell, np.nan_to_num(x.data), x.shape[0])
    return np.asarray(x.sum(axis=1, dtype=np.float64, where=~np.isnan(x)))


def size_factors(x: Array, profile: Array, weights: Array | None = None) -> Array:
    """Each row's total over that of a usual row, ``profile``, in the features that the row has.

    ``weights`` has a factor for each feature's part in both totals. The result is 0 where the usual total is 0.
    """
    if weights is not None:
        x = x * weights
        profile = profile * weights
    totals = row_sums(x)
    usual_totals = profile.sum()
    if np.isnan(totals).any():
        totals = library_sizes(x)
        usual_totals = ~np.isnan(x) @ profile
    return np.asarray(totals / np.where(usual_totals > 0, usual_totals, np.inf))


def at_library_size(x: Matrix, sizes: Array, wanted: Array | float) -> Matrix:
    """Rows of these library sizes, scaled to the wanted ones. A row stays as it is where either is 0."""
    is_scaled = (sizes > 0) & (wanted > 0)
    sizes = np.where(is_scaled, sizes, 1)
    wanted = np.where(is_scaled, wanted, 1)
    # Dividing first keeps equal shares exactly equal, which matters to their ranks.
    if not is_sparse(x):
        return np.asarray(x / sizes[:, None] * wanted[:, None])
    rows = x.indices if isinstance(x, sparse.csc_array) else np.repeat(np.arange(len(sizes)), np.diff(x.indptr))
    return type(x)((x.data / sizes[rows] * wanted[rows], x.indices, x.indptr), x.shape)


def settle(dataset: Dataset) -> Dataset:
    """Decide every view's ``kind`` and ``zero_rows``, where the user or the file has not."""
    given = dataset.given_kinds
    names = [view.name for view in dataset.views]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"--kind names {listed(unknown)}, but the views are {listed(names, 12)}")

    # An input that is read in chunks is judged by this very sample, so both ways of reading agree.
    judged = dataset
    if dataset.samples > LARGE:
        judged = subset(dataset, learning_rows(dataset, Coverage.of(dataset), SETTLING_SEED))

    def settled(r: int) -> View:
        view = judged.views[r]
        size = max(JUDGED_ROWS, min(JUDGED_CELLS // view.row_cost, 5 * JUDGED_ROWS))
        has_values = view.observed & ~view.all_zero
        x = view.raw(draw(has_values[:, None], size, stream(0)))
        kind = given.get(view.name) or guess_kind(x)
        if kind == "counts" and view.name in given and np.mean(cells_of(x) < 0) > 0.01:
            raise InputError(f"--kind says that {view.name} holds counts, but it has negative values")
        # A library of mostly zeros can be empty. It has no size to be scaled by, so its components leave it out.
        can_be_empty = kind == "counts" and zero_share(x) > 0.5
        are_missing = not can_be_empty and _zero_rows_are_missing(x, view, judged.views)
        return replace(dataset.views[r].with_zero_rows("missing" if are_missing else "observed"), kind=kind)

    return replace(dataset, views=tuple(parallel_map(settled, range(len(names)))))


def _zero_rows_are_missing(x: Matrix, view: View, views: Sequence[View]) -> bool:
    """Judge by ``x``, some rows of the view that are not all zero. Where zeros are common, a row of them is a value."""
    if x.shape[0] == 0:
        return False
    non_zeros = np.ravel((x > 0).sum(axis=1) + (x < 0).sum(axis=1))
    others_with_zero_rows = [other for other in views if other is not view and other.all_zero.any()]
    if _lie_like_missing_views(view, others_with_zero_rows, views) and np.quantile(non_zeros, 0.05) >= 3:
        return True
    if view.width == 1 or (_are_indicators(x[:2]) and _are_indicators(x)):
        return False
    # Among documents or libraries that are all far from empty, an empty one was not measured.
    is_plausible = bool(others_with_zero_rows) or view.all_zero.mean() < 0.05
    far_from_empty = np.median(non_zeros) >= (30 if is_plausible else 100)
    return bool(zero_share(x) < 0.05 or far_from_empty)


def _lie_like_missing_views(view: View, others: Sequence[View], views: Sequence[View]) -> bool:
    """Whether other views have their rows of zeros in other samples, and nearly every sample keeps a view."""
    zero_rows = view.all_zero.sum()
    if not any(other.all_zero[view.all_zero].sum() < 0.9 * zero_rows for other in others):
        return False
    keeps_a_view = np.any([other.observed & ~other.all_zero for other in views], axis=0)
    return bool(keeps_a_view.mean() >= 0.99)


def _are_indicators(x: Matrix) -> bool:
    """Whether all values that are not 0 have one size."""
    sizes = np.abs(cells_of(x))
    sizes = sizes[sizes > 0]
    return len(sizes) == 0 or bool(sizes.min() == sizes.max())
