"""Cut the walk's embedding into k clusters.

k-means prefers clusters of one size: it splits a large class and swallows a small one. So it only cuts many small
pieces, which are then joined by how alike they are, and tidies the borders at the end.
"""

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, divide_rows, one_hot, unit_rows
from bacdl_cli.core.numeric.linalg import inverse_root, squared_distances
from bacdl_cli.core.numeric.lloyd import kmeans, lloyd, means, restart_count
from bacdl_cli.core.numeric.points import Points

WALK_WEIGHT = 0.5
"""The length of the walk's coordinates beside a view's own, when pieces are joined."""
MOST_DIRECTIONS = 200
PIECE_STEPS = 15
POLISH = 5
"""Steps of k-means after the joining."""


def direction_count(k: int) -> int:
    """How many directions of the walk's embedding the cuts into k clusters use."""
    return min(2 * k + 6, k + 30, MOST_DIRECTIONS)


def cut_pieces(embedding: Array, k: int, rng: np.random.Generator, restarts: int = 2) -> Array:
    """Labels of about twice as many small pieces as k."""
    count = max(min(2 * k + 6, len(embedding) // 3), k)
    directions = unit_rows(embedding[:, : direction_count(k)])
    pieces = kmeans(directions, count, rng, min(restarts, restart_count(count)), PIECE_STEPS).labels
    return np.unique(pieces, return_inverse=True)[1]


def join_by_likeness(points: Points, embedding: Array, k: int, rng: np.random.Generator) -> Array:
    """Join the pieces that are most alike until k remain, and tidy the borders."""
    leading = unit_rows(embedding[:, : k + 1])
    beside = points.with_coordinates([np.hstack([x, WALK_WEIGHT * leading[rows]]) for rows, x in points.by_view()])
    joined = join_gaussians(beside, cut_pieces(embedding, k, rng), k)
    return lloyd(leading, means(leading, joined, joined.max() + 1), POLISH).labels


def join_by_links(walk: Walk, embedding: Array, k: int, rng: np.random.Generator) -> Array:
    """Join the pieces that the walk passes between most. This follows a long, thin or curved class to its end."""
    pieces = cut_pieces(embedding, 2 * k + 6, rng, 1)
    count = pieces.max() + 1
    flows = walk.flows(pieces, count).astype(np.float64)
    sizes, owner = flows.sum(1), np.arange(count)
    for _ in range(count - k):
        np.fill_diagonal(flows, 0)
        leaving = (flows + 1e-12 * np.outer(sizes, sizes)) / np.maximum(sizes, 1e-30)[:, None]
        np.fill_diagonal(leaving, 0)
        a, b = divmod(int(leaving.argmax()), count)
        flows[a] += flows[b]
        flows[:, a] += flows[:, b]
        sizes[a] += sizes[b]
        flows[b] = flows[:, b] = sizes[b] = 0
        owner[owner == b] = a
    return np.unique(owner[pieces], return_inverse=True)[1]


def join_gaussians(points: Points, pieces: Array, k: int) -> Array:
    """Join two pieces at a time: those whose union costs a Gaussian mixture over the views least."""
    count = pieces.max() + 1
    sizes = np.bincount(pieces).astype(np.float64)
    mixture = Mixture.fit(points, one_hot(pieces, count), np.ones(len(points.xs)))
    counts = [np.bincount(pieces[rows], minlength=count).astype(np.float64) for rows in points.rows]
    views = zip(counts, mixture.means, mixture.covariances, strict=True)
    sums = [seen[:, None] * centres @ inverse_root(covariance)[0] for seen, centres, covariance in views]
    owner = np.arange(count)

    def costs(some: Array) -> Array:
        own = sizes[some, None]
        total: Array = _n_log_n(sizes) + _n_log_n(own) - _n_log_n(sizes + own)
        for seen, summed in zip(counts, sums, strict=True):
            centres, mine = divide_rows(summed, seen), seen[some, None]
            total += seen * mine / np.maximum(seen + mine, 1) * squared_distances(centres[some], centres) / 2
        total[:, owner != np.arange(count)] = total[np.arange(len(some)), some] = np.inf
        return total

    table = costs(owner)
    for _ in range(count - k):
        a, b = divmod(int(table.argmin()), count)
        for tally in (sizes, *counts, *sums):
            tally[a] += tally[b]
        owner[owner == b] = a
        table[b] = table[:, b] = np.inf
        table[a] = table[:, a] = costs(np.array([a]))[0]
    return np.unique(owner[pieces], return_inverse=True)[1]


def _n_log_n(sizes: Array) -> Array:
    return np.asarray(sizes * np.log(sizes))
