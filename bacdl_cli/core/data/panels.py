"""Find a view's panels: sets of features that whole blocks of samples lack together."""

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.data.scaling import detection_limit
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense

MOST_PANELS = 8
ROWS = 500
SAME_PATTERN = 0.7
"""Two features are in one panel if this share of their missing cells, beyond chance, are in the same samples."""


def panels_of(view: View) -> list[Array]:
    """The features of each panel, and last those that are in none. Empty if the missing cells are scattered."""
    if view.fill is None or view.kind == "sparse":
        return []
    x = dense(view.raw(view.some_rows(ROWS)))
    if detection_limit(x, view.kind) is not None:
        # The features that a class switches off are missing together too, and that is information.
        return []
    is_missing = np.isnan(x).astype(np.float32)
    samples, missing_counts = len(x), is_missing.sum(axis=0)
    is_ever_seen = missing_counts < samples
    is_candidate = is_ever_seen & (missing_counts >= max(0.1 * samples, 3))

    panels: list[Array] = []
    for _ in range(4 * MOST_PANELS):
        if not is_candidate.any() or len(panels) == MOST_PANELS:
            break
        candidates = np.flatnonzero(is_candidate)
        seed = candidates[len(candidates) // 2]
        shared = is_missing[:, seed] @ is_missing
        by_chance = missing_counts * missing_counts[seed] / samples
        at_most = np.maximum(missing_counts, missing_counts[seed])
        is_alike = is_candidate & (shared - by_chance >= SAME_PATTERN * (at_most - by_chance))
        is_candidate &= ~is_alike
        if is_alike.sum() >= max(2, 0.05 * view.width):
            panels.append(np.flatnonzero(is_alike))
    if not panels:
        return []
    rest = np.setdiff1d(np.flatnonzero(is_ever_seen), np.concatenate(panels))
    return [*panels, rest] if len(rest) else panels
