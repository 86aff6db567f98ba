"""How each method labels samples after its fit. A predictor's state has every number that it needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypedDict, TypeVar

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.data.pca import Reducer, Representation, project, represented
from bacdl_cli.core.data.scaling import Scaling, scaled
from bacdl_cli.core.numeric.arrays import Array, Matrix, best_and_margin, is_sparse, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.linalg import ShiftedSparse, squared_distances, unit_length
from bacdl_cli.core.numeric.neighbours import Anchors, Points, link, nearest_centre
from bacdl_cli.core.solvers import cbg
from bacdl_cli.core.solvers.base import Block, Views, times
from bacdl_cli.core.solvers.updates import FixedFactorSolver, Mixer, Round, RowSolver
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

PREDICTED_AT_ONCE = 2048

S = TypeVar("S", bound=Mapping[str, Any])


Transform = Callable[[int, Matrix], Matrix]
"""From a view's number and some of its rows, to those rows as a solver takes them."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """Where samples belong."""

    labels: Array
    confidence: Array
    embedding: Array
    is_unlike: Array | None = None
    """For new samples, whether each resembles none of the fitted ones."""

    def __getitem__(self, rows: Array | slice) -> "Prediction":
        is_unlike = None if self.is_unlike is None else self.is_unlike[rows]
        return Prediction(self.labels[rows], self.confidence[rows], self.embedding[rows], is_unlike)

    @property
    def unlike(self) -> int:
        """The number of samples that resemble none of the fitted ones."""
        return 0 if self.is_unlike is None else int(np.count_nonzero(self.is_unlike))

    def unlabelling(self, unseen: Array) -> "Prediction":
        """In place, give these samples the label -1."""
        self.labels[unseen] = -1
        self.confidence[unseen] = 0
        self.embedding[unseen] = 0
        return self


class Predictor(ABC, Generic[S]):
    """Labels each sample by itself, from ``state`` alone.

    The state is nested dicts and lists of arrays, numbers and text, and is stored as it is. It holds every number
    that can move a result. Its keys, and what a predictor does with them, are part of the format: other behaviour
    takes another ``ID``.
    """

    ID: ClassVar[str]

    def __init__(self, state: S) -> None:
        self.state = state

    @property
    def weights(self) -> Array:
        """Per view, its weight in the loss; they sum to 1."""
        weights: Array = self.state["weights"]
        return weights

    @abstractmethod
    def predict(self, dataset: Dataset) -> Prediction:
        """Place samples that have the fitted views, in their order."""

    def label(self, dataset: Dataset) -> Prediction:
        """``predict``, with the label -1 for the samples that are ``unseen``."""
        return self.predict(dataset).unlabelling(self.unseen(dataset))

    def unseen(self, dataset: Dataset) -> Array:
        """Per sample, whether it is in no view."""
        return np.asarray(~dataset.mask.any(1))

    def coverage(self, dataset: Dataset) -> Array:
        """Per sample, the total weight of its views."""
        return np.asarray(dataset.mask @ self.weights)

    def discounted(self, prediction: Prediction, dataset: Dataset) -> Prediction:
        """In place, turn margins into confidences: each is scaled by the root of its ``coverage``."""
        prediction.confidence[:] = np.clip(prediction.confidence * np.sqrt(self.coverage(dataset)), 0, 1)
        return prediction


def in_blocks(
    samples: int, width: int, predict: Callable[[Array], Prediction], step: int = PREDICTED_AT_ONCE
) -> Prediction:
    """Label all samples, ``step`` rows at a time. ``width`` is the embedding's."""
    whole = Prediction(
        np.empty(samples, np.int32), np.empty(samples, np.float32), np.empty((samples, width), np.float32)
    )

    def fill(start: int) -> None:
        at = slice(start, min(start + step, samples))
        part = predict(np.arange(at.start, at.stop))
        whole.labels[at], whole.confidence[at], whole.embedding[at] = part.labels, part.confidence, part.embedding

    parallel_map(fill, range(0, samples, step))
    return whole


def nearest(distances: Array, embedding: Array) -> Prediction:
    """The centre with the least squared distance, and its margin over the next."""
    two = np.partition(distances, 1, axis=1)
    ratio = np.divide(two[:, 0], two[:, 1], out=np.ones_like(two[:, 0]), where=two[:, 1] > 0)
    return Prediction(distances.argmin(1), 1 - np.sqrt(ratio), embedding)


def one_block_each(dataset: Dataset, rows: Array, transform: Transform) -> Views:
    """The views of just these samples, numbered from 0."""
    views = enumerate(zip(dataset.views, dataset.mask[rows].T, strict=True))
    return [[Block.of(np.flatnonzero(seen), transform(r, view.take(rows[seen])))] for r, (view, seen) in views]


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
        anchors = voters["anchors"]
        points = represented(points, voters["representation"])
        if anchors["neighbours"]:
            odds += (link(anchors, points) @ voters["votes"]).T
        else:
            odds += voters["votes"][nearest_centre(anchors["standards"], anchors["lifted"], points)].T
    return odds


