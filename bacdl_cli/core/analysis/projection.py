"""A map of the samples in two dimensions, by exact t-SNE of their reduced views alone.

scikit-learn's t-SNE takes longer than all the rest of a report.

Distances over the shared views alone would leave samples with different views far apart, and a best guess at a
missing view would be smoother than a real one. Either way the map would show who lacks what. So a missing view is
drawn at random from what the sample's other views make likely.
"""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, row_squares, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.partitions import entropy

DONORS = 10
"""The samples from which a missing view is drawn."""
DIMENSIONS = 20
PERPLEXITY = 10, 30
"""Its limits. Between them it is half an average cluster, since a cluster with fewer samples shrinks to a dot."""

PHASES = ((100, 12.0, 0.5), (250, 1.0, 0.8))
"""The steps, the exaggeration and the momentum: first to sort the samples, and then to spread them."""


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
    """View ``r``, with each missing row drawn around the mean of its donors, at the length of one of them."""
    x = views[r]
    has_view = np.isfinite(x[:, 0])
    if has_view.all() or has_view.sum() < 2:
        return np.nan_to_num(x)
    known = x[has_view]
    distances = _distances(views[:r] + views[r + 1 :], has_view, rng)
    # No sample is its own donor, so the known rows show how far off a mean of donors is.
    distances[np.flatnonzero(has_view), np.arange(len(known))] = np.inf
    count = min(DONORS, max(len(known) // 10, 1))
    donors = np.argpartition(distances, count - 1, axis=1)[:, :count]
    donor_means = known[donors].mean(axis=1)
    residuals = known - donor_means[has_view]
    # A Gaussian combination of the residuals is noise with their covariance.
    noise = rng.standard_normal((len(x), len(known))) @ residuals / np.sqrt(len(known))
    # Real rows may all have one length, by which the drawn ones could be told from them.
    donor_lengths = np.sqrt(row_squares(known))[donors[:, :1]]
    drawn = unit_rows(donor_means + noise) * donor_lengths
    return np.where(has_view[:, None], x, drawn)


def _distances(views: list[Array], has: Array, rng: np.random.Generator) -> Array:
    """All samples by those that ``has`` marks: the mean squared distance over the views that both have."""
    total, shared = np.zeros((2, len(has), has.sum()))
    for x in views:
        seen = np.isfinite(x[:, 0])
        x = np.nan_to_num(x)
        both = np.outer(seen, seen[has])
        total += both * squared_distances(x, x[has])
        shared += both
    # Two samples with no view in common are as far apart as two at random: 2, in standardised views.
    distances: Array = np.where(shared > 0, total / np.maximum(shared, 1), 2) + 1e-6 * rng.random(total.shape)
    return distances


def tsne(x: Array, perplexity: float) -> Array:
    """Samples by 2: t-SNE (van der Maaten and Hinton, 2008), from a start at the first two columns."""
    samples = len(x)
    affinities = affinities_of(x, perplexity).astype(np.float32)
    y = (x[:, :2] - x[:, :2].mean(axis=0)) * (1e-4 / x[:, 0].std())
    workspace = np.empty((2, samples, samples), np.float32)
    for steps, exaggeration, momentum in PHASES:
        move = np.zeros_like(y)
        gains = np.ones_like(y)
        learning_rate = max(samples / exaggeration / 4, 50)
        for _ in range(steps):
            gradient = _gradient(y, affinities, exaggeration, workspace)
            keeps_direction = move * gradient < 0
            gains = np.maximum(np.where(keeps_direction, gains + 0.2, gains * 0.8), 0.01)
            move = momentum * move - learning_rate * gains * gradient
            y = y + move
    return np.asarray(y)


def _gradient(y: Array, affinities: Array, exaggeration: float, workspace: Array) -> Array:
    """For sample i, 4 e sum_j (p_ij - q_ij / e) w_ij (y_i - y_j), where e is the exaggeration.

    The kernel is w_ij = 1 / (1 + |y_i - y_j|²), and q = w / sum(w). ``workspace`` has two square matrices to write in.
    """
    kernel, forces = workspace
    ones = np.ones(len(y))
    # 1 + |y_i - y_j|² is one product, if each side carries its squared length and half of the 1.
    squares = row_squares(y) + 0.5
    left = np.column_stack([y, ones, squares]).astype(np.float32)
    right = np.vstack([-2 * y.T, squares, ones]).astype(np.float32)
    np.matmul(left, right, out=kernel)
    np.reciprocal(kernel, out=kernel)
    np.fill_diagonal(kernel, 0)

    np.multiply(kernel, np.float32(-1 / exaggeration / kernel.sum()), out=forces)
    forces += affinities
    forces *= kernel
    sums = forces @ np.ascontiguousarray(left[:, :3])
    weighted_positions = sums[:, :2]
    total_forces = sums[:, 2:]
    return np.asarray(4 * exaggeration * (total_forces * y - weighted_positions))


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
