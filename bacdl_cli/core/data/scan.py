"""The one pass over a view's values that finds missing samples, gaps, infinities and zeros."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse, row_squares
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory, require_shape
from bacdl_cli.core.utils.threads import parallel_map, row_blocks
from bacdl_cli.core.utils.wording import sized

_BYTES_PER_SIDE = 128
"""What each sample and feature takes to be read and fitted, even if no value is stored."""


@dataclass(frozen=True, eq=False)
class Rows:
    """What each row of a matrix holds."""

    nans: Array
    """The number of NaN cells."""
    blank: Array
    """NaN throughout."""
    infinite: Array
    zero: Array


def as_matrix(values: Any, where: str) -> Matrix:
    """``values`` as a real matrix, dense or CSR. The original is never changed, and seldom copied."""
    if values.dtype.kind == "c":
        raise InputError(f"{where} holds complex numbers; save their magnitudes or their two parts instead")
    if values.dtype.kind not in "biuf":
        raise InputError(f"{where} holds text or other objects, not numbers")
    if values.ndim != 2:
        shape = sized(values.shape) or "one number"
        raise InputError(f"{where} is not a matrix of samples by features: its size is {shape}")
    require_shape(values.shape, where)
    if not values.shape[1]:
        raise InputError(f"{where} has no features")
    if not is_sparse(values):
        return values.astype(np.float64) if values.dtype.itemsize > 8 else values
    require_memory(_BYTES_PER_SIDE * sum(values.shape), where, "is its declared size right?")
    values = sparse.csr_array(values.astype(np.float32) if values.dtype == np.float16 else values)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


def scan(values: Matrix) -> Rows:
    """Describe every row. Nothing is refused here, since a mask may yet hide the row."""
    n, width = values.shape
    nans, infinite, zero = np.zeros(n, np.int32), np.zeros(n, bool), np.zeros(n, bool)

    def dense(at: slice) -> None:
        block = values[at]
        if block.dtype.kind != "f":
            zero[at] = ~block.any(axis=1)
            return
        with np.errstate(all="ignore"):
            squares = row_squares(block)
        small, odd = np.flatnonzero(squares == 0), np.flatnonzero(~np.isfinite(squares))
        zero[at][small] = ~block[small].any(axis=1)
        gaps = np.isnan(block[odd])
        whole = gaps.all(axis=1)
        nans[at][odd[whole]] = width
        nans[at][odd[~whole]] = gaps[~whole].sum(axis=1)
        infinite[at][odd[~whole]] = np.isinf(block[odd[~whole]]).any(axis=1)

    def stored(values: sparse.csr_array, at: slice) -> None:
        edges = values.indptr[at.start : at.stop + 1]
        cells = values.data[edges[0] : edges[-1]]

        def per_row(hits: Array) -> Array:
            counts: Array = np.diff(np.searchsorted(np.flatnonzero(hits), edges - edges[0]))
            return counts

        nans[at], infinite[at] = per_row(np.isnan(cells)), per_row(np.isinf(cells)) > 0
        zero[at] = per_row(cells == 0) == np.diff(edges)

    if is_sparse(values):
        parallel_map(partial(stored, values), row_blocks(n, values.nnz // max(n, 1) + 1))
    else:
        parallel_map(dense, row_blocks(n, width))
    return Rows(nans, nans == width, infinite, zero)