def rounds_state(solver: FixedFactorSolver) -> dict[str, Any]:
    """All that the solver needs."""

    def mixer(part: Mixer) -> dict[str, Any]:
        return {"turns": part.turns, "whitening": part.whitening}

    def rows(part: RowSolver) -> dict[str, Any]:
        return {"wA": part.wA, "wAA": part.wAA, "toward": part.toward, "repeats": part.repeats, "floor": part.floor}

    rounds = [{"solvers": list(map(rows, step.solvers)), "mixer": mixer(step.mixer)} for step in solver.rounds]
    return {"first": mixer(solver.first), "rounds": rounds, "sweeps": solver.sweeps}


def rounds_solver(state: dict[str, Any]) -> FixedFactorSolver:
    """Undo ``rounds_state``."""

    def mixer(stored: dict[str, Any]) -> Mixer:
        return Mixer(stored["turns"], stored["whitening"])

    def rows(stored: dict[str, Any]) -> RowSolver:
        return RowSolver(stored["wA"], stored["wAA"], stored["toward"], stored["repeats"], stored["floor"])

    rounds = [Round(list(map(rows, step["solvers"])), mixer(step["mixer"])) for step in state["rounds"]]
    return FixedFactorSolver(mixer(state["first"]), rounds, state["sweeps"])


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
        state = self.state
        solver = rounds_solver(self.state["rounds"])
        scalings = [PaperScaling(stored["mean"], stored["scale"]) if stored else None for stored in state["scalings"]]

        def block(rows: Array) -> Prediction:
            views = one_block_each(dataset, rows, lambda r, x: distributions(scalings[r], x))
            orders = [np.argsort(~seen, kind="stable") for seen in dataset.mask[rows].T]
            rolled = random_start(state["probes"], state["mix"], len(rows), views)
            start = [Er[order] for Er, order in zip(rolled, orders, strict=True)]
            embedding = unit_rows(solver.solve(len(rows), orders, start, [view[0].x for view in views])[1])
            return nearest(squared_distances(embedding, state["centres"]), embedding)

        return self.discounted(in_blocks(dataset.samples, len(state["centres"]), block), dataset)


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
            views = one_block_each(dataset, rows, lambda _, x: unit_length(x))
            embedding = unit_rows(cbg.graph(factors, views, dataset.mask[rows]) @ state["to_embedding"])
            return nearest(squared_distances(embedding, state["centres"]), embedding)

        return self.discounted(in_blocks(dataset.samples, state["centres"].shape[1], block), dataset)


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
            return nearest(squared_distances(x, state["centres"]), x @ state["to_embedding"])

        return self.discounted(in_blocks(dataset.samples, len(state["centres"]), block), dataset)


def scaled_rows(view: View, rows: Array, scaling: ViewScaling) -> Matrix:
    """Observed rows with their gaps filled, as k-means takes them."""
    x = scaled(view.take(rows), scaling)
    x *= np.float32(scaling["gain"])
    return x


def joined(dataset: Dataset, rows: Array, means: list[Array], take: Callable[[int, View, Array], Matrix]) -> Matrix:
    """What ``take`` gives of these samples, less the means, so that a missing view is zeros. Sparse stays sparse."""
    mask = np.column_stack([view.scalable(rows) for view in dataset.views])
    views = list(enumerate(dataset.views))
    probes = [take(r, view, rows[:0]) for r, view in views]
    dtype = np.result_type(*(probe.dtype for probe in probes))
    if any(map(is_sparse, probes)):
        spread = sparse.eye_array(len(rows), dtype=dtype, format="csc")
        parts = [spread[:, mask[:, r]] @ sparse.csr_array(take(r, view, rows[mask[:, r]])) for r, view in views]
        shifts = -sparse.block_diag([mean[None] for mean in means]).toarray().T
        return ShiftedSparse(sparse.hstack(parts, format="csr"), mask.astype(dtype), shifts.astype(dtype))
    whole = np.zeros((len(rows), sum(map(len, means))), dtype)
    columns = np.split(whole, np.cumsum([len(mean) for mean in means])[:-1], axis=1)

    def fill(at: slice) -> None:
        for r, view in views:
            seen = at.start + np.flatnonzero(mask[at, r])
            columns[r][seen] = take(r, view, rows[seen]) - means[r].astype(dtype)

    parallel_map(fill, row_blocks(*whole.shape))
    return whole


PREDICTORS: tuple[type[Predictor[Any]], ...] = (
    BipartitePredictor,
    CentrePredictor,
    ClassifierPredictor,
    ReplayPredictor,
)
