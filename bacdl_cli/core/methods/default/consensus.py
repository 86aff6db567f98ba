"""The consensus of the starts, by BACDL's nine updates.

A sample's X_r is its one-hot label in every start, weighted by the start's score, and beside those the cluster that
source r alone would give it. P_r C starts on the first part and C_r on the second.
"""

import numpy as np

from bacdl_cli.core.methods.default.ballot import Ballot
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, one_hot, stochastic_columns, stochastic_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.blocks import Block
from bacdl_cli.core.solvers.updates import Factors

SOURCE_WEIGHT = 0.05
"""Of a source's own label beside all the starts: enough to break a tie, and to show how far the source agrees."""
TERM_SCALE = 0.2
"""Reconstruction by a model that explains nothing, and alienation at its worst, at any n, v and k."""


def solver_for(subsample: Subsample, ballot: Ballot, settings: Settings) -> Solver:
    """The solver at the medoid, with the three terms scaled to be of one size."""
    k, votes, start, points = ballot.k, ballot.votes(), ballot.medoid(), subsample.points["angles"]
    v, members = len(points.xs), one_hot(start, k)
    # A multiplicative update cannot leave a zero, so every cluster starts with some of each sample.
    soft = stochastic_rows(members + 0.6 * members.mean(0))
    # Less beside a small cluster, or its prototype would gain more from splitting a large one by those labels.
    source_weight = SOURCE_WEIGHT * (members.sum(0).min() + 1) / members.sum(0).max()
    views, Er, prototypes, scales = [], [], [], []
    for (rows, x), present, weight in zip(points.by_view(), points.present.T, subsample.weights, strict=True):
        guesses = squared_distances(x, means(x, start[rows], k)).argmin(1)
        x = stochastic_rows(np.hstack([votes[rows], np.sqrt(source_weight) * one_hot(guesses, k)]))
        views.append([Block.of(rows, x)])
        Er.append(soft * present[:, None])
        mean = x.sum(0, np.float64) / max(len(x), 1)
        prototypes.append(stochastic_columns(x.T @ members[rows] + 1e-3 * mean[:, None] + 1e-12))
        scales.append(TERM_SCALE * v / weight / max(views[-1][0].squares - len(x) * mean @ mean, 1e-12))
    overlap = TERM_SCALE / sum(np.vdot(A, A) for A in prototypes)
    objective = Objective.of(*settings.weights, settings.without, (v, len(start), k), np.array(scales), overlap, 4)
    return Solver(views, _factors(prototypes, settings.without), Er, objective)


def _factors(prototypes: list[Array], without: tuple[str, ...]) -> Factors:
    """Factors whose product is about these prototypes: P_r mostly the starts' votes, C_r the source's own label."""
    rows, k = prototypes[0].shape
    lean = 0.5 if {"shared", "specific"} & set(without) else 0.9
    shared = [A * np.where(np.arange(rows) < rows - k, lean, 1 - lean)[:, None] for A in prototypes]
    mass, identity = np.mean([part.sum(0) for part in shared], axis=0), stochastic_columns(np.eye(k) + 0.01 / k)
    # With many clusters, products among the factors are most of the work.
    dtype = np.float32 if k > 64 else np.float64
    return Factors.neutral(
        P=[stochastic_columns(part).astype(dtype) for part in shared],
        C=identity.astype(dtype),
        Cr=[stochastic_columns(A - part).astype(dtype) for A, part in zip(prototypes, shared, strict=True)],
        D=np.vstack([identity * mass, identity * (1 - mass)]).astype(dtype),
    )
