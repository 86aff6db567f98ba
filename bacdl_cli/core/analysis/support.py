"""How far one view alone bears out each cluster, by its samples' nearest neighbours."""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, stochastic_rows
from bacdl_cli.core.numeric.neighbours import nearest_neighbours

NEIGHBOURS = 10
RIVAL = 0.25
"""The share of a cluster's neighbours, beyond chance, from which another cluster counts as mixed with it."""


def support_and_rivals(x: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Per cluster, how often a member's neighbours are members too, and the cluster that it mixes with.

    Support is 0 at chance and 1 always. Either is NaN where there is none. Quadratic, so for a bounded sample only.
    """
    if len(x) < 3:
        return np.full(k, np.nan), np.full(k, np.nan)
    sizes = np.bincount(labels, minlength=k)
    neighbours = nearest_neighbours(x, min(NEIGHBOURS, max(len(x) // (2 * k), 1)))
    # In a small cluster even a perfect view must look outside for the further neighbours.
    counted = np.arange(neighbours.shape[1]) < np.maximum(sizes[labels] // 2, 1)[:, None]
    pairs = np.bincount((labels[:, None] * k + labels[neighbours])[counted], minlength=k * k).reshape(k, k)
    chance = (sizes - np.eye(k)) / (len(x) - 1)
    excess = (stochastic_rows(pairs) - chance) / np.maximum(1 - chance, 1e-9)
    support = np.where((sizes > 1) & (sizes < len(x)), np.diag(excess).clip(0, 1), np.nan)
    mutual = np.minimum(excess, excess.T)  # A few samples near everything are no mixing.
    np.fill_diagonal(mutual, 0)
    return support, np.where(mutual.max(1) >= RIVAL, mutual.argmax(1), np.nan)
