"""What a dataset needs before it can be clustered. New samples for a saved run need none of it."""

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import row_blocks
from bacdl_cli.core.utils.wording import counted, listed


def overlap(mask: Array) -> Array:
    """Views by views: the number of samples observed in both."""
    counts = np.zeros((mask.shape[1], mask.shape[1]), np.int64)
    for at in row_blocks(*mask.shape):
        block = mask[at].astype(np.float32)
        counts += (block.T @ block).astype(np.int64)
    return counts


def check_clusterable(dataset: Dataset) -> None:
    """Refuse a view with no sample, a single sample, and groups of samples that share no view."""
    for view in dataset.views:
        if not view.observed.any():
            raise InputError(f"view {view.name} has no observed sample; leave it out, or pick others with --views")
    if dataset.mask.any(1).sum() < 2:
        raise InputError(f"{dataset.name} has only one observed sample; if it is transposed, pass --samples-in")
    linked = overlap(dataset.mask) > 0
    group = linked[0]
    for _ in dataset.views:
        group = linked[group].any(0)
    if not group.all():
        sides = [
            f"{counted(int(dataset.mask[:, side].any(1).sum()), 'sample')} only in "
            + listed(dataset.views[r].name for r in np.flatnonzero(side))
            for side in (group, ~group)
        ]
        cure = "check the IDs' spelling and --samples-in, or " if dataset.ids else ""
        raise InputError(
            f"two groups of samples share no view ({'; '.join(sides)}), so nothing aligns the clusters of "
            f"one with those of the other; {cure}cluster each group alone"
        )
