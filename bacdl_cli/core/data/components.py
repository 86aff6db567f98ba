"""A scaled view's principal components, learned from a bounded sample and applied to any rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.scaling import Scaling, fit_scaling, scaled
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.numeric.linalg import ShiftedSparse, dense, noise_edge, top_directions
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

COMPONENTS = 30
BASIS_ROWS = 3000
BASIS_CELLS = 6_000_000
"""A basis is learned from ``BASIS_ROWS`` samples; a sparse view's from as many more as these cells allow."""
VERY_WIDE = 100_000
"""Of a sparse view with more features, the basis has only those that its samples have."""


class Reducer(Scaling):
    """What reduces one view, or one panel of its features. Stored models hold this."""

    view: int
    columns: Array | None
    """The panel's features; None for all."""
    least_filled: float
    """The share of the panel's cells that a sample needs to count as in it."""
    basis: Array
    """Scaled features by components, such that the coordinates' variances sum to 1. Empty if nothing varies."""
    origin: Array
    """Added to every sample's coordinates."""


def fit_reducer(r: int, view: View, count: int = COMPONENTS, columns: Array | None = None) -> tuple[Reducer, int]:
    """The reducer of view ``r``, and how many of its components are wider than independent features would make one."""
    view = replace(view, observed=view.scalable())
    size = max(BASIS_ROWS, BASIS_CELLS // view.row_cost) if view.kind == "sparse" else BASIS_ROWS
    x, least_filled = view.read(view.some_rows(size)), 0.5
    if columns is None and is_sparse(x) and view.kind == "sparse" and view.width > VERY_WIDE and x.nnz:
        columns, least_filled = np.unique(x.indices), 0.0
    scaling, x = fit_scaling(_in_panel(x, columns, least_filled)[1], view.kind)
    n, mean = x.shape[0], np.zeros(x.shape[1], np.float32)
    if is_sparse(x):
        mean = x.sum(axis=0) / np.float32(max(n, 1))
        x = ShiftedSparse(x, -np.ones((n, 1), np.float32), mean[:, None])
    elif view.fill is not None:
        x = np.nan_to_num(x, copy=False)
    # The same probes for every view and seed, so that two views that are alike get alike bases.
    values, vectors = top_directions(x, count, np.random.default_rng(0))
    # Scaled cells are of the order of 1, so anything this small is rounding.
    values = values[values > 1e-4 * max(values.max(initial=0), np.sqrt(n))]
    basis = (vectors[:, : len(values)] * np.sqrt(n) / max(np.linalg.norm(values), 1e-30)).astype(np.float32)
    reducer = Reducer(**scaling, view=r, columns=columns, least_filled=least_filled, basis=basis, origin=-mean @ basis)
    signals = int(np.count_nonzero(values > noise_edge(x))) if len(values) else 0
    # A few common words set the edge of a sparse view, and hide most of its topics under it.
    return reducer, min(3 * signals, len(values)) if view.kind == "sparse" else signals


def reduce_view(view: View, reducer: Reducer, rows: Array) -> tuple[Array, Array]:
    """The places in ``rows`` of the samples that the reducer describes, and their coordinates."""
    at = np.flatnonzero(replace(view, kind=reducer["kind"]).scalable(rows))

    def block(part: slice) -> tuple[Array, Array]:
        inside, x = _in_panel(view.raw(rows[at[part]]), reducer["columns"], reducer["least_filled"])
        return at[part][inside], _coordinates(scaled(x, reducer), reducer, view.fill is not None)

    cost = (
        view.row_cost
        if reducer["kind"] == "sparse" and (reducer["columns"] is None or not reducer["least_filled"])
        else view.width
    )
    blocks = parallel_map(block, row_blocks(len(at), cost))
    if not blocks:
        return at, np.zeros((0, reducer["basis"].shape[1]), np.float32)
    places, coordinates = zip(*blocks, strict=True)
    return blocks[0] if len(blocks) == 1 else (np.concatenate(places), np.concatenate(coordinates))


def project(dataset: Dataset, sources: Sequence[Sequence[Reducer]], rows: Array) -> Points:
    """These samples in every source: a view, a panel, or the mean of several views that repeat one another."""
    parts = [
        _mean_of(len(rows), [reduce_view(dataset.views[reducer["view"]], reducer, rows) for reducer in source])
        for source in sources
    ]
    return Points(len(rows), [at for at, _ in parts], [x for _, x in parts])


def _in_panel(x: Matrix, columns: Array | None, least_filled: float) -> tuple[Array | slice, Matrix]:
    if columns is None:
        return slice(None), x
    if not least_filled:
        return slice(None), x[:, columns]
    x = dense(x)[:, columns]
    inside = np.isnan(x).mean(1) <= 1 - least_filled
    return inside, x[inside]


def _coordinates(x: Matrix, reducer: Reducer, has_gaps: bool) -> Array:
    """A gap adds nothing, and each component is stretched by the part of it that the sample's gaps hide."""
    basis = reducer["basis"]
    if not has_gaps or is_sparse(x):
        return np.asarray(x @ basis + reducer["origin"])
    gaps, squares = np.isnan(x), basis**2
    x[gaps] = 0
    seen = 1 - gaps.astype(np.float32) @ squares / np.maximum(squares.sum(0), 1e-30)
    return np.asarray(x @ basis / np.maximum(seen, 0.25) + reducer["origin"])


def _mean_of(samples: int, parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The samples that are in any of these parts, and their mean coordinates."""
    if len(parts) == 1:
        return parts[0]
    sums, counts = np.zeros((samples, parts[0][1].shape[1]), np.float32), np.zeros(samples, np.float32)
    for at, x in parts:
        sums[at] += x
        counts[at] += 1
    at = np.flatnonzero(counts)
    return at, sums[at] / counts[at, None]
