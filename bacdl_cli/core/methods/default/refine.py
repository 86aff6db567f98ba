"""The default method: BACDL's nine updates, from the start and on the input that ``start`` builds."""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.base import Outcome
from bacdl_cli.core.methods.default import start
from bacdl_cli.core.methods.default.confidence import calibration, cross_fitted
from bacdl_cli.core.methods.default.doubts import doubts, structure
from bacdl_cli.core.methods.default.notes import notes
from bacdl_cli.core.methods.default.start import Start
from bacdl_cli.core.methods.default.survey import Survey
from bacdl_cli.core.methods.predictors.base import PREDICTED_AT_ONCE, Prediction, in_blocks
from bacdl_cli.core.methods.predictors.projection import shaped
from bacdl_cli.core.methods.predictors.prototypes import (
    PrototypePredictor,
    PrototypeState,
    Scorer,
    best_and_margin,
    score,
)
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, one_hot, stochastic_columns, stochastic_rows
from bacdl_cli.core.numeric.sampling import draw
from bacdl_cli.core.solvers import loop
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.blocks import Block
from bacdl_cli.core.solvers.updates import Factors
from bacdl_cli.core.utils.progress import Progress, Step

FITTED = 4000
"""About how many samples the updates see, the clusters evened out."""
CHECKED = 5000
"""The samples that the confidence is calibrated on."""
IMBALANCE = 3
"""How many times larger than another a cluster may look to the solver."""
MEMBERSHIP_SHARE = 3.0
"""The weight of a sample's memberships beside its features, which vary by 1 inside a cluster."""
SOFTNESS = 0.6
"""Mass added to a start's row, so that every cluster can still grow."""
REPEATS = 4
MANY = 64
"""With more clusters, products among the factors are most of the work, and are taken in single precision."""
DATA_WEIGHT = 0.2
"""The reconstruction term of a model that explains nothing, at any n, v and k. Beta is set against this."""
OVERLAP_WEIGHT = 0.25
"""The alienation term at lambda 1, were the shared and specific parts both equal to the prototypes."""


@dataclass(frozen=True, eq=False)
class Started:
    """A dataset with its start, ready for the updates."""

    dataset: Dataset
    survey: Survey
    start: Start
    k: int
    fitted: Array
    """The rows of the start that the updates see."""
    checked: Array
    chances: Array
    """For the ``checked`` rows of the start, the chance that the sample belongs to each cluster."""
    doubts: list[str]

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        solver, parts = self.solver(settings), self.survey.sources.parts
        history = loop.run(_PerView(solver, parts), *settings.stop, progress)

        progress.stage("Labelling")
        scorer = self._scorer(solver) if history.iterations else self._start_scorer()
        labels, margins = best_and_margin(
            score(scorer, self.start.shared[self.checked], self.start.features[self.checked])
        )
        knots, chances = calibration(margins, self.chances[np.arange(len(labels)), labels], self.k)
        weights = solver.factors.a @ parts
        state = PrototypeState(
            weights=weights, encoder=self.start.encoder, scorer=scorer, margins=knots, chances=chances
        )
        predictor, ranking = PrototypePredictor(state), self.start.ranking
        details = {
            "start": ranking[0][0],
            "starts": [{"name": name, "score": round(value, 4)} for name, value in ranking],
            "starts_heard": len(self.start.says),
            "samples_fitted": len(self.start.shared),
            "view_kinds": [content.kind for content in self.survey.sources.contents],
            "view_trust": self.survey.view_weights.tolist(),
        }
        b = np.sqrt(solver.factors.b**2 @ parts)
        return Outcome(self._labelled(predictor), predictor, history, b, details | solver.details(), self.doubts)

    def _labelled(self, predictor: PrototypePredictor) -> Prediction:
        """All samples. Where the start holds them all, they need not be encoded again for each setting."""
        if len(self.start.shared) < self.dataset.samples:
            return predictor.predict(self.dataset)
        shared, features = self.start.shared, self.start.features
        return in_blocks(len(shared), self.k, lambda rows: predictor.decide(shared[rows], features[rows]))

    @property
    def _stretch(self) -> Array:
        """Per column of the start's memberships, its factor in X_r."""
        says = self.start.says
        return np.repeat(MEMBERSHIP_SHARE * np.sqrt(says / says.sum()), self.k).astype(np.float32)

    @property
    def _totals(self) -> list[float]:
        """Per source, what X_r is divided by, so that a row sums to 1 on average as the prototypes do."""
        shared = float(self._stretch.sum()) / self.k
        return [shared + float(x.sum()) / max(len(x), 1) for x in self.start.features.xs]

    def solver(self, settings: Settings) -> Solver:
        """The solver at the start, with the three terms scaled to be of one size at any n, v and k."""
        shared, features = self.start.shared[self.fitted], self.start.features[self.fitted]
        n, k, v = len(shared), self.k, len(features.xs)
        hot, soft = (
            one_hot(shared[:, :k].argmax(1), k),
            stochastic_rows(shared[:, :k] + SOFTNESS * shared[:, :k].mean(0)),
        )
        views, Er, prototypes, scales = [], [], [], []
        for (rows, x), total, weight in zip(features.by_view(), self._totals, self.survey.weights, strict=True):
            x = np.hstack([self._stretch * shared[rows], x]) / np.float32(total)
            edges = range(0, max(len(rows), 1), PREDICTED_AT_ONCE)
            views.append([Block.of(rows[i : i + PREDICTED_AT_ONCE], x[i : i + PREDICTED_AT_ONCE]) for i in edges])
            Er.append(np.zeros_like(soft))
            Er[-1][rows] = soft[rows]
            mean = x.sum(0, np.float64) / max(len(x), 1)
            prototypes.append(stochastic_columns(x.T @ hot[rows] + 1e-3 * mean[:, None] + 1e-12))
            variance = sum(block.squares for block in views[-1]) - len(x) * mean @ mean
            scales.append(DATA_WEIGHT * v / weight / max(variance, 1e-12))
        overlap = OVERLAP_WEIGHT / sum(np.vdot(A, A) for A in prototypes)
        objective = Objective.of(*settings.weights, settings.without, (v, n, k), np.array(scales), overlap, REPEATS)
        return Solver(views, _factors(prototypes, shared.shape[1], settings.without), Er, objective)

    def _scorer(self, solver: Solver) -> Scorer:
        """The loss of a sample whose rows of every E_r are one cluster's, with E where the start puts it."""
        k, columns, stretch = self.k, self.start.shared.shape[1], self._stretch[:, None]
        winner = self.start.shared[self.fitted, :k].astype(np.float64)
        to_consensus = np.linalg.solve(winner.T @ winner + 1e-6 * np.eye(k), winner.T @ solver.E)
        rows = solver.row_solvers()
        # Any common factor gives the same labels; this one keeps the scores near 1.
        unit = 1 / max(float(np.mean([np.trace(own.wAA) for own in rows])) / k, 1e-30)
        shared, own_features = [], []
        for own, total in zip(rows, self._totals, strict=True):
            shared.append(unit * stretch * own.wA[:columns] / total)
            shared[-1][:k] += unit * to_consensus @ own.toward
            own_features.append(unit * own.wA[columns:] / total)
        offsets = np.array([-unit * np.diag(own.wAA) / 2 for own in rows])
        return Scorer(from_memberships=shared, from_features=own_features, offsets=offsets)

    def _start_scorer(self) -> Scorer:
        """The winner's memberships as they are."""
        xs, first = self.start.features.xs, np.eye(self.start.shared.shape[1], self.k, dtype=np.float32)
        nothing = [np.zeros((x.shape[1], self.k), np.float32) for x in xs]
        return Scorer(
            from_memberships=[first] * len(xs), from_features=nothing, offsets=np.zeros((len(xs), self.k), np.float32)
        )


