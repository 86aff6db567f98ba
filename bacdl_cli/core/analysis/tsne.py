"""Exact t-SNE, for a bounded sample. scikit-learn's takes longer to import than this takes to run."""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, row_squares, stochastic_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.partitions import entropy

PHASES = ((100, 12.0, 0.5), (250, 1.0, 0.8))
"""The steps, the exaggeration and the momentum: first to sort the samples, and then to spread them."""


def tsne(x: Array, perplexity: float) -> Array:
    """Samples by 2, from a start at the first two columns."""
    n, affinities = len(x), affinities_of(x, perplexity).astype(np.float32)
    y = (x[:, :2] - x[:, :2].mean(0)) * (1e-4 / x[:, 0].std())
    kernel, forces = np.empty((2, n, n), np.float32)
    for steps, exaggeration, momentum in PHASES:
        move, gains, rate = np.zeros_like(y), np.ones_like(y), max(n / exaggeration / 4, 50)
        for _ in range(steps):
            # One product gives 1 + the squared distances.
            ones, squares = np.ones(n), row_squares(y) + 0.5
            left, right = np.column_stack([y, ones, squares]), np.vstack([-2 * y.T, squares, ones])
            np.reciprocal(np.matmul(left.astype(np.float32), right.astype(np.float32), out=kernel), out=kernel)
            np.fill_diagonal(kernel, 0)
            np.multiply(kernel, np.float32(-1 / exaggeration / kernel.sum()), out=forces)
            forces += affinities
            forces *= kernel
            sums = forces @ left[:, :3].astype(np.float32)
            gradient = 4 * exaggeration * (sums[:, 2:] * y - sums[:, :2])
            gains = np.maximum(np.where(move * gradient < 0, gains + 0.2, gains * 0.8), 0.01)
            move = momentum * move - rate * gains * gradient
            y = y + move
    return np.asarray(y)


def affinities_of(x: Array, perplexity: float) -> Array:
    """Samples by samples, symmetric and summing to 1. Each sample's Gaussian is as wide as gives it this perplexity."""
    distances = squared_distances(x, x)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1)[:, : min(int(3 * perplexity) + 1, len(x) - 1)]
    gaps = np.take_along_axis(distances, nearest, 1)
    gaps = stochastic_rows(gaps - gaps[:, :1])
    log_precision = np.zeros((len(x), 1))
    for step in 0.5 ** np.arange(-4, 16):
        chances = stochastic_rows(np.exp(-gaps * np.exp(log_precision)))
        log_precision += np.where(entropy(chances) > np.log(perplexity), step, -step)[:, None]
    joint = np.zeros_like(distances)
    np.put_along_axis(joint, nearest, chances, 1)
    return np.asarray((joint + joint.T) / (2 * len(x)))
