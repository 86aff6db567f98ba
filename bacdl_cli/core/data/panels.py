"""Find a view's panels: sets of features that whole blocks of samples lack together."""

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense

MOST_PANELS = 8


def panels_of(view: View) -> list[Array]:
    """Groups of features whose gaps fall on nearly the same samples, and last the features that are in none.

    Empty where the gaps are scattered.
    """
    if view.fill is None or view.kind == "sparse":
        return []
    gaps = np.isnan(dense(view.raw(view.some_rows(500))))
    samples, counts = len(gaps), gaps.sum(0)
    free = (counts >= max(0.1 * samples, 3)) & (counts < samples)
    found: list[Array] = []
    floats = gaps.astype(np.float32)
    for _ in range(4 * MOST_PANELS):
        if not free.any() or len(found) == MOST_PANELS:
            break
        first = np.flatnonzero(free)[free.sum() // 2]
        both = floats[:, first] @ floats
        # Gaps beyond those that two unrelated features would share.
        chance = counts * counts[first] / samples
        alike = free & (both - chance >= 0.7 * (np.maximum(counts, counts[first]) - chance))
        free &= ~alike
        if alike.sum() >= max(2, 0.05 * view.width):
            found.append(np.flatnonzero(alike))
    rest = np.setdiff1d(np.flatnonzero(counts < samples), np.concatenate([[], *found]))
    return found and found + [rest] * (len(rest) > 0)
