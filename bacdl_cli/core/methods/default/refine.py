"""The default method: BACDL's nine updates, from the start and on the input that ``start`` builds."""

from dataclasses import asdict, dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.base import Outcome
from bacdl_cli.core.methods.default import start
from bacdl_cli.core.methods.default.reduce import NARROW
from bacdl_cli.core.methods.default.start import Description, Encoder
from bacdl_cli.core.methods.predictors.anchor_walk import AnchorWalkPredictor, AnchorWalkState
from bacdl_cli.core.methods.predictors.base import PREDICTED_AT_ONCE
from bacdl_cli.core.methods.predictors.rounds import rounds_state
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, one_hot, stochastic_columns
from bacdl_cli.core.numeric.sampling import POOL
from bacdl_cli.core.solvers import loop
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.blocks import Block
from bacdl_cli.core.solvers.updates import Factors
from bacdl_cli.core.utils.progress import Progress

REPEATS = 4
SWEEPS = 10
"""Rounds of equations 8 and 18 that place a sample."""
DATA_WEIGHT = 0.2
"""The reconstruction term of a model that explains nothing, at any n, v and k. Beta is set against this."""
OVERLAP_WEIGHT = 0.25
"""The alienation term at lambda 1, were the shared and specific parts both equal to the prototypes."""
IMBALANCE = 3
"""How many times larger than another a cluster may look to the solver."""


@dataclass(frozen=True, eq=False)
class Start:
    """The start, and X_r for the samples that the solver sees."""

    dataset: Dataset
    encoder: Encoder
    rows: Array
    pool: Description
    trust: Array

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        solver = self.solver(settings)
        history = loop.run(solver, *settings.stop, progress)
        encoder, anchors = self.encoder, self.encoder.anchors
        state = AnchorWalkState(
            weights=solver.factors.a,
            narrow=NARROW,
            reducers=[own.pop("bounds") | own for own in map(asdict, encoder.reducers)],
            dimensions=encoder.dimensions,
            standards=list(map(asdict, anchors.standards)),
            lifted=anchors.lifted,
            shares=anchors.shares,
            neighbours=anchors.neighbours,
            anchor_memberships=encoder.anchor_memberships,
            membership_power=start.MEMBERSHIP_POWER,
            walk_share=start.WALK_SHARE,
            softness=start.SOFTNESS,
            centres=encoder.centres,
            whitenings=encoder.whitenings,
            totals=encoder.totals,
            rounds=rounds_state(solver.settled(SWEEPS if history.iterations else 0)),
        )
        predictor = AnchorWalkPredictor(state)

        progress.stage("Labelling")
        prediction = predictor.predict(self.dataset)
        details = {
            "samples_fitted": len(self.rows),
            "graph_anchors": len(self.encoder.anchor_memberships),
            "neighbours": self.encoder.anchors.neighbours,
            "view_kinds": [reducer.kind for reducer in self.encoder.reducers],
            "view_trust": self.trust.tolist(),
        }
        return Outcome(prediction, predictor, history, solver.factors.b, details | solver.details())

    def solver(self, settings: Settings) -> Solver:
        """The solver at the start, with the three terms scaled to be of one size at any n, v and k."""
        pool = self.pool[_balanced(self.pool.memberships.argmax(1))]
        (n, k), v = pool.memberships.shape, len(self.trust)
        hot, soft = one_hot(pool.memberships.argmax(1), k), self.encoder.soften(pool.memberships)
        views, Er, prototypes, scales = [], [], [], []
        for rows, x, trust in zip(pool.rows, pool.xs, self.trust, strict=True):
            edges = range(0, max(len(rows), 1), PREDICTED_AT_ONCE)
            views.append([Block.of(rows[i : i + PREDICTED_AT_ONCE], x[i : i + PREDICTED_AT_ONCE]) for i in edges])
            Er.append(np.zeros_like(soft))
            Er[-1][rows] = soft[rows]
            mean = x.sum(0, np.float64) / max(len(x), 1)
            prototypes.append(stochastic_columns(x.T @ hot[rows] + 1e-3 * mean[:, None] + 1e-12))
            variance = sum(block.squares for block in views[-1]) - len(x) * mean @ mean
            scales.append(DATA_WEIGHT * v / trust / max(variance, 1e-12))
        size = sum(np.vdot(A, A) for A in prototypes)
        objective = Objective.of(
            *settings.weights, settings.without, (v, n, k), np.array(scales), OVERLAP_WEIGHT / size, REPEATS
        )
        return Solver(views, _factors(prototypes, settings.without), Er, objective)


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Start:
    """Build the graph and the start."""
    return Start(dataset, *start.build(dataset, k, seed, progress))


def _balanced(labels: Array) -> Array:
    """All rows, those of small clusters repeated.

    E has columns of length 1, so a small cluster has large entries and would pull in a large one's samples.
    """
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    least = min(max(map(len, members)) // IMBALANCE, POOL // len(members))
    return np.sort(np.concatenate([np.resize(rows, max(len(rows), least)) for rows in members]))


def _factors(prototypes: list[Array], without: tuple[str, ...]) -> Factors:
    """Factors whose product is about these prototypes: P_r mostly the walk's part, C_r the view's own."""
    k = prototypes[0].shape[1]
    lean = 0.5 if {"shared", "specific"} & set(without) else 0.9
    shared = [A * np.where(np.arange(len(A)) < k, lean, 1 - lean)[:, None] for A in prototypes]
    mass = np.mean([part.sum(0) for part in shared], axis=0)
    identity = stochastic_columns(np.eye(k) + 0.01 / k)
    return Factors.neutral(
        P=[stochastic_columns(part) for part in shared],
        C=identity,
        Cr=[stochastic_columns(A - part) for A, part in zip(prototypes, shared, strict=True)],
        D=np.vstack([identity * mass, identity * (1 - mass)]),
    )
