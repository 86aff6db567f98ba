"""Bring each view, whatever its kind, to a few dimensions in which distances mean something."""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.methods.default.scaling import NARROW, Content, contents_of
from bacdl_cli.core.methods.predictors import projection
from bacdl_cli.core.methods.predictors.projection import Reducer, Shape
from bacdl_cli.core.numeric.arrays import Array, Matrix, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import dense, noise_edge, top_directions
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import draw, stream
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import parallel_map

DIMENSIONS = 30
"""The directions kept per view; up to twice as many for a larger k."""
TAIL = 0.025
"""A value is clipped where it lies beyond this share at either end by more than the width of all between."""
BASIS_ROWS = 3000
BASIS_CELLS = 1_500_000
"""A basis is learned from ``BASIS_ROWS`` samples, or from as many more as these cells allow."""


def dimension_count(k: int) -> int:
    """How many directions per view serve k clusters."""
    return int(np.clip(k, DIMENSIONS, 2 * DIMENSIONS))


def fit_reducer(
    r: int, view: View, content: Content, columns: Array | None, dimensions: int, seed: int
) -> tuple[Reducer, bool]:
    """Learn the scaling and the basis of a view, or of one panel. The basis is empty if nothing varies.

    Also whether its features are correlated: whether a direction is wider than independent ones would make it.
    """
    rng, nothing = stream(seed), np.zeros(0, np.float32)
    width = view.width if columns is None else len(columns)
    reducer = Reducer(
        view=r,
        columns=columns,
        least_filled=0.5,
        zero_is_missing=content.zero_is_missing,
        kind=content.kind,
        typical=1.0,
        profile=nothing,
        clipped=np.zeros(0, np.int64),
        low=nothing,
        high=nothing,
        centre=np.zeros(width, np.float32),
        scale=np.zeros(width, np.float32),
        basis=np.zeros((width, 0), np.float32),
        origin=nothing,
    )
    present = projection.is_present(view, reducer, np.arange(len(view.observed)))
    size = BASIS_CELLS * 4 // view.row_cost if content.kind == "sparse" else BASIS_ROWS
    x = projection.cells(view, reducer, draw(present[:, None], max(size, BASIS_ROWS), rng))[1]
    if x.shape[0] < 2:
        return reducer, False
    x = _learn_sparse(x, reducer) if content.kind == "sparse" else _learn_dense(x, reducer)
    x = projection.scaled(x, reducer)
    if view.fill is not None and content.kind != "sparse":
        x = np.nan_to_num(x, copy=False)
    # The same probes for every view, so that two views that are alike get alike bases.
    values, vectors = top_directions(x, dimensions, np.random.default_rng(seed))
    reducer["basis"] = (vectors * np.sqrt(x.shape[0]) / max(np.linalg.norm(values), 1e-30)).astype(np.float32)
    reducer["origin"] = np.zeros(len(values), np.float32)
    if content.kind == "sparse":
        # Chance sets no useful bound here. Documents have topics; a few events a sample can hardly show any.
        return reducer, not content.few_events
    return reducer, bool(values.max(initial=0) > noise_edge(x))


def _learn_sparse(x: Matrix, reducer: Reducer) -> Matrix:
    """Logarithms and inverse document frequencies, as for text."""
    values = np.abs(x if isinstance(x, np.ndarray) else x.data)
    values = values[values > 0]
    reducer["typical"] = float(np.median(values)) if len(values) else 1.0
    x = projection.transformed(x, reducer)
    found = np.bincount(x.indices, x.data != 0, x.shape[1])
    reducer["scale"] = (1 + np.log((1 + x.shape[0]) / (1 + found))).astype(np.float32)
    return x


