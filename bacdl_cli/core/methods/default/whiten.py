"""Measure distances against the spread inside clusters."""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import gram, inverse_root
from bacdl_cli.core.numeric.lloyd import means

SHRINKAGE = 0.2
"""The share of the within-cluster covariance that is replaced by a sphere."""


def whitening(x: Array, labels: Array) -> Array:
    """The matrix after which the rows vary by about 1 in every direction around their cluster's mean."""
    dimensions = x.shape[1]
    if not x.size:
        return np.zeros((dimensions, dimensions), np.float32)
    inside = x - means(x, labels, labels.max() + 1)[labels]
    covariance = gram(inside) / max(len(x) - len(np.unique(labels)), 1)
    # Clusters of duplicates have no spread, so a little of the total stands in.
    sphere = SHRINKAGE * np.trace(covariance) / dimensions + 1e-4 * x.var(0).mean()
    return inverse_root((1 - SHRINKAGE) * covariance + sphere * np.eye(dimensions))[0].astype(np.float32)
