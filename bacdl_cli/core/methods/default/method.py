"""The default method from end to end. docs/method.md explains each step.

``prepare`` reduces the views, searches for separated groups, and builds an ensemble of base partitions, which the
groups may replace. ``fit`` forms the ensemble's consensus by BACDL's updates, and trains the classifier that labels all
samples.
"""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.base import Outcome
from bacdl_cli.core.methods.default.classifier import calibrate, train_classifier
from bacdl_cli.core.methods.default.ensemble import Ensemble, build_ensemble, consensus_solver
from bacdl_cli.core.methods.default.groups import MOST_GROUPS
from bacdl_cli.core.methods.default.guide import guide_classes, guided_labels
from bacdl_cli.core.methods.default.large import WholeMixture
from bacdl_cli.core.methods.default.partitions import FULL_PLAN, MANY_CLUSTERS, QUICK_PLAN, Plan, base_partitions
from bacdl_cli.core.methods.default.selection import partition_along_gaps
from bacdl_cli.core.methods.default.subsample import NOISE_WEIGHT, SIZE, Subsample, Walk
from bacdl_cli.core.methods.default.warnings import (
    cluster_warnings,
    clusters_in_one_group,
    data_warnings,
    has_clear_structure,
)
from bacdl_cli.core.methods.predictors import Classifier, ClassifierPredictor, ClassifierState, Prediction, in_blocks
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.partitions import numbered_by_size
from bacdl_cli.core.solvers import base
from bacdl_cli.core.solvers.bacdl import Solver
from bacdl_cli.core.utils.messages import Progress, Step, listed

REPLICATES = 3
"""Of each base partition. With one, two seeds agree by 5 points of ARI less. Six gain nothing."""


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> "PreparedDefault":
    """Do all the work that no setting but k and the seed touches."""
    progress.stage("Reducing the views")
    subsample = Subsample.of(dataset, k, seed)
    for note in _notes_on_weights(dataset, subsample):
        progress.note(note)

    progress.stage("Building partitions")
    rng = np.random.default_rng([seed, 2])
    is_guided = dataset.guide is not None
    whole = None
    if len(subsample.sources.rows) >= 2 * len(subsample) and not is_guided:
        whole = WholeMixture.fit(subsample, k, np.random.default_rng([seed, 5]))
    walks: dict[str, Walk] = {}
    if whole and subsample.is_large and whole.has_one_mode_each(subsample, k):
        partitions = {"mixture of all training samples": whole.labels[None, subsample.rows]}
    else:
        plan, replicates = _plan(subsample, k)
        walks = subsample.walks(plan, k, k, rng)
        partitions = base_partitions(subsample, walks, plan, k, replicates, rng)

    progress.stage("Scoring partitions")
    ensemble, best_scores, agreement = build_ensemble(subsample, np.stack(list(partitions.values()), axis=1), k)
    scores = dict(zip(partitions, best_scores.tolist(), strict=True))
    # A search for gaps that begins from these clusters can find groups that the first search missed.
    subsample = subsample.searched_again(ensemble.medoid)
    along_gaps = partition_along_gaps(subsample, ensemble.medoid, k)
    if along_gaps is None:
        mixture = whole.classifier if whole else None
        return PreparedDefault(dataset, subsample, walks, ensemble, scores, agreement, mixture, follows_gaps=False)
    # The score that lets a mixture win knows nothing of gaps, so no mixture competes with them.
    ensemble = Ensemble.of_one(along_gaps, k)
    return PreparedDefault(dataset, subsample, walks, ensemble, scores, agreement=1.0, mixture=None, follows_gaps=True)


def _plan(subsample: Subsample, k: int) -> tuple[Plan, int]:
    """The kinds of base partition, and the replicates of each."""
    # In a large input, a few partitions will do if gaps separate k groups already. They will also do for many
    # clusters, where a mixture of all training samples will beat any partition of the subsample.
    few_will_do = subsample.is_large and (subsample.groups.count == k or k > MANY_CLUSTERS)
    is_costly = subsample.is_large or len(subsample) * k > SIZE * MANY_CLUSTERS
    plan = QUICK_PLAN if few_will_do or k > MOST_GROUPS else FULL_PLAN
    return plan, 1 if is_costly else REPLICATES


