"""Reasons to doubt a method's labels that the labels themselves give."""

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.wording import listed

FOLLOWS = 0.4
"""The share of the variance in a view's presence, beyond chance, from which the clusters follow it."""
FEWEST = 5
JUDGED = 100_000


def follows_missing_pattern(dataset: Dataset, labels: Array) -> list[str]:
    """A warning if a sample's cluster mostly tells which views it has."""
    rows = np.flatnonzero(labels >= 0)[:: 1 + len(labels) // JUDGED]
    names = [view.name for view in dataset.views if _explained(view.observed[rows], labels[rows]) >= FOLLOWS]
    if not names:
        return []
    return [
        f"the clusters follow the missing pattern: they mostly tell which samples have {listed(names)}; "
        "check that they reflect the samples, and not how these were measured"
    ]


def _explained(seen: Array, labels: Array) -> float:
    """The adjusted R squared of presence on cluster."""
    sizes, share = np.bincount(labels), seen.mean()
    spare = len(seen) - np.count_nonzero(sizes)
    if min(seen.sum(), (~seen).sum(), spare) < FEWEST:
        return 0.0
    within = np.bincount(labels, seen) / np.maximum(sizes, 1)
    return float(1 - sizes @ (within * (1 - within)) / spare / (share * (1 - share)))
