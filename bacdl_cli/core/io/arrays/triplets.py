"""Views stored as lists of (row, column, value)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.io.arrays.candidates import Found
from bacdl_cli.core.io.arrays.csr import for_scipy
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import require_shape
from bacdl_cli.core.utils.wording import listed


def from_triplets(views: list[Found], samples: int | None, notices: list[str]) -> list[Found]:
    """Turn lists of (row, column, value) into sparse matrices; leave any other views as they are."""
    lists = [_triplets(view.values) for view in views]
    sides = [set(view.values.shape) for view in views]
    sized = all(triplets and triplets[1] for triplets in lists)
    # Views of three whole numbers a sample are all as long as one another, and as the labels.
    alike = (
        all(samples in side for side in sides) if samples else len(views) > 1 and sides.count(sides[0]) == len(sides)
    )
    others_fit = all(triplets or samples in side for triplets, side in zip(lists, sides, strict=True))
    if (alike and not sized) or not any(lists) or not others_fit:
        return views
    read = [
        replace(view, values=_matrix(*triplets, samples, view.where, len(views) == 1)) if triplets else view
        for view, triplets in zip(views, lists, strict=True)
    ]
    variables = [view.variable for view, triplets in zip(views, lists, strict=True) if triplets]
    notices.append(f"read {listed(variables)} as (row, column, value) triplets")
    return read


def _matrix(cells: Array, size: list[int] | None, samples: int | None, where: str, alone: bool) -> Matrix:
    places = cells[:, :2].astype(np.int64)
    places -= 1 if places.min() else 0
    shape = (places.max(0) + 1).tolist()
    if size is None and samples not in shape:
        doubt = f"{where} looks like (row, column, value) triplets, but no labels confirm their size; "
        doubt += "save it as a sparse matrix (spconvert)"
        raise Ambiguous(f"{doubt}, unless it has 3 features", {"--samples-in": "rows"}) if alone else InputError(doubt)
    shape = np.maximum(shape, size or 0).tolist()
    require_shape(shape, where)
    return sparse.csr_array((for_scipy(cells[:, 2]), tuple(places.T)), shape=shape)


def _triplets(values: Any) -> tuple[Array, list[int] | None] | None:
    """The entries, and the size that a further row declares; None for any other matrix."""
    if is_sparse(values) or values.ndim != 2 or 3 not in values.shape or values.dtype.kind not in "iuf":
        return None
    cells = values if values.shape[1] == 3 else values.T
    if len(cells) < 10:
        return None
    for places in (cells[:100, :2], cells[:, :2]):
        if not ((places >= 0) & (places < 2**53) & (places == np.round(places))).all():
            return None
    cells, size = _without_size_row(cells)
    places = cells[:, :2]
    repeats = all(len(np.unique(side)) < len(cells) for side in places.T)
    in_order = any((side[1:] >= side[:-1]).all() for side in places.T)
    dense_rows = any(len(np.unique(side)) * 3 <= len(cells) for side in places.T)
    distinct = len(np.unique(places, axis=0)) == len(cells)
    return (cells, size) if repeats and (in_order or dense_rows) and distinct else None


def _without_size_row(cells: Array) -> tuple[Array, list[int] | None]:
    """Matrix Market's row is (rows, columns, entries), and that of MATLAB's ``spconvert`` (rows, columns, 0)."""
    for at, rest in ((0, cells[1:]), (-1, cells[:-1])):
        if (cells[at, :2] >= rest[:, :2].max(0)).all() and cells[at, 2] in (0, len(rest), len(cells)):
            return rest, cells[at, :2].astype(np.int64).tolist()
    return cells, None
