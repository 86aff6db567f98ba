"""The default method up to its updates: build the candidates, rank them, and describe every sample by the best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.methods.default.candidates import Candidate, candidates
from bacdl_cli.core.methods.default.extension import graph_over_pool, graph_over_survey, mixture_over_pool
from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.picking import Measures, is_disconnected, judge, most_central, say
from bacdl_cli.core.methods.default.survey import Survey
from bacdl_cli.core.methods.predictors.memberships import AnchorGraph, Posterior, log_odds, memberships
from bacdl_cli.core.methods.predictors.projection import shaped
from bacdl_cli.core.methods.predictors.prototypes import Encoder, own_features
from bacdl_cli.core.numeric.arrays import Array, one_hot
from bacdl_cli.core.numeric.linalg import inverse_root
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.progress import Progress
from bacdl_cli.core.utils.threads import parallel_map

LINEAR_SHAPES = ("flat distances", "flat angles")
SHARED_COLUMNS = 400
"""The most memberships that X_r holds; with many clusters, fewer starts have a say."""
WALK_LUCK = 2.0
HEAD_START = 0.03
"""On a large input, the share of its score that a mixture is spared: it gains more from the further samples."""
OVERLAPPING = 0.3
"""Below this cohesion a graph has no shapes to follow, and only a mixture of the whole pool can part the clusters."""


@dataclass(frozen=True, eq=False)
class Start:
    """The sources' sample as the solver sees it."""

    encoder: Encoder
    shared: Array
    """The memberships of the starts that have a say, side by side, the winner first."""
    says: Array
    features: Points
    winner: Array
    """The winner's labels for the survey."""
    disconnected: bool
    ranking: list[tuple[str, float]]
    """Every candidate's name and score, the winner first."""


def build(survey: Survey, k: int, rng: np.random.Generator, progress: Progress) -> Start:
    """Build the candidates, and let the best and its near rivals describe the sources' sample."""
    progress.stage("Building starts")
    found = candidates(survey, k, rng)
    progress.stage("Picking a start")
    pool, large = survey.sources.points, len(survey.sources.points) > len(survey.points)
    ranked = _ranked(survey, found, k)
    says = say([verdict for _, verdict in ranked])[: 1 if large else max(SHARED_COLUMNS // k, 1)]
    heard = [own for own, _ in ranked[: len(says)]]

    linear_shape, mixture = _describing(survey, heard[0].labels, k)
    shape_names = {linear_shape, *(own.shape for own in heard if not own.is_walk)}
    walks = [own for own in heard if own.is_walk]
    shapes = {name: survey.shapes[name] for name in sorted(shape_names | {own.shape for own in walks[:1]})}
    forms = {name: shaped(pool, own) for name, own in shapes.items()}
    graph: AnchorGraph | None = None
    starts: list[Posterior | None]
    if not large:
        graph = graph_over_survey(survey, walks, k) if walks else None
        starts = [
            None if own.is_walk else _mixture(survey, own.shape, own.labels, k).posterior(own.shape) for own in heard
        ]
        parts = memberships(starts, graph, forms)
    elif walks:
        graph, part = graph_over_pool(survey, walks[0], forms[walks[0].shape], k, survey.sources.is_sample, rng)
        starts, parts = [None], [part]
    else:
        starts = [mixture_over_pool(survey, mixture, forms[linear_shape], rng).posterior(linear_shape)]
        parts = memberships(starts, None, forms)

    axes = _axes(Mixture.fit(forms[linear_shape], one_hot(parts[0].argmax(1), k), survey.weights))
    used = {linear_shape, *(own["shape"] for own in (*starts, graph) if own)}
    encoder = Encoder(
        sources=survey.sources.reducers,
        shapes={name: own for name, own in shapes.items() if name in used},
        starts=starts,
        graph=graph,
        shape=linear_shape,
        axes=axes,
    )
    ranking = [(own.name, verdict.score) for own, verdict in ranked]
    return Start(
        encoder,
        np.hstack(parts),
        says,
        own_features(forms[linear_shape], axes),
        heard[0].labels,
        is_disconnected(survey, ranked[0][1]),
        ranking,
    )


def _ranked(survey: Survey, found: Sequence[Candidate], k: int) -> list[tuple[Candidate, Measures]]:
    """The winner, and then the others by their score."""

    def judged(candidate: Candidate) -> tuple[Candidate, Measures]:
        own = judge(survey, candidate.labels, k)
        # A walk is judged on the neighbours that it was cut by. A small sample's chance halves flatter it most.
        luck = WALK_LUCK * (1 - own.cohesion) / np.sqrt(len(survey.points)) / (k - 1) ** 2
        spared = HEAD_START * survey.sources.is_sample
        if len(survey.sources.points) >= 2 * len(survey.points):
            spared += max(OVERLAPPING - own.cohesion, 0)
        handicap = luck + spared * abs(own.score)
        return candidate, replace(own, handicap=float(handicap)) if candidate.is_walk else own

    ranked = sorted(parallel_map(judged, found), key=lambda pair: -pair[1].score)
    if survey.sources.is_sample:
        # The walks outnumber the mixtures, and would undo their head start.
        return ranked
    winner = ranked.pop(most_central([own.labels for own, _ in ranked], [own for _, own in ranked], k))
    return [winner, *ranked]


def _mixture(survey: Survey, shape: str, labels: Array, k: int) -> Mixture:
    return Mixture.fit(survey.shaped(shape), one_hot(labels, k), survey.weights)


def _describing(survey: Survey, labels: Array, k: int) -> tuple[str, Mixture]:
    """The shape and the mixture that give most of the survey these labels."""
    mixtures = {shape: _mixture(survey, shape, labels, k) for shape in LINEAR_SHAPES}

    def kept(shape: str) -> float:
        return float(np.mean(log_odds(mixtures[shape].posterior(shape), survey.shaped(shape)).argmax(1) == labels))

    shape = max(mixtures, key=kept)
    return shape, mixtures[shape]


def _axes(mixture: Mixture) -> list[Array]:
    """Per source, the directions in which the clusters' means differ, in units of the spread inside clusters."""
    axes = []
    for means, covariance in zip(mixture.means, mixture.covariances, strict=True):
        whitening = inverse_root(covariance)[0]
        directions = np.linalg.svd(np.sqrt(mixture.shares)[:, None] * means @ whitening, full_matrices=False)[2]
        axes.append((whitening @ directions[: len(means)].T).astype(np.float32))
    return axes
