"""Bring each feature of a batch to the fitted samples' distribution, by mapping quantile to quantile."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.model.derived import At, float_type, map_cells, mapped
from bacdl_cli.core.model.values import some
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.threads import row_blocks

CELLS = 10_000_000
FEWEST, MOST = 300, 5000
"""The samples of a batch that are ranked: as many as ``CELLS`` stored cells allow, within these bounds."""


@dataclass(frozen=True, eq=False)
class QuantileMap:
    """For one view, as batches by features by knots: the values of a batch, and the fitted ones of the same rank."""

    given: Array
    fitted: Array

    @classmethod
    def fit(cls, view: View, groups: Array, batches: int, reference: Matrix, knots: int) -> "QuantileMap":
        """A batch that lacks the view keeps the fitted values."""
        most = int(np.clip(CELLS // view.row_cost, FEWEST, MOST))
        members = [some(np.flatnonzero(view.observed & (groups == batch)), most) for batch in range(batches)]
        shape = batches, view.width, min(knots, max(2, *map(len, members)))
        whole = cls(np.empty(shape, float_type(view)), np.empty(shape, np.result_type(reference.dtype, np.float32)))
        for batch, rows in enumerate(members):
            block = view.raw(rows) if len(rows) else reference
            for at in row_blocks(view.width, block.shape[0] + reference.shape[0]):
                pair = _knots(dense(block[:, at]), dense(reference[:, at]), shape[2])
                whole.given[batch, at], whole.fitted[batch, at] = pair
        return whole

    def apply(self, view: View, groups: Array) -> View:
        """The view in the fitted units. The zeros that a sparse view does not store stay zeros."""
        return mapped(view, groups, partial(_interpolate, self.given, self.fitted))

    def restore(self, block: Array, groups: Array) -> Array:
        """Rows in the fitted units, in those of their batches."""
        restored: Array = map_cells(block, groups, partial(_interpolate, self.fitted, self.given))
        return restored


def _knots(given: Array, fitted: Array, count: int) -> tuple[Array, Array]:
    """Features by knots. Equal values share their middle rank; gaps have none."""
    from scipy.stats import rankdata

    known, fitted_known = (np.maximum((~np.isnan(x)).sum(0), 1) for x in (given, fitted))
    given, fitted = np.sort(given, axis=0), np.sort(fitted, axis=0)
    places = np.rint(np.linspace(0, known - 1, count)).astype(int)
    ranks = np.take_along_axis(rankdata(np.where(np.isnan(given), np.inf, given), axis=0), places, 0)
    alike = np.minimum(((ranks - 0.5) / known * fitted_known).astype(int), fitted_known - 1)
    given, fitted = np.take_along_axis(given, places, 0), np.nan_to_num(np.take_along_axis(fitted, alike, 0))
    return np.where(np.isnan(given), fitted, given).T, fitted.T


def _interpolate(xs: Array, ys: Array, cells: Array, at: At) -> Array:
    """``numpy.interp`` of each cell on the knots of its batch and feature, by bisection."""
    batches, width, knots = xs.shape
    low = knots * np.arange(batches * width).reshape(batches, width)[at]
    high, xs, ys = low + knots - 1, xs.ravel(), ys.ravel()
    for _ in range((knots - 2).bit_length()):
        middle = (low + high) // 2
        beyond = cells > xs[middle]
        low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
    gap = xs[high] - xs[low]
    part = np.clip(np.where(gap > 0, (cells - xs[low]) / gap, 0), 0, 1)
    return np.where(np.isnan(cells), np.nan, ys[low] + part * (ys[high] - ys[low]))