def _learn_dense(values: Matrix, reducer: Reducer) -> Array:
    """Each feature centred and divided by its range, with its outliers clipped first."""
    x = dense(values)
    if reducer["kind"] == "counts":
        reducer["profile"] = np.maximum(_column_means(x), 0)
        some = x[:: max(x.size // 100_000, 1)]
        reducer["typical"] = float(np.median(some[some > 0])) if (some > 0).any() else 1.0
    x = projection.transformed(x, reducer)
    some = np.sort(x[:: max(len(x) // 500, 1)].T)
    counts = np.maximum((~np.isnan(some)).sum(1), 1)
    tail = np.where(counts >= 20, np.ceil(TAIL * counts), 0).astype(int)
    low, high = (some[np.arange(len(some)), at].astype(np.float64) for at in (tail, counts - 1 - tail))
    reach = np.where(high > low, high - low, np.inf)
    least, most = np.fmin.reduce(x).astype(np.float64), np.fmax.reduce(x).astype(np.float64)
    low, high = np.fmax(low - reach, least), np.fmin(high + reach, most)
    at = reducer["clipped"] = np.flatnonzero((low > least) | (high < most))
    reducer["low"], reducer["high"] = low[at], high[at]
    x[:, at] = np.clip(x[:, at], low[at], high[at])
    reducer["centre"] = _column_means(x)
    reducer["scale"] = np.divide(1, high - low, out=np.zeros(len(low)), where=high > low)
    if len(low) > DIMENSIONS and (high > low).any():
        # Among many features, those that hardly vary are mostly noise, and must not be blown up to the others' size.
        ranges = high - low
        reducer["scale"] *= ranges / (ranges + np.median(ranges[ranges > 0]))
    return np.asarray(x)


def _column_means(x: Array) -> Array:
    means: Array = x.mean(0, np.float64)
    if len(at := np.flatnonzero(np.isnan(means))):
        means[at] = np.nansum(x[:, at], axis=0, dtype=np.float64) / np.maximum((~np.isnan(x[:, at])).sum(0), 1)
    return means


def fit_shapes(points: Points, widths: Sequence[int], dimensions: int, flatten: bool, unit: bool) -> list[Shape]:
    """Per view, a shape on its first directions. ``widths`` are the views' numbers of features.

    ``flatten`` leaves each direction the root of its spread, so that the first few do not drown the rest. A view
    that is kept whole is not flattened: its last directions are mostly noise, and must stay small.
    """
    shapes = []
    for x, width in zip(points.xs, widths, strict=True):
        spreads = np.square(x[:BASIS_ROWS]).sum(0)
        if spreads[:3].sum() > 0.98 * spreads.sum():
            # It is a small table, in however many features it is recorded.
            width = min(width, NARROW)
        x = x[:BASIS_ROWS, :dimensions]
        stretch = np.ones(x.shape[1], np.float32)
        if flatten and width > DIMENSIONS and len(x):
            stretch = (np.mean(x**2, axis=0) + 1e-12) ** -0.25
        stretch /= np.sqrt(row_squares(x * stretch).sum() / max(len(x), 1) + 1e-12)
        to_unit = unit and width > NARROW and x.shape[1] > 1
        x = unit_rows(x * stretch) if to_unit else x * stretch
        shapes.append(Shape(stretch=stretch, unit=to_unit, centre=x.sum(0) / max(len(x), 1)))
    return shapes


def require_variation(dataset: Dataset, samples: int) -> None:
    """Refuse a dataset in which fewer than two samples are described."""
    if samples < 2:
        raise InputError(f"{dataset.name} has nothing to cluster by: no feature varies between its samples")


def sample_points(
    dataset: Dataset, size: int, dimensions: int, rng: np.random.Generator
) -> tuple[list[Reducer], Array, Points]:
    """A reducer per view, and the rows and points of up to about ``size`` samples that some view describes."""
    views = enumerate(zip(dataset.views, contents_of(dataset), strict=True))
    reducers = parallel_map(lambda job: fit_reducer(job[0], *job[1], None, dimensions, 0)[0], views)
    rows = draw(described(dataset, reducers), size, rng)
    require_variation(dataset, len(rows))
    points = projection.project(dataset, [[own] for own in reducers], rows)
    shapes = fit_shapes(points, [view.width for view in dataset.views], dimensions, True, True)
    return reducers, rows, projection.shaped(points, shapes)


def described(dataset: Dataset, reducers: Sequence[Reducer]) -> Array:
    """Samples by reducers: true where the reducer's view has the sample, and varies."""
    rows = np.arange(dataset.samples)
    return np.column_stack(
        [projection.is_present(dataset.views[own["view"]], own, rows) & own["basis"].any() for own in reducers]
    )
