"""Find the clusters that batches share, although each batch is shifted and has another mix of them.

The model is a Gaussian mixture in the views' leading components, in which each batch has its own shift, spread and
shares of the clusters. It is fitted by EM. The number of clusters is chosen by BIC, up to the k of the fit.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.pca import Reducer, fit_reduction, project
from bacdl_cli.core.model.reference import fixed_subset
from bacdl_cli.core.numeric.arrays import Array, indicators, row_squares, softmax
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import renumbered, replicate_kmeans

COUNTS = (1, 2, 3, 4, 5, 7, 10, 14, 20)
"""The numbers of clusters that are tried."""
ELBOW = 0.75
"""The fewest clusters with this share of BIC's greatest gain are taken. Finer ones tend to lie within one batch."""
PURE = 0.8
"""A batch counts as pure if one cluster has this share of it."""
FEWEST_SHARED = 5
"""The samples of a cluster that the other batches must have, for a pure batch to join that cluster."""
STARTS = 4
STEPS = 10
COMPARED_ON = 1500
"""The samples on which the starts are compared."""
COMPONENTS = 15


def shared_clusters(equalised: Dataset, as_measured: Dataset, design: Array, k: int | None) -> Array:
    """Each sample's cluster. ``design`` has the batches' indicators, as levels by samples.

    In ``equalised`` the batches have equal means, so its components hold little of their effects. Half of the starts
    come from the data ``as_measured``, in the same components: they are right where the batches' mixes differ much.
    """
    reducers = _leading_components(equalised)
    if not reducers:
        return np.zeros(equalised.samples, int)
    everyone = np.arange(equalised.samples)
    points = project(equalised, reducers, everyone)
    unshifted = project(as_measured, reducers, everyone)

    rows = fixed_subset(everyone, COMPARED_ON)
    most = int(np.clip(len(rows) // 5, 1, min(k or COUNTS[-1], COUNTS[-1])))
    memberships = _best_by_bic(_Mixture.of(points[rows], design[:, rows]), unshifted[rows], most)
    if len(rows) < len(everyone):
        start = np.full((1, len(memberships), len(everyone)), 1 / len(memberships), np.float32)
        start[0][:, rows] = memberships
        (memberships,), _ = _Mixture.of(points, design).em(start)
    labels = _with_least_shifts(memberships.argmax(axis=0), unshifted, design)
    return renumbered(labels)


def _leading_components(dataset: Dataset) -> list[list[Reducer]]:
    """For each view that varies, a reducer to the components that stand out from noise, and two more."""
    reducers: list[list[Reducer]] = []
    for r, view in enumerate(dataset.views):
        reduction = fit_reduction(r, view, COMPONENTS)
        reducer = reduction.reducer
        kept = reduction.signals + 2
        if reducer["basis"].any():
            reducers.append([{**reducer, "basis": reducer["basis"][:, :kept], "origin": reducer["origin"][:kept]}])
    return reducers


def _best_by_bic(mixture: "_Mixture", unshifted: Points, most: int) -> Array:
    """Clusters by samples: the posteriors under the best number of clusters."""
    rng = np.random.default_rng(0)
    samples, dimensions = mixture.points.joined.shape
    criteria: list[float] = []
    fits = []
    for count in sorted({min(count, most) for count in COUNTS}):
        starts = []
        for x in (mixture.points.joined, unshifted.joined):
            starts += [run.labels for run in replicate_kmeans(x, count, rng, STARTS, 1, max_iter=3)]
        memberships, likelihoods = mixture.em(indicators(np.array(starts), count))
        parameters = count * (dimensions + 1)
        criteria.append(likelihoods.max() - parameters * np.log(samples) / 2)
        fits.append(memberships[likelihoods.argmax()])
        has_passed_best = max(criteria[-2:]) < max(criteria)
        if has_passed_best:
            break
    gains = np.array(criteria) - criteria[0]
    return np.asarray(fits[int(np.argmax(gains >= ELBOW * gains.max()))])


def _with_least_shifts(labels: Array, unshifted: Points, design: Array) -> Array:
    """Give a batch that holds one cluster the cluster that lies nearest to it as it was measured.

    Some shift would move such a batch onto any cluster, so the mixture cannot choose. The least shift is the likeliest.
    """
    labels = labels.copy()
    is_pure = [np.bincount(labels[batch > 0], minlength=1).max() >= PURE * batch.sum() for batch in design]
    in_mixed_batch = ~design[is_pure].any(axis=0)
    members = indicators(labels, int(labels.max()) + 1) * in_mixed_batch
    candidates = np.flatnonzero(members.sum(axis=1) >= FEWEST_SHARED)
    if len(candidates) == 0:
        return labels
    for batch in design[is_pure]:
        distances = _distances_between_means(batch, members[candidates], unshifted)
        if distances.any():
            largest = np.bincount(labels[batch > 0], minlength=1).argmax()
            labels[(batch > 0) & (labels == largest)] = candidates[distances.argmin()]
    return labels


def _distances_between_means(batch: Array, clusters: Array, points: Points) -> Array:
    """From a batch to each cluster, squared, in the views that all of them have. Both are given as indicators."""
    distances = np.zeros(len(clusters))
    for rows, x in points.by_view():
        sizes = clusters[:, rows].sum(axis=1)
        if batch[rows].any() and sizes.all():
            cluster_means = clusters[:, rows] @ x / sizes[:, None]
            batch_mean = batch[rows] @ x / batch[rows].sum()
            distances += row_squares(cluster_means - batch_mean)
    return distances


@dataclass(frozen=True, eq=False)
class _Mixture:
    """The samples to which the model is fitted. Memberships are starts by clusters by samples."""

    points: Points
    design: Array
    bases: list[Array]
    """For each view, its samples by orthonormal columns that span the batches' shifts."""

    @classmethod
    def of(cls, points: Points, design: Array) -> "_Mixture":
        bases = []
        for rows in points.rows:
            of_view = design[:, rows]
            values, vectors = np.linalg.eigh((of_view @ of_view.T).astype(np.float64))
            is_real = values > 1e-3
            bases.append(np.asarray(of_view.T @ (vectors[:, is_real] / np.sqrt(values[is_real])), np.float32))
        return cls(points, design, bases)

    def em(self, memberships: Array) -> tuple[Array, Array]:
        """The posteriors after ``STEPS`` steps, and each start's log-likelihood."""
        for _ in range(STEPS):
            odds = np.log(self._priors(memberships))
            for (rows, x), basis in zip(self.points.by_view(), self.bases, strict=True):
                if len(rows):
                    odds[..., rows] += _log_densities(x, basis, memberships[..., rows])
            memberships = softmax(odds)
        # By Bayes' rule, a sample's density is its joint density with any cluster over that cluster's posterior.
        log_densities = odds.max(axis=1) - np.log(memberships.max(axis=1))
        return memberships, np.asarray(log_densities.sum(axis=1, dtype=np.float64))

    def _priors(self, memberships: Array) -> Array:
        """For each sample, the clusters' shares among the others of its batch, drawn towards their overall shares."""
        in_batch = memberships @ self.design.T @ self.design
        among_others = np.maximum(in_batch - memberships * self.design.sum(axis=0), 0)
        pseudo_counts = memberships.shape[1] * memberships.mean(axis=2, keepdims=True)
        counts = among_others + pseudo_counts + 1e-6
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _log_densities(x: Array, basis: Array, memberships: Array) -> Array:
    """The M step and the E step of one view, for samples by dimensions ``x``.

    The batches' shifts are partialled out (Frisch and Waugh, 1933), so that means and shifts are solved at once.
    """
    samples, dimensions = x.shape
    sizes = memberships.sum(axis=2)[..., None]
    in_batches = memberships @ basis
    batch_parts = basis.T @ x
    normal_matrix = (sizes + 0.1) * np.eye(memberships.shape[1]) - in_batches @ in_batches.mT
    means = np.linalg.solve(normal_matrix, memberships @ x - in_batches @ batch_parts).astype(np.float32)
    shifts = basis @ (batch_parts - in_batches.mT @ means)
    x = x - shifts

    squares = x * x
    total_squares = squares.sum(axis=1)
    explained_squares = (means * (2 * memberships @ x - sizes * means)).sum(axis=1)
    variances = np.maximum(total_squares - explained_squares, 1e-3 * total_squares + 1e-9)[:, None] / samples
    distances = (1 / variances) @ squares.mT - 2 * (means / variances) @ x.mT
    distances += (means**2 / variances).sum(axis=2, keepdims=True)

    # A shallow batch is more spread out. Further clusters would otherwise stand in for that.
    expected_distances = (memberships * distances).sum(axis=1, keepdims=True)
    spreads = np.maximum(expected_distances @ basis @ basis.T / dimensions, 0.25)
    log_determinants = dimensions * np.log(spreads) + np.log(variances).sum(axis=2, keepdims=True)
    return np.asarray(-(distances / spreads + log_determinants) / 2)
