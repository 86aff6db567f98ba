"""The predictors of formats 1 and 2. They must give the labels that they always gave."""

from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.pca import Reducer, Representation, project, represented
from bacdl_cli.core.methods import predictors
from bacdl_cli.core.methods.predictors import (
    BipartitePredictor,
    CentrePredictor,
    Prediction,
    Predictor,
    ReplayPredictor,
    in_blocks,
    rounds_solver,
)
from bacdl_cli.core.numeric.arrays import (
    Array,
    Matrix,
    best_and_margin,
    is_sparse,
    largest,
    row_squares,
    row_sums,
    softmax,
    stochastic_rows,
    unit_rows,
)
from bacdl_cli.core.numeric.linalg import ShiftedSparse, unit_length
from bacdl_cli.core.numeric.neighbours import Anchors, Points, link, nearest_centre
from bacdl_cli.core.utils.parallel import row_blocks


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


class UnscaledCentrePredictor(DiscountsZeros, CentrePredictor):
    """In the features' own units."""

    ID = "nearest-centre"

    def scaled(self, r: int, view: View, rows: Array) -> Matrix:
        return view.take(rows).astype(np.float64)


class ZScoreCentrePredictor(DiscountsZeros, CentrePredictor):
    """After a logarithm from ``log_unit``, a factor per feature, and rows of ``row_length``; 0 skips a step."""

    ID = "scaled-nearest-centre"

    def scaled(self, r: int, view: View, rows: Array) -> Matrix:
        x = view.take(rows).astype(np.float64)
        scaling = dict(self.state["scalings"][r])
        unit, factors, length = (np.asarray(scaling[key]) for key in ("log_unit", "factors", "row_length"))
        if unit:
            x = (x.maximum(0) / float(unit)).log1p() if is_sparse(x) else np.log1p(np.maximum(x, 0) / unit)
        x = x @ sparse.diags_array(factors) if is_sparse(x) else x * factors
        return unit_length(x) * float(length) if length else x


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
        state = self.state
        solver = rounds_solver(self.state["rounds"])
        present = informative(dataset, state["narrow"]) & [
            reducer["basis"].shape[1] > 0 for reducer in state["reducers"]
        ]

        def block(rows: Array) -> Prediction:
            seen = [np.flatnonzero(column) for column in present[rows].T]
            views = zip(dataset.views, state["reducers"], seen, strict=True)
            reduced = [self._reduced(view, reducer, rows[at]) for view, reducer, at in views]
            memberships = self._memberships(reduced, present[rows])
            xs = []
            for r, (at, x) in enumerate(zip(seen, reduced, strict=True)):
                x = (x - state["centres"][r]) @ state["whitenings"][r]
                x = np.hstack([state["walk_share"] * memberships[at], np.maximum(x, 0), np.maximum(-x, 0)])
                xs.append(x / np.float32(state["totals"][r]))
            soft = stochastic_rows(memberships + state["softness"] * state["anchor_memberships"].mean(0))
            votes, E = solver.solve(len(rows), seen, [soft[at] for at in seen], xs)
            two = np.partition(stochastic_rows(np.maximum(votes, 0)), -2, axis=1)
            return Prediction(votes.argmax(1), two[:, -1] - two[:, -2], unit_rows(E))

        k = state["anchor_memberships"].shape[1]
        return self.discounted(predictors.in_blocks(dataset.samples, k, block), dataset)

    def _reduced(self, view: View, reducer: dict[str, Any], rows: Array) -> Array:
        reduced = np.empty((len(rows), reducer["basis"].shape[1]), np.float32)
        for at in row_blocks(len(rows), view.row_cost):
            x = view.take(rows[at])
            x = sparse.csr_array(x) if reducer["kind"] == "counts" else x
            cells, columns = (x.data, x.indices) if is_sparse(x) else (x, slice(None))
            if reducer["kind"] == "amounts":
                np.copysign(np.sqrt(np.abs(cells)), cells, out=cells)
            np.clip(cells, reducer["low"][columns], reducer["high"][columns], out=cells)
            centre = reducer["centre"]
            scale = reducer["scale"]
            if reducer["kind"] == "counts":
                cells[:] = np.sign(cells) * np.log1p(np.abs(cells) / reducer["typical"]) * scale[columns]
                x = unit_length(x)
            elif is_sparse(x):
                ones = np.ones((x.shape[0], 1), np.float32)
                shift = (-centre * scale).astype(np.float32)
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


