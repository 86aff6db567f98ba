"""Views whose values are computed when their rows are read, so that a large input is never copied."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse

At = tuple[Array, ...]
"""Indexes a table of groups by features, to give an entry for each cell of a block."""
CellMap = Callable[[Array, At], Array]


@dataclass(frozen=True, eq=False)
class DerivedRows:
    """Stands in for a matrix of which only whole rows are read."""

    compute: Callable[[Array], Matrix]
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    is_sparse: bool
    row_cost: int

    def __getitem__(self, rows: Array | slice) -> Matrix:
        return self.compute(np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows)


class DerivedView(View):
    """A view of ``DerivedRows``, or of a copy of some of them."""

    @property
    def is_sparse(self) -> bool:
        return self.values.is_sparse if isinstance(self.values, DerivedRows) else super().is_sparse

    @cached_property
    def row_cost(self) -> int:
        return self.values.row_cost if isinstance(self.values, DerivedRows) else super().row_cost


def float_type(view: View) -> np.dtype[Any]:
    """The type of the view's ``raw`` rows."""
    return np.result_type(view.values.dtype, np.float32)


def derived(view: View, compute: Callable[[Array], Matrix], width: int, row_cost: int) -> View:
    """A view of the same samples, whose rows ``compute`` gives."""
    values = DerivedRows(compute, (len(view.observed), width), float_type(view), view.is_sparse, row_cost)
    kept: dict[str, Any] = {field.name: getattr(view, field.name) for field in fields(view)}
    kept.update(values=values, order=None)
    return DerivedView(**kept)


def map_cells(block: Matrix, groups: Array, change: CellMap) -> Matrix:
    """Change each stored cell by its row's group and its feature. A sparse block is changed in place."""
    # Rows that are not observed may hold anything.
    with np.errstate(all="ignore"):
        if not is_sparse(block):
            return change(block, (groups,)).astype(block.dtype, copy=False)
        block.data[:] = change(block.data, (np.repeat(groups, np.diff(block.indptr)), block.indices))
    return block


def mapped(view: View, groups: Array, change: CellMap) -> View:
    """The view under ``map_cells``."""
    return derived(view, lambda rows: map_cells(view.raw(rows), groups[rows], change), view.width, view.row_cost)
