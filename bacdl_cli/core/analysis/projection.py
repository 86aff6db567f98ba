"""A map of samples in two dimensions, from their reduced views and without their labels.

Distances over the shared views alone would leave samples with different views far apart, and a best guess at a
missing view would be smoother than a real one. Either way the map would show who lacks what. So a missing view is
drawn at random from what the sample's other views make likely.
"""

import numpy as np

from bacdl_cli.core.analysis.tsne import tsne
from bacdl_cli.core.numeric.arrays import Array, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances

DONORS = 10
"""The samples from which a missing view is drawn."""
DIMENSIONS = 20
PERPLEXITY = 10, 30
"""Its limits. Between them it is half an average cluster, since a cluster with fewer samples shrinks to a dot."""


def project(views: list[Array], k: int, rng: np.random.Generator) -> Array:
    """Samples by 2. A view has a row of NaN for a sample that lacks it, and every sample is in some view."""
    views = [_standardised(x) for x in views if np.isfinite(x).any()]
    x = np.hstack([_completed(views, r, rng) for r in range(len(views))])
    x = x @ np.linalg.svd(x - x.mean(0), full_matrices=False)[2][:DIMENSIONS].T
    # t-SNE needs two directions in which the rows differ.
    x = np.pad(x, ((0, 0), (0, 1))) + 1e-3 * rng.standard_normal((len(x), x.shape[1] + 1))
    if len(x) < 5:
        return np.asarray(x[:, :2])
    perplexity = min(float(np.clip(len(x) / (2 * k), *PERPLEXITY)), len(x) / 3)
    return tsne(x, perplexity)


def _standardised(x: Array) -> Array:
    standardised: Array = (x - np.nanmean(x, 0)) / (np.sqrt(np.nanvar(x, 0).sum()) or 1.0)
    return standardised


def _completed(views: list[Array], r: int, rng: np.random.Generator) -> Array:
    """View ``r``, with each missing row at the mean of its donors plus the error that such a mean makes."""
    x, has = views[r], np.isfinite(views[r][:, 0])
    if has.all() or has.sum() < 2:
        return np.nan_to_num(x)
    known = x[has]
    distances = _distances(views[:r] + views[r + 1 :], has, rng)
    distances[np.flatnonzero(has), np.arange(len(known))] = np.inf
    count = min(DONORS, max(len(known) // 10, 1))
    donors = np.argpartition(distances, count - 1, axis=1)[:, :count]
    guess = known[donors].mean(1)
    errors = known - guess[has]
    drawn = guess + rng.standard_normal((len(x), len(known))) @ errors / np.sqrt(len(known))
    # Real rows may all have one length, by which the drawn ones could be told from them.
    drawn = unit_rows(drawn) * np.sqrt(row_squares(known))[donors[:, :1]]
    return np.where(has[:, None], x, drawn)


def _distances(views: list[Array], has: Array, rng: np.random.Generator) -> Array:
    """All samples by those that ``has`` marks: the mean squared distance over the views that both have."""
    total, shared = np.zeros((2, len(has), has.sum()))
    for x in views:
        seen, x = np.isfinite(x[:, 0]), np.nan_to_num(x)
        both = np.outer(seen, seen[has])
        total += both * squared_distances(x, x[has])
        shared += both
    # Two samples with no view in common are as far apart as two at random: 2, in standardised views.
    distances: Array = np.where(shared > 0, total / np.maximum(shared, 1), 2) + 1e-6 * rng.random(total.shape)
    return distances
