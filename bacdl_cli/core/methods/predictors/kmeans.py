"""The predictors of ``--method kmeans``: the nearest centre in the filled and joined views."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.standardize import Scaling, scaled
from bacdl_cli.core.methods.predictors import base
from bacdl_cli.core.methods.predictors.base import MarginState, Prediction, Predictor
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import ShiftedSparse, squared_distances
from bacdl_cli.core.utils.threads import row_blocks


class CentreState(MarginState):
    means: list[Array]
    centres: Array
    to_embedding: Array
    """Onto the space that the centres span."""


class ScaledCentreState(CentreState):
    scalings: list[Scaling]


class CentrePredictor(Predictor[CentreState]):
    """In the features' own units, as the models of format 1 are."""

    ID = "nearest-centre"

    def predict(self, dataset: Dataset) -> Prediction:
        return _nearest_centres(dataset, self.state, None)


class ScaledCentrePredictor(Predictor[ScaledCentreState]):
    ID = "scaled-nearest-centre"

    def predict(self, dataset: Dataset) -> Prediction:
        return _nearest_centres(dataset, self.state, self.state["scalings"])


def _nearest_centres(dataset: Dataset, state: CentreState, scalings: list[Scaling] | None) -> Prediction:
    def block(rows: Array) -> Prediction:
        x = joined(dataset, rows, state["means"], scalings)
        return base.nearest(squared_distances(x, state["centres"]), x @ state["to_embedding"])

    return base.scale_margins(base.in_blocks(dataset.samples, len(state["centres"]), block), dataset, state)


def joined(dataset: Dataset, rows: Array, means: list[Array], scalings: list[Scaling] | None) -> Matrix:
    """These samples, scaled and less the means, so that a missing view is zeros. Sparse views stay sparse."""
    mask = dataset.mask[rows]
    dtype = np.dtype(np.float32) if scalings else _safe_dtype(dataset, rows)

    def take(r: int, at: Array) -> Matrix:
        block = dataset.views[r].take(rows[at])
        return scaled(block, scalings[r]) if scalings else block

    if any(view.is_sparse for view in dataset.views):
        spread = sparse.eye_array(len(rows), dtype=dtype, format="csc")
        parts = [spread[:, seen] @ sparse.csr_array(take(r, seen), dtype=dtype) for r, seen in enumerate(mask.T)]
        shifts = -linalg.block_diag(*means).T
        return ShiftedSparse(sparse.hstack(parts, format="csr"), mask.astype(dtype), shifts.astype(dtype))
    whole = np.zeros((len(rows), sum(map(len, means))), dtype)
    columns = np.split(whole, np.cumsum([len(mean) for mean in means])[:-1], axis=1)
    for r, (part, mean) in enumerate(zip(columns, means, strict=True)):
        seen = np.flatnonzero(mask[:, r])
        for at in row_blocks(len(seen), len(mean)):
            block = take(r, seen[at])
            part[seen[at]] = block - mean.astype(block.dtype)
    return whole


def _safe_dtype(dataset: Dataset, rows: Array) -> np.dtype[Any]:
    blocks = [view.take(rows[view.observed[rows]]) for view in dataset.views]
    peak = max((max(block.max(), -block.min()) for block in blocks if block.shape[0]), default=1)
    # Beyond these bounds, squares overflow or vanish in float32.
    return np.result_type(*(block.dtype for block in blocks), np.float32 if 1e-12 < peak < 1e12 else np.float64)
