"""A fitted model: what labels new samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors.base import Prediction, Predictor
from bacdl_cli.core.model.matching import FittedView, match_views
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class Model:
    """A method's fit, and the views that it was fitted on."""

    method: str
    normalized: str
    suffix: str
    views: list[FittedView]
    predictor: Predictor[Any] | None

    @property
    def weights(self) -> Array:
        """Per view, its weight; they sum to 1."""
        return self.predictor.weights if self.predictor else np.full(len(self.views), 1 / len(self.views))

    def predict(self, dataset: Dataset) -> tuple[Prediction, list[str]]:
        """Label new samples that have any of the views; and say how the views were matched."""
        if self.predictor is None:
            raise InputError(f"--method {self.method} cannot label new samples; cluster them with the others")
        if dataset.normalized != self.normalized:
            raise InputError(
                f"the run's input had --normalize {self.normalized}, and {dataset.name} has "
                f"--normalize {dataset.normalized}; fit and predict on data that are not normalised"
            )
        matched, notices = match_views(self.views, dataset, dataset.suffix == self.suffix)
        return unlabel_unseen(matched, self.predictor.predict(matched)), notices


def unlabel_unseen(dataset: Dataset, prediction: Prediction) -> Prediction:
    """In place, give the samples that are in no view the label -1."""
    unseen = ~dataset.mask.any(1)
    prediction.labels[unseen], prediction.confidence[unseen], prediction.embedding[unseen] = -1, 0, 0
    return prediction
