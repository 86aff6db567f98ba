"""The default method from end to end: starts, their consensus, and the classifier that labels every sample."""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.base import Outcome
from bacdl_cli.core.methods.default.ballot import Ballot, by_size, elect
from bacdl_cli.core.methods.default.confidence import calibration, cross_fitted
from bacdl_cli.core.methods.default.consensus import solver_for
from bacdl_cli.core.methods.default.diagnostics import warnings_for
from bacdl_cli.core.methods.default.guide import guided
from bacdl_cli.core.methods.default.starts import ALL_STARTS, FEW_STARTS, MANY_CLUSTERS, build_starts
from bacdl_cli.core.methods.default.subsample import NOISE_WEIGHT, SIZE, Subsample
from bacdl_cli.core.methods.default.training import train
from bacdl_cli.core.methods.default.valleys import has_clear_structure
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.methods.predictors.base import Prediction, in_blocks
from bacdl_cli.core.methods.predictors.classifier import Classifier, ClassifierPredictor, ClassifierState, scores
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, best_and_margin, softmax
from bacdl_cli.core.solvers import loop
from bacdl_cli.core.solvers.bacdl import Solver
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.progress import Progress, Step
from bacdl_cli.core.utils.wording import listed

REPLICATES = 3
"""Of each start. One leaves the seed 5 points of ARI more to decide; six gain nothing."""


@dataclass(frozen=True, eq=False)
class Started:
    """A dataset with its starts, ready for the updates."""

    dataset: Dataset
    subsample: Subsample
    walks: dict[str, Walk]
    ballot: Ballot
    scores: dict[str, float]
    """Per start, the best score among its replicates."""
    agreement: float
    """Between the replicates."""

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        subsample, sources, k = self.subsample, self.subsample.sources, self.ballot.k
        solver = solver_for(subsample, self.ballot, settings)
        history = loop.run(_PerView(solver, sources.parts), *settings.stop, progress)
        labels = by_size(solver.votes().argmax(1), k)
        names, classes = self._guide()
        if names:
            labels = guided(subsample, self.walks, self.ballot, labels, classes, len(names))

        progress.stage("Labelling")
        is_clear = self.ballot.is_separate or has_clear_structure(subsample, labels, k)
        classifier = train(subsample, self.walks, labels, k, np.random.default_rng([settings.seed, 3]), bool(names))
        margins, chances = self._calibration(classifier, is_clear)
        weights = solver.factors.a @ sources.parts
        predictor = ClassifierPredictor(
            ClassifierState(
                weights=weights, sources=sources.reducers, classifier=classifier, margins=margins, chances=chances
            )
        )
        details = {
            "starts": [{"name": name, "score": round(score, 4)} for name, score in self.scores.items()],
            "separate": self.ballot.is_separate,
            "samples_fitted": len(sources.rows),
            "view_kinds": [view.kind for view in self.dataset.views],
            "view_trust": _view_weights(subsample).tolist(),
        }
        details |= {"guide": names} if names else {}
        warnings = warnings_for(self.dataset, subsample, k, is_clear, 1 if names else self.agreement)
        b = np.sqrt(solver.factors.b**2 @ sources.parts)
        return Outcome(self._labelled(predictor), predictor, history, b, details | solver.details(), warnings)

    def _guide(self) -> tuple[list[str], Array]:
        """The guide's classes, and per sample of the subsample its place among them, or -1."""
        if self.dataset.guide is None:
            return [], np.zeros(0)
        known = self.dataset.guide[self.subsample.sources.rows[self.subsample.rows]]
        names, places = np.unique(np.append(known, ""), return_inverse=True)
        if len(names) == 1:
            raise InputError("--guide gives a class only to samples that are in no view")
        return names[1:].tolist(), places[:-1] - 1

    def _calibration(self, classifier: Classifier, is_clear: bool) -> tuple[Array, Array]:
        subsample, k = self.subsample, self.ballot.k
        odds = scores(classifier, subsample.sources.points[subsample.rows])
        labels, margins = best_and_margin(odds)
        chances = None
        if not (is_clear or subsample.has_signal):
            chances = np.full_like(odds, 1 / k)
        elif not self.ballot.is_separate:
            chances = cross_fitted(subsample.points["distances"], labels, k, subsample.weights)
        chances = softmax(odds) if chances is None else chances
        return calibration(margins, chances[labels, np.arange(len(labels))], k)

    def _labelled(self, predictor: ClassifierPredictor) -> Prediction:
        """All samples. Where all were trained on, they need not be reduced again."""
        points = self.subsample.sources.points
        if len(points) < self.dataset.samples:
            return predictor.predict(self.dataset)
        return in_blocks(len(points), self.ballot.k, lambda rows: predictor.decide(points[rows]))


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
    """Reduce the views, and build and score the starts."""
    progress.stage("Reducing the views")
    subsample, rng = Subsample.of(dataset, k, seed), np.random.default_rng([seed, 2])
    for note in _notes(dataset, subsample):
        progress.note(note)

    progress.stage("Building starts")
    replicates = 1 if subsample.is_large or len(subsample) * k > SIZE * MANY_CLUSTERS else REPLICATES
    # A subsample has few samples of each of many clusters, so the mixture of the training samples will do better.
    plan = FEW_STARTS if subsample.is_large and k > MANY_CLUSTERS else ALL_STARTS
    walks = subsample.walks(plan, k, k, rng)
    starts = build_starts(subsample, walks, plan, k, replicates, rng)

    progress.stage("Scoring the starts")
    ballot, best_scores, agreement = elect(subsample, np.stack(list(starts.values()), 1), k)
    ranked = sorted(zip(starts, best_scores.tolist(), strict=True), key=lambda pair: -pair[1])
    return Started(dataset, subsample, walks, ballot, dict(ranked), agreement)


def _view_weights(subsample: Subsample) -> Array:
    """Per view, the greatest weight among its sources; 0 for one that does not vary."""
    return np.asarray((subsample.weights[:, None] * (subsample.sources.parts > 0)).max(0))


def _notes(dataset: Dataset, subsample: Subsample) -> list[str]:
    """A sentence for each departure from taking every view as it is."""
    notes, names = [], [view.name for view in dataset.views]
    for source in subsample.sources.reducers:
        if len(views := sorted({reducer["view"] for reducer in source})) > 1:
            notes.append(f"views {listed(names[r] for r in views)} repeat one another, and count as one")
    if all(view.weight == 1 for view in dataset.views):
        for r in np.flatnonzero(_view_weights(subsample) <= NOISE_WEIGHT):
            notes.append(f"view {names[r]} counts for little, as it looks like noise; --view-weights overrules that")
    return notes
