"""The predictor of ``--method paper``: a sample goes through the fit's iterations, then to its nearest centre."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.methods.predictors import base
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor
from bacdl_cli.core.methods.predictors.rounds import rounds_solver
from bacdl_cli.core.numeric.arrays import Array, Matrix, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.solvers.blocks import Views, times
from bacdl_cli.core.utils.threads import parallel_map


class ReplayState(TypedDict):
    weights: Array
    scalings: list[dict[str, Array] | None]
    """Per view, the features' ``mean`` and ``scale``; None for input that is normalised already."""
    probes: list[Array]
    mix: Array
    rounds: dict[str, Any]
    centres: Array


class ReplayPredictor(Predictor[ReplayState]):
    ID = "paper-rounds"

    def predict(self, dataset: Dataset) -> Prediction:
        state, solver = self.state, rounds_solver(self.state["rounds"])
        scalings = [PaperScaling(stored["mean"], stored["scale"]) if stored else None for stored in state["scalings"]]

        def block(rows: Array) -> Prediction:
            views = base.one_block_each(dataset, rows, lambda r, x: distributions(scalings[r], x))
            orders = [np.argsort(~seen, kind="stable") for seen in dataset.mask[rows].T]
            rolled = random_start(state["probes"], state["mix"], len(rows), views)
            start = [Er[order] for Er, order in zip(rolled, orders, strict=True)]
            embedding = unit_rows(solver.solve(len(rows), orders, start, [view[0].x for view in views])[1])
            return base.nearest(squared_distances(embedding, state["centres"]), embedding)

        return self.discounted(base.in_blocks(dataset.samples, len(state["centres"]), block), dataset)


def random_start(probes: Sequence[Array], mix: Array, samples: int, views: Views) -> list[Array]:
    """Per view, the seeded uniform start of E_r for all samples, the missing ones too.

    The updates barely leave their start, so a label depends mostly on it. Drawing it from the sample's own values,
    as the low digits of random projections, lets ``predict`` give a fitted sample its fitted label.
    """
    digits = 1 + times(views, probes, samples)
    return parallel_map(lambda view_mix: stochastic_rows((digits @ view_mix % 1).astype(np.float32)), mix)


def distributions(scaling: PaperScaling | None, x: Matrix) -> Matrix:
    """These rows under the paper's normalisation."""
    return scaling.apply_factored(x) if scaling else x.astype(np.float32, copy=False)
