"""The depth of counts, which is a sample's total, and counts brought to another depth."""

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse, row_sums


def totals(x: Matrix) -> Array:
    """Each row's depth. Gaps add nothing."""
    if is_sparse(x):
        return np.bincount(np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), np.nan_to_num(x.data), x.shape[0])
    return np.asarray(x.sum(1, np.float64, where=~np.isnan(x)))


def relative_depths(x: Array, profile: Array) -> Array:
    """Each row's total over that of a usual row, ``profile``, in the features that it has; 0 where that has none."""
    found, expected = row_sums(x), profile.sum()
    if np.isnan(found).any():
        found, expected = totals(x), ~np.isnan(x) @ profile
    return np.asarray(found / np.where(expected > 0, expected, np.inf))


def at_depth(x: Matrix, depths: Array, wanted: Array | float) -> Matrix:
    """Rows of these depths at the wanted ones, unless either is 0. Dividing first keeps equal shares equal."""
    moves = (depths > 0) & (wanted > 0)
    depths, wanted = np.where(moves, depths, 1), np.where(moves, wanted, 1)
    if not is_sparse(x):
        return np.asarray(x / depths[:, None] * wanted[:, None])
    rows = x.indices if isinstance(x, sparse.csc_array) else np.repeat(np.arange(len(depths)), np.diff(x.indptr))
    return type(x)((x.data / depths[rows] * wanted[rows], x.indices, x.indptr), x.shape)
