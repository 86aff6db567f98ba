"""BACDL as printed: the paper's normalisation, a random start, and k-means on E."""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.methods.base import Outcome, cluster_embedding, view_blocks
from bacdl_cli.core.methods.predictors import ReplayPredictor, ReplayState, distributions, random_start, rounds_state
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, stochastic_columns, unit_rows
from bacdl_cli.core.solvers import base
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.base import Views
from bacdl_cli.core.solvers.updates import Factors
from bacdl_cli.core.utils.messages import Progress

PROBES = 8


@dataclass(frozen=True, eq=False)
class Normalised:
    """The observed samples as probability distributions, and their start."""

    scalings: list[PaperScaling | None]
    views: Views
    dataset: Dataset
    probes: list[Array]
    mix: Array

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        rng = np.random.default_rng([settings.seed, 1])
        solver = self.solver(settings, rng)
        history = base.run(solver, *settings.stop, progress)

        progress.stage("Labelling")
        centres, prediction = cluster_embedding(unit_rows(solver.E), self.dataset.mask, solver.E.shape[1], rng)
        state = ReplayState(
            weights=solver.factors.a,
            scalings=[{"mean": scaling.mean, "scale": scaling.scale} if scaling else None for scaling in self.scalings],
            probes=self.probes,
            mix=self.mix,
            rounds=rounds_state(solver.replay()),
            centres=centres,
        )
        predictor = ReplayPredictor(state)
        return Outcome(
            predictor.discounted(prediction, self.dataset), predictor, history, solver.factors.b, solver.details()
        )

    def solver(self, settings: Settings, rng: np.random.Generator) -> Solver:
        """The solver at a start of uniform random values, normalised to their constraints."""
        n, v = self.dataset.mask.shape
        k = self.mix.shape[2]

        def columns(height: int) -> Array:
            return stochastic_columns(rng.random((height, k)))

        P, Cr = ([columns(len(probe)) for probe in self.probes] for _ in range(2))
        factors = Factors.neutral(P, columns(k), Cr, columns(2 * k))
        return Solver(
            self.views,
            factors,
            random_start(self.probes, self.mix, n, self.views),
            Objective.of(*settings.weights, settings.without, (v, n, k), np.ones(v)),
        )


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Normalised:
    """Normalise, unless ``preprocess`` has."""
    progress.stage("Normalising")
    scalings = [None if dataset.normalized == "paper" else PaperScaling.fit(view) for view in dataset.views]
    views = view_blocks(dataset, lambda r, x: distributions(scalings[r], x))
    rng = np.random.default_rng(seed)
    probes = [np.sqrt(view.width) * rng.standard_normal((view.width, PROBES)) for view in dataset.views]
    return Normalised(scalings, views, dataset, probes, rng.uniform(-50, 50, (len(probes), PROBES, k)))
