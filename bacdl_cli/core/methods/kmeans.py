"""The baseline: scale each view, fill missing ones with their means, join them, and run k-means."""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.pca import BASIS_ROWS
from bacdl_cli.core.data.scaling import fit_scaling
from bacdl_cli.core.methods.base import Outcome
from bacdl_cli.core.methods.predictors import CentrePredictor, CentreState, ViewScaling, joined, scaled_rows
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import POOL, Array, Matrix, draw, stream
from bacdl_cli.core.numeric.linalg import polar, squared_lengths, top_directions
from bacdl_cli.core.numeric.partitions import Partition, kmeans, lloyd, means
from bacdl_cli.core.solvers.base import History
from bacdl_cli.core.utils.messages import Progress, Step
from bacdl_cli.core.utils.parallel import parallel_map

STARTS = 10
START_SAMPLES, START_SAMPLES_PER_CLUSTER = 5000, 200


@dataclass(frozen=True, eq=False)
class Filled:
    """The joined views of the samples that the centres are learned from."""

    dataset: Dataset
    scalings: list[ViewScaling]
    means: list[Array]
    pool: Matrix
    k: int

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        assert settings.max_iter is not None and settings.tol is not None
        best = _best_of_starts(self.pool, self.k, np.random.default_rng(settings.seed), settings.max_iter, settings.tol)
        equal = np.full(len(self.means), 1 / len(self.means))
        span = polar(best.centres.T).astype(best.centres.dtype)
        predictor = CentrePredictor(
            CentreState(
                weights=equal,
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


def _best_of_starts(x: Matrix, k: int, rng: np.random.Generator, max_iter: int, tol: float) -> Partition:
    """k-means. On many samples, the starts compete on a part of them, and the winner goes on with all.

    The k centres lie near the space of the leading principal components (Ding and He, 2004), so the starts need no
    more.
    """
    size = max(START_SAMPLES, START_SAMPLES_PER_CLUSTER * k)
    if x.shape[0] <= 2 * size:
        return kmeans(x, k, rng, STARTS, max_iter, tol)
    part = x[np.sort(rng.choice(x.shape[0], size, replace=False))]
    components = part
    if x.shape[1] > 10 * (count := 2 * k + 10):
        components = part @ top_directions(part, count, rng, steps=2)[1]
    winner = kmeans(components, k, rng, STARTS, max_iter, tol)
    return lloyd(x, means(part, winner.labels, k)[None], max_iter, tol)[0]


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Filled:
    """Scale, fill and join the views."""
    progress.stage("Filling")
    fitted = parallel_map(_fit_view, dataset.views)
    scalings = [scaling for scaling, _ in fitted]
    view_means = [mean for _, mean in fitted]
    rows = draw(dataset.mask, POOL, stream(seed))
    pool = joined(dataset, rows, view_means, lambda r, view, at: scaled_rows(view, at, scalings[r]))
    return Filled(dataset, scalings, view_means, pool, k)


def _fit_view(view: View) -> tuple[ViewScaling, Array]:
    """A scaling that leaves a total variance of 1, so that a wide view does not drown a narrow one; and the mean."""
    rows = replace(view, observed=view.scalable()).some_rows(BASIS_ROWS)
    fitted = fit_scaling(view.take(rows), view.kind)
    scaling, x = fitted.scaling, fitted.values
    mean = np.asarray(x.mean(axis=0))
    variance = squared_lengths(x).mean() - mean @ mean
    gain = float(variance**-0.5) if variance > 1e-6 else 0.0
    return ViewScaling(**scaling, gain=gain), gain * mean
