"""Scale a view by its kind, so that distances between its samples mean something.

Outside ``counts`` and ``sparse``, the result does not depend on any feature's unit.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Kind
from bacdl_cli.core.data.depth import relative_depths
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

DESCRIPTIONS: dict[Kind, str] = {
    "sparse": "logarithm, idf, unit rows",
    "counts": "by depth, logarithm, by spread",
    "amounts": "square root, by spread",
    "signed": "by spread",
}
TAIL, REACH = 0.025, 2
"""A value is clipped where it lies beyond this share at either end by so many times the width of all between."""


class Scaling(TypedDict):
    """Stored models hold this, so the keys and what ``scaled`` does with them are fixed."""

    kind: Kind
    typical: float
    """The value from which the logarithm takes hold."""
    profile: Array
    """For counts, each feature's part of a sample of the usual depth."""
    clipped: Array
    low: Array
    high: Array
    """The bounds of the ``clipped`` features."""
    centre: Array
    scale: Array
    """0 for a feature that does not vary."""


def fit_scaling(x: Matrix, kind: Kind) -> tuple[Scaling, Matrix]:
    """The scaling of these rows, which have NaN in their gaps, and the rows after it. A sparse ``x`` is spoiled."""
    nothing, zeros = np.zeros(0, np.float32), np.zeros(x.shape[1], np.float32)
    scaling = Scaling(
        kind=kind,
        typical=1.0,
        profile=zeros,
        clipped=np.zeros(0, np.int64),
        low=nothing,
        high=nothing,
        centre=zeros,
        scale=zeros,
    )
    x = sparse.csr_array(x) if kind == "sparse" else dense(x)
    if kind in ("sparse", "counts"):
        cells = np.abs(x.data if kind == "sparse" else x[:: max(x.size // 100_000, 1)])
        scaling["typical"] = float(np.median(cells[cells > 0])) if (cells > 0).any() else 1.0
    if kind == "counts":
        scaling["profile"] = np.maximum(_column_means(x), 0)
    if is_sparse(x):
        x = sparse.csr_array(_transformed(x, scaling))
        documents = np.bincount(x.indices, x.data != 0, x.shape[1])
        scaling["scale"] = (1 + np.log((1 + x.shape[0]) / (1 + documents))).astype(np.float32)
        return scaling, _standardised(x, scaling)
    # Only counts need whole rows. All else goes a few columns at a time, which stay in the cache.
    x, done = dense(_transformed(x.copy(), scaling)) if kind == "counts" else x, np.empty(x.shape, np.float32)

    def fit(at: slice) -> Scaling:
        block = x[:, at].copy() if kind == "counts" else dense(_transformed(x[:, at].copy(), scaling))
        part = _with_spreads(block, scaling)
        done[:, at] = _standardised(block, part)
        return {**part, "clipped": part["clipped"] + at.start}

    if len(x):
        parts = parallel_map(fit, row_blocks(x.shape[1], 4 * len(x)))
        for key in ("clipped", "low", "high", "centre", "scale"):
            scaling[key] = np.concatenate([part[key] for part in parts])
    return scaling, done


def scaled(x: Matrix, scaling: Scaling) -> Matrix:
    """The rows in float32: sparse for that kind, else dense and centred with NaN in their gaps. ``x`` is spoiled."""
    return _standardised(_transformed(x, scaling), scaling)


def _transformed(x: Matrix, scaling: Scaling) -> Matrix:
    kind = scaling["kind"]
    if kind == "sparse":
        x = sparse.csr_array(x)
        values = np.nan_to_num(x.data, copy=False)
        x.data = (np.sign(values) * np.log1p(np.abs(values) / scaling["typical"])).astype(np.float32)
        return x
    x = dense(x)
    if kind == "counts":
        x = np.maximum(x, 0, out=x)
        depths = relative_depths(x, scaling["profile"])
        x /= (scaling["typical"] * np.where(depths > 0, depths, np.inf))[:, None].astype(x.dtype)
        return np.log1p(x, out=x)
    return np.copysign(np.sqrt(np.abs(x)), x, out=x) if kind == "amounts" else x


def _standardised(x: Matrix, scaling: Scaling) -> Matrix:
    if is_sparse(x):
        x.data *= scaling["scale"][x.indices]
        counts = np.diff(x.indptr)
        squares = np.add.reduceat(np.square(x.data), x.indptr[:-1][counts > 0]) if x.nnz else x.data
        x.data /= np.repeat(np.sqrt(np.where(squares > 0, squares, 1)), counts[counts > 0])
        return x
    if len(at := scaling["clipped"]):
        x[:, at] = np.clip(x[:, at], scaling["low"], scaling["high"])
    x -= scaling["centre"].astype(x.dtype)
    x *= scaling["scale"].astype(x.dtype)
    return x.astype(np.float32, copy=False)


def _with_spreads(x: Array, scaling: Scaling) -> Scaling:
    """Clip the outliers in place, and take sqrt(sd x range) for a feature's spread.

    The sd alone blows up a rare event, and the range alone lets a yes/no column drown measurements.
    """
    some = np.sort(np.ascontiguousarray(x[:: max(len(x) // 500, 1)].T))
    counts = np.maximum((~np.isnan(some)).sum(1), 1)
    tail = np.where(counts >= 20, np.ceil(TAIL * counts), 0).astype(int)
    low, high = (some[np.arange(len(some)), at].astype(np.float64) for at in (tail, counts - 1 - tail))
    reach = np.where(high > low, REACH * (high - low), np.inf)
    least, most = np.fmin.reduce(x).astype(np.float64), np.fmax.reduce(x).astype(np.float64)
    low, high = np.fmax(low - reach, least), np.fmin(high + reach, most)
    at = np.flatnonzero((low > least) | (high < most))
    x[:, at] = np.clip(x[:, at], low[at], high[at])
    # In units of the range, where no square overflows or vanishes.
    centre, ranges = _column_means(x), np.where(high > low, high - low, np.inf)
    variances = _column_means(np.square((x - centre.astype(x.dtype)) / ranges.astype(x.dtype)))
    scale = 1 / ranges / np.maximum(variances, 1e-12) ** 0.25
    return {**scaling, "clipped": at, "low": low[at], "high": high[at], "centre": centre, "scale": scale}


def _column_means(x: Array) -> Array:
    means: Array = x.sum(0, np.float64) / max(len(x), 1)
    if len(at := np.flatnonzero(np.isnan(means))):
        means[at] = np.nansum(x[:, at], axis=0, dtype=np.float64) / np.maximum((~np.isnan(x[:, at])).sum(0), 1)
    return means
