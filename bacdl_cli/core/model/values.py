"""A bounded look at a view's values, and what kind of values they are."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense

LOOK_CELLS = 100_000
LOOK_ROWS = 100
SKEWED = 1.0
"""The features' median skewness from which values are compared by their logarithms."""
FEWEST_COUNTED = 9
"""Narrower views of whole numbers are measurements of unlike things, whose sum is no depth."""


def some(rows: Array, most: int) -> Array:
    """Up to ``most`` of the rows, in their order, and always the same ones."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, False))]


def telling_rows(view: View) -> Array:
    """The samples that are observed and not zero throughout."""
    return np.flatnonzero(view.observed & ~view.all_zero)


def cells_of(block: Matrix) -> Array:
    """The stored cells of a dense or sparse block; not a copy."""
    cells: Array = block.data if sparse.issparse(block) else block
    return cells


def column_moments(block: Matrix) -> tuple[Array, Array, Array]:
    """Per feature, over the cells that are not NaN: their number, mean and variance; 0 where there is none."""
    n, width = block.shape
    if sparse.issparse(block):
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


@dataclass(frozen=True)
class Kind:
    """What a view's values are like."""

    non_negative: bool
    scale: str
    """``skewed``: non-negative, with a long tail. ``counts``: that, and whole, so a sum is a depth. Or ``linear``."""
    zeros: float
    """The share of the cells that are 0."""

    @classmethod
    def of(cls, view: View) -> "Kind":
        """Judge by some of the observed samples."""
        block = view.raw(some(telling_rows(view), max(LOOK_ROWS, LOOK_CELLS // view.row_cost)))
        cells = cells_of(block)
        cells = cells[~np.isnan(cells)]
        known = block.shape[0] * block.shape[1] - (cells_of(block).size - cells.size)
        non_negative, whole = bool((cells >= 0).all()), bool((cells == np.rint(cells)).all())
        skewed = non_negative and _median_skewness(block) > SKEWED
        counts = skewed and whole and block.shape[1] >= FEWEST_COUNTED and bool(cells.max() > 1)
        scale = "counts" if counts else "skewed" if skewed else "linear"
        return cls(non_negative, scale, 1 - np.count_nonzero(cells) / max(known, 1))


def _median_skewness(block: Matrix) -> float:
    _, mean, variance = column_moments(block)
    columns = some(np.flatnonzero(variance > 0), max(LOOK_ROWS, LOOK_CELLS // max(block.shape[0], 1)))
    if not len(columns):
        return 0.0
    z = (dense(block[:, columns]) - mean[columns]) / np.sqrt(variance[columns])
    return float(np.median(np.nanmean(z * z * z, axis=0)))
