"""Remove known groupings: give each cluster the same centre and spread in every batch.

With several groupings, a batch is a combination of their levels. ``batch_mixture.py`` finds the clusters that the
batches share, and ``batch_effects.py`` measures and removes each view's effects, given those clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import CROSSED, Dataset, View
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.model import batch_effects
from bacdl_cli.core.model.batch_effects import ROWS, Moments, ViewEffects, closeness, moments_of
from bacdl_cli.core.model.batch_mixture import shared_clusters
from bacdl_cli.core.model.reference import nonzero_rows
from bacdl_cli.core.numeric.arrays import Array, by_group
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

SIZE = 6000
"""The samples on which the batches are measured, in equal parts, though a batch gives ``ROWS`` at least."""
PURE_BATCH = 0.1
"""A new batch is taken for a single cluster if it has under this share of the variance between the clusters."""
ROUNDS = 5
"""How often a new batch's samples are assigned to the clusters, and its effect measured again."""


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
        dataset, groups = _measured(dataset, names)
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
        dataset, groups = _measured(dataset, names)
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