@dataclass(frozen=True, eq=False)
class PreparedDefault:
    """A dataset with its ensemble, ready for the updates."""

    dataset: Dataset
    subsample: Subsample
    walks: dict[str, Walk]
    """Empty where the ``mixture`` was plainly right, so that no other partition was built."""
    ensemble: Ensemble
    scores: dict[str, float]
    """For each kind of base partition, the best score among its replicates."""
    agreement: float
    """The adjusted Rand index between the replicates."""
    mixture: Classifier | None
    """A mixture of all training samples, where those are many."""
    follows_gaps: bool
    """Whether a partition along the gaps has replaced the ensemble."""

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        """Form the consensus, and label every sample."""
        subsample, sources, k = self.subsample, self.subsample.sources, self.ensemble.k
        progress.stage("Fitting")
        solver = consensus_solver(subsample, self.ensemble, settings)
        history = base.run(_ReportedByView(solver, sources.view_shares), *settings.stop, progress)
        labels = numbered_by_size(solver.votes().argmax(axis=1), k)
        class_names, classes = guide_classes(self.dataset, subsample)
        if class_names:
            labels = guided_labels(subsample, self.walks, self.ensemble, labels, classes, len(class_names))

        progress.stage("Labelling")
        is_clear = has_clear_structure(subsample, labels, k)
        rng = np.random.default_rng([settings.seed, 3])
        if self.mixture and not self.walks:
            classifier = self.mixture
        else:
            classifier = train_classifier(
                subsample, self.walks, labels, k, rng, follows_gaps=self.follows_gaps, rival=self.mixture
            )
        are_separated = self.follows_gaps and subsample.groups.count >= k
        margins, chances = calibrate(subsample, classifier, k, is_clear=is_clear, are_separated=are_separated)
        a = solver.factors.a @ sources.view_shares
        b = np.sqrt(solver.factors.b**2 @ sources.view_shares)
        predictor = ClassifierPredictor(
            ClassifierState(
                weights=a, sources=sources.reducers, classifier=classifier, margins=margins, chances=chances
            )
        )
        prediction = self._label_all(predictor)

        warnings = data_warnings(self.dataset, subsample, k, is_clear, 1 if class_names else self.agreement)
        details = self._details(are_separated) | solver.details()
        if class_names:
            details["guide"] = class_names
        else:
            rows_in_dataset = sources.rows[subsample.rows]
            labels = prediction.labels[rows_in_dataset]
            details["one_group"] = one_group = clusters_in_one_group(subsample, labels, k)
            warnings += cluster_warnings(self.dataset, subsample, labels, k, one_group)
        groups = np.full(self.dataset.samples, -1)
        groups[sources.rows] = subsample.groups.labels
        return Outcome(prediction, predictor, history, b, details, warnings, groups)

    def _label_all(self, predictor: ClassifierPredictor) -> Prediction:
        """Where every sample was a training sample, none needs to be reduced again."""
        points = self.subsample.sources.points
        if len(points) < self.dataset.samples:
            return predictor.predict(self.dataset)
        return in_blocks(len(points), self.ensemble.k, lambda rows: predictor.decide(points[rows]))

    def _details(self, are_separated: bool) -> dict[str, object]:
        """What run.json records of this method's work."""
        best_first = sorted(self.scores, key=lambda name: -self.scores[name])
        return {
            "starts": [{"name": name, "score": round(self.scores[name], 4)} for name in best_first],
            "separate": are_separated,
            "separated_groups": self.subsample.groups.count,
            "samples_fitted": len(self.subsample.sources.rows),
            "view_kinds": [view.kind for view in self.dataset.views],
            "view_trust": self.subsample.view_weights.tolist(),
        }


@dataclass(frozen=True, eq=False)
class _ReportedByView:
    """The solver, with the weights of its sources reported as those of their views."""

    solver: Solver
    view_shares: Array

    def start(self) -> Step:
        return self._by_view(self.solver.start())

    def iterate(self, iteration: int) -> Step:
        return self._by_view(self.solver.iterate(iteration))

    def _by_view(self, step: Step) -> Step:
        weights = np.array(step.weights) @ self.view_shares
        return replace(step, weights=tuple(weights.tolist()))


def _notes_on_weights(dataset: Dataset, subsample: Subsample) -> list[str]:
    """A sentence for each departure from counting every view once."""
    names = [view.name for view in dataset.views]
    notes = []
    for shares in subsample.sources.view_shares:
        if np.count_nonzero(shares) > 1:
            notes.append(
                f"views {listed(names[r] for r in np.flatnonzero(shares))} repeat one another, and count as one"
            )
    if all(view.weight == 1 for view in dataset.views):
        for r in np.flatnonzero(subsample.view_weights <= NOISE_WEIGHT):
            notes.append(f"view {names[r]} counts for little, as it looks like noise; --view-weights overrules that")
    return notes
