"""Neighbour graphs: within one view, and over all views through anchors."""

import numpy as np
from scipy import sparse

from bacdl_cli.core.methods.predictors.neighbours import Anchors, Standard, lift
from bacdl_cli.core.numeric.arrays import Array, Matrix, largest, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import gram, orthonormal, spectrum
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import row_blocks

NEIGHBOURS = 15


def neighbour_count(anchors: int, k: int) -> int:
    """``NEIGHBOURS``, or fewer where an average cluster has few anchors."""
    return min(int(np.clip(0.7 * anchors / k, 2, NEIGHBOURS)), anchors - 1)


def fit_anchors(points: Points, weights: Array, neighbours: int) -> Anchors:
    """Make these points the anchors. ``weights`` are the views', from 0 to 1."""
    standards = []
    for x, weight in zip(points.xs, weights, strict=True):
        centre = x.sum(0) / max(len(x), 1)
        covariance = gram(x - centre) / max(len(x), 1)
        spread = np.linalg.norm(covariance)
        gain = float(np.sqrt(weight / spread)) if spread > 0 else 0.0
        standards.append(Standard(centre=centre, gain=gain, mean_square=gain**2 * float(np.trace(covariance))))
    lifted = np.ascontiguousarray(lift(standards, points, as_anchor=True).T)
    shares = (points.present * weights**2).T.astype(np.float32)
    return Anchors(standards=standards, lifted=lifted, shares=shares, neighbours=neighbours)


def nearest_neighbours(x: Array, count: int) -> Matrix:
    """Rows by rows: each spreads a weight of 1 evenly over its nearest others. Quadratic, so for a sample only."""
    n, count = len(x), min(count, len(x) - 1)
    if count < 1:
        return sparse.csr_array((n, n), dtype=np.float32)
    # Faint noise breaks ties. Equal rows would all have the same few neighbours, and so favour one cluster.
    faint = 0.01 * (float(np.sqrt(x.var(0).sum())) or 1.0)
    x = np.hstack([x - x.mean(0), faint * np.random.default_rng(0).standard_normal((n, 2), np.float32)])
    left, right = np.column_stack([x, np.ones(n, np.float32)]), np.vstack([x.T, -row_squares(x) / 2])
    nearest = []
    for at in row_blocks(n, 2 * n):
        scores = left[at] @ right
        np.fill_diagonal(scores[:, at], -np.inf)
        nearest.append(largest(scores, count)[0])
    weights = np.full(n * count, 1 / count, np.float32)
    return sparse.csr_array((weights, np.vstack(nearest).ravel(), np.arange(0, n * count + 1, count)), shape=(n, n))


def diffusion(graph: Matrix, dimensions: int, rng: np.random.Generator, steps: int = 8) -> Array:
    """Centred coordinates in which the samples of a well-knit part of the graph lie together."""
    n = graph.shape[0]
    if n < 3:
        return np.zeros((n, 0), np.float32)
    linked = graph + graph.T
    scale = sparse.diags_array(np.asarray(linked.sum(axis=1), np.float32) ** -0.5)
    walk = scale @ linked @ scale
    x = rng.standard_normal((n, min(dimensions + 6, n)), np.float32)
    for _ in range(steps):
        x = x + 2 * (walk @ x)
        x = orthonormal(x + 2 * (walk @ x))
    values, vectors = np.linalg.eigh(x.T @ (walk @ x))
    x = unit_rows(x @ (vectors * np.maximum(values, 0) ** 2)[:, ::-1][:, : dimensions + 1])
    x -= x.mean(0)
    values, vectors = spectrum(gram(x))
    return np.asarray(x @ vectors[:, :dimensions] * np.sqrt(n / max(values.sum(), 1e-30)), np.float32)