@dataclass(frozen=True, eq=False)
class _PerView:
    """The solver, with its sources' weights reported as their views'."""

    solver: Solver
    parts: Array

    def start(self) -> Step:
        return self._of_views(self.solver.start())

    def iterate(self, iteration: int) -> Step:
        return self._of_views(self.solver.iterate(iteration))

    def _of_views(self, step: Step) -> Step:
        return replace(step, weights=tuple((np.array(step.weights) @ self.parts).tolist()))


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Started:
    """Survey the data, and build the start."""
    progress.stage("Reducing the views")
    survey, rng = Survey.of(dataset, k, seed), np.random.default_rng([seed, 2])
    for note in notes(dataset, survey):
        progress.note(note)
    begun = start.build(survey, k, rng, progress)
    progress.stage("Checking the clusters")
    found = structure(survey, k, lambda: begun.winner)
    checked = draw(begun.features.present, CHECKED, rng)
    chances = begun.shared[checked, :k]
    if not (found.clear or found.signal):
        chances = np.full_like(chances, 1 / k)
    elif not begun.disconnected:
        points = shaped(survey.sources.points[checked], survey.shapes["distances"])
        posteriors = cross_fitted(points, chances.argmax(1), k, survey.weights)
        chances = chances if posteriors is None else posteriors
    fitted = _evened(begun.shared[:, :k].argmax(1), rng)
    return Started(dataset, survey, begun, k, fitted, checked, chances, doubts(dataset, survey, k, found))


def _evened(labels: Array, rng: np.random.Generator) -> Array:
    """Rows for the solver: at most ``FITTED`` at random, and those of small clusters all and repeated.

    E has columns of length 1, so a small cluster has large entries and would pull in a large one's samples.
    """
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    sizes = np.array(list(map(len, members))) * min(max(FITTED, 40 * len(members)) / len(labels), 1)
    least = min(sizes.max() / IMBALANCE, 2 * FITTED / len(members))
    return np.sort(
        np.concatenate([np.resize(rows, round(max(size, least, 1))) for rows, size in zip(members, sizes, strict=True)])
    )


def _factors(prototypes: list[Array], shared_columns: int, without: tuple[str, ...]) -> Factors:
    """Factors whose product is about these prototypes: P_r mostly the memberships, C_r the source's own part."""
    k = prototypes[0].shape[1]
    dtype = np.float32 if k > MANY else np.float64
    lean = 0.5 if {"shared", "specific"} & set(without) else 0.9
    shared = [A * np.where(np.arange(len(A)) < shared_columns, lean, 1 - lean)[:, None] for A in prototypes]
    mass = np.mean([part.sum(0) for part in shared], axis=0)
    identity = stochastic_columns(np.eye(k) + 0.01 / k)
    return Factors.neutral(
        P=[stochastic_columns(part).astype(dtype) for part in shared],
        C=identity.astype(dtype),
        Cr=[stochastic_columns(A - part).astype(dtype) for A, part in zip(prototypes, shared, strict=True)],
        D=np.vstack([identity * mass, identity * (1 - mass)]).astype(dtype),
    )
