"""Features that belong together: the indicators of a category, and the panels that blocks of samples lack.

A category such as sex or site splits any samples cleanly, whether or not it has anything to do with their classes. So
its indicator columns count together as one variable, and that variable counts only as far as others are related to it.
"""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import WIDEST_TABLE
from bacdl_cli.core.data.pca import Reduction, fit_reduction, reduce_view
from bacdl_cli.core.data.scaling import column_means, detection_limit
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense, gram

ROWS = 2000
FULLY_RELATED = 0.2
"""The sum of squared correlations, beyond chance, from which a category has its full weight."""

MOST_PANELS = 8
PANEL_ROWS = 500
SAME_PATTERN = 0.7
"""Two features are in one panel if this share of their missing cells, beyond chance, are in the same samples."""


def with_weighted_categories(dataset: Dataset, reductions: Sequence[Reduction], count: int) -> list[Reduction]:
    """The reductions of a dataset's views, with those that hold categories learned again under their weights."""
    weighted = []
    for reduction in reductions:
        r = reduction.reducer["view"]
        others = [other for other in reductions if other.reducer["view"] != r]
        weights = _feature_weights(dataset, r, others)
        if weights is not None:
            again = fit_reduction(r, dataset.views[r], count, reduction.reducer["columns"], weights)
            # A view of nothing but unrelated categories keeps them, so that it can still be clustered.
            reduction = again if again.reducer["basis"].any() else reduction
        weighted.append(reduction)
    return weighted


def find_categories(x: Array) -> list[list[int]]:
    """The columns of each category in ``x``: adjacent columns of two values, of which no sample has two switched on."""
    lowest = np.fmin.reduce(x)
    highest = np.fmax.reduce(x)
    is_on = x == highest
    is_indicator = (highest > lowest) & (is_on | (x == lowest) | np.isnan(x)).all(axis=0)
    categories: list[list[int]] = []
    for column in np.flatnonzero(is_indicator).tolist():
        if categories and not is_on[is_on[:, column]][:, categories[-1]].any():
            categories[-1].append(column)
        else:
            categories.append([column])
    return categories


def _feature_weights(dataset: Dataset, r: int, others: Sequence[Reduction]) -> Array | None:
    """A weight for each feature of view ``r``, or None if it has no category."""
    view = dataset.views[r]
    if view.kind not in ("amounts", "signed") or view.width > WIDEST_TABLE:
        return None
    rows = view.some_rows(ROWS)
    x = dense(view.raw(rows))
    categories = find_categories(x) if len(rows) else []
    if not categories:
        return None
    variables = np.hstack([x, *(_leading_components(dataset, other, rows) for other in others)])
    squared_correlations = _correlations(variables) ** 2
    weights = np.ones(view.width)
    for columns in categories:
        relatedness = _relatedness(squared_correlations, np.array(columns), len(rows))
        weight = np.sqrt(np.clip(relatedness / FULLY_RELATED, 0, 1))
        # L indicators vary in L - 1 directions, and none of these may weigh more than a single column would.
        levels = len(columns)
        weights[columns] = weight * np.sqrt(max(levels - 1, 1) / levels)
    return weights


def _leading_components(dataset: Dataset, reduction: Reduction, rows: Array) -> Array:
    """These samples on the components that stand out from noise, or on three; NaN where a sample lacks the view."""
    positions, coordinates = reduce_view(dataset.views[reduction.reducer["view"]], reduction.reducer, rows)
    coordinates = coordinates[:, : max(reduction.signals, 3)]
    components = np.full((len(rows), coordinates.shape[1]), np.nan)
    components[positions] = coordinates
    return components


def _correlations(x: Array) -> Array:
    """Between the columns, with a missing value taken as the column's mean."""
    x = np.nan_to_num(x - column_means(x))
    # Dividing by the largest value first keeps the squares of huge or tiny numbers finite.
    x /= np.abs(x).max(axis=0) + 1e-300
    x /= np.linalg.norm(x, axis=0) + 1e-300
    return gram(x)


def _relatedness(squared_correlations: Array, columns: Array, samples: int) -> float:
    """A category's sum of squared correlations with all other variables, less what chance could give."""
    others = np.setdiff1d(np.arange(len(squared_correlations)), columns)
    total = squared_correlations[np.ix_(columns, others)].sum(axis=1).mean()
    among_others = squared_correlations[np.ix_(others, others)]
    count = np.trace(among_others)
    by_chance = count / (samples - 1)
    # Under independence the sum is a weighted chi-square, which varies more if the others are correlated.
    dependence = max(among_others.sum() - count * (count - 1) / samples, count)
    standard_error = np.sqrt(2 * dependence / max(len(columns) - 1, 1)) / samples
    return float(total - by_chance - 3 * standard_error)


def panels_of(view: View) -> list[Array]:
    """The features of each panel, and last those that are in none. Empty if the missing cells are scattered."""
    if view.fill is None or view.kind == "sparse":
        return []
    x = dense(view.raw(view.some_rows(PANEL_ROWS)))
    if detection_limit(x, view.kind) is not None:
        # The features that a class switches off are missing together too, and that is information.
        return []
    is_missing = np.isnan(x).astype(np.float32)
    samples = len(x)
    missing_counts = is_missing.sum(axis=0)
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
