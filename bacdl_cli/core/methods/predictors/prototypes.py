"""The default method's predictor: the cluster at which BACDL's loss for the sample, all else fixed, is least."""

from typing import TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor, in_blocks
from bacdl_cli.core.methods.predictors.memberships import AnchorGraph, Posterior, memberships
from bacdl_cli.core.methods.predictors.projection import Reducer, Shape, project, shaped
from bacdl_cli.core.numeric.arrays import Array, row_maxima, row_sums, unit_rows
from bacdl_cli.core.numeric.points import Points

BLOCK = 8192
BLOCK_CELLS = 1 << 19
"""A block has ``BLOCK`` samples, or fewer so that its scores stay in the cache."""


class Encoder(TypedDict):
    """What gives a sample's X_r: the starts' memberships, and both signs of its place on the source's own axes."""

    sources: list[list[Reducer]]
    shapes: dict[str, list[Shape]]
    starts: list[Posterior | None]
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
    """The chance that a label is right, at each of these leads over the runner-up."""


class PrototypePredictor(Predictor[PrototypeState]):
    ID = "prototypes"

    @property
    def zero_filled(self) -> set[int]:
        """The views in which a row of zeros stands for a missing sample."""
        return {own["view"] for source in self.state["encoder"]["sources"] for own in source if own["zero_is_missing"]}

    def predict(self, dataset: Dataset) -> Prediction:
        encoder = self.state["encoder"]

        def block(rows: Array) -> Prediction:
            return self.decide(*encode(encoder, project(dataset, encoder["sources"], rows)))

        k = self.state["scorer"]["offsets"].shape[1]
        return in_blocks(dataset.samples, k, block, min(BLOCK, max(BLOCK_CELLS // k, 1024)))

    def decide(self, shared: Array, features: Points) -> Prediction:
        """Label encoded samples. One that no source describes gets cluster 0, with no confidence."""
        scores = score(self.state["scorer"], shared, features)
        embedding = unit_rows(scores - row_sums(scores)[:, None] / scores.shape[1])
        labels, margins = best_and_margin(scores)
        confidence = np.interp(margins, self.state["margins"], self.state["chances"]) * (margins > 0)
        return Prediction(labels, confidence, embedding)


def encode(encoder: Encoder, points: Points) -> tuple[Array, Points]:
    """The memberships that all sources share, side by side, and each source's own features."""
    forms = {name: shaped(points, shapes) for name, shapes in encoder["shapes"].items()}
    shared = np.hstack(memberships(encoder["starts"], encoder["graph"], forms))
    return shared, own_features(forms[encoder["shape"]], encoder["axes"])


def own_features(points: Points, axes: list[Array]) -> Points:
    """The positive part of the points along each axis, and then against it."""
    features = [x @ np.hstack([own, -own]) for x, own in zip(points.xs, axes, strict=True)]
    return points.with_coordinates([np.maximum(x, 0, out=x) for x in features])


def score(scorer: Scorer, shared: Array, features: Points) -> Array:
    """Samples by clusters."""
    scores: Array = features.present.astype(np.float32) @ scorer["offsets"]
    for (rows, x), first, second in zip(
        features.by_view(), scorer["from_memberships"], scorer["from_features"], strict=True
    ):
        scores[rows] = scores.take(rows, 0) + shared.take(rows, 0) @ first + x @ second
    return scores


def best_and_margin(scores: Array) -> tuple[Array, Array]:
    """Each row's best column and its lead over the next. ``scores`` is spoiled."""
    best = (np.arange(len(scores)), scores.argmax(1))
    top = scores[best]
    scores[best] = -np.inf
    return best[1], top - row_maxima(scores)
