"""Keep a few wild values, such as a slip of the decimal point or a -999, from setting a feature's scale."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.threads import row_blocks

WILD = 10
"""How many times the strays must widen a feature's range to be fenced in."""


def outlier_count(samples: int) -> int:
    """How many samples can be wrong at each end of a feature: one from 20 samples on, and 0.1% more."""
    return samples // 1000 + (samples >= 20)


@dataclass(frozen=True, eq=False)
class ClipBounds:
    """Bounds per feature; infinite for one without wild values."""

    low: Array
    high: Array

    @classmethod
    def none(cls, width: int) -> "ClipBounds":
        return cls(np.full(width, -np.inf, np.float32), np.full(width, np.inf, np.float32))

    @classmethod
    def fit(cls, x: Matrix) -> "ClipBounds":
        n, width = x.shape
        x, ranks = x.tocsc() if sparse.issparse(x) else x, [0, outlier_count(n), n - 1 - outlier_count(n), n - 1]
        least, low, high, most = np.hstack([np.sort(dense(x[:, at]).T)[:, ranks].T for at in row_blocks(width, n)])
        wild = (high > low) & (most / WILD - least / WILD > high - low)
        return cls(np.where(wild, low, -np.inf), np.where(wild, high, np.inf))

    def clip(self, x: Matrix) -> Matrix:
        """The rows within the bounds, in place."""
        if sparse.issparse(x):
            np.clip(x.data, self.low[x.indices], self.high[x.indices], out=x.data)
        else:
            wild = np.flatnonzero(np.isfinite(self.low))
            x[:, wild] = np.clip(x[:, wild], self.low[wild], self.high[wild])
        return x
