"""The default method's predictor in format 2: the cluster at which BACDL's loss for the sample is least."""

from typing import TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.pca import Reducer, project
from bacdl_cli.core.data.representations import Representation, represented
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor, in_blocks
from bacdl_cli.core.numeric.arrays import Array, best_and_margin, row_sums, softmax, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.neighbours import Anchors, link, nearest_centre
from bacdl_cli.core.numeric.points import Points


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
        encoder, scorer = self.state["encoder"], self.state["scorer"]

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
