"""A bounded look at a view's values, and their moments."""

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse


def some(rows: Array, most: int) -> Array:
    """Up to ``most`` of the rows, in their order, and always the same ones."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, False))]


def telling_rows(view: View) -> Array:
    """The samples that are observed and not zero throughout."""
    return np.flatnonzero(view.observed & ~view.all_zero)


def column_moments(block: Matrix) -> tuple[Array, Array, Array]:
    """Per feature, over the cells that are not NaN: their number, mean and variance; 0 where there is none."""
    n, width = block.shape
    if is_sparse(block):
        known = ~np.isnan(block.data)
        columns, cells = block.indices[known], block.data[known].astype(np.float64)
        counts = n - np.bincount(block.indices[~known], minlength=width)
        mean = np.bincount(columns, cells, width) / np.maximum(counts, 1)
        zeros = counts - np.bincount(columns, minlength=width)
        squares = np.bincount(columns, (cells - mean[columns]) ** 2, width) + zeros * mean**2
    else:
        known = ~np.isnan(block)
        counts = known.sum(0)
        mean = block.sum(0, np.float64, where=known) / np.maximum(counts, 1)
        squares = np.square(block - mean).sum(0, where=known)
    # The mean of a constant feature is off by rounding, which must not pass for a spread.
    return counts, mean, np.where(squares > counts * (1e-12 * mean) ** 2, squares / np.maximum(counts, 1), 0)