class Posterior(TypedDict):
    """A mixture's log-odds, in the representation that ``shape`` names."""

    shape: str
    slopes: list[Array]
    offsets: list[Array]
    prior: Array


class AnchorGraph(TypedDict):
    shape: str
    anchors: Anchors
    memberships: Array
    """Anchors by starts by clusters."""
    power: float
    cells: dict[str, Array] | None
    """Coarse centres: ``lifted``, their ``memberships``, and whether each is so ``sure`` that it needs no search."""


class Encoder(TypedDict):
    """What gives a sample's X_r: the starts' memberships, and both signs of its place on the source's own axes."""

    sources: list[list[Reducer]]
    shapes: dict[str, list[Representation]]
    starts: list[Posterior | None]
    """A start that is None is the graph's next."""
    graph: AnchorGraph | None
    shape: str
    axes: list[Array]


class Scorer(TypedDict):
    """Per source, the negated loss of each cluster as a linear function of X_r."""

    from_memberships: list[Array]
    from_features: list[Array]
    offsets: Array


class PrototypeState(TypedDict):
    weights: Array
    encoder: Encoder
    scorer: Scorer
    margins: Array
    chances: Array


class PrototypePredictor(Predictor[PrototypeState]):
    ID = "prototypes"

    def unseen(self, dataset: Dataset) -> Array:
        """A sample that is zero in every view got cluster 0, with no confidence."""
        return np.asarray(~np.any([view.observed | view.all_zero for view in dataset.views], axis=0))

    def predict(self, dataset: Dataset) -> Prediction:
        encoder = self.state["encoder"]
        scorer = self.state["scorer"]

        def block(rows: Array) -> Prediction:
            points = project(dataset, encoder["sources"], rows)
            by_shape = {name: represented(points, shape) for name, shape in encoder["shapes"].items()}
            graph = encoder["graph"]
            walks = iter(_walked(graph, by_shape[graph["shape"]]).swapaxes(0, 1) if graph else ())
            starts = encoder["starts"]
            shared = np.hstack([_posterior(one, by_shape[one["shape"]]) if one else next(walks) for one in starts])
            scores = points.present.astype(np.float32) @ scorer["offsets"]
            for r, (at, x) in enumerate(by_shape[encoder["shape"]].by_view()):
                features = np.maximum(x @ np.hstack([encoder["axes"][r], -encoder["axes"][r]]), 0)
                scores[at] = (
                    scores[at] + shared[at] @ scorer["from_memberships"][r] + features @ scorer["from_features"][r]
                )
            labels, margins = best_and_margin(scores.T)
            confidence = np.interp(margins, self.state["margins"], self.state["chances"]) * (margins > 0)
            return Prediction(labels, confidence, unit_rows(scores - row_sums(scores)[:, None] / scores.shape[1]))

        return in_blocks(dataset.samples, scorer["offsets"].shape[1], block)


def _posterior(posterior: Posterior, points: Points) -> Array:
    odds = points.present.astype(np.float32) @ np.array(posterior["offsets"]) + posterior["prior"]
    for (rows, x), slopes in zip(points.by_view(), posterior["slopes"], strict=True):
        odds[rows] += x @ slopes
    return softmax(odds.T).T


def _walked(graph: AnchorGraph, points: Points) -> Array:
    """Samples by starts by clusters."""
    anchors, starts, k = graph["memberships"].shape

    def searched(some: Points) -> Array:
        reached = link(graph["anchors"], some) @ graph["memberships"].reshape(anchors, -1)
        return stochastic_rows(reached.reshape(-1, k) ** graph["power"]).reshape(-1, starts, k)

    if (cells := graph["cells"]) is None:
        return searched(points)
    nearest = nearest_centre(graph["anchors"]["standards"], cells["lifted"], points)
    memberships: Array = cells["memberships"][nearest]
    if len(unsure := np.flatnonzero(~cells["sure"][nearest])):
        memberships[unsure] = searched(points[unsure])
    return memberships
