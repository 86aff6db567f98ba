"""Samples as points in a few dimensions per view."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import gram


@dataclass(frozen=True, eq=False)
class Points:
    """Per view, the rising ``rows`` of the samples in it and their coordinates ``xs``."""

    samples: int
    rows: list[Array]
    xs: list[Array]

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, chosen: Array) -> "Points":
        """These samples, which may repeat, numbered from 0."""
        rows = [np.flatnonzero(seen[chosen]) for seen in self.present.T]
        xs = [
            x[np.searchsorted(view_rows, chosen[at])] for (view_rows, x), at in zip(self.by_view(), rows, strict=True)
        ]
        return Points(len(chosen), rows, xs)

    def by_view(self) -> list[tuple[Array, Array]]:
        """Per view, its rows and its coordinates."""
        return list(zip(self.rows, self.xs, strict=True))

    def with_coordinates(self, xs: list[Array]) -> "Points":
        """The same samples in the same views, placed otherwise."""
        return Points(self.samples, self.rows, xs)

    def weighted(self, weights: Array) -> "Points":
        """With each view's squared distances multiplied by its weight."""
        return self.with_coordinates([x * np.float32(np.sqrt(w)) for x, w in zip(self.xs, weights, strict=True)])

    def in_views(self, views: Array) -> "Points":
        """The same samples in these views alone."""
        return Points(self.samples, [self.rows[r] for r in views], [self.xs[r] for r in views])

    @cached_property
    def present(self) -> Array:
        """Samples by views."""
        present = np.zeros((len(self.rows), self.samples), bool)
        for seen, rows in zip(present, self.rows, strict=True):
            seen[rows] = True
        return present.T

    @cached_property
    def columns(self) -> list[slice]:
        """Per view, its columns of ``joined``."""
        edges = np.cumsum([0, *(x.shape[1] for x in self.xs)]).tolist()
        return list(map(slice, edges, edges[1:]))

    @cached_property
    def joined(self) -> Array:
        """The views side by side, with zeros where a sample is absent."""
        joined = np.zeros((self.samples, self.columns[-1].stop), np.float32)
        for columns, (rows, x) in zip(self.columns, self.by_view(), strict=True):
            joined[rows, columns] = x
        return joined

    @cached_property
    def scatters(self) -> list[Array]:
        """Per view, ``x.T @ x``."""
        return list(map(gram, self.xs))

    def fullest(self, count: int) -> Array:
        """The ``count`` samples that are in the most views, and all others that are in as many."""
        view_counts = self.present.sum(axis=1)
        return np.flatnonzero(view_counts >= np.sort(view_counts)[-max(count, 1)])

    def patterns(self) -> tuple[Array, list[Array]]:
        """The distinct rows of ``present``, and the samples that have each."""
        order = np.lexsort(self.present.T)
        ordered = self.present[order]
        starts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(1)))
        return ordered[starts], np.split(order, starts[1:])
