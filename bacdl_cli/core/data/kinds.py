"""Tell what kind of values a view holds. Only reading asks; all else takes ``View.kind`` as given."""

import numpy as np

from bacdl_cli.core.data.dataset import Kind, Scale
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of
from bacdl_cli.core.numeric.linalg import dense

NARROW = 8
"""Up to this many features, a view is a small table: its total is no depth, and a row's length is information."""
WIDE = 100
"""Beyond this many, the features are taken to be measurements of one sort."""
MOSTLY_ZERO = 0.9
SKEWED = 1.0
"""The skewness from which a feature has a long tail. A feature's unit does not change it."""
COMMON, CLIFF = 0.03, 10
"""Codes end at a cliff: a value with this share of the cells that is this many times as frequent as the next."""
HIGHEST_CODE = 1000


def zero_share(x: Matrix) -> float:
    """The share of zeros among the cells that are not NaN."""
    cells = cells_of(x)
    gaps = np.count_nonzero(np.isnan(cells))
    return float(1 - (np.count_nonzero(cells) - gaps) / max(x.shape[0] * x.shape[1] - gaps, 1))


def kind_of(x: Matrix) -> Kind:
    """From some observed rows, with NaN in their gaps."""
    if x.shape[1] > WIDE and zero_share(x) > MOSTLY_ZERO:
        return "sparse"
    x = dense(x)
    # A few samples with a -999 or a slip of the sign do not make a view signed.
    if not len(x) or np.mean((x < 0).any(1)) > 0.01 + (len(x) >= 20) / len(x):
        return "signed"
    x = np.maximum(x[:, np.fmax.reduce(x) > np.fmin.reduce(x).clip(0)], 0, dtype=np.float64)
    return "counts" if x.shape[1] > NARROW and _has_depth(x) else "amounts"


def scale_of(x: Matrix, kind: Kind) -> Scale:
    """From the same rows, and their kind."""
    if kind == "signed":
        return "linear"
    cells = cells_of(x)
    cells = cells[np.abs(cells) > 0]
    if not len(cells) or (cells < 0).any():
        return "linear"
    if x.shape[1] > NARROW and (cells == np.rint(cells)).all() and _thin_out(cells, x.shape[0] * x.shape[1]):
        return "counts"
    if kind != "amounts":
        return "skewed"
    x = np.asarray(dense(x), np.float64)
    z = _standardised(x[:, np.fmax.reduce(x) > np.fmin.reduce(x)])
    return "skewed" if z.size and np.median(_skewness(z)) > SKEWED else "linear"


def _thin_out(cells: Array, size: int) -> bool:
    """Whether positive whole numbers, of ``size`` cells in all, get rarer gradually, as counts do.

    Indicators, genotypes, ratings and pixels end at a cliff, and copy numbers mostly have one value.
    """
    frequency = np.bincount(cells[cells <= HIGHEST_CODE + 1].astype(int), minlength=HIGHEST_CODE + 2)
    cliffs = frequency[:-1] > np.maximum(COMMON * len(cells), CLIFF * frequency[1:])
    return bool(not cliffs.any() and frequency.max() < size / 2)


def _has_depth(x: Array) -> bool:
    """Whether the features are long-tailed and many, or are counts that rise and fall together."""
    z, cells = _standardised(x), x[~np.isnan(x)]
    if (cells != np.rint(cells)).any():
        return x.shape[1] > WIDE and bool(np.median(_skewness(z)) > SKEWED)
    # Counts share a unit, and some features have far more of them than others. Scores and symptoms do not.
    if _skewness(_standardised(cells)) < 2 * SKEWED:
        return False
    if x.shape[1] > WIDE and np.median(_skewness(z)) > SKEWED:
        return True
    return bool(np.median(_standardised(z.sum(1)) @ z / len(z)) > 0.5)


def _standardised(x: Array) -> Array:
    x = x / (np.nanmax(np.abs(x), axis=0) + 1e-300)
    return np.asarray(np.nan_to_num((x - np.nanmean(x, axis=0)) / (np.nanstd(x, axis=0) + 1e-300)))


def _skewness(z: Array) -> Array:
    return np.asarray((z * z * z).mean(0))
