"""What every predictor provides, and the steps that several share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.solvers.blocks import Block, Views
from bacdl_cli.core.utils.threads import parallel_map

PREDICTED_AT_ONCE = 2048

S = TypeVar("S", bound=Mapping[str, Any])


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
        self.labels[unseen], self.confidence[unseen], self.embedding[unseen] = -1, 0, 0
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


Transform = Callable[[int, Matrix], Matrix]
"""From a view's number and some of its rows, to those rows as a solver takes them."""


def one_block_each(dataset: Dataset, rows: Array, transform: Transform) -> Views:
    """The views of just these samples, numbered from 0."""
    views = enumerate(zip(dataset.views, dataset.mask[rows].T, strict=True))
    return [[Block.of(np.flatnonzero(seen), transform(r, view.take(rows[seen])))] for r, (view, seen) in views]
