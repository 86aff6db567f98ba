"""From raw views to a few dimensions each, by saved scalings and bases."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.numeric.arrays import Array, Matrix, row_squares, row_sums
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import parallel_map, row_blocks


class Reducer(TypedDict):
    """What reduces one view, or one panel of its features."""

    view: int
    columns: Array | None
    """The panel's features; None for all."""
    least_filled: float
    """The share of the panel's cells that a sample needs to count as in it."""
    zero_is_missing: bool
    kind: str
    """``sparse``, ``counts``, ``amounts`` or ``signed``."""
    typical: float
    """The value from which the logarithm takes hold."""
    profile: Array
    """For counts, each feature's part of a sample of the usual depth."""
    clipped: Array
    low: Array
    high: Array
    """The bounds of the ``clipped`` features."""
    centre: Array
    scale: Array
    basis: Array
    """Scaled features by directions."""
    origin: Array
    """Added to every sample's coordinates."""


class Shape(TypedDict):
    """One way to measure distances in a reduced view."""

    stretch: Array
    """A factor for each of the leading directions that it keeps."""
    unit: bool
    centre: Array


def is_present(view: View, reducer: Reducer, rows: Array) -> Array:
    """Which of these samples the view describes."""
    present: Array = view.observed[rows]
    zero_is_missing = reducer["zero_is_missing"] and view.zero_rows != "observed"
    return present & ~view.all_zero[rows] if zero_is_missing else present


def cells(view: View, reducer: Reducer, rows: Array) -> tuple[Array, Matrix]:
    """Those of these present samples that are in the reducer's panel, and their values with NaN in the gaps."""
    x = view.raw(rows)
    if reducer["columns"] is None:
        return np.ones(len(rows), bool), x
    x = dense(x)[:, reducer["columns"]]
    inside = np.isnan(x).mean(1) <= 1 - reducer["least_filled"]
    return inside, x[inside]


def transformed(x: Matrix, reducer: Reducer) -> Matrix:
    """Values on the scale that suits their kind; in place where that can be. NaN stays, but in a sparse view."""
    kind = reducer["kind"]
    if kind == "sparse":
        x = sparse.csr_array(x)
        values = np.nan_to_num(x.data, copy=False)
        x.data = (np.sign(values) * np.log1p(np.abs(values) / reducer["typical"])).astype(np.float32)
        return x
    x = dense(x)
    if kind == "counts":
        x = np.maximum(x, 0, out=x)
        totals, expected = row_sums(x), reducer["profile"].sum()
        if np.isnan(totals).any():
            totals, expected = np.nansum(x, axis=1), ~np.isnan(x) @ reducer["profile"]
        x *= (expected / reducer["typical"] / np.where(totals > 0, totals, np.inf))[:, None].astype(x.dtype)
        return np.log1p(x, out=x)
    return np.copysign(np.sqrt(np.abs(x)), x, out=x) if kind == "amounts" else x


def scaled(x: Matrix, reducer: Reducer) -> Matrix:
    """``transformed`` values as the basis takes them, in float32."""
    if reducer["kind"] == "sparse":
        x.data *= reducer["scale"][x.indices]
        counts = np.diff(x.indptr)
        squares = np.bincount(np.repeat(np.arange(len(counts)), counts), x.data**2, len(counts))
        x.data /= np.repeat(np.sqrt(np.where(squares > 0, squares, 1)), counts).astype(np.float32)
        return x
    if len(at := reducer["clipped"]):
        x[:, at] = np.clip(x[:, at], reducer["low"], reducer["high"])
    x -= reducer["centre"].astype(x.dtype)
    x *= reducer["scale"].astype(x.dtype)
    return x.astype(np.float32, copy=False)


def coordinates(x: Matrix, reducer: Reducer, has_gaps: bool) -> Array:
    """Samples by directions, from ``scaled`` values.

    A gap adds nothing, and each direction is stretched by the part of it that the sample's gaps hide.
    """
    basis = reducer["basis"]
    if not has_gaps or sparse.issparse(x):
        return np.asarray(x @ basis + reducer["origin"])
    gaps, squares = np.isnan(x), basis**2
    x[gaps] = 0
    seen = 1 - gaps.astype(np.float32) @ squares / np.maximum(squares.sum(0), 1e-30)
    return np.asarray(x @ basis / np.maximum(seen, 0.25) + reducer["origin"])


def reduce_view(view: View, reducer: Reducer, rows: Array) -> tuple[Array, Array]:
    """The places in ``rows`` of the samples that the reducer describes, and their coordinates."""
    at = np.flatnonzero(is_present(view, reducer, rows))

    def block(part: slice) -> tuple[Array, Array]:
        inside, x = cells(view, reducer, rows[at[part]])
        x = scaled(transformed(x, reducer), reducer)
        return at[part][inside], coordinates(x, reducer, view.fill is not None)

    cost = view.row_cost if reducer["kind"] == "sparse" and reducer["columns"] is None else view.width
    blocks = parallel_map(block, row_blocks(len(at), cost))
    if not blocks:
        return at, np.zeros((0, reducer["basis"].shape[1]), np.float32)
    return blocks[0] if len(blocks) == 1 else tuple(map(np.concatenate, zip(*blocks, strict=True)))  # type: ignore[return-value]


def project(dataset: Dataset, sources: Sequence[Sequence[Reducer]], rows: Array) -> Points:
    """These samples in every source: a view, a panel, or the mean of several views that repeat one another."""
    parts = [
        mean_of(len(rows), [reduce_view(dataset.views[own["view"]], own, rows) for own in source]) for source in sources
    ]
    return Points(len(rows), [at for at, _ in parts], [x for _, x in parts])


def mean_of(samples: int, parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The samples that are in any of these parts, and their mean coordinates."""
    if len(parts) == 1:
        return parts[0]
    sums, counts = np.zeros((samples, parts[0][1].shape[1]), np.float32), np.zeros(samples, np.float32)
    for at, x in parts:
        sums[at] += x
        counts[at] += 1
    at = np.flatnonzero(counts)
    return at, sums[at] / counts[at, None]


def shaped(points: Points, shapes: Sequence[Shape]) -> Points:
    """The points under a shape per view."""
    xs = []
    for x, shape in zip(points.xs, shapes, strict=True):
        x = x[:, : len(shape["stretch"])] * shape["stretch"]
        if shape["unit"]:
            x *= (np.maximum(row_squares(x), 1e-12) ** -0.5)[:, None]
        x -= shape["centre"]
        xs.append(x)
    return points.with_coordinates(xs)
