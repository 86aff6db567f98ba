"""Remove a known grouping: give each feature the same centre and spread in every batch.

Values are corrected in the space where a batch's effect is a shift and a gain: as they are, as logarithms where they
are skewed, and by a gain alone on their roots where many are zero, so that zeros stay zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import zero_share
from bacdl_cli.core.model.derived import At, map_cells, mapped
from bacdl_cli.core.model.values import column_moments, some, telling_rows
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

ENOUGH = 10
"""From this many samples, a batch's own mean is trusted. It is also the weight of the spread of all batches."""
MANY_ZEROS = 0.2
CELLS = 4_000_000
ROWS = 300
"""A batch is measured on ``CELLS`` cells of a view, and on this many samples at least."""


class ViewEffects(TypedDict):
    """One view's batch effects. ``mean`` and ``gain`` are batches by features."""

    space: str
    """``linear``, ``log`` or ``root``."""
    unit: Array
    """Per feature, the value below which the logarithm turns linear."""
    non_negative: bool
    centre: Array
    variance: Array
    """Within a batch."""
    between: float
    """The variance of the batches' means, in units of ``variance``."""
    enough: int
    seen: Array
    """Per batch, whether it had the view."""
    mean: Array
    gain: Array


@dataclass(frozen=True, eq=False)
class Correction:
    """The batches by name, and their effects in each view."""

    names: list[str]
    views: list[ViewEffects]

    @classmethod
    def fit(cls, dataset: Dataset) -> "Correction | None":
        """Measure the dataset's batches, if it has any."""
        if dataset.batches is None:
            return None
        names, sizes = np.unique(dataset.batches[dataset.batches != ""], return_counts=True)
        if not len(names):
            raise InputError("--batch gives no sample a batch; check that it names the samples as the views do")
        if 2 * np.count_nonzero(sizes == 1) > sizes.sum():
            raise InputError("--batch gives most samples a batch of their own; name a grouping such as the study")
        groups = batch_numbers(names.tolist(), dataset.batches)
        return cls(names.tolist(), parallel_map(partial(_fit_view, groups, len(names)), dataset.views))

    def including(self, dataset: Dataset) -> "Correction":
        """With the effects of the batches, and of the views of a batch, that only these new samples have."""
        assert dataset.batches is not None
        names = self.names + sorted(set(np.unique(dataset.batches).tolist()) - {"", *self.names})
        groups, views = batch_numbers(names, dataset.batches), []
        for view, old in zip(dataset.views, self.views, strict=True):
            known = np.flatnonzero(old["seen"])
            new = _with_batches(old, _moments(view, old, np.where(np.isin(groups, known), -1, groups), len(names)))
            new["seen"][known], new["mean"][known], new["gain"][known] = True, old["mean"][known], old["gain"][known]
            views.append(new)
        return Correction(names, views)

    def groups(self, dataset: Dataset) -> Array:
        """Per sample, the number of its batch; where that is unknown, of the batch whose means are nearest."""
        assert dataset.batches is not None
        groups = batch_numbers(self.names, dataset.batches)
        unknown = np.flatnonzero(groups < 0)
        for at in row_blocks(len(unknown), len(self.names) + sum(view.row_cost for view in dataset.views)):
            rows = unknown[at]
            scores = np.zeros((len(rows), len(self.names)))
            for view, effects in zip(dataset.views, self.views, strict=True):
                seen = view.observed[rows]
                scores[seen] += _closeness(effects, view.take(rows[seen]))
            groups[rows] = scores.argmax(1)
        return groups

    def apply(self, dataset: Dataset, groups: Array | None = None) -> Dataset:
        """The dataset without its batches' effects. A sample that is zero throughout a view stays so."""
        groups = self.groups(dataset) if groups is None else groups
        views = [
            mapped(view, np.where(view.all_zero, -1, groups), partial(_correct, _with_no_batch(effects)))
            for view, effects in zip(dataset.views, self.views, strict=True)
        ]
        return replace(dataset, views=tuple(views), batches=None)

    def restore(self, r: int, block: Array, groups: Array) -> Array:
        """Corrected rows of view ``r`` as their batches would have measured them."""
        restored: Array = map_cells(block, groups, partial(_restore, self.views[r]))
        return restored


def without_batches(dataset: Dataset) -> Dataset:
    """The dataset as a method should see it."""
    correction = Correction.fit(dataset)
    return correction.apply(dataset) if correction else dataset


def batch_numbers(names: Sequence[str], batches: Array) -> Array:
    """Per sample, the place of its batch among ``names``, or -1."""
    distinct, which = np.unique(batches, return_inverse=True)
    place = {name: at for at, name in enumerate(names)}
    return np.array([place.get(name, -1) for name in distinct.tolist()], np.int64)[which]


def _into(effects: ViewEffects, cells: Array, at: At) -> Array:
    if effects["space"] == "log":
        cells = np.log1p(np.maximum(cells, 0) / effects["unit"][at[1:]])
    elif effects["space"] == "root":
        cells = np.sqrt(np.abs(cells))
    return cells


