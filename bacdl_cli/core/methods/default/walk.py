"""The random walk from a sample to an anchor to another sample, and the embedding that it gives."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.methods.default.graphs import fit_anchors
from bacdl_cli.core.methods.predictors.neighbours import link
from bacdl_cli.core.numeric.arrays import Array, Matrix, one_hot, stochastic_rows
from bacdl_cli.core.numeric.linalg import top_directions
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import parallel_map

STEPS = 4
TARGETS = 384
POWER = 0.4
"""Probabilities are raised to this power. Without it, a few tight cliques take all the leading directions."""


def step_count(anchors: int, k: int) -> int:
    """``STEPS``, or more where an average cluster has so many anchors that the walk would not cross it."""
    return int(np.clip(anchors / (100 * k), STEPS, 3 * STEPS))


@dataclass(frozen=True, eq=False)
class Walk:
    """Both halves of a step, each with rows that sum to 1."""

    out: Matrix
    """Samples by anchors."""
    back: Matrix
    """Anchors by samples."""

    @classmethod
    def over(cls, links: Matrix) -> "Walk":
        """The walk along these links."""
        degrees = links.sum(axis=0)
        return cls(links, sparse.csr_array(sparse.diags_array(1 / np.where(degrees > 0, degrees, 1)) @ links.T))

    @classmethod
    def among(cls, points: Points, weights: Array, neighbours: int) -> "Walk":
        """The walk over a few points, each of them an anchor."""
        return cls.over(link(fit_anchors(points, weights, neighbours), points))

    def embedding(self, dimensions: int, rng: np.random.Generator, steps: int = STEPS) -> Array:
        """Samples by directions, leading ones first: samples are close where their walks end alike."""
        targets = rng.permutation(self.back.shape[0])[: max(TARGETS, 2 * dimensions)]

        def arrive(some: Array) -> Array:
            chances: Array = (self.back @ self.out[:, some]).toarray()
            for _ in range(steps - 1):
                chances = self.back @ (self.out @ chances)
            return chances

        ends = np.hstack(parallel_map(arrive, np.array_split(targets, 1 + len(targets) // 128)))
        ends = stochastic_rows(ends) ** POWER
        values, vectors = top_directions(ends, dimensions, rng)
        coordinates: Array = self.out @ (ends @ (vectors / np.sqrt(values).astype(np.float32)))
        return coordinates

    def flows(self, labels: Array, k: int) -> Array:
        """Clusters by clusters: the chance that a step from a random sample starts in one and ends in the other."""
        hot = one_hot(labels, k)
        chances: Array = hot.T @ (self.out @ (self.back @ hot)) / len(labels)
        return chances
