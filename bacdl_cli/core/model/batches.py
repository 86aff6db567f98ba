"""Remove known groupings: give each cluster the same centre and spread in every batch.

With several groupings, a batch is a combination of their levels.

The model is a Gaussian mixture in the views' leading components, in which each batch has its own shift, spread and
shares of the clusters. Their number is chosen by BIC, up to the k of the fit where that is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import CROSSED, Dataset, View
from bacdl_cli.core.data.pca import Reducer, fit_reduction, project
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.model import batch_effects
from bacdl_cli.core.model.batch_effects import ROWS, Moments, ViewEffects, closeness, moments_of
from bacdl_cli.core.model.reference import fixed_subset, nonzero_rows
from bacdl_cli.core.numeric.arrays import Array, by_group, indicators, row_squares, softmax
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import replicate_kmeans
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

SIZE = 6000
"""The samples on which the batches are measured, in equal parts, though a batch gives ``ROWS`` at least."""
PURE_BATCH = 0.1
"""A new batch is taken for a single cluster if it has under this share of the variance between the clusters."""
ROUNDS = 5
"""How often a new batch's samples are assigned to the clusters, and its effect measured again."""

COUNTS = (1, 2, 3, 4, 5, 7, 10, 14, 20)
ELBOW = 0.75
"""The fewest clusters with this share of BIC's greatest gain are taken. Finer ones tend to lie within one batch."""
PURE, FEWEST = 0.8, 5
"""In a fit, a batch counts as pure if one cluster has this share of it. Other batches share a cluster with it if
they have so many of its samples."""
STARTS, STEPS = 4, 10
CLUSTERED, COMPONENTS = 1500, 15
"""The samples on which the starts are compared, and the most components of a view."""


@dataclass(frozen=True, eq=False)
class Correction:
    """The batches by name, and their effects in each view."""

    names: list[str]
    views: list[ViewEffects]

    @classmethod
    def fit(cls, dataset: Dataset, k: int | None = None) -> "Correction | None":
        """Measure the dataset's batches, if it has any."""
        if dataset.batches is None:
            return None
        names = np.unique(dataset.batches[dataset.batches != ""]).tolist()
        if not names:
            raise InputError("--batch gives no sample a batch; check that it names the samples as the views do")
        design = _design(names)
        (dataset, groups) = _measured(dataset, names)
        levels = (design if len(design) else np.eye(len(names), dtype=np.float32))[:, groups]
        if 2 * np.count_nonzero(levels.sum(1) == 1) > dataset.samples:
            raise InputError("--batch gives most samples a batch of their own; name a grouping such as the study")

        def equalise(view: View) -> tuple[Moments, ViewEffects]:
            blank = batch_effects.blank_effects(view)
            moments = moments_of(view, blank, groups, len(names))
            return moments, batch_effects.equalised(blank, moments, design)

        measured = parallel_map(equalise, dataset.views)
        moments = [pair[0] for pair in measured]
        effects = [pair[1] for pair in measured]
        equalised = cls(names, effects).apply(dataset, groups)
        unshifted = cls(names, list(map(batch_effects.depth_alone, effects))).apply(dataset, groups)
        labels = shared_clusters(equalised, unshifted, levels, k)

        def adjust(r: int) -> ViewEffects:
            view = equalised.views[r]
            count = int(labels.max()) + 1
            found = moments_of(view, {**effects[r], "by_depth": False}, labels, count)
            means = np.where(found.counts > 0, found.means, effects[r]["centre"])
            table = _table(view, groups, len(names), labels, count)
            return batch_effects.given_clusters(effects[r], moments[r], design, means, table)

        return cls(names, parallel_map(adjust, range(len(effects))) if labels.any() else effects)

    def including(self, dataset: Dataset) -> "Correction":
        """With the effects of the batches, and of the views of a batch, that only these new samples have."""
        assert dataset.batches is not None
        names = self.names + sorted(set(np.unique(dataset.batches).tolist()) - {"", *self.names})
        design = _design(names)
        (dataset, groups) = _measured(dataset, names)
        known = [np.flatnonzero(old["seen"]) for old in self.views]
        moments = [
            moments_of(view, old, np.where(np.isin(groups, seen), -1, groups), len(names))
            for view, old, seen in zip(dataset.views, self.views, known, strict=True)
        ]

        def extended(r: int, labels: Array | None) -> ViewEffects:
            old = self.views[r]
            at = known[r]
            count = len(old["clusters"])
            table = None if labels is None else _table(dataset.views[r], groups, len(names), labels, count)
            new = batch_effects.measured_effects(old, moments[r], design, table)
            new["seen"][at], new["depth"][at] = True, old["depth"][at]
            new["mean"][at], new["gain"][at] = old["mean"][at], old["gain"][at]
            return new

        correction = Correction(names, [extended(r, None) for r in range(len(known))])
        has_new = len(self.views[0]["clusters"]) > 1 and any(found.counts.any() for found in moments)
        if not has_new:
            return correction
        clusters = [(effects["clusters"], effects["within"]) for effects in self.views]
        rows = np.arange(dataset.samples)
        # Some shift would move a batch of one cluster onto any cluster. The least shift is the likeliest.
        as_measured = self._nearest(dataset, rows, clusters)
        is_pure = self._hold_one_cluster(moments)[groups]
        for _ in range(ROUNDS):
            labels = np.where(is_pure, as_measured, self._nearest(correction.apply(dataset, groups), rows, clusters))
            correction = Correction(names, [extended(r, labels) for r in range(len(known))])
        return correction

    def _hold_one_cluster(self, moments: Sequence[Moments]) -> Array:
        """Per batch, whether it varies hardly more than one cluster does, in the features that tell clusters apart."""
        excess, of_all_clusters = np.zeros((2, len(moments[0].counts)))
        for effects, (counts, _, variances, _) in zip(self.views, moments, strict=True):
            between = np.maximum(effects["variance"] - effects["within"], 0)
            weights = counts * between / np.where(effects["within"] > 0, effects["within"] ** 2, np.inf)
            excess += (weights * (variances - effects["within"])).sum(axis=1)
            of_all_clusters += weights @ between
        return np.asarray(excess < PURE_BATCH * of_all_clusters)

    def groups(self, dataset: Dataset) -> Array:
        """Per sample, the number of its batch; where that is unknown, of the batch whose means are nearest."""
        assert dataset.batches is not None
        groups = batch_numbers(self.names, dataset.batches)
        unknown = np.flatnonzero(groups < 0)
        groups[unknown] = self._nearest(dataset, unknown, [(view["mean"], view["variance"]) for view in self.views])
        return groups

    def apply(self, dataset: Dataset, groups: Array | None = None) -> Dataset:
        """The dataset without its batches' effects."""
        groups = self.groups(dataset) if groups is None else groups
        pairs = zip(dataset.views, self.views, strict=True)
        return replace(dataset, views=tuple(batch_effects.corrected(*pair, groups) for pair in pairs), batches=None)

    def restore(self, r: int, block: Array, groups: Array) -> Array:
        """Corrected rows of view ``r`` as their batches would have measured them."""
        return batch_effects.restored(self.views[r], block, groups)

    def _nearest(self, dataset: Dataset, rows: Array, normals: list[tuple[Array, Array]]) -> Array:
        """Per row, the likeliest of some normal distributions, whose means and variance are given per view."""
        nearest = np.zeros(len(rows), int)
        count = len(normals[0][0])
        for at in row_blocks(len(rows), count + sum(view.row_cost for view in dataset.views)):
            scores = np.zeros((len(rows[at]), count))
            for view, effects, normal in zip(dataset.views, self.views, normals, strict=True):
                seen = view.observed[rows[at]]
                scores[seen] += closeness(effects, view.take(rows[at][seen]), *normal)
            nearest[at] = scores.argmax(1)
        return nearest


