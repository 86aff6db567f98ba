"""Whether a matrix has its samples in rows or in columns."""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.arrays.candidates import Found, is_symmetric
from bacdl_cli.core.numeric.arrays import is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed, sized

FEWEST_INFERRED = 8
"""Views that agree only on a smaller side are likelier to disagree on their samples."""


def orient(
    views: Sequence[Found], known: Sequence[int], widths: Sequence[int] | None, custom: str | None
) -> list[bool]:
    """Per view, whether its samples are in columns.

    ``known`` holds sample counts that labels, IDs or a mask suggest, best first. ``custom`` is ``rows`` where
    the format puts samples there as a rule, and ``ours`` where it does by definition.
    """
    shapes = [view.values.shape for view in views]
    shared = set.intersection(*(set(shape) for shape in shapes))
    if settled := [view.values.shape[view.in_columns] for view in views if view.in_columns is not None]:
        return _sides(views, settled[0], custom)
    if widths:
        fitting = {n for n in shared if all(sum(shape) - n in widths for shape in shapes)}
        if len(fitting) == 1 and (custom != "ours" or shapes[0][0] in fitting):
            return _sides(views, fitting.pop(), custom)
    for n in known:
        if n in shared:
            return _sides(views, n, custom)
    if custom == "ours" or (custom and len({rows for rows, _ in shapes}) == 1):
        return [False] * len(views)
    sizes = listed(f"{view.where} is {sized(view.values.shape)}" for view in views)
    if len(shared) == 2:
        marked = {view.values.shape[side] for view in views if (side := _side_of_nans(view)) is not None}
        if len(marked) != 1:
            raise _either_side(f"nothing shows which side holds the samples ({sizes})")
        return _sides(views, marked.pop(), custom)
    if shared:
        sides = _sides(views, n := shared.pop(), custom)
        if not any(sides) or (n >= FEWEST_INFERRED and not custom):
            return sides
    raise InputError(
        f"the views disagree on the number of samples: {sizes}; mark missing samples with NaN or --mask, "
        "or see --views and --samples-in"
    )


def _sides(views: Sequence[Found], n: int, custom: str | None) -> list[bool]:
    plain = {view.values.shape[0] != n for view in views if len(set(view.values.shape)) == 2}
    sides = []
    for view in views:
        rows, columns = view.values.shape
        if view.in_columns is not None:
            sides.append(view.in_columns)
        elif rows != columns or n == 1:
            sides.append(rows != n and columns == n)
        elif len(plain) == 1:
            sides.append(next(iter(plain)))
        elif (side := _side_of_nans(view)) is not None:
            sides.append(bool(side))
        elif custom or is_symmetric(view.values):
            sides.append(False)
        else:
            raise _either_side(f"{view.where} is square ({n} x {n})")
    return sides


def _side_of_nans(view: Found) -> int | None:
    """0 if only whole rows are NaN, 1 if only whole columns are."""
    if is_sparse(view.values) or view.values.dtype.kind != "f":
        return None
    gaps = np.isnan(view.values)
    rows, columns = bool(gaps.all(1).any()), bool(gaps.all(0).any())
    return None if rows == columns else int(columns)


def _either_side(doubt: str) -> Ambiguous:
    return Ambiguous(doubt, {"--samples-in": "rows"}, {"the samples are its columns": {"--samples-in": "columns"}})
