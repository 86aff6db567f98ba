"""A view's rows as z-scores of a bounded number of features, in which distances can be compared."""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.library_size import at_library_size, size_factors
from bacdl_cli.core.model.values import column_moments
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense


@dataclass(frozen=True, eq=False)
class ZScaler:
    """Counts are scaled to one depth, skewed values become logarithms, and then all become z-scores."""

    columns: Array
    level: Array
    """Per column, its mean as it was given."""
    depth: float | None
    """For counts, the median sum of the columns."""
    unit: Array | None
    """For skewed values, per column, where the logarithm turns linear."""
    centre: Array
    spread: Array

    @classmethod
    def fit(cls, rows: Matrix, scale: str, usable: Array, most: int) -> "ZScaler":
        """Learn from these rows, on up to ``most`` of the ``usable`` features: those that vary most."""
        skewed = scale != "linear"
        columns = np.flatnonzero(usable & (column_moments(rows)[2] > 0))
        if len(columns) > most:
            variance = column_moments(abs(rows) ** 0.25 if skewed else rows)[2]
            columns = np.sort(columns[np.argsort(-variance[columns], kind="stable")[:most]])
        x = np.asarray(dense(rows[:, columns]), np.float64)
        plain = cls(columns, column_moments(x)[1], None, None, np.zeros(len(columns)), np.ones(len(columns)))
        if not len(columns):
            return plain
        if scale == "counts":
            depths = plain.depths(x)
            plain = replace(plain, depth=float(np.median(depths[depths > 0])))
        if skewed:
            x = plain.z_scores(x)
            logarithms = np.log(x, out=np.full_like(x, np.nan), where=x > 0)
            plain = replace(plain, unit=np.exp(column_moments(logarithms)[1]) / 2)
        _, centre, variance = column_moments(plain.z_scores(x))
        spread = np.sqrt(variance)
        # Logarithms share one unit, so a feature that is seldom seen need not weigh as much as the others.
        spread = np.hypot(spread, np.median(spread)) if skewed else spread
        return replace(plain, centre=centre, spread=np.where(spread > 0, spread, np.inf))

    def picked(self, rows: Matrix) -> Array:
        """The columns of these rows, dense."""
        block = rows if len(self.columns) == rows.shape[1] else rows[:, self.columns]
        return np.asarray(dense(block), np.float64)

    def depths(self, x: Array) -> Array:
        """Per ``picked`` row, its sum over the sum of the means of the cells that it has."""
        return size_factors(x, self.level)

    def z_scores(self, x: Array) -> Array:
        """Of ``picked`` rows; a gap stays NaN."""
        x = x if self.depth is None else dense(at_library_size(x, self.depths(x), self.depth))
        if self.unit is not None:
            x = np.copysign(np.log1p(np.abs(x) / self.unit), x)
        return np.asarray((x - self.centre) / self.spread)
