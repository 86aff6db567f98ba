"""The predictor of ``--method kmeans``: the nearest centre in the scaled, filled and joined views."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np
from scipy import linalg, sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.scaling import Scaling, scaled
from bacdl_cli.core.methods.predictors import base
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.numeric.linalg import ShiftedSparse, squared_distances
from bacdl_cli.core.utils.threads import parallel_map, row_blocks


class ViewScaling(Scaling):
    gain: float
    """Brings the view's total variance to 1."""


class CentreState(TypedDict):
    weights: Array
    scalings: list[ViewScaling]
    means: list[Array]
    centres: Array
    to_embedding: Array
    """Onto the space that the centres span."""


class CentrePredictor(Predictor[CentreState]):
    ID = "centres"

    def scaled(self, r: int, view: View, rows: Array) -> Matrix:
        """These observed rows of view ``r``."""
        return scaled_rows(view, rows, self.state["scalings"][r])

    def predict(self, dataset: Dataset) -> Prediction:
        state = self.state

        def block(rows: Array) -> Prediction:
            x = joined(dataset, rows, state["means"], self.scaled)
            return base.nearest(squared_distances(x, state["centres"]), x @ state["to_embedding"])

        return self.discounted(base.in_blocks(dataset.samples, len(state["centres"]), block), dataset)


def scaled_rows(view: View, rows: Array, scaling: ViewScaling) -> Matrix:
    """Observed rows with their gaps filled, as k-means takes them."""
    x = scaled(view.take(rows), scaling)
    x *= np.float32(scaling["gain"])
    return x


def joined(dataset: Dataset, rows: Array, means: list[Array], take: Callable[[int, View, Array], Matrix]) -> Matrix:
    """What ``take`` gives of these samples, less the means, so that a missing view is zeros. Sparse stays sparse."""
    mask, views = np.column_stack([view.scalable(rows) for view in dataset.views]), list(enumerate(dataset.views))
    probes = [take(r, view, rows[:0]) for r, view in views]
    dtype = np.result_type(*(probe.dtype for probe in probes))
    if any(map(is_sparse, probes)):
        spread = sparse.eye_array(len(rows), dtype=dtype, format="csc")
        parts = [spread[:, mask[:, r]] @ sparse.csr_array(take(r, view, rows[mask[:, r]])) for r, view in views]
        shifts = -linalg.block_diag(*means).T
        return ShiftedSparse(sparse.hstack(parts, format="csr"), mask.astype(dtype), shifts.astype(dtype))
    whole = np.zeros((len(rows), sum(map(len, means))), dtype)
    columns = np.split(whole, np.cumsum([len(mean) for mean in means])[:-1], axis=1)

    def fill(at: slice) -> None:
        for r, view in views:
            seen = at.start + np.flatnonzero(mask[at, r])
            columns[r][seen] = take(r, view, rows[seen]) - means[r].astype(dtype)

    parallel_map(fill, row_blocks(*whole.shape))
    return whole
