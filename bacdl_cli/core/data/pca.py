"""Reduce a scaled view to its principal components, and measure distances between samples in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.scaling import Scaling, fit_scaling, scaled
from bacdl_cli.core.numeric.arrays import Array, Matrix, draw, is_sparse, row_squares, stream
from bacdl_cli.core.numeric.linalg import ShiftedSparse, dense, gram, noise_edge, squared_lengths, top_directions
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

COMPONENTS = 30
BASIS_ROWS = 3000
BASIS_CELLS = 6_000_000
"""A basis is learned from ``BASIS_ROWS`` samples. A sparse view's takes as many more as these cells allow."""
VERY_WIDE = 100_000
"""Of a sparse view with more features than this, the basis keeps only those that its samples have."""
FILL_STEPS = 4
"""The rounds in which missing cells are replaced by their reconstruction. More change hardly any label."""
FEW_FEATURES = 16
"""Among so few features the clusters span most directions, so no reconstruction from fewer components fits them."""
FEWEST_DONORS, MOST_DONORS = 20, 500
NEAREST_DONORS = 5


class Reducer(Scaling):
    """All that reducing one view, or one panel of its features, needs. Stored models hold this."""

    view: int
    columns: Array | None
    """The features of the panel, or None for all features."""
    least_filled: float
    """The share of the panel's cells that a sample needs in order to count as measured on it."""
    loadings: Array | None
    """Features by components, such that x @ loadings @ loadings.T is x without its noise. It fills missing cells."""
    donors: NotRequired[Array | None]
    """With few features, some scaled samples that have no gap. They bound the estimates of missing cells."""
    basis: Array
    """Features by components, such that the coordinates' variances sum to 1. It is empty if nothing varies."""
    origin: Array
    """Added to every sample's coordinates."""


@dataclass(frozen=True, eq=False)
class Reduction:
    """A reducer, and what was learned about its view on the way."""

    reducer: Reducer
    signals: int
    """The number of components that are wider than independent features would make one."""
    rounding: Array
    """Components by components: the covariance that spreading each discrete value over its step would add."""

    @property
    def width(self) -> int:
        """The number of features that vary."""
        return int(np.count_nonzero(self.reducer["scale"]))


