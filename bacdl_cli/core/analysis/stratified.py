"""A bounded random sample that leaves no cluster out."""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array


def draw_by_cluster(labels: Array, size: int, least: int, rng: np.random.Generator) -> Array:
    """The sorted rows of ``size`` random samples, and more until each cluster has ``least`` or all of its own.

    Those labelled -1 are left out.
    """
    rows = np.flatnonzero(labels >= 0)
    if len(rows) <= size:
        return rows
    drawn = np.zeros(len(labels), bool)
    drawn[rng.choice(rows, size, replace=False)] = True
    lacking = least - np.bincount(labels[drawn], minlength=labels.max() + 1)
    for cluster in np.flatnonzero(lacking > 0):
        others = np.flatnonzero((labels == cluster) & ~drawn)
        drawn[rng.choice(others, min(lacking[cluster], len(others)), replace=False)] = True
    return np.flatnonzero(drawn)
