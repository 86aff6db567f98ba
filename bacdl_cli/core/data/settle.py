"""The last step of reading: settle each view's kind, and whether its rows of zeros are missing samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import kind_of, scale_of, zero_share
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of
from bacdl_cli.core.numeric.sampling import draw, stream
from bacdl_cli.core.utils.threads import parallel_map

JUDGED_CELLS = 200_000
JUDGED_ROWS = 200
"""A view is judged by this many rows, or by up to five times as many where ``JUDGED_CELLS`` allow."""


def settle(dataset: Dataset) -> Dataset:
    """The dataset with every view's ``kind`` and ``zero_rows`` decided, where the user or the file has not."""

    def settled(view: View) -> View:
        size = max(JUDGED_ROWS, min(JUDGED_CELLS // view.row_cost, 5 * JUDGED_ROWS))
        x = view.raw(draw((view.observed & ~view.all_zero)[:, None], size, stream(0)))
        kind = kind_of(x)
        # A library can be empty. It then has no depth to be scaled by, so its components leave it out.
        can_be_empty = kind == "counts" and zero_share(x) > 0.5
        zero_rows = "missing" if not can_be_empty and _zero_is_missing(x, view, dataset.views) else "observed"
        return replace(view.with_zero_rows(zero_rows), kind=kind, scale=scale_of(x, kind))

    return replace(dataset, views=tuple(parallel_map(settled, dataset.views)))


def _zero_is_missing(x: Matrix, view: View, views: Sequence[View]) -> bool:
    """A row of zeros is a value where zeros are common, unless it lies as a missing sample would."""
    if not x.shape[0]:
        return False
    non_zeros: Array = np.ravel((x > 0).sum(axis=1) + (x < 0).sum(axis=1))
    others = [other for other in views if other is not view and other.all_zero.any()]
    # Missing samples are in several views, other samples in each, and nearly every sample keeps a view.
    in_turn = any(other.all_zero[view.all_zero].sum() < 0.9 * view.all_zero.sum() for other in others)
    in_turn = in_turn and np.any([other.observed & ~other.all_zero for other in views], axis=0).mean() >= 0.99
    if in_turn and np.quantile(non_zeros, 0.05) >= 3:
        return True
    values = cells_of(x).ravel()
    if view.width == 1 or all(len(np.unique(abs(some[abs(some) > 0]))) < 2 for some in (values[:1000], values)):
        return False
    # Among documents or libraries that are all far from empty, an empty one was not measured.
    far_from_empty = np.median(non_zeros) >= (30 if others or view.all_zero.mean() < 0.05 else 100)
    return bool(zero_share(x) < 0.05 or far_from_empty)
