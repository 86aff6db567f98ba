"""The paper's normalisation (its section H.1): z-score each feature, then softmax each sample."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse, stochastic_rows
from bacdl_cli.core.numeric.linalg import ShiftedSparse, dense
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks


@dataclass(frozen=True, eq=False)
class PaperScaling:
    """Per feature, the mean and standard deviation over a view's observed samples."""

    mean: Array
    scale: Array
    """0 for a constant feature, whose z-score is always 0."""

    @classmethod
    def fit(cls, view: View) -> "PaperScaling":
        """Measure a view in one pass."""
        rows = np.flatnonzero(view.observed)
        if not len(rows):
            return cls(np.zeros(view.width), np.zeros(view.width))
        if view.is_sparse:
            return cls._fit_sparse(view.take(rows).astype(np.float64))
        # Sums about the first sample do not cancel under a large offset, and are exactly 0 for a constant.
        origin = _dense(view.take(rows[:1]))[0]

        def sums(block: slice) -> Array:
            x = _dense(view.take(rows[block])) - origin
            return np.stack([x.sum(0), np.einsum("ij,ij->j", x, x)])

        total = np.zeros((2, view.width))
        blocks = row_blocks(len(rows), view.width)
        for start in range(0, len(blocks), 64):
            total += sum(parallel_map(sums, blocks[start : start + 64]))
        first, second = total / len(rows)
        return cls(origin + first, np.sqrt(np.maximum(second - first**2, 0)))

    @classmethod
    def _fit_sparse(cls, x: sparse.csr_array) -> "PaperScaling":
        n, width = x.shape
        mean = np.bincount(x.indices, x.data, width) / n
        zeros = n - np.bincount(x.indices, minlength=width)
        squares = np.bincount(x.indices, (x.data - mean[x.indices]) ** 2, width) + zeros * mean**2
        varies = np.ravel(_dense(x.max(axis=0)) > _dense(x.min(axis=0)))
        return cls(mean, np.sqrt(squares / n) * varies)

    def apply_factored(self, block: Matrix) -> Matrix:
        """``apply``, but sparse rows stay sparse: all zeros of a feature have one z-score, a term of rank 1."""
        scale = np.where(self.scale > 0, self.scale, np.inf)
        at_zero = -self.mean / scale
        # Where zero lies far above a feature's values, the stored cells would cancel that term badly.
        if not is_sparse(block) or at_zero.max() > 5:
            return self.apply(block)
        n = block.shape[0]
        row = np.repeat(np.arange(n), np.diff(block.indptr))
        z = at_zero[block.indices] + block.data / scale[block.indices]
        top = np.full(n, at_zero.max())
        np.maximum.at(top, row, z)
        left = np.exp(at_zero.max() - top)
        right = np.exp(at_zero - at_zero.max())
        cells = np.exp(z - top[row]) - left[row] * right[block.indices]
        totals = left * right.sum() + np.bincount(row, cells, n)
        base = sparse.csr_array((cells / totals[row], block.indices, block.indptr), block.shape, np.float32)
        return ShiftedSparse(base, (left / totals).astype(np.float32)[:, None], right.astype(np.float32)[:, None])

    def apply(self, block: Matrix) -> Array:
        """These rows as probability distributions: dense, float32."""
        z = _dense(block) - self.mean
        z /= np.where(self.scale > 0, self.scale, np.inf)
        z -= z.max(axis=1, keepdims=True)
        return stochastic_rows(np.exp(z, out=z)).astype(np.float32)


def _dense(block: Matrix) -> Array:
    return np.asarray(dense(block), np.float64)
