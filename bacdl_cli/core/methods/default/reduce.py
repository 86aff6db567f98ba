"""Bring each view, whatever its kind, to a few dimensions in which distances mean something."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.methods.default.clipping import ClipBounds, outlier_count
from bacdl_cli.core.numeric.arrays import Array, Matrix, unit_rows
from bacdl_cli.core.numeric.linalg import ShiftedSparse, dense, top_directions, unit_length
from bacdl_cli.core.numeric.sampling import draw
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

DIMENSIONS = 60
GRAPH_DIMENSIONS = 30
"""What the graph sees of them, unless k is larger. Later directions tend to describe a few near-duplicates."""
SPECTRUM_POWER = 0.5
"""A direction keeps its singular value to this power, so that the first few do not drown the rest.

A view that the graph sees whole is only rotated: its last directions are mostly noise, and must stay small.
"""
NARROW = 8
"""Up to this many features, a row's length is information and a row of zeros is a value."""
COUNT_ZEROS = 0.9
BASIS_CELLS = 6_000_000
BASIS_ROWS = 3000


def graph_dimensions(k: int) -> int:
    """How many directions per view the graph for k clusters uses."""
    return max(GRAPH_DIMENSIONS, k)


def usable(view: View) -> Array:
    """The samples about which a view says something."""
    return view.observed if view.width <= NARROW else view.observed & ~view.all_zero


def usable_mask(dataset: Dataset) -> Array:
    """Samples by views, true where ``usable``."""
    return np.column_stack([usable(view) for view in dataset.views])


