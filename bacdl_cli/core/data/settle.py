"""The last step of reading: settle each view's kind, and whether its rows of zeros are missing samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.checks import Coverage
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import guess_kind, zero_share
from bacdl_cli.core.data.sample import LARGE, learning_rows, subset
from bacdl_cli.core.numeric.arrays import Matrix, cells_of
from bacdl_cli.core.numeric.sampling import draw, stream
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import parallel_map
from bacdl_cli.core.utils.wording import listed

SETTLING_SEED = 0
JUDGED_CELLS = 200_000
JUDGED_ROWS = 200
"""A view is judged by this many rows, or by up to five times as many where ``JUDGED_CELLS`` allow."""


def settle(dataset: Dataset) -> Dataset:
    """Decide every view's ``kind`` and ``zero_rows``, where the user or the file has not."""
    given = dataset.given_kinds
    names = [view.name for view in dataset.views]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"--kind names {listed(unknown)}, but the views are {listed(names, 12)}")

    # An input that is read in chunks is judged by this very sample, so both ways of reading agree.
    judged = dataset
    if dataset.samples > LARGE:
        judged = subset(dataset, learning_rows(dataset, Coverage.of(dataset), SETTLING_SEED))

    def settled(r: int) -> View:
        view = judged.views[r]
        size = max(JUDGED_ROWS, min(JUDGED_CELLS // view.row_cost, 5 * JUDGED_ROWS))
        has_values = view.observed & ~view.all_zero
        x = view.raw(draw(has_values[:, None], size, stream(0)))
        kind = given.get(view.name) or guess_kind(x)
        if kind == "counts" and view.name in given and np.mean(cells_of(x) < 0) > 0.01:
            raise InputError(f"--kind says that {view.name} holds counts, but it has negative values")
        # A library of mostly zeros can be empty. It has no size to be scaled by, so its components leave it out.
        can_be_empty = kind == "counts" and zero_share(x) > 0.5
        are_missing = not can_be_empty and _zero_rows_are_missing(x, view, judged.views)
        return replace(dataset.views[r].with_zero_rows("missing" if are_missing else "observed"), kind=kind)

    return replace(dataset, views=tuple(parallel_map(settled, range(len(names)))))


def _zero_rows_are_missing(x: Matrix, view: View, views: Sequence[View]) -> bool:
    """Judge by ``x``, some rows of the view that are not all zero. Where zeros are common, a row of them is a value."""
    if x.shape[0] == 0:
        return False
    non_zeros = np.ravel((x > 0).sum(axis=1) + (x < 0).sum(axis=1))
    others_with_zero_rows = [other for other in views if other is not view and other.all_zero.any()]
    if _lie_like_missing_views(view, others_with_zero_rows, views) and np.quantile(non_zeros, 0.05) >= 3:
        return True
    if view.width == 1 or _are_indicators(x):
        return False
    # Among documents or libraries that are all far from empty, an empty one was not measured.
    is_plausible = bool(others_with_zero_rows) or view.all_zero.mean() < 0.05
    far_from_empty = np.median(non_zeros) >= (30 if is_plausible else 100)
    return bool(zero_share(x) < 0.05 or far_from_empty)


def _lie_like_missing_views(view: View, others: Sequence[View], views: Sequence[View]) -> bool:
    """Whether other views have their rows of zeros in other samples, and nearly every sample keeps a view."""
    zero_rows = view.all_zero.sum()
    if not any(other.all_zero[view.all_zero].sum() < 0.9 * zero_rows for other in others):
        return False
    keeps_a_view = np.any([other.observed & ~other.all_zero for other in views], axis=0)
    return bool(keeps_a_view.mean() >= 0.99)


def _are_indicators(x: Matrix) -> bool:
    """Whether all values that are not 0 have one size."""
    sizes = np.abs(cells_of(x))
    sizes = sizes[sizes > 0]
    return len(sizes) == 0 or bool(sizes.min() == sizes.max())
