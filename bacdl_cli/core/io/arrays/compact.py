"""Views that hold only their present samples, in the order of their index lists."""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.arrays.candidates import Found
from bacdl_cli.core.io.common.options import ReadOptions, samples_in
from bacdl_cli.core.io.common.presence import Marks, present_counts
from bacdl_cli.core.utils.errors import Ambiguous


def compact_sides(
    views: Sequence[Found], marks: Marks, n: int | None, given: list[bool] | None, options: ReadOptions
) -> list[bool] | None:
    """The orientation, if each view holds only as many samples as the marks call present."""
    shapes = [view.values.shape for view in views]
    total = len(marks.vectors[0]) if marks.flags else n
    if not marks.flags and all(np.array_equal(np.sort(vector), np.sort(marks.vectors[0])) for vector in marks.vectors):
        total = total or len(marks.vectors[0])
    if all(total in shape for shape in shapes):
        same_side = any(all(shape[side] == total for shape in shapes) for side in (0, 1))
        if same_side or total in present_counts(marks, n, False):
            return None
    meanings = [options.index_lists == "missing"] if options.index_lists else [False, True]
    fits = {
        (missing, tuple(sides))
        for missing in meanings
        for sides in ([given] if given else [[False] * len(views), [True] * len(views)])
        if present_counts(marks, n, missing) == [shape[side] for shape, side in zip(shapes, sides, strict=True)]
    }
    if len(fits) > 1:
        missing, sides = min(fits)
        flags = {"--index-lists": "missing" if missing else "present", "--samples-in": samples_in(sides)}
        raise Ambiguous(f"the views fit {marks.where} in several ways", flags)
    if fits:
        return list(fits.pop()[1])
    # Some views one way up and some the other.
    pairs = list(zip(shapes, present_counts(marks, n, meanings[0]), strict=True))
    mixed = not given and all(shape.count(count) == 1 for shape, count in pairs)
    return [shape[1] == count for shape, count in pairs] if mixed else None


def row_numbers(
    views: Sequence[Found], others: list[Marks], n: int | None, given: list[bool] | None, options: ReadOptions
) -> Marks | None:
    """The one variable of any name that accounts for views of different lengths."""
    if set.intersection(*(set(view.values.shape) for view in views)):
        return None
    fitting = [marks for marks in others if compact_sides(views, marks, n, given, options)]
    if len(fitting) != 1:
        return None
    # Numbers that leave samples out, where no labels tell how many there are, are IDs rather than positions.
    numbers = np.unique(np.concatenate(fitting[0].vectors))
    return fitting[0] if fitting[0].flags or numbers.max(initial=0) <= (n or len(numbers)) else None
