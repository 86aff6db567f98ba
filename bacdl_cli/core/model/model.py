"""A fitted model: what labels new samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.pca import Reducer
from bacdl_cli.core.methods.predictors import Prediction, Predictor
from bacdl_cli.core.model.align import FittedView
from bacdl_cli.core.model.batches import Correction
from bacdl_cli.core.model.reference import Reference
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
    correction: Correction | None = None
    """The batch effects that were removed before the fit."""
    reference: Reference | None = None
    """None until ``remembering``, and in a model of format 1."""
    names: list[str] | None = None
    """Of the clusters, where a guide gave them."""

    @property
    def weights(self) -> Array:
        """Each view's weight in the loss, which the paper calls a. They sum to 1.

        The weight that the default method gives a view's data is another figure, ``Fit.view_weights``.
        """
        return self.predictor.weights if self.predictor else np.full(len(self.views), 1 / len(self.views))

    @property
    def reducers(self) -> dict[int, Reducer]:
        """The reducers of whole views that the method has learned, by the view's number."""
        sources = self.predictor.state.get("sources", ()) if self.predictor else ()
        return {first["view"]: first for first, *_ in sources if first["columns"] is None}

    def corrected(self, dataset: Dataset) -> Dataset:
        """Samples of the fitted input as the method saw them: with the model's fill, and without batch effects."""
        views = [
            view if view.fill is None else replace(view, fill=old.fill)
            for view, old in zip(dataset.views, self.views, strict=True)
        ]
        dataset = replace(dataset, views=tuple(views))
        return self.correction.apply(dataset) if self.correction else dataset

    def label(self, dataset: Dataset) -> Prediction:
        """Label samples of the fitted input, each by itself."""
        return self.require_predictor().label(self.corrected(dataset))

    def remembering(self, dataset: Dataset) -> "Model":
        """With a reference from the fitted dataset, which only a model that outlives its fit needs."""
        return replace(self, reference=Reference.of(dataset, self.corrected(dataset)))

    def require_predictor(self) -> Predictor[Any]:
        """The predictor, or an error for a method without one."""
        if self.predictor is None:
            raise InputError(f"--method {self.method} cannot label new samples; cluster them with the others")
        return self.predictor

    def require_reference(self, purpose: str) -> Reference:
        """The reference, or an error for a model without one."""
        if self.reference is None:
            raise InputError(
                f"{purpose} needs a sample of the fitted values, which runs of earlier releases did not keep; "
                "repeat the run with bacdl cluster --config RUN/config.yaml -o NEW"
            )
        return self.reference
