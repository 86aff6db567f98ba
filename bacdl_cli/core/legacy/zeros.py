"""Up to format 2, most methods took a row of zeros as observed, and only lowered the sample's confidence for it."""

from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors.base import Predictor
from bacdl_cli.core.methods.predictors.cbg import BipartitePredictor
from bacdl_cli.core.methods.predictors.paper import ReplayPredictor
from bacdl_cli.core.numeric.arrays import Array


def informative(dataset: Dataset, narrow: int) -> Array:
    """Samples by views: observed and, in a view of over ``narrow`` features, not all zero."""
    return np.column_stack([view.observed & ~(view.all_zero & (view.width > narrow)) for view in dataset.views])


class DiscountsZeros(Predictor[Any]):
    def coverage(self, dataset: Dataset) -> Array:
        some = np.any([view.observed & ~view.all_zero for view in dataset.views], axis=0)
        return np.asarray(informative(dataset, self.state["narrow"]) @ self.weights * some)


class OldBipartitePredictor(DiscountsZeros, BipartitePredictor):
    ID = "bipartite-graph"


class OldReplayPredictor(DiscountsZeros, ReplayPredictor):
    ID = "replay"
