"""A random walk on the graph of nearest neighbours, and the spectral embedding that it gives.

One step goes from a sample to one of its neighbours, and from there back to another sample that has this neighbour.
"""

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


def embedding_width(k: int) -> int:
    """The number of directions of the embedding that serve k clusters."""
    return min(2 * k + 6, k + 30, 200)


@dataclass(frozen=True, eq=False)
class Walk:
    """The walk among some samples. Each of them is also an anchor, to which new samples can be linked."""

    anchors: Anchors
    outward: Matrix
    backward: Matrix
    """The transition probabilities of the two halves of a step, samples by samples."""
    embedding: Array
    """Samples by directions, the leading ones first. Two samples are close if their walks end in the same places."""

    @classmethod
    def among(cls, points: Points, weights: Array, neighbours: int, k: int, rng: np.random.Generator) -> "Walk":
        """The walk over these points, embedded for up to k clusters. ``weights`` are those of the sources."""
        anchors = fit_anchors(points, weights, neighbours)
        outward = link(anchors, points)
        degrees = outward.sum(axis=0)
        backward = sparse.csr_array(sparse.diags_array(1 / np.where(degrees > 0, degrees, 1)) @ outward.T)

        targets = rng.permutation(len(points))[:TARGETS]
        chances = (backward @ outward[:, targets]).toarray()
        for _ in range(STEPS - 1):
            chances = backward @ (outward @ chances)
        chances = stochastic_rows(chances) ** POWER
        singular_values, directions = top_directions(chances, embedding_width(k), rng)
        of_anchors = chances @ (directions / np.sqrt(singular_values).astype(np.float32))
        return cls(anchors, outward, backward, outward @ of_anchors)
