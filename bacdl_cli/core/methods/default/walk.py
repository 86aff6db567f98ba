"""The random walk from a sample to a neighbour and back to another sample, and the embedding that it gives."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, stochastic_rows
from bacdl_cli.core.numeric.linalg import top_directions
from bacdl_cli.core.numeric.neighbours import Anchors, fit_anchors, link
from bacdl_cli.core.numeric.points import Points

STEPS = 4
"""Enough to cross a cluster of a few hundred samples, and too few to leave it."""
TARGETS = 1000
"""A walk is described by its chances of ending at so many samples. Fewer make the result depend on the seed."""
POWER = 0.4
"""The chances are raised to this power. Without it, a few tight cliques take all the leading directions."""


def direction_count(k: int) -> int:
    """How many directions of the embedding serve k clusters."""
    return min(2 * k + 6, k + 30, 200)


@dataclass(frozen=True, eq=False)
class Walk:
    """Both halves of a step, each with rows that sum to 1. Every sample is an anchor."""

    anchors: Anchors
    out: Matrix
    back: Matrix
    embedding: Array
    """Samples by directions, the leading ones first: samples are close where their walks end alike."""

    @classmethod
    def among(cls, points: Points, weights: Array, neighbours: int, k: int, rng: np.random.Generator) -> "Walk":
        """The walk over these points, embedded for up to k clusters."""
        anchors = fit_anchors(points, weights, neighbours)
        out = link(anchors, points)
        degrees = out.sum(axis=0)
        back = sparse.csr_array(sparse.diags_array(1 / np.where(degrees > 0, degrees, 1)) @ out.T)
        ends = (back @ out[:, rng.permutation(len(points))[:TARGETS]]).toarray()
        for _ in range(STEPS - 1):
            ends = back @ (out @ ends)
        ends = stochastic_rows(ends) ** POWER
        values, vectors = top_directions(ends, direction_count(k), rng)
        return cls(anchors, out, back, out @ (ends @ (vectors / np.sqrt(values).astype(np.float32))))
