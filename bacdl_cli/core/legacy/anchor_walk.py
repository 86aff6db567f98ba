"""The predictor of the default method in format 1: a step of the walk to the anchors, then BACDL's fixed rounds."""

from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.legacy.zeros import DiscountsZeros, informative
from bacdl_cli.core.methods.predictors import base
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.methods.predictors.rounds import rounds_solver
from bacdl_cli.core.numeric.arrays import Array, is_sparse, largest, row_squares, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.linalg import ShiftedSparse, unit_length
from bacdl_cli.core.utils.threads import row_blocks


class AnchorWalkState(TypedDict):
    weights: Array
    narrow: int
    reducers: list[dict[str, Any]]
    """Per view: ``kind``, ``typical``, ``low``, ``high``, ``centre``, ``scale`` and ``basis``."""
    dimensions: int
    standards: list[dict[str, Any]]
    """Per view, what standardises its similarities: ``centre``, ``gain`` and ``mean_square``."""
    lifted: Array
    """Dimensions by anchors."""
    shares: Array
    """Views by anchors."""
    neighbours: int
    anchor_memberships: Array
    membership_power: float
    walk_share: float
    softness: float
    centres: list[Array]
    whitenings: list[Array]
    totals: Array
    rounds: dict[str, Any]


class AnchorWalkPredictor(DiscountsZeros):
    ID = "anchor-walk"
    state: AnchorWalkState

    def predict(self, dataset: Dataset) -> Prediction:
        state, solver = self.state, rounds_solver(self.state["rounds"])
        present = informative(dataset, state["narrow"]) & [
            reducer["basis"].shape[1] > 0 for reducer in state["reducers"]
        ]

        def block(rows: Array) -> Prediction:
            seen = [np.flatnonzero(column) for column in present[rows].T]
            views = zip(dataset.views, state["reducers"], seen, strict=True)
            reduced = [self._reduced(view, reducer, rows[at]) for view, reducer, at in views]
            memberships, xs = self._memberships(reduced, present[rows]), []
            for r, (at, x) in enumerate(zip(seen, reduced, strict=True)):
                x = (x - state["centres"][r]) @ state["whitenings"][r]
                x = np.hstack([state["walk_share"] * memberships[at], np.maximum(x, 0), np.maximum(-x, 0)])
                xs.append(x / np.float32(state["totals"][r]))
            soft = stochastic_rows(memberships + state["softness"] * state["anchor_memberships"].mean(0))
            votes, E = solver.solve(len(rows), seen, [soft[at] for at in seen], xs)
            two = np.partition(stochastic_rows(np.maximum(votes, 0)), -2, axis=1)
            return Prediction(votes.argmax(1), two[:, -1] - two[:, -2], unit_rows(E))

        k = state["anchor_memberships"].shape[1]
        return self.discounted(base.in_blocks(dataset.samples, k, block), dataset)

    def _reduced(self, view: View, reducer: dict[str, Any], rows: Array) -> Array:
        reduced = np.empty((len(rows), reducer["basis"].shape[1]), np.float32)
        for at in row_blocks(len(rows), view.row_cost):
            x = view.take(rows[at])
            x = sparse.csr_array(x) if reducer["kind"] == "counts" else x
            cells, columns = (x.data, x.indices) if is_sparse(x) else (x, slice(None))
            if reducer["kind"] == "amounts":
                np.copysign(np.sqrt(np.abs(cells)), cells, out=cells)
            np.clip(cells, reducer["low"][columns], reducer["high"][columns], out=cells)
            centre, scale = reducer["centre"], reducer["scale"]
            if reducer["kind"] == "counts":
                cells[:] = np.sign(cells) * np.log1p(np.abs(cells) / reducer["typical"]) * scale[columns]
                x = unit_length(x)
            elif is_sparse(x):
                ones, shift = np.ones((x.shape[0], 1), np.float32), (-centre * scale).astype(np.float32)
                x = ShiftedSparse((x @ sparse.diags_array(scale)).astype(np.float32), ones, shift[:, None])
            else:
                x = ((x - centre.astype(x.dtype)) * scale.astype(x.dtype)).astype(np.float32)
            reduced[at] = x @ reducer["basis"]
        return reduced if view.width <= self.state["narrow"] else unit_rows(reduced)

    def _memberships(self, reduced: list[Array], present: Array) -> Array:
        state, lifted = self.state, []
        for x, standard, seen in zip(reduced, state["standards"], present.T, strict=True):
            x = unit_rows(x[:, : state["dimensions"]]) if x.shape[1] > state["dimensions"] else x
            x = (x - standard["centre"]) * standard["gain"]
            lifted.append(np.zeros((len(seen), x.shape[1] + 2), np.float32))
            lifted[-1][seen] = np.column_stack([x, np.ones(len(x)), (standard["mean_square"] - row_squares(x)) / 2])
        scores = np.hstack(lifted) @ state["lifted"]
        scores *= 1 / np.sqrt(np.maximum(present.astype(np.float32) @ state["shares"], 1))
        top, scores = largest(scores, state["neighbours"] + 1)
        scores[:, 0] = scores[:, 1]
        links = stochastic_rows(scores[:, :-1] - scores[:, -1:] + 1e-9) * present.any(1, keepdims=True)
        reached = np.einsum("ij,ijk->ik", links, state["anchor_memberships"][top[:, :-1]])
        return stochastic_rows(reached ** state["membership_power"])