@dataclass(frozen=True, eq=False)
class Reducer:
    """One view's scaling and basis."""

    kind: str
    """``counts`` (non-negative, nearly all zeros), ``amounts`` (non-negative) or ``signed``."""
    typical: float
    """The median non-zero count."""
    bounds: ClipBounds
    centre: Array
    scale: Array
    basis: Array

    @classmethod
    def fit(cls, view: View, rng: np.random.Generator, rows: Array | None = None) -> "Reducer":
        """Learn from these samples, or else from as many as a fixed budget of cells allows."""
        if rows is None:
            rows = draw(usable(view)[:, None], max(BASIS_ROWS, BASIS_CELLS // view.row_cost), rng)
        nothing, bounds = np.zeros(view.width, np.float32), ClipBounds.none(view.width)
        if not len(rows):
            return cls("signed", 1.0, bounds, nothing, nothing, nothing[:, None][:, :0])
        x = view.take(rows)
        cells = x.data if view.is_sparse else x
        if np.count_nonzero(dense(x.min(axis=1)) < 0) > outlier_count(len(rows)):
            kind = "signed"
        else:
            few = np.count_nonzero(cells) < (1 - COUNT_ZEROS) * len(rows) * view.width
            kind = "counts" if few and view.width > NARROW else "amounts"
        if kind == "counts":
            x = sparse.csr_array(x)
            x.eliminate_zeros()
            idf = 1 + np.log((1 + len(rows)) / (1 + np.bincount(x.indices, minlength=view.width)))
            reducer = cls(kind, float(np.median(np.abs(x.data))), bounds, nothing, idf.astype(np.float32), nothing)
        else:
            x = _rooted(x) if kind == "amounts" else x
            bounds = ClipBounds.fit(x)
            x = bounds.clip(x)
            spread = np.ravel(dense(x.max(axis=0)) - dense(x.min(axis=0)).astype(np.float64))
            centre = np.ravel(x.astype(np.float64).mean(axis=0) if view.is_sparse else x.mean(0, np.float64))
            scale = np.divide(1, spread, out=np.zeros(view.width), where=spread > 0)
            reducer = cls(kind, 1.0, bounds, centre, scale, nothing)
        values, vectors = top_directions(reducer._scaled(x), DIMENSIONS, rng)
        power = SPECTRUM_POWER if view.width > GRAPH_DIMENSIONS else 1
        return replace(reducer, basis=vectors * (values ** (power - 1)).astype(np.float32))

    def apply(self, view: View, rows: Array) -> Array:
        """The coordinates of these usable samples."""
        reduced = np.empty((len(rows), self.basis.shape[1]), np.float32)

        def fill(at: slice) -> None:
            x = view.take(rows[at])
            reduced[at] = self._scaled(self.bounds.clip(_rooted(x) if self.kind == "amounts" else x)) @ self.basis

        parallel_map(fill, row_blocks(len(rows), view.row_cost))
        return reduced if view.width <= NARROW else unit_rows(reduced)

    def _scaled(self, x: Matrix) -> Matrix:
        if self.kind == "counts":
            x = sparse.csr_array(x)
            x.data = np.sign(x.data) * np.log1p(np.abs(x.data) / self.typical) * self.scale[x.indices]
            return unit_length(x)
        if sparse.issparse(x):
            base = (x @ sparse.diags_array(self.scale)).astype(np.float32)
            shift = (-self.centre * self.scale).astype(np.float32)
            return ShiftedSparse(base, np.ones((x.shape[0], 1), np.float32), shift[:, None])
        x -= self.centre.astype(x.dtype)
        x *= self.scale.astype(x.dtype)
        return x.astype(np.float32, copy=False)


def _rooted(x: Matrix) -> Matrix:
    """The square root, in place. A stray or a new sample may be negative, and keeps its sign."""
    cells = x.data if sparse.issparse(x) else x
    np.copysign(np.sqrt(np.abs(cells)), cells, out=cells)
    return x


@dataclass(frozen=True, eq=False)
class Points:
    """Samples in their reduced views."""

    values: list[Array]
    """Per view, a row per sample; zeros where it is absent."""
    present: Array

    @classmethod
    def of(cls, dataset: Dataset, reducers: Sequence[Reducer], rows: Array, present: Array) -> "Points":
        """Reduce these samples. ``present`` is their part of ``usable_mask``."""
        present = present & [reducer.basis.shape[1] > 0 for reducer in reducers]
        values = [np.zeros((len(rows), reducer.basis.shape[1]), np.float32) for reducer in reducers]
        for view, reducer, reduced, seen in zip(dataset.views, reducers, values, present.T, strict=True):
            reduced[seen] = reducer.apply(view, rows[seen])
        return cls(values, present)

    def __len__(self) -> int:
        return len(self.present)

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points([x[rows] for x in self.values], self.present[rows])

    def leading(self, dimensions: int) -> "Points":
        """The points in the first directions of each view, at unit length again."""
        return Points(
            [unit_rows(x[:, :dimensions]) if x.shape[1] > dimensions else x for x in self.values], self.present
        )

    def by_view(self) -> list[tuple[Array, Array]]:
        """Per view, the rows of the samples in it and their coordinates."""
        return [(np.flatnonzero(seen), x[seen]) for x, seen in zip(self.values, self.present.T, strict=True)]


def fit_reducers(dataset: Dataset, rng: np.random.Generator) -> list[Reducer]:
    """A reducer per view."""
    jobs = zip(dataset.views, rng.spawn(len(dataset.views)), strict=True)
    return parallel_map(lambda job: Reducer.fit(*job), jobs)


def sample_points(dataset: Dataset, size: int, rng: np.random.Generator) -> tuple[list[Reducer], Array, Points]:
    """The reducers, and the rows and points of up to about ``size`` samples that some view describes."""
    reducers = fit_reducers(dataset, rng)
    present = usable_mask(dataset) & [reducer.basis.shape[1] > 0 for reducer in reducers]
    rows = draw(present, size, rng)
    if len(rows) < 2:
        raise InputError(f"{dataset.name} has nothing to cluster by: no feature varies between its samples")
    return reducers, rows, Points.of(dataset, reducers, rows, present[rows])
