"""The consensus of the ensemble, by BACDL's nine updates (Yu and others, ICML 2025).

In source r, a sample's X_r has two parts: its cluster in every base partition, weighted by that partition's score, and
the cluster that source r alone would give it. The shared prototypes P_r C begin on the first part, and the specific
prototypes C_r on the second.
"""

import numpy as np

from bacdl_cli.core.methods.default.ensemble import Ensemble
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, one_hot, stochastic_columns, stochastic_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.blocks import Block
from bacdl_cli.core.solvers.updates import Factors

SOURCE_WEIGHT = 0.05
"""The weight of a source's own label beside the whole ensemble. It breaks ties, and shows how far the source agrees."""
TERM_SCALE = 0.2
"""The size of the reconstruction term when nothing is explained, and of the alienation term at its worst."""
MEMBERSHIP_UPDATES = 4
"""The times that equation 8 is applied in each iteration."""


def consensus_solver(subsample: Subsample, ensemble: Ensemble, settings: Settings) -> Solver:
    """A solver that begins at the ensemble's medoid, with the three terms of the loss scaled to one size."""
    k, medoid = ensemble.k, ensemble.medoid
    points = subsample.points["angles"]
    sources = len(points.xs)
    members = one_hot(medoid, k)
    # A multiplicative update cannot leave a zero, so every sample begins with some membership in every cluster.
    soft_members = stochastic_rows(members + 0.6 * members.mean(axis=0))
    # Beside a small cluster the weight is lower, or its prototype would gain more by splitting a large cluster.
    sizes = members.sum(axis=0)
    source_weight = SOURCE_WEIGHT * (sizes.min() + 1) / sizes.max()

    views, memberships, prototypes, scales = [], [], [], []
    for r, (rows, coordinates) in enumerate(points.by_view()):
        own_labels = squared_distances(coordinates, means(coordinates, medoid[rows], k)).argmin(axis=1)
        x = stochastic_rows(np.hstack([ensemble.features[rows], np.sqrt(source_weight) * one_hot(own_labels, k)]))
        block = Block.of(rows, x)
        mean = x.sum(axis=0, dtype=np.float64) / max(len(x), 1)
        total_squares = max(block.squares - len(x) * mean @ mean, 1e-12)
        views.append([block])
        memberships.append(soft_members * points.present[:, r, None])
        prototypes.append(stochastic_columns(x.T @ members[rows] + 1e-3 * mean[:, None] + 1e-12))
        scales.append(TERM_SCALE * sources / subsample.weights[r] / total_squares)

    lam, beta = settings.weights
    alienation_scale = TERM_SCALE / sum(np.vdot(prototype, prototype) for prototype in prototypes)
    shape = (sources, len(medoid), k)
    objective = Objective.of(lam, beta, settings.without, shape, np.array(scales), alienation_scale, MEMBERSHIP_UPDATES)
    return Solver(views, _initial_factors(prototypes, settings.without), memberships, objective)


def _initial_factors(prototypes: list[Array], without: tuple[str, ...]) -> Factors:
    """Factors whose product is about these prototypes: P_r mostly the ensemble's part, and C_r the source's own."""
    features, k = prototypes[0].shape
    is_ensembles = np.arange(features) < features - k
    share = 0.5 if {"shared", "specific"} & set(without) else 0.9
    shared_parts = [prototype * np.where(is_ensembles, share, 1 - share)[:, None] for prototype in prototypes]
    specific_parts = [prototype - shared for prototype, shared in zip(prototypes, shared_parts, strict=True)]
    shared_mass = np.mean([shared.sum(axis=0) for shared in shared_parts], axis=0)
    near_identity = stochastic_columns(np.eye(k) + 0.01 / k)
    # With many clusters, the products among the factors are most of the work.
    dtype = np.float32 if k > 64 else np.float64
    return Factors.neutral(
        P=[stochastic_columns(shared).astype(dtype) for shared in shared_parts],
        C=near_identity.astype(dtype),
        Cr=[stochastic_columns(specific).astype(dtype) for specific in specific_parts],
        D=np.vstack([near_identity * shared_mass, near_identity * (1 - shared_mass)]).astype(dtype),
    )
