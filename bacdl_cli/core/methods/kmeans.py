"""The baseline: fill missing views with their means, join the views, and run k-means."""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.base import NARROW, Outcome
from bacdl_cli.core.methods.predictors.kmeans import CentrePredictor, CentreState, joined
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import polar
from bacdl_cli.core.numeric.lloyd import kmeans
from bacdl_cli.core.numeric.sampling import POOL, draw
from bacdl_cli.core.solvers.loop import History
from bacdl_cli.core.utils.progress import Progress, Step


@dataclass(frozen=True, eq=False)
class Filled:
    """The joined views of the samples that the centres are learned from."""

    dataset: Dataset
    means: list[Array]
    pool: Matrix
    k: int

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        assert settings.max_iter is not None and settings.tol is not None
        best = kmeans(self.pool, self.k, np.random.default_rng(settings.seed), 10, settings.max_iter, settings.tol)
        equal, span = np.full(len(self.means), 1 / len(self.means)), polar(best.centres.T).astype(best.centres.dtype)
        predictor = CentrePredictor(
            CentreState(weights=equal, narrow=NARROW, means=self.means, centres=best.centres, to_embedding=span)
        )
        weights = tuple(equal.tolist())
        steps = [Step(i, {"reconstruction": loss}, weights) for i, loss in enumerate(best.losses)]
        progress.step(steps[-1])

        progress.stage("Labelling")
        details = {"samples_fitted": self.pool.shape[0]}
        return Outcome(predictor.predict(self.dataset), predictor, History(steps, best.converged), details=details)


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Filled:
    """Fill and join the views."""
    progress.stage("Filling")
    means = [view.feature_means() for view in dataset.views]
    rows = draw(dataset.mask, POOL, np.random.default_rng(seed))
    return Filled(dataset, means, joined(dataset, means, rows), k)
