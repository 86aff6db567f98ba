"""Find the views that say little about the clusters, so that they cannot blur the graph."""

import numpy as np

from bacdl_cli.core.methods.default.anchors import neighbour_count
from bacdl_cli.core.methods.default.reduce import Points
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, largest, row_squares, unit_rows
from bacdl_cli.core.numeric.lloyd import kmeans
from bacdl_cli.core.utils.threads import parallel_map

LEAST = 0.02
ROUNDS = 3


def neighbours_in_view(x: Array, k: int) -> Array:
    """Each row's nearest other rows. Quadratic, so for a bounded sample only."""
    # Faint noise breaks ties. Equal rows would all have the same few neighbours, and so favour one cluster.
    faint = 0.01 * (float(np.sqrt(x.var(0).sum())) or 1.0)
    x = np.hstack([x - x.mean(0), faint * np.random.default_rng(0).standard_normal((len(x), 2), np.float32)])
    scores = x @ x.T - row_squares(x) / 2
    np.fill_diagonal(scores, -np.inf)
    return largest(scores, min(neighbour_count(len(x), k), 10))[0]


def support(neighbours: Array, labels: Array, k: int) -> Array:
    """Per cluster, how often a member's neighbours are members too: 0 at chance, 1 always, NaN without two."""
    sizes = np.bincount(labels, minlength=k)
    share = np.bincount(labels, (labels[neighbours] == labels[:, None]).mean(1), k) / np.maximum(sizes, 1)
    chance = (sizes - 1) / (len(labels) - 1)
    return np.where((sizes > 1) & (chance < 1), (share - chance) / np.maximum(1 - chance, 1e-9), np.nan)


def trust_in_views(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Per view, its support for the clusters as a share of the best view's: cluster, measure, and repeat."""
    trust = np.ones(len(points.values))
    if len(trust) == 1:
        return trust
    views = points.by_view()
    neighbours = parallel_map(lambda view: neighbours_in_view(view[1], k) if len(view[0]) > 2 else None, views)
    for _ in range(ROUNDS):
        walk = Walk.among(points, trust, neighbour_count(len(points), k))
        labels = kmeans(unit_rows(walk.embedding(k + 1, rng)), k, rng, 2).labels
        scores = np.zeros(len(trust))
        for r, ((rows, _), near) in enumerate(zip(views, neighbours, strict=True)):
            if near is not None:
                supports = np.nan_to_num(support(near, labels[rows], k))
                # By the mean alone, the one view that sets a single cluster apart would count as useless.
                scores[r] = supports.mean() + supports.max()
        if scores.max() <= 0:
            break
        before, trust = trust, np.clip(scores / scores.max(), LEAST, 1)
        if np.abs(trust - before).max() < 0.15:
            break
    return trust
