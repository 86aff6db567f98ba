"""One view's batch effects, given the clusters: how they are measured, removed and put back.

Values are corrected in the space where a batch's effect is a shift and a gain: as they are, as logarithms where they
are skewed, and by a gain alone on their roots where many are zero, so that zeros stay zeros. Counts are first brought
to their batch's mean depth.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.data.kinds import at_library_size, has_library_size, is_skewed, library_sizes, zero_share
from bacdl_cli.core.model.align import At, derived, map_cells
from bacdl_cli.core.model.reference import column_moments, fixed_subset, nonzero_rows
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of

ENOUGH = 10
"""From this many samples, a batch's own mean is trusted. It is also the weight of the spread of all batches."""
MANY_ZEROS = 0.2
WIDEST = 50_000
"""Counts that were brought to one depth are scaled in dense blocks, which a wider sparse view would not fit."""
CELLS, ROWS = 4_000_000, 300
"""A group is measured on ``CELLS`` cells of a view, and on this many samples at least."""


class ViewEffects(TypedDict):
    """Stored models hold this. ``mean`` and ``gain`` are batches by features."""

    space: str
    """``linear``, ``log`` or ``root``."""
    unit: Array
    """Per feature, the value below which the logarithm turns linear."""
    non_negative: bool
    by_depth: bool
    centre: Array
    variance: Array
    """Within a batch."""
    clusters: Array
    """Clusters by features: their means without a batch's effect."""
    within: Array
    """The variance within a cluster and a batch."""
    between: float
    """The variance of the batches' effects, in units of ``variance``."""
    enough: int
    """The value of ``ENOUGH`` when the model was fitted."""
    seen: Array
    """Per batch, whether it had the view."""
    depth: Array
    """Per batch, the total that its samples are brought to; 0 to leave them."""
    mean: Array
    gain: Array


class Moments(NamedTuple):
    """The fields are groups by features, except the mean depths, of which each group has one."""

    counts: Array
    means: Array
    variances: Array
    depths: Array


def blank_effects(view: View) -> ViewEffects:
    """The space in which the view is corrected, with nothing measured yet."""
    nothing = np.zeros(view.width)
    x = view.raw(fixed_subset(nonzero_rows(view), ROWS))
    non_negative = view.kind in ("counts", "sparse", "amounts") or not (cells_of(x) < 0).any()
    by_gain = view.is_sparse or (non_negative and zero_share(view.raw(view.some_rows(ROWS))) > MANY_ZEROS)
    level = column_moments(x)[1]
    space = "linear"
    if by_gain:
        space = "root"
    elif is_skewed(x, view.kind):
        space = "log"
    return ViewEffects(
        space=space,
        unit=np.where(level > 0, level / 20, 1),
        non_negative=non_negative,
        by_depth=has_library_size(x, view.kind) and (view.kind == "counts" or view.width <= WIDEST),
        centre=nothing,
        variance=nothing,
        clusters=nothing[None],
        within=nothing,
        between=0.0,
        enough=ENOUGH,
        seen=nothing,
        depth=nothing,
        mean=nothing,
        gain=nothing,
    )


