"""Find the clusters that batches share, so that a batch's make-up is not taken for its effect.

The model is a Gaussian mixture in the views' leading components, in which each batch has its own shift, spread and
shares of the clusters. Their number is chosen by BIC, up to the k of the fit where that is known.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.pca import Reducer, fit_reduction, project
from bacdl_cli.core.model.values import some
from bacdl_cli.core.numeric.arrays import Array, indicators, row_squares, softmax
from bacdl_cli.core.numeric.lloyd import replicate_kmeans
from bacdl_cli.core.numeric.points import Points

COUNTS = (1, 2, 3, 4, 5, 7, 10, 14, 20)
ELBOW = 0.75
"""The fewest clusters with this share of BIC's greatest gain are taken. Finer ones tend to lie within one batch."""
PURE, FEWEST = 0.8, 5
"""A batch holds one cluster if that has this share of it. Other batches must have so many samples of a cluster."""
STARTS, STEPS = 4, 10
SIZE, COMPONENTS = 1500, 15
"""The samples on which the starts are compared, and the most components of a view."""


def shared_clusters(dataset: Dataset, unshifted: Dataset, design: Array, k: int | None) -> Array:
    """Per sample, its cluster. ``design`` is the batches' indicators by samples.

    In ``dataset`` the batches have equal means, so its components hold little of their effects. Half of the starts
    come from ``unshifted``, in the same components: they are right where the make-up differs much.
    """
    sources: list[list[Reducer]] = []
    for r, view in enumerate(dataset.views):
        reduction = fit_reduction(r, view, COMPONENTS)
        reducer, kept = reduction.reducer, reduction.signals + 2
        if reducer["basis"].any():
            sources.append([{**reducer, "basis": reducer["basis"][:, :kept], "origin": reducer["origin"][:kept]}])
    if not sources:
        return np.zeros(dataset.samples, int)
    points = project(dataset, sources, np.arange(dataset.samples))
    rows, rng = some(np.arange(len(points)), SIZE), np.random.default_rng(0)
    few = _Shifted.of(points[rows], design[:, rows])
    spaces = few.points.joined, project(unshifted, sources, rows).joined
    tried: list[tuple[float, Array]] = []
    most = int(np.clip(len(rows) // 5, 1, min(k or COUNTS[-1], COUNTS[-1])))
    for count in sorted({min(count, most) for count in COUNTS}):
        starts = [start for x in spaces for start in replicate_kmeans(x, count, rng, STARTS, 1, max_iter=3)]
        memberships, likelihood = few.em(indicators(np.array([start.labels for start in starts]), count))
        bic = likelihood.max() - count * (few.points.joined.shape[1] + 1) * np.log(len(rows)) / 2
        tried.append((bic, memberships[likelihood.argmax()]))
        if max(bic for bic, _ in tried[-2:]) < max(bic for bic, _ in tried):
            break
    gains = np.array([bic - tried[0][0] for bic, _ in tried])
    best = tried[int(np.argmax(gains >= ELBOW * gains.max()))][1]
    if len(rows) < len(points):
        spread = np.full((1, len(best), len(points)), 1 / len(best), np.float32)
        spread[0][:, rows] = best
        best = _Shifted.of(points, design).em(spread)[0][0]
    as_measured = project(unshifted, sources, np.arange(dataset.samples))
    return np.unique(_with_least_shifts(best.argmax(0), as_measured, design), return_inverse=True)[1]


def _with_least_shifts(labels: Array, points: Points, design: Array) -> Array:
    """Give a batch that holds one cluster the cluster that lies nearest to it as it was measured.

    Some shift would move such a batch onto any cluster, so the mixture cannot choose. The least shift is the likeliest.
    """
    labels, count = labels.copy(), int(labels.max()) + 1
    is_pure = [np.bincount(labels[members > 0], minlength=1).max() >= PURE * members.sum() for members in design]
    in_mixed_batch = ~design[is_pure].any(axis=0)
    clusters = indicators(labels, count) * in_mixed_batch
    candidates = np.flatnonzero(clusters.sum(axis=1) >= FEWEST)
    for members in design[is_pure] if len(candidates) else ():
        distances = np.zeros(len(candidates))
        for rows, x in points.by_view():
            if members[rows].any() and (sizes := clusters[candidates][:, rows].sum(axis=1)).all():
                means = clusters[candidates][:, rows] @ x / sizes[:, None]
                distances += row_squares(means - members[rows] @ x / members[rows].sum())
        largest = np.bincount(labels[members > 0], minlength=1).argmax()
        if distances.any():
            labels[(members > 0) & (labels == largest)] = candidates[distances.argmin()]
    return labels


@dataclass(frozen=True, eq=False)
class _Shifted:
    points: Points
    design: Array
    bases: list[Array]
    """Per view, its samples by orthonormal columns that span the batches' shifts."""

    @classmethod
    def of(cls, points: Points, design: Array) -> "_Shifted":
        def basis(z: Array) -> Array:
            values, vectors = np.linalg.eigh((z @ z.T).astype(np.float64))
            return np.asarray(z.T @ (vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])), np.float32)

        return cls(points, design, [basis(design[:, rows]) for rows in points.rows])

    def em(self, memberships: Array) -> tuple[Array, Array]:
        """From starts by clusters by samples: the posteriors, and each start's log-likelihood."""
        for _ in range(STEPS):
            odds = np.log(self._shares(memberships))
            for (rows, x), basis in zip(self.points.by_view(), self.bases, strict=True):
                if len(rows):
                    odds[..., rows] += _log_densities(x, basis, memberships[..., rows])
            memberships = softmax(odds.copy())
        return memberships, np.asarray(np.sum(odds.max(1) - np.log(memberships.max(1)), 1, np.float64))

    def _shares(self, memberships: Array) -> Array:
        """Per sample, the clusters' shares among the others of its batch, with one more sample for each cluster."""
        counts = memberships @ self.design.T @ self.design - memberships * self.design.sum(0)
        counts = np.maximum(counts, 0) + memberships.shape[1] * memberships.mean(2, keepdims=True) + 1e-6
        return np.asarray(counts / counts.sum(1, keepdims=True))


def _log_densities(x: Array, basis: Array, memberships: Array) -> Array:
    """The M step and the E step of one view. The shifts are partialled out, so means and shifts are solved at once."""
    in_batches = memberships @ basis
    normal = (memberships.sum(2)[..., None] + 0.1) * np.eye(memberships.shape[1]) - in_batches @ in_batches.mT
    means = np.linalg.solve(normal, memberships @ x - in_batches @ (basis.T @ x)).astype(np.float32)
    x = x - basis @ (basis.T @ x - in_batches.mT @ means)
    squares = x * x
    within = squares.sum(1) - (means * (2 * memberships @ x - memberships.sum(2)[..., None] * means)).sum(1)
    variances = np.maximum(within, 1e-3 * squares.sum(1) + 1e-9)[:, None] / x.shape[1]
    distances = (1 / variances) @ squares.mT - 2 * (means / variances) @ x.mT
    distances += (means**2 / variances).sum(2, keepdims=True)
    # A shallow batch is more spread out. Further clusters would otherwise stand in for that.
    spread = np.maximum((memberships * distances).sum(1, keepdims=True) @ basis @ basis.T / x.shape[2], 0.25)
    return np.asarray(-(distances / spread + x.shape[2] * np.log(spread) + np.log(variances).sum(2, keepdims=True)) / 2)