def _out_of(effects: ViewEffects, cells: Array, at: At) -> Array:
    cells = np.expm1(cells) * effects["unit"][at[1:]] if effects["space"] == "log" else cells
    return np.maximum(cells, 0) if effects["non_negative"] else cells


def _correct(effects: ViewEffects, cells: Array, at: At) -> Array:
    if effects["space"] == "root":
        return np.asarray(cells * effects["gain"][at] ** 2)
    moved = (_into(effects, cells, at) - effects["mean"][at]) * effects["gain"][at] + effects["centre"][at[1:]]
    return _out_of(effects, moved, at)


def _restore(effects: ViewEffects, cells: Array, at: At) -> Array:
    if effects["space"] == "root":
        return np.asarray(cells / effects["gain"][at] ** 2)
    moved = (_into(effects, cells, at) - effects["centre"][at[1:]]) / effects["gain"][at] + effects["mean"][at]
    return _out_of(effects, moved, at)


def _with_no_batch(effects: ViewEffects) -> ViewEffects:
    """With a last group, which the correction leaves as it is."""
    mean, gain = effects["centre"], np.ones_like(effects["centre"])
    return {**effects, "mean": np.vstack([effects["mean"], mean]), "gain": np.vstack([effects["gain"], gain])}


def _in_space(effects: ViewEffects, block: Matrix) -> Matrix:
    return map_cells(block, np.zeros(block.shape[0], int), partial(_into, effects))


def _closeness(effects: ViewEffects, block: Matrix) -> Array:
    """Rows by batches: the log-likelihood, but for a constant, with normal features."""
    centre, variance = effects["centre"], effects["variance"]
    offsets = effects["mean"] - centre
    weights = offsets / np.where(variance > 0, variance, np.inf)
    return np.asarray(_in_space(effects, block) @ weights.T - (weights * (centre + offsets / 2)).sum(1))


def _moments(view: View, effects: ViewEffects, groups: Array, batches: int) -> Array:
    """The cells' number, mean and variance, each as batches by features."""
    rows, moments = telling_rows(view), np.zeros((3, batches, view.width))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    for batch, members in enumerate(np.split(rows, np.searchsorted(groups[rows], np.arange(batches)))[1:]):
        if len(members):
            block = view.raw(some(members, max(ROWS, CELLS // view.row_cost)))
            moments[:, batch] = column_moments(_in_space(effects, block))
    return moments


def _fit_view(groups: Array, batches: int, view: View) -> ViewEffects:
    nothing, non_negative = np.zeros(view.width), view.kind != "signed"
    by_gain = view.is_sparse or (non_negative and zero_share(view.raw(view.some_rows(ROWS))) > MANY_ZEROS)
    space = "root" if by_gain else "linear" if view.scale == "linear" else "log"
    level = column_moments(view.raw(some(telling_rows(view), ROWS)))[1]
    effects = ViewEffects(
        space=space,
        unit=np.where(level > 0, level / 20, 1),
        non_negative=non_negative,
        centre=nothing,
        variance=nothing,
        between=0.0,
        enough=ENOUGH,
        seen=nothing,
        mean=nothing,
        gain=nothing,
    )
    counts, means, variances = moments = _moments(view, effects, groups, batches)
    effects["centre"] = centre = (counts * means).sum(0) / np.maximum(counts.sum(0), 1)
    effects["variance"] = variance = (counts * variances).sum(0) / np.maximum(np.maximum(counts - 1, 0).sum(0), 1)
    if (measured := (counts > 0) & (variance > 0)).any():
        excess = (means - centre)[measured] ** 2 / np.broadcast_to(variance, means.shape)[measured]
        effects["between"] = max(float(np.mean(excess - 1 / counts[measured])), 0.0)
    return _with_batches(effects, moments)


def _with_batches(effects: ViewEffects, moments: Array) -> ViewEffects:
    """The effects of batches with these moments. A tiny batch's mean is partly its samples' own, and is shrunk."""
    counts, means, variances = moments
    centre, variance, enough = effects["centre"], effects["variance"], effects["enough"]
    evidence = counts * effects["between"]
    mean = centre + np.where(counts >= enough, 1, evidence / (evidence + 1)) * (means - centre)
    if effects["space"] == "root":
        # About one sample's worth keeps a feature that the batch all but lacks from being blown up.
        prior = centre / np.maximum(counts, 1)
        wanted, found = centre + prior, mean + prior
    else:
        wanted = np.sqrt(variance)
        found = np.sqrt((counts * variances + enough * variance) / (np.maximum(counts - 1, 0) + enough))
    gain = np.divide(wanted, found, out=np.ones_like(mean), where=(found > 0) & (wanted > 0))
    return {**effects, "seen": counts.any(1), "mean": mean, "gain": gain}
