"""The baseline: scale each view, fill missing ones with their means, join them, and run k-means."""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.standardize import Scaling, learn_scaling, scaled
from bacdl_cli.core.methods.base import NARROW, Outcome
from bacdl_cli.core.methods.predictors.kmeans import ScaledCentrePredictor, ScaledCentreState, joined
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import polar
from bacdl_cli.core.numeric.lloyd import kmeans
from bacdl_cli.core.numeric.sampling import POOL, draw, stream
from bacdl_cli.core.solvers.loop import History
from bacdl_cli.core.utils.progress import Progress, Step

SCALING_CELLS, SCALING_ROWS = 1 << 23, 1000
"""A view's scaling is learned from so many cells, or so many samples if that is more."""


@dataclass(frozen=True, eq=False)
class Filled:
    """The joined views of the samples that the centres are learned from."""

    dataset: Dataset
    scalings: list[Scaling]
    means: list[Array]
    pool: Matrix
    k: int

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        assert settings.max_iter is not None and settings.tol is not None
        best = kmeans(self.pool, self.k, np.random.default_rng(settings.seed), 10, settings.max_iter, settings.tol)
        equal, span = np.full(len(self.means), 1 / len(self.means)), polar(best.centres.T).astype(best.centres.dtype)
        predictor = ScaledCentrePredictor(
            ScaledCentreState(
                weights=equal,
                narrow=NARROW,
                scalings=self.scalings,
                means=self.means,
                centres=best.centres,
                to_embedding=span,
            )
        )
        weights = tuple(equal.tolist())
        steps = [Step(i, {"reconstruction": loss}, weights) for i, loss in enumerate(best.losses)]
        progress.step(steps[-1])

        progress.stage("Labelling")
        details = {"samples_fitted": self.pool.shape[0]}
        return Outcome(predictor.predict(self.dataset), predictor, History(steps, best.converged), details=details)


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Filled:
    """Scale, fill and join the views."""
    progress.stage("Filling")
    rng = stream(seed)
    rows = draw(dataset.mask, POOL, rng)
    scalings, means = [], []
    for view in dataset.views:
        enough = max(SCALING_ROWS, SCALING_CELLS // view.row_cost)
        observed = view.take(draw(view.observed[:, None], enough, rng))
        scalings.append(learn_scaling(observed))
        means.append(np.asarray(scaled(observed, scalings[-1]).sum(axis=0)) / max(observed.shape[0], 1))
    return Filled(dataset, scalings, means, joined(dataset, rows, means, scalings), k)
