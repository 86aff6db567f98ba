"""A view's features scaled as a practitioner would scale them for k-means. Sparse rows stay sparse.

Sparse counts get tf-idf and unit rows. Any other view gets z-scores, after a logarithm if it is skewed.
Either way the view ends with a total variance of 1, so that a wide view does not drown a narrow one.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense, squared_lengths

COUNTS_WIDTH, COUNTS_DENSITY = 50, 0.25
"""Sparse counts are never negative, have at least so many features, and a smaller share of cells above zero."""
SKEWED = 2.0
"""The median skewness of the features above which values that are never negative get a logarithm."""


class Scaling(TypedDict):
    """The steps, in their order. Stored models hold this, so the keys and what ``scaled`` does with them are fixed."""

    log_unit: float
    """x becomes log(1 + x / log_unit); 0 for no logarithm."""
    factors: Array
    """Per feature."""
    row_length: float
    """What each row is then stretched to; 0 to leave it."""


def learn_scaling(rows: Matrix) -> Scaling:
    """The scaling for a view, from some of its observed rows, dense or sparse."""
    count, width = rows.shape
    x = rows.astype(np.float64)
    if not count:
        return Scaling(log_unit=0.0, factors=np.ones(width), row_length=0.0)
    never_negative, holding = x.min() >= 0, (x > 0).sum(axis=0)
    if never_negative and width >= COUNTS_WIDTH and holding.sum() < COUNTS_DENSITY * count * width:
        idf = (1 + np.log((1 + count) / (1 + holding))) / (x.max() or 1)
        spread = float(np.linalg.norm(_moments(_stretched(_times(x, idf), 1.0))[0]))
        return Scaling(log_unit=0.0, factors=idf, row_length=1 / (spread or 1))

    log_unit, (deviations, skewness) = 0.0, _moments(x)
    if never_negative and deviations.any() and np.median(skewness[deviations > 0]) > SKEWED:
        values = x.data if sparse.issparse(x) else x
        log_unit = float(np.median(values[values > 0]))
        deviations, _ = _moments(_logged(x, log_unit))
    spreads = deviations * np.sqrt(np.count_nonzero(deviations))
    factors = np.divide(1, spreads, out=np.zeros(width), where=spreads > 0)
    return Scaling(log_unit=log_unit, factors=factors, row_length=0.0)


def scaled(rows: Matrix, scaling: Scaling) -> Matrix:
    """The rows after the scaling, in float64, and not centred."""
    x = rows.astype(np.float64)
    x = _times(_logged(x, scaling["log_unit"]) if scaling["log_unit"] else x, scaling["factors"])
    return _stretched(x, scaling["row_length"]) if scaling["row_length"] else x


def _logged(x: Matrix, unit: float) -> Matrix:
    """New samples may be negative where the fitted ones were not; they count as 0."""
    return (x.maximum(0) / unit).log1p() if sparse.issparse(x) else np.log1p(np.maximum(x, 0) / unit)


def _times(x: Matrix, factors: Array) -> Matrix:
    return x @ sparse.diags_array(factors) if sparse.issparse(x) else x * factors


def _stretched(x: Matrix, length: float) -> Matrix:
    lengths = np.sqrt(squared_lengths(x))
    by = length / np.where(lengths > 0, lengths, 1)
    return sparse.diags_array(by) @ x if sparse.issparse(x) else x * by[:, None]


def _moments(x: Matrix) -> tuple[Array, Array]:
    """Per feature, the standard deviation and the skewness; both 0 where it varies by no more than rounding."""
    count, width = x.shape
    # In units of each feature's peak, where no power overflows or vanishes.
    peaks = np.maximum(dense(abs(x).max(axis=0)).ravel(), np.finfo(float).tiny)
    x = _times(x, 1 / peaks)
    mean = np.asarray(x.mean(axis=0))
    if sparse.issparse(x):
        x = sparse.csr_array(x)
        apart, zeros = x.data - mean[x.indices], count - np.bincount(x.indices, minlength=width)
        second, third = (np.bincount(x.indices, apart**p, width) + zeros * (-mean) ** p for p in (2, 3))
    else:
        apart = x - mean
        second, third = np.einsum("ij,ij->j", apart, apart), np.einsum("ij,ij,ij->j", apart, apart, apart)
    deviations = np.sqrt(second / count)
    varies = deviations > 1e-12
    return deviations * varies * peaks, np.divide(third / count, deviations**3, out=np.zeros(width), where=varies)
