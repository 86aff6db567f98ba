"""The default method's predictor: a Gaussian mixture's log-odds, plus the votes of a sample's neighbours."""

from typing import TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.pca import Reducer, project
from bacdl_cli.core.data.representations import Representation, represented
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor, in_blocks
from bacdl_cli.core.numeric.arrays import Array, best_and_margin, unit_rows
from bacdl_cli.core.numeric.neighbours import Anchors, link, nearest_centre
from bacdl_cli.core.numeric.points import Points


class Discriminant(TypedDict):
    """The log-odds of a mixture whose clusters share a covariance per source. Each array has a row per cluster."""

    slopes: Array
    """A column per coordinate."""
    offsets: Array
    """A column per source."""
    prior: Array


class Voters(TypedDict):
    """Anchors, and what each adds to the log-odds of the samples that link to it."""

    representation: list[Representation]
    anchors: Anchors
    """With 0 ``neighbours`` they are centres that have every source, and only the nearest votes."""
    votes: Array
    """Anchors by clusters."""


class Classifier(TypedDict):
    representation: list[Representation]
    discriminant: Discriminant
    voters: Voters | None


class ClassifierState(TypedDict):
    weights: Array
    sources: list[list[Reducer]]
    classifier: Classifier
    margins: Array
    chances: Array
    """The chance that a label is right, at each of these leads over the runner-up."""


class ClassifierPredictor(Predictor[ClassifierState]):
    ID = "classifier"

    def predict(self, dataset: Dataset) -> Prediction:
        k = len(self.state["classifier"]["discriminant"]["prior"])
        return in_blocks(dataset.samples, k, lambda rows: self.decide(project(dataset, self.state["sources"], rows)))

    def decide(self, points: Points) -> Prediction:
        """Label samples by their components. One that no source describes has no confidence."""
        odds = scores(self.state["classifier"], points)
        labels, margins = best_and_margin(odds)
        confidence = np.interp(margins, self.state["margins"], self.state["chances"]) * points.present.any(1)
        return Prediction(labels, confidence, unit_rows((odds - odds.mean(0)).T))


def log_odds(discriminant: Discriminant, points: Points) -> Array:
    """Clusters by samples: the log of the posterior, up to a constant per sample."""
    odds: Array = discriminant["slopes"] @ points.joined.T
    odds += discriminant["offsets"] @ points.present.T.astype(np.float32)
    odds += discriminant["prior"]
    return odds


def scores(classifier: Classifier, points: Points) -> Array:
    """Clusters by samples."""
    odds = log_odds(classifier["discriminant"], represented(points, classifier["representation"]))
    if voters := classifier["voters"]:
        anchors, points = voters["anchors"], represented(points, voters["representation"])
        if anchors["neighbours"]:
            odds += (link(anchors, points) @ voters["votes"]).T
        else:
            odds += voters["votes"][nearest_centre(anchors["standards"], anchors["lifted"], points)].T
    return odds
