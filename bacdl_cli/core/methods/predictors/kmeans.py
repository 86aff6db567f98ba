"""The predictor of ``--method kmeans``: the nearest centre in the filled and joined views."""

import numpy as np
from scipy import linalg, sparse

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors import base
from bacdl_cli.core.methods.predictors.base import MarginState, Prediction, Predictor
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import ShiftedSparse, squared_distances


class CentreState(MarginState):
    means: list[Array]
    centres: Array
    to_embedding: Array
    """Onto the space that the centres span."""


class CentrePredictor(Predictor[CentreState]):
    ID = "nearest-centre"

    def predict(self, dataset: Dataset) -> Prediction:
        state = self.state

        def block(rows: Array) -> Prediction:
            x = joined(dataset, state["means"], rows)
            return base.nearest(squared_distances(x, state["centres"]), x @ state["to_embedding"])

        return base.scale_margins(base.in_blocks(dataset.samples, len(state["centres"]), block), dataset, state)


def joined(dataset: Dataset, means: list[Array], rows: Array) -> Matrix:
    """These samples less the means, so that a missing view is zeros. Sparse views stay sparse."""
    mask = dataset.mask[rows]
    blocks = [view.take(rows[seen]) for view, seen in zip(dataset.views, mask.T, strict=True)]
    peak = max((max(block.max(), -block.min()) for block in blocks if block.shape[0]), default=1)
    # Beyond these bounds, squares overflow or vanish in float32.
    dtype = np.result_type(*(block.dtype for block in blocks), np.float32 if 1e-12 < peak < 1e12 else np.float64)
    if any(view.is_sparse for view in dataset.views):
        spread = sparse.eye_array(len(rows), dtype=dtype, format="csc")
        parts = [
            spread[:, seen] @ sparse.csr_array(block, dtype=dtype) for block, seen in zip(blocks, mask.T, strict=True)
        ]
        shifts = -linalg.block_diag(*means).T
        return ShiftedSparse(sparse.hstack(parts, format="csr"), mask.astype(dtype), shifts.astype(dtype))
    whole = np.zeros((len(rows), sum(map(len, means))), dtype)
    columns = np.split(whole, np.cumsum([len(mean) for mean in means])[:-1], axis=1)
    for part, block, mean, seen in zip(columns, blocks, means, mask.T, strict=True):
        part[seen] = block - mean.astype(block.dtype)
    return whole
