"""Library sizes, which are the samples' total counts, and counts brought to another library size."""

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse, row_sums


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
        x, profile = x * weights, profile * weights
    totals, usual_totals = row_sums(x), profile.sum()
    if np.isnan(totals).any():
        totals, usual_totals = library_sizes(x), ~np.isnan(x) @ profile
    return np.asarray(totals / np.where(usual_totals > 0, usual_totals, np.inf))


def at_library_size(x: Matrix, sizes: Array, wanted: Array | float) -> Matrix:
    """Rows of these library sizes, scaled to the wanted ones. A row stays as it is where either is 0."""
    is_scaled = (sizes > 0) & (wanted > 0)
    sizes, wanted = np.where(is_scaled, sizes, 1), np.where(is_scaled, wanted, 1)
    # Dividing first keeps equal shares exactly equal, which matters to their ranks.
    if not is_sparse(x):
        return np.asarray(x / sizes[:, None] * wanted[:, None])
    rows = x.indices if isinstance(x, sparse.csc_array) else np.repeat(np.arange(len(sizes)), np.diff(x.indptr))
    return type(x)((x.data / sizes[rows] * wanted[rows], x.indices, x.indptr), x.shape)
