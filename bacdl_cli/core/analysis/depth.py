"""Tell counts from other whole numbers, and take a sample's depth, its total count, out of them."""

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix

LEAST_FEATURES = 9
"""With fewer, a total is mostly its largest feature, and dividing by it would make markers of all the others."""
COMMON = 0.03
CLIFF = 10
"""Codes end at a cliff: a ``COMMON`` value that is this many times as frequent as the next."""
HIGHEST_CODE = 1000


def are_counts(x: Matrix) -> bool:
    """Whether these rows of a view, with NaN in their gaps, are counts whose total varies with the sample's depth.

    Counts thin out gradually towards high values. Indicators, genotypes, ratings and pixels end at a cliff, and
    copy numbers mostly have one value.
    """
    cells = x.data if sparse.issparse(x) else x.ravel()
    cells = cells[~np.isnan(cells) & (cells != 0)]
    if x.shape[1] < LEAST_FEATURES or not len(cells) or cells.min() < 0 or (cells != np.rint(cells)).any():
        return False
    frequency = np.bincount(cells[cells <= HIGHEST_CODE + 1].astype(int), minlength=HIGHEST_CODE + 2)
    cliffs = frequency[:-1] > np.maximum(COMMON * len(cells), CLIFF * frequency[1:])
    return not cliffs.any() and frequency.max() < x.shape[0] * x.shape[1] / 2


def totals(x: Matrix) -> Array:
    """Each row's depth. Gaps add nothing."""
    if sparse.issparse(x):
        return np.bincount(np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), np.nan_to_num(x.data), x.shape[0])
    return np.asarray(x.sum(1, np.float64, where=~np.isnan(x)))


def at_median_depth(x: Matrix, depth: Array | None) -> Matrix:
    """The counts as if every sample had the median depth. Dividing first keeps equal shares exactly equal."""
    if depth is None:
        return x
    depth, median = np.maximum(depth, 1), np.median(depth[depth > 0])
    if sparse.issparse(x):
        x = sparse.csc_array(x)
        return sparse.csc_array((x.data / depth[x.indices] * median, x.indices, x.indptr), x.shape)
    return x / depth[:, None] * median
