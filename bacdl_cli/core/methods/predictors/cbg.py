"""The predictor of ``--method cbg``: a sample's row of the bipartite graph, with all else fixed."""

from typing import TypedDict

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors import base
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor
from bacdl_cli.core.numeric.arrays import Array, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances, unit_length
from bacdl_cli.core.solvers import cbg


class BipartiteState(TypedDict):
    weights: Array
    """The paper's alpha."""
    W: list[Array]
    A: Array
    lam: float
    to_embedding: Array
    centres: Array


class BipartitePredictor(Predictor[BipartiteState]):
    ID = "cbg-graph"

    def predict(self, dataset: Dataset) -> Prediction:
        state = self.state
        factors = cbg.Factors(state["W"], state["A"], state["weights"], state["lam"])

        def block(rows: Array) -> Prediction:
            views = base.one_block_each(dataset, rows, lambda _, x: unit_length(x))
            embedding = unit_rows(cbg.graph(factors, views, dataset.mask[rows]) @ state["to_embedding"])
            return base.nearest(squared_distances(embedding, state["centres"]), embedding)

        return self.discounted(base.in_blocks(dataset.samples, state["centres"].shape[1], block), dataset)
