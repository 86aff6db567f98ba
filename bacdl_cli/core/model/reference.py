"""A bounded sample of the fitted samples, with which new samples are compared."""

from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import are_counts, at_library_size, is_skewed, size_factors, zero_share
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of, is_sparse
from bacdl_cli.core.numeric.linalg import dense

CELLS = 2_000_000
FEWEST, MOST = 300, 3000
"""The samples kept: as many as ``CELLS`` stored cells allow, within these bounds."""
SPARSE_FROM = 0.6
"""The share of zeros from which rows are kept sparse."""


def fixed_subset(rows: Array, most: int) -> Array:
    """Up to ``most`` of the rows, in their order, and always the same ones."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, False))]


def nonzero_rows(view: View) -> Array:
    """The samples that are observed and not zero throughout."""
    return np.flatnonzero(view.observed & ~view.all_zero)


def column_moments(block: Matrix) -> tuple[Array, Array, Array]:
    """Per feature, over the cells that are not NaN: their number, mean and variance; 0 where there is none."""
    n, width = block.shape
    if is_sparse(block):
        known = ~np.isnan(block.data)
        columns = block.indices[known]
        cells = block.data[known].astype(np.float64)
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


class Limits(TypedDict):
    """The numbers by which new samples are held against the reference. A model keeps those it was saved with."""

    features: int
    landmarks: int
    clip: float
    """In standard deviations, so that one stray cell does not make a sample far."""
    usual: float
    """The usual distance is this quantile of the fitted samples' distances to their nearest neighbours."""
    least_usual: float
    """In standard deviations. Where the fitted samples lie densely, a small step must not make a sample far."""
    far: float
    """In usual distances, where the confidence begins to fade."""
    fading: float
    tail: float
    """The fitted samples' range of a measure leaves out this share at each end."""
    larger: float
    """The factor by which values may lie beyond that range."""
    shifted: float
    """The same, in standard deviations."""
    common: float
    """A share of a sample's cells, negative or zero, that only a change of units makes come or go."""
    same_labels: float
    """Counts at another depth pass if this share of them keep their labels when brought to the fitted depth."""
    knots: int
    """The quantiles by which a feature is rescaled."""
    by_prototypes: NotRequired[bool]
    """Whether the confidence also fades with the distance to the prototypes. Models before format 4 lack this."""


LIMITS = Limits(
    features=500,
    landmarks=1000,
    clip=20.0,
    usual=0.95,
    least_usual=0.5,
    far=1.5,
    fading=0.4,
    tail=0.02,
    larger=1.4,
    shifted=0.75,
    common=0.1,
    same_labels=0.9,
    knots=128,
    by_prototypes=True,
)


@dataclass(frozen=True, eq=False)
class Reference:
    """Some of the fitted samples, free of batch effects and without their IDs."""

    present: Array
    """Samples by views."""
    rows: list[Matrix]
    """Per view, the samples that are present, with NaN in their gaps."""
    scales: list[str]
    """Per view, how its features are compared: ``counts`` as shares, ``skewed`` as logarithms, or ``linear``."""
    limits: Limits

    @classmethod
    def of(cls, dataset: Dataset, corrected: Dataset) -> "Reference":
        """Draw from the fitted dataset."""
        zeros = [zero_share(view.raw(view.some_rows(50))) for view in dataset.views]
        stays_sparse = [view.is_sparse or share > SPARSE_FROM for view, share in zip(dataset.views, zeros, strict=True)]
        seen = np.flatnonzero(dataset.mask.any(1))
        cost = sum(
            view.width * (1 - share if as_sparse else 1) * np.count_nonzero(view.observed) / len(seen)
            for view, share, as_sparse in zip(dataset.views, zeros, stays_sparse, strict=True)
        )
        size = int(np.clip(CELLS / max(cost, 1), FEWEST, MOST))
        rows = fixed_subset(seen, size)
        for view in dataset.views:
            if np.count_nonzero(view.observed[rows]) < size // 6:
                rows = np.union1d(rows, fixed_subset(np.flatnonzero(view.observed), size // 6))
        present = np.column_stack([view.observed[rows] for view in dataset.views])
        kept = [
            _kept(view, rows[at], as_sparse)
            for view, at, as_sparse in zip(corrected.views, present.T, stays_sparse, strict=True)
        ]
        return cls(present, kept, list(map(_scale_of, dataset.views)), LIMITS)

    def state(self) -> dict[str, Any]:
        """As nested dicts and lists of arrays."""
        views = [_packed(rows) | {"scale": scale} for rows, scale in zip(self.rows, self.scales, strict=True)]
        return {"present": self.present, "views": views, "limits": self.limits}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Reference":
        """Undo ``state``."""
        views = state["views"]
        return cls(state["present"], list(map(_unpacked, views)), [view["scale"] for view in views], state["limits"])


def _scale_of(view: View) -> str:
    x = view.raw(fixed_subset(nonzero_rows(view), FEWEST))
    if are_counts(x):
        return "counts"
    return "skewed" if is_skewed(x, view.kind) else "linear"


def _kept(view: View, rows: Array, stays_sparse: bool) -> Matrix:
    block = view.raw(rows)
    return sparse.csr_array(block) if stays_sparse else block


def _packed(rows: Matrix) -> dict[str, Any]:
    packed = {"cells": cells_of(rows), "width": rows.shape[1]}
    return packed | ({"indices": rows.indices, "indptr": rows.indptr} if is_sparse(rows) else {})


def _unpacked(view: dict[str, Any]) -> Matrix:
    if "indptr" not in view:
        return view["cells"]
    rows = sparse.csr_array((view["cells"], view["indices"], view["indptr"]), (len(view["indptr"]) - 1, view["width"]))
    rows.check_format()
    return rows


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
        z: Array = x - self.centre
        z /= self.spread
        return z
