"""Cut the walk's embedding into k clusters.

k-means prefers clusters of one size: it splits a large class and swallows a small one. So it only cuts many small
pieces, which are then joined by how alike they are, and tidies the borders at the end.
"""

import numpy as np
from scipy.special import xlogy

from bacdl_cli.core.methods.default.reduce import Points
from bacdl_cli.core.methods.default.whiten import whitening
from bacdl_cli.core.numeric.arrays import Array, divide_rows, one_hot, row_squares, unit_rows
from bacdl_cli.core.numeric.lloyd import kmeans, lloyd, means

WALK_WEIGHT = 0.5
"""The length of the walk's coordinates beside a view's own, when pieces are joined."""
POLISH = 5
"""Steps of k-means after the joining."""


def piece_count(k: int) -> int:
    """How many pieces are cut, and how many directions of the embedding ``partition`` uses."""
    return 2 * k + 6


def partition(points: Points, embedding: Array, k: int, rng: np.random.Generator, restarts: int = 3) -> Array:
    """Labels for the points, numbered from the largest cluster."""
    leading = unit_rows(embedding[:, : k + 1])
    count = max(min(piece_count(k), len(points) // 3), k)
    pieces = kmeans(unit_rows(embedding[:, : piece_count(k)]), count, rng, restarts).labels
    joined = _join(points, leading, np.unique(pieces, return_inverse=True)[1], k)
    labels = lloyd(leading, means(leading, joined, joined.max() + 1), POLISH).labels
    ranks: Array = np.argsort(np.argsort(-np.bincount(labels, minlength=k), kind="stable"))[labels]
    return ranks


def _join(points: Points, leading: Array, pieces: Array, k: int) -> Array:
    """Join two pieces at a time: those whose union costs a Gaussian mixture over the views least."""
    count = pieces.max() + 1
    sizes = np.bincount(pieces).astype(np.float64)
    counts, sums = [], []
    for rows, x in points.by_view():
        x = np.hstack([x, WALK_WEIGHT * leading[rows]])
        hot = one_hot(pieces[rows], count)
        counts.append(hot.sum(0))
        sums.append(hot.T @ x @ whitening(x, pieces[rows]))
    owner = np.arange(count)

    def costs(a: int) -> Array:
        total: Array = xlogy(sizes, sizes) + xlogy(sizes[a], sizes[a]) - xlogy(sizes + sizes[a], sizes + sizes[a])
        for seen, summed in zip(counts, sums, strict=True):
            centres = divide_rows(summed, seen)
            total += seen * seen[a] / np.maximum(seen + seen[a], 1) * row_squares(centres - centres[a]) / 2
        total[owner != np.arange(count)] = total[a] = np.inf
        return total

    table = np.array([costs(a) for a in range(count)])
    for _ in range(count - k):
        a, b = divmod(int(table.argmin()), count)
        for tally in (sizes, *counts, *sums):
            tally[a] += tally[b]
        owner[owner == b] = a
        table[b] = table[:, b] = np.inf
        table[a] = table[:, a] = costs(a)
    return np.unique(owner[pieces], return_inverse=True)[1]
