"""A bounded sample of the fitted samples. New samples are compared with it, and imputed from it."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import are_counts, is_skewed, zero_share
from bacdl_cli.core.model.values import some, telling_rows
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of, is_sparse

CELLS = 2_000_000
FEWEST, MOST = 300, 3000
"""The samples kept: as many as ``CELLS`` stored cells allow, within these bounds."""
SPARSE_FROM = 0.6
"""The share of zeros from which rows are kept sparse."""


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
        thin = [view.is_sparse or share > SPARSE_FROM for view, share in zip(dataset.views, zeros, strict=True)]
        seen = np.flatnonzero(dataset.mask.any(1))
        cost = sum(
            view.width * (1 - share * few) * np.count_nonzero(view.observed) / len(seen)
            for view, share, few in zip(dataset.views, zeros, thin, strict=True)
        )
        size = int(np.clip(CELLS / max(cost, 1), FEWEST, MOST))
        rows = some(seen, size)
        for view in dataset.views:
            if np.count_nonzero(view.observed[rows]) < size // 6:
                rows = np.union1d(rows, some(np.flatnonzero(view.observed), size // 6))
        present = np.column_stack([view.observed[rows] for view in dataset.views])
        kept = [_kept(view, rows[at], few) for view, at, few in zip(corrected.views, present.T, thin, strict=True)]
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
    x = view.raw(some(telling_rows(view), FEWEST))
    if are_counts(x):
        return "counts"
    return "skewed" if is_skewed(x, view.kind) else "linear"


def _kept(view: View, rows: Array, thin: bool) -> Matrix:
    block = view.raw(rows)
    return sparse.csr_array(block) if thin else block


def _packed(rows: Matrix) -> dict[str, Any]:
    packed = {"cells": cells_of(rows), "width": rows.shape[1]}
    return packed | ({"indices": rows.indices, "indptr": rows.indptr} if is_sparse(rows) else {})


def _unpacked(view: dict[str, Any]) -> Matrix:
    if "indptr" not in view:
        return view["cells"]
    rows = sparse.csr_array((view["cells"], view["indices"], view["indptr"]), (len(view["indptr"]) - 1, view["width"]))
    rows.check_format()
    return rows
