"""Carry a start from the survey to any sample, learning from the larger pool where there is one."""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.methods.default.candidates import Candidate
from bacdl_cli.core.methods.default.graphs import fit_anchors, neighbour_count
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.partition import cut_pieces, join_gaussians
from bacdl_cli.core.methods.default.picking import judge, say
from bacdl_cli.core.methods.default.survey import Survey
from bacdl_cli.core.methods.default.walk import Walk, step_count
from bacdl_cli.core.methods.predictors.memberships import AnchorGraph, CoarseCells, nearest_cell
from bacdl_cli.core.methods.predictors.neighbours import Anchors, lift, link
from bacdl_cli.core.numeric.arrays import Array, one_hot, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.lloyd import lloyd, means
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import draw

ANCHORS = 4000
MEMBERSHIP_POWER = 0.7
CELLS = 256
SURE = 0.95
"""The mean membership in one cluster from which a cell's samples are not searched for."""


def graph_over_survey(survey: Survey, walks: Sequence[Candidate], k: int) -> AnchorGraph:
    """The graph of the first of these walks, with the memberships of them all. Every sample is an anchor."""
    points = survey.shaped(walks[0].shape)
    anchors = fit_anchors(points, survey.weights, neighbour_count(len(points), k))
    walk = walks[0].walk
    assert walk is not None
    reached = [_arriving(walk, own.labels, np.arange(len(points)), k) for own in walks]
    return AnchorGraph(
        shape=walks[0].shape,
        anchors=anchors,
        memberships=np.stack(reached, 1),
        power=MEMBERSHIP_POWER,
        cells=None,
    )


def graph_over_pool(
    survey: Survey, start: Candidate, pool: Points, k: int, with_cells: bool, rng: np.random.Generator
) -> tuple[AnchorGraph, Array]:
    """A finer graph whose borders are drawn anew from the start's, and the pool's memberships in it."""
    chosen = draw(pool.present, ANCHORS, rng)
    anchors = fit_anchors(pool[chosen], survey.weights, neighbour_count(len(chosen), k))
    walk = Walk.over(link(anchors, pool))
    known = np.zeros((len(pool), k), np.float32)
    known[survey.rows, start.labels] = 1
    for _ in range(3):
        reached = walk.out @ (walk.back @ known)
        known = np.where(known.any(1, keepdims=True), known, stochastic_rows(reached))
    labels = known.argmax(1)
    leading = unit_rows(walk.embedding(k + 1, rng, step_count(len(chosen), k)))
    cut = lloyd(leading, means(leading, labels, k), 10).labels
    # The embedding can miss what set the start apart, such as a class that is long and thin.
    verdicts = [judge(survey, own[survey.rows], k) for own in (labels, cut)]
    labels = cut if len(say(verdicts)) == 2 else labels
    arrived = _arriving(walk, labels, chosen, k)
    own = stochastic_rows((walk.out @ arrived) ** MEMBERSHIP_POWER)
    cells = _cells(anchors, pool, own, rng) if with_cells else None
    return AnchorGraph(
        shape=start.shape, anchors=anchors, memberships=arrived[:, None], power=MEMBERSHIP_POWER, cells=cells
    ), own


def _arriving(walk: Walk, labels: Array, anchors: Array, k: int) -> Array:
    """Per anchor, the clusters of the samples that link to it. One that none links to keeps its own label."""
    hot = one_hot(labels, k)
    return stochastic_rows(walk.back @ hot + 1e-6 * hot[anchors])


def _cells(anchors: Anchors, pool: Points, memberships: Array, rng: np.random.Generator) -> CoarseCells:
    """A few steps of k-means on the sources that each sample has, from the samples that have most."""
    count = max(CELLS, 2 * memberships.shape[1])
    seeds = np.lexsort((rng.random(len(pool)), -pool.present.sum(1)))[:count]
    everyone, centres = [np.arange(len(seeds))] * len(pool.xs), [x[seeds] for x in pool.values]
    for _ in range(4):
        lifted = np.ascontiguousarray(lift(anchors["standards"], Points(len(seeds), everyone, centres), True).T)
        nearest = nearest_cell(anchors, lifted, pool)
        centres = [means(x, nearest[rows], len(seeds)) for rows, x in pool.by_view()]
    typical = means(memberships, nearest, len(seeds))
    sure = (typical.max(1) >= SURE) & (np.bincount(nearest, minlength=len(seeds)) >= 10)
    return CoarseCells(lifted=lifted, memberships=typical[:, None], sure=sure)


def mixture_over_pool(survey: Survey, mixture: Mixture, pool: Points, rng: np.random.Generator) -> Mixture:
    """The mixture refitted to the pool; or one from the pool's own pieces, if that is likelier and scores alike.

    The survey can miss a rare class, and with many clusters its k-means splits some and merges others.
    """
    k = len(mixture.shares)
    pieces = cut_pieces(shared_factors(pool, k + 2, rng, 4), k, rng, 1)
    starts = [mixture.memberships(pool), one_hot(join_gaussians(pool, pieces, k), k)]
    fitted = [expectation_maximisation(pool, own, survey.weights, 6) for own in starts]
    first, second = (Mixture.fit(pool, own, survey.weights) for own in fitted)
    alike = len(say([judge(survey, own[survey.rows].argmax(1), k) for own in fitted])) == 2
    return second if alike and second.log_likelihood(pool) > first.log_likelihood(pool) else first