def moments_of(view: View, effects: ViewEffects, groups: Array, count: int) -> Moments:
    """Of the groups from 0 to ``count``, in the view's space. Other samples are left out."""
    rows = nonzero_rows(view)
    moments = np.zeros((3, count, view.width))
    depths = np.zeros(count)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    _, *by_group = np.split(rows, np.searchsorted(groups[rows], np.arange(count)))
    for group, all_members in enumerate(by_group):
        members = fixed_subset(all_members, max(ROWS, CELLS // view.row_cost))
        if len(members) == 0:
            continue
        block = view.raw(members)
        if effects["by_depth"]:
            totals = _totals(view, members, block)
            depths[group] = totals.mean()
            block = _at_depth(block, totals, depths[group])
        moments[:, group] = column_moments(in_space(effects, block))
    return Moments(moments[0], moments[1], moments[2], depths)


def equalised(effects: ViewEffects, moments: Moments, design: Array) -> ViewEffects:
    """The effects if all batches held the same mix of clusters. ``design`` is groupings' levels by batches."""
    counts, means, variances, _ = moments
    centre = (counts * means).sum(0) / np.maximum(counts.sum(0), 1)
    variance = (counts * variances).sum(0) / np.maximum(np.maximum(counts - 1, 0).sum(0), 1)
    effects = {**effects, "centre": centre, "variance": variance, "clusters": centre[None], "within": variance}
    if (measured := (counts > 0) & (variance > 0)).any():
        departures = means - centre - _additive(means - centre, counts, design)
        excess = departures[measured] ** 2 / np.broadcast_to(variance, means.shape)[measured]
        effects["between"] = max(float(np.mean(excess - 1 / counts[measured])), 0.0)
    return measured_effects(effects, moments, design, None)


def depth_alone(effects: ViewEffects) -> ViewEffects:
    """Effects that only bring all samples to one depth."""
    ones = np.ones_like(effects["gain"])
    depth = np.full_like(effects["depth"], effects["depth"].mean())
    return {**effects, "mean": ones * effects["centre"], "gain": ones, "depth": depth}


def given_clusters(effects: ViewEffects, moments: Moments, design: Array, means: Array, table: Array) -> ViewEffects:
    """The ``equalised`` effects, less what the batches' make-up explains.

    ``means`` are the clusters' after equalising, and ``table`` counts the view's samples, batches by clusters.
    Equalising took from each cluster the mean of its batches. With n the clusters' sizes, T that table and S its rows
    as shares, the clusters' true offsets d solve (diag(n) - T'S) d = n (means - centre).

    Where a cluster is a whole batch, nothing tells the two apart, and the slight ridge leaves the difference to the
    batch.
    """
    shares = table / np.maximum(table.sum(1, keepdims=True), 1)
    sizes = table.sum(0)
    centre = effects["centre"]
    with_ridge = np.diag(1.01 * sizes + 0.1)
    offsets = np.linalg.solve(with_ridge - table.T @ shares, sizes[:, None] * (means - centre))
    clusters = centre + offsets - sizes @ offsets / max(sizes.sum(), 1)
    clusters = np.maximum(clusters, 0) if effects["space"] == "root" else clusters
    explained = table.sum(1) @ _spread_of(clusters - centre, shares) / max(sizes.sum(), 1)
    within = np.maximum(effects["variance"] - explained, 0.05 * effects["variance"])
    return measured_effects({**effects, "clusters": clusters, "within": within}, moments, design, table)


def measured_effects(effects: ViewEffects, moments: Moments, design: Array, table: Array | None) -> ViewEffects:
    """The effects of batches with these moments and this make-up, or with the usual one.

    A tiny batch's mean is partly its samples' own, and is shrunk towards the sum of its groupings' effects.
    """
    counts, means, variances, depths = moments
    centre = effects["centre"]
    variance = effects["variance"]
    enough = effects["enough"]
    make_up = np.zeros_like(means)
    if table is not None:
        shares = table / np.maximum(table.sum(1, keepdims=True), 1)
        make_up = shares @ (effects["clusters"] - centre)
        variance = effects["within"] + _spread_of(effects["clusters"] - centre, shares)
    shift = means - centre - make_up
    evidence = counts * effects["between"]
    additive = _additive(shift, counts, design)
    reliability = np.where(counts >= enough, 1, evidence / (evidence + 1))
    shift = additive + reliability * (shift - additive)
    if effects["space"] == "root":
        # About one sample's worth keeps a feature that the batch all but lacks from being blown up.
        wanted = centre + make_up + centre / np.maximum(counts, 1)
        found = wanted + shift
    else:
        wanted = np.sqrt(variance)
        degrees_of_freedom = np.maximum(counts - 1, 0)
        found = np.sqrt((counts * variances + enough * variance) / (degrees_of_freedom + enough))
    gain = np.divide(wanted, found, out=np.ones_like(means), where=(found > 0) & (wanted > 0))
    mean = centre + shift + make_up * (1 - 1 / gain)
    return {**effects, "seen": np.asarray(counts.any(1)), "depth": depths, "mean": mean, "gain": gain}


def _spread_of(offsets: Array, shares: Array) -> Array:
    """Batches by features: the variance between the clusters' means."""
    return np.asarray(np.maximum(shares @ offsets**2 - (shares @ offsets) ** 2, 0))


def _additive(shifts: Array, counts: Array, design: Array) -> Array:
    """The batches' shifts as sums of their groupings' effects; zeros where there is one grouping."""
    weighted = design * counts.max(1)
    effects = np.linalg.solve(weighted @ design.T + np.eye(len(design)), weighted @ np.where(counts > 0, shifts, 0))
    return np.asarray(design.T @ effects)


def corrected(view: View, effects: ViewEffects, groups: Array) -> View:
    """The view without its batches' effects. A sample that is zero throughout stays so."""
    mean = np.vstack([effects["mean"], effects["centre"]])
    gain = np.vstack([effects["gain"], np.ones(view.width)])
    change = partial(_correct, {**effects, "mean": mean, "gain": gain})
    depths = np.append(effects["depth"], 0)
    groups = np.where(view.all_zero, -1, groups)

    def compute(rows: Array) -> Matrix:
        block = view.raw(rows)
        if effects["by_depth"]:
            block = _at_depth(block, _totals(view, rows, block), depths[groups[rows]])
        return map_cells(block, groups[rows], change)

    # Dividing by depth again would undo the match of the roots' means.
    kind = "amounts" if effects["by_depth"] and effects["space"] == "root" else view.kind
    return replace(derived(view, compute, view.width, view.row_cost), kind=kind)


def restored(effects: ViewEffects, block: Array, groups: Array) -> Array:
    """Corrected rows as their batches would have measured them."""
    rows: Array = map_cells(block, groups, partial(_restore, effects))
    return rows


def in_space(effects: ViewEffects, block: Matrix) -> Matrix:
    """The rows in the space of the effects."""
    return map_cells(block, np.zeros(block.shape[0], int), partial(_into, effects))


def closeness(effects: ViewEffects, block: Matrix, means: Array, variance: Array) -> Array:
    """Rows by means: the log-likelihood, but for a constant, with normal features."""
    offsets = means - effects["centre"]
    weights = offsets / np.where(variance > 0, variance, np.inf)
    return np.asarray(in_space(effects, block) @ weights.T - (weights * (effects["centre"] + offsets / 2)).sum(1))


def _totals(view: View, rows: Array, block: Matrix) -> Array:
    """With the gaps filled, so that they do not pass for a shallow sample."""
    return library_sizes(block if view.fill is None else view.take(rows))


def _at_depth(block: Matrix, depths: Array, wanted: Array | float) -> Matrix:
    with np.errstate(all="ignore"):
        return at_library_size(block, depths, wanted).astype(block.dtype, copy=False)


def _by_feature(values: Array, at: At) -> Array:
    """The value of each cell's feature. ``at`` names the features only for a sparse block; a dense one has them all."""
    return np.asarray(values[at[1:]])


def _into(effects: ViewEffects, cells: Array, at: At) -> Array:
    if effects["space"] == "log":
        cells = np.log1p(np.maximum(cells, 0) / _by_feature(effects["unit"], at))
    elif effects["space"] == "root":
        cells = np.sqrt(np.abs(cells))
    return cells


def _out_of(effects: ViewEffects, cells: Array, at: At) -> Array:
    cells = np.expm1(cells) * _by_feature(effects["unit"], at) if effects["space"] == "log" else cells
    return np.maximum(cells, 0) if effects["non_negative"] else cells


def _correct(effects: ViewEffects, cells: Array, at: At) -> Array:
    if effects["space"] == "root":
        return np.asarray(cells * effects["gain"][at] ** 2)
    departures = (_into(effects, cells, at) - effects["mean"][at]) * effects["gain"][at]
    return _out_of(effects, departures + _by_feature(effects["centre"], at), at)


def _restore(effects: ViewEffects, cells: Array, at: At) -> Array:
    if effects["space"] == "root":
        return np.asarray(cells / effects["gain"][at] ** 2)
    departures = (_into(effects, cells, at) - _by_feature(effects["centre"], at)) / effects["gain"][at]
    return _out_of(effects, departures + effects["mean"][at], at)