def without_batches(dataset: Dataset, k: int | None = None) -> Dataset:
    """The dataset as a method should see it."""
    correction = Correction.fit(dataset, k)
    return correction.apply(dataset) if correction else dataset


def batch_numbers(names: Sequence[str], batches: Array) -> Array:
    """Per sample, the place of its batch among ``names``, or -1."""
    distinct, which = np.unique(batches, return_inverse=True)
    place = {name: at for at, name in enumerate(names)}
    return np.array([place.get(name, -1) for name in distinct.tolist()], np.int64)[which]


def _design(names: Sequence[str]) -> Array:
    """Several groupings' levels by batches, 1 where the batch has the level. One grouping gives no rows."""
    levels = [set(enumerate(name.split(CROSSED))) if CROSSED in name else set() for name in names]
    rows = [[level in of_batch for of_batch in levels] for level in sorted(set().union(*levels))]
    return np.array(rows, np.float32).reshape(len(rows), len(names))


def _measured(dataset: Dataset, names: Sequence[str]) -> tuple[Dataset, Array]:
    """A bounded sample of those with a batch, in which each batch has all its views; and their batches' numbers."""
    assert dataset.batches is not None
    groups = batch_numbers(names, dataset.batches)
    each = max(SIZE // len(names), ROWS)
    order = np.random.default_rng(0).permutation(np.flatnonzero(groups >= 0))
    drawn = np.zeros(dataset.samples, bool)
    for view in dataset.views:
        rows, places = by_group(order[view.observed[order]], groups)
        drawn[rows[places < each]] = True
    return subset(dataset, np.flatnonzero(drawn)), groups[drawn]


def _table(view: View, groups: Array, batches: int, labels: Array, clusters: int) -> Array:
    """Batches by clusters: the samples in the view."""
    rows = nonzero_rows(view)
    return np.bincount(groups[rows] * clusters + labels[rows], minlength=batches * clusters).reshape(batches, clusters)


def shared_clusters(dataset: Dataset, unshifted: Dataset, design: Array, k: int | None) -> Array:
    """Per sample, its cluster. ``design`` is the batches' indicators by samples.

    In ``dataset`` the batches have equal means, so its components hold little of their effects. Half of the starts
    come from ``unshifted``, in the same components: they are right where the make-up differs much.
    """
    sources: list[list[Reducer]] = []
    for r, view in enumerate(dataset.views):
        reduction = fit_reduction(r, view, COMPONENTS)
        reducer = reduction.reducer
        kept = reduction.signals + 2
        if reducer["basis"].any():
            sources.append([{**reducer, "basis": reducer["basis"][:, :kept], "origin": reducer["origin"][:kept]}])
    if not sources:
        return np.zeros(dataset.samples, int)
    points = project(dataset, sources, np.arange(dataset.samples))
    rows = fixed_subset(np.arange(len(points)), CLUSTERED)
    rng = np.random.default_rng(0)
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
    if len(candidates):
        for members in design[is_pure]:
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
        # By Bayes' rule, a sample's density is its joint density with any cluster over that cluster's posterior.
        log_densities = odds.max(axis=1) - np.log(memberships.max(axis=1))
        return memberships, np.asarray(log_densities.sum(axis=1, dtype=np.float64))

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
