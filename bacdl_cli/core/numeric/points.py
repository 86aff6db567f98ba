"""Samples as points in a few dimensions per view."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bacdl_cli.core.numeric.arrays import Array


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
        xs = [x[np.searchsorted(own, chosen[at])] for (own, x), at in zip(self.by_view(), rows, strict=True)]
        return Points(len(chosen), rows, xs)

    def by_view(self) -> list[tuple[Array, Array]]:
        """Per view, its rows and its coordinates."""
        return list(zip(self.rows, self.xs, strict=True))

    def with_coordinates(self, xs: list[Array]) -> "Points":
        """The same samples in the same views, placed otherwise."""
        return Points(self.samples, self.rows, xs)

    @cached_property
    def present(self) -> Array:
        """Samples by views."""
        present = np.zeros((len(self.rows), self.samples), bool)
        for seen, rows in zip(present, self.rows, strict=True):
            seen[rows] = True
        return present.T

    @cached_property
    def values(self) -> list[Array]:
        """Per view, a row for every sample; zeros where it is absent."""
        values = [np.zeros((self.samples, x.shape[1]), np.float32) for x in self.xs]
        for filled, (rows, x) in zip(values, self.by_view(), strict=True):
            filled[rows] = x
        return values

    def patterns(self) -> tuple[Array, list[Array]]:
        """The distinct rows of ``present``, and the samples that have each."""
        order = np.lexsort(self.present.T)
        ordered = self.present[order]
        starts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(1)))
        return ordered[starts], np.split(order, starts[1:])