def fit_reduction(
    r: int, view: View, count: int = COMPONENTS, columns: Array | None = None, feature_weights: Array | None = None
) -> Reduction:
    """Learn up to ``count`` components of view number ``r``, or of these ``columns`` of it.

    ``feature_weights`` has a factor for each of the view's features, which applies after the scaling.
    """
    size = max(BASIS_ROWS, BASIS_CELLS // view.row_cost) if view.kind == "sparse" else BASIS_ROWS
    x = view.read(replace(view, observed=view.scalable()).some_rows(size))
    least_filled = 0.5
    if columns is None and is_sparse(x) and view.kind == "sparse" and view.width > VERY_WIDE and x.nnz:
        columns = np.unique(x.indices)
        least_filled = 0.0
    if columns is not None and feature_weights is not None:
        feature_weights = feature_weights[columns]
    _, x = _in_panel(x, columns, least_filled)
    fitted = fit_scaling(x, view.kind, feature_weights)
    donors = _donors(fitted.values, varies=fitted.scaling["scale"] != 0)
    x, mean = _centred(fitted.values, view.fill is not None)
    samples = x.shape[0]

    # Every view and seed gets the same random probes, so that two views that are alike get alike bases.
    singular_values, directions = top_directions(x, count, np.random.default_rng(0))
    # Scaled cells are of the order of 1, so a far smaller singular value is rounding error.
    is_real = singular_values > 1e-4 * max(singular_values.max(initial=0), np.sqrt(samples))
    singular_values = singular_values[is_real]
    directions = directions[:, is_real]
    basis = (directions * np.sqrt(samples) / max(np.linalg.norm(singular_values), 1e-30)).astype(np.float32)

    signals = int(np.count_nonzero(singular_values > noise_edge(x))) if is_real.any() else 0
    if view.kind == "sparse":
        # A few common words set the noise edge of a sparse view, and hide most of its topics under it.
        signals = min(3 * signals, len(singular_values))
    reducer = Reducer(
        **fitted.scaling,
        view=r,
        columns=columns,
        least_filled=least_filled,
        loadings=None if view.kind == "sparse" else _loadings(x, singular_values, directions, signals),
        donors=donors if len(donors) >= FEWEST_DONORS else None,
        basis=basis,
        origin=-mean @ basis,
    )
    discrete = np.flatnonzero(fitted.steps)
    # A uniform distribution over a step of length 1 has the variance 1 / 12.
    return Reduction(reducer, signals, gram(basis[discrete] * fitted.steps[discrete, None]) / 12)


def reduce_view(view: View, reducer: Reducer, rows: Array) -> tuple[Array, Array]:
    """The positions in ``rows`` of the samples that the reducer describes, and their coordinates."""
    positions = np.flatnonzero(replace(view, kind=reducer["kind"]).scalable(rows))
    if len(positions) == 0:
        return positions, np.zeros((0, reducer["basis"].shape[1]), np.float32)

    def reduce_block(block: slice) -> tuple[Array, Array]:
        x = view.raw(rows[positions[block]])
        is_measured, x = _in_panel(x, reducer["columns"], reducer["least_filled"])
        coordinates = _coordinates(scaled(x, reducer), reducer, has_missing_cells=view.fill is not None)
        return positions[block][is_measured], coordinates

    stays_sparse = reducer["kind"] == "sparse" and (reducer["columns"] is None or not reducer["least_filled"])
    cells_per_row = view.row_cost if stays_sparse else view.width
    blocks = parallel_map(reduce_block, row_blocks(len(positions), cells_per_row))
    if len(blocks) == 1:
        return blocks[0]
    return np.concatenate([found for found, _ in blocks]), np.concatenate([x for _, x in blocks])


def project(dataset: Dataset, sources: Sequence[Sequence[Reducer]], rows: Array) -> Points:
    """These samples in every source. A source with several reducers gives the mean of their coordinates."""
    parts = []
    for reducers in sources:
        reduced = [reduce_view(dataset.views[reducer["view"]], reducer, rows) for reducer in reducers]
        parts.append(_mean_coordinates(len(rows), reduced))
    return Points(len(rows), [positions for positions, _ in parts], [x for _, x in parts])


def _centred(x: Matrix, has_missing_cells: bool) -> tuple[Matrix, Array]:
    """Scaled rows with mean 0 and no NaN, and the mean that was taken out. Dense rows are centred already."""
    samples, features = x.shape
    if is_sparse(x):
        mean = x.sum(axis=0) / np.float32(max(samples, 1))
        return ShiftedSparse(x, -np.ones((samples, 1), np.float32), mean[:, None]), mean
    if has_missing_cells:
        x = np.nan_to_num(x, copy=False)
    return x, np.zeros(features, np.float32)


def _donors(x: Matrix, varies: Array) -> Array:
    """Some of the scaled rows that have every feature that varies. There are none if those features are many."""
    if is_sparse(x) or np.count_nonzero(varies) > FEW_FEATURES:
        return np.zeros((0, x.shape[1]), np.float32)
    is_complete = ~np.isnan(x[:, varies]).any(axis=1)
    rows = draw(np.reshape(is_complete, (-1, 1)), MOST_DONORS, stream(0))
    return np.asarray(np.nan_to_num(x[rows]))


def _keep_near_donors(x: Array, is_missing: Array, donors: Array) -> None:
    """Clip each estimated cell, in place, to its quartiles among the donors that are nearest in the known cells.

    A linear estimate suits clusters that overlap, but would put the sample between clusters that lie apart.
    """
    incomplete = np.flatnonzero(is_missing.any(axis=1))
    # A sample's own squared length is left out of its distances, as it is the same for every donor.
    of_donors = np.hstack([np.square(donors, dtype=np.float64), -2 * donors])
    for block in row_blocks(len(incomplete), 2 * len(donors)):
        rows = incomplete[block]
        is_known = ~is_missing[rows]
        distances = np.hstack([is_known, is_known * x[rows]]) @ of_donors.T
        # Ratings tie often. Rounding keeps the size of the block from deciding among them.
        nearest = np.argpartition(distances.astype(np.float32), NEAREST_DONORS - 1)[:, :NEAREST_DONORS]
        lower, upper = np.quantile(donors[nearest], [0.25, 0.75], axis=1)
        x[rows] = np.where(is_known, x[rows], np.clip(x[rows], lower, upper))


def _loadings(x: Matrix, singular_values: Array, directions: Array, signals: int) -> Array:
    """The leading directions, each shrunk by its share of noise, as in probabilistic PCA (Tipping and Bishop, 1999)."""
    features = x.shape[1]
    count = min(len(singular_values), features // 2, max(signals, 8))
    variances = singular_values[:count] ** 2
    noise = (squared_lengths(x).sum() - variances.sum()) / max(features - count, 1)
    signal_shares = np.clip(1 - noise / variances, 0, 1)
    return np.asarray(directions[:, :count] * np.sqrt(signal_shares), np.float32)


def _in_panel(x: Matrix, columns: Array | None, least_filled: float) -> tuple[Array | slice, Matrix]:
    """Which rows were measured on the panel, and their cells in it."""
    if columns is None:
        return slice(None), x
    if not least_filled:
        return slice(None), x[:, columns]
    x = dense(x)[:, columns]
    is_measured = np.isnan(x).mean(axis=1) <= 1 - least_filled
    return is_measured, x[is_measured]


def _coordinates(x: Matrix, reducer: Reducer, has_missing_cells: bool) -> Array:
    basis = reducer["basis"]
    loadings = reducer["loadings"]
    if not has_missing_cells or is_sparse(x):
        return np.asarray(x @ basis + reducer["origin"])
    is_missing = np.isnan(x)
    x[is_missing] = 0
    if loadings is None:
        # A model without loadings stretches each component by the part of it that the missing cells hide.
        squares = basis**2
        seen_shares = 1 - is_missing.astype(np.float32) @ squares / np.maximum(squares.sum(axis=0), 1e-30)
        return np.asarray(x @ basis / np.maximum(seen_shares, 0.25) + reducer["origin"])
    # Filling with the mean would put all samples that lack the same feature into a cluster of their own.
    for _ in range(FILL_STEPS):
        np.copyto(x, x @ loadings @ loadings.T, where=is_missing)
    if (donors := reducer.get("donors")) is not None:
        _keep_near_donors(x, is_missing, donors)
    return np.asarray(x @ basis + reducer["origin"])


def _mean_coordinates(samples: int, parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The positions of the samples that are in any of these parts, and their mean coordinates."""
    if len(parts) == 1:
        return parts[0]
    sums = np.zeros((samples, parts[0][1].shape[1]), np.float32)
    counts = np.zeros(samples, np.float32)
    for positions, x in parts:
        sums[positions] += x
        counts[positions] += 1
    positions = np.flatnonzero(counts)
    return positions, sums[positions] / counts[positions, None]


class Representation(TypedDict):
    """One way to measure distances in one view. Stored models hold this."""

    stretch: Array
    """A factor for each of the leading components that are kept."""
    unit: bool
    """Whether each sample is then scaled to length 1, so that only angles count."""
    centre: Array


def fit_representation(
    x: Array, width: int, *, components: int | None = None, flatten: bool = False, unit: bool = False
) -> Representation:
    """A representation for the coordinates ``x`` (samples by components) of a view with ``width`` features.

    ``flatten`` replaces each component's standard deviation by its root, so that the first few do not drown the rest.
    It does not apply to a view that is kept whole, whose last components are mostly noise and must stay small.
    ``unit`` compares samples by their angles. It does not apply to a narrow view, where length is information.
    """
    x = x[:, :components]
    samples = max(len(x), 1)
    variances = row_squares(x.T) / samples + np.float32(1e-12)
    stretch = variances**-0.25 if flatten and width > COMPONENTS else np.ones_like(variances)
    stretch /= np.sqrt(variances @ stretch**2)
    by_angles = unit and width > NARROW and x.shape[1] > 1
    representation = Representation(stretch=stretch, unit=by_angles, centre=np.zeros_like(stretch))
    representation["centre"] = _represented(x, representation).sum(axis=0) / samples
    return representation


def represented(points: Points, representations: Sequence[Representation]) -> Points:
    """The points under one representation per view."""
    return points.with_coordinates(list(map(_represented, points.xs, representations)))


def components_of(view: View, rows: Array, reducer: Reducer | None = None) -> tuple[Array, int]:
    """These observed samples in the view's components, and the number of its features that vary."""
    reducer = reducer or fit_reduction(0, view).reducer
    positions, x = reduce_view(view, reducer, rows)
    components = np.zeros((len(rows), x.shape[1]), np.float32)
    components[positions] = x
    return components, int(np.count_nonzero(reducer["scale"]))


def angles_of(components: Array, width: int) -> Array:
    """The components of a view with ``width`` features, flattened and at unit length."""
    if components.size == 0:
        return components
    return _represented(components, fit_representation(components, width, flatten=True, unit=True))


def _represented(x: Array, representation: Representation) -> Array:
    stretch = representation["stretch"]
    x = x[:, : len(stretch)] * stretch
    if representation["unit"]:
        x *= (np.maximum(row_squares(x), 1e-12) ** -0.5)[:, None]
    x -= representation["centre"]
    return x
