"""Reduce a dataset to its sources: the independent pieces of evidence about each sample.

A source is usually the principal components of one view. A view with whole blocks of missing cells gives one source per
panel of features. Views that repeat one another form a single source, so that none gains weight by being given twice.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.feature_groups import panels_of, with_weighted_categories
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.pca import COMPONENTS, VERY_WIDE, Reducer, Reduction, fit_reduction, project, reduce_view
from bacdl_cli.core.data.sampling import guiding_rows
from bacdl_cli.core.numeric.arrays import Array, draw, stream
from bacdl_cli.core.numeric.linalg import dense, gram, inverse_root
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.parallel import parallel_map

REPEATS = 0.75
"""The mean squared canonical correlation, beyond chance, from which one view repeats another."""


class NothingVaries(InputError):
    """The dataset has no feature to cluster by."""


@dataclass(frozen=True, eq=False)
class Sources:
    """The sources of a dataset, and its training samples in them."""

    reducers: list[list[Reducer]]
    """For each source, the reducer of every view in it."""
    reductions: list[Reduction]
    """For each source, the reduction of its first view, whose coordinates the other views share."""
    rows: Array
    """The training samples' rows in the dataset."""
    points: Points
    view_shares: Array
    """Sources by views: each view's share in each source. Every row sums to 1."""
    user_weights: Array
    """For each source, the factor of ``--view-weights``, relative to the largest."""

    @classmethod
    def of(cls, dataset: Dataset, k: int, size: int, seed: int) -> "Sources":
        """Reduce the views to enough components for ``k`` clusters, and draw about ``size`` training samples."""
        reductions = _reduce_views(dataset, int(np.clip(k, COMPONENTS, 2 * COMPONENTS)))
        used_views = [reduction.reducer["view"] for reduction in reductions]
        rows = np.union1d(draw(dataset.mask[:, used_views], size, stream(seed)), guiding_rows(dataset))
        points = project(dataset, [[reduction.reducer] for reduction in reductions], rows)

        by_first = _group_repeats(dataset, reductions, rows, points)
        reducers = list(by_first.values())
        if len(reducers) < len(reductions):
            points = project(dataset, reducers, rows)
        is_described = points.present.any(axis=1)
        if not is_described.all():
            rows = rows[is_described]
            points = points[np.flatnonzero(is_described)]

        view_shares = np.zeros((len(reducers), len(dataset.views)))
        for shares, source in zip(view_shares, reducers, strict=True):
            np.add.at(shares, [reducer["view"] for reducer in source], 1 / len(source))
        user_weights = view_shares @ [view.weight for view in dataset.views]
        user_weights /= user_weights.max() or 1
        return cls(reducers, [reductions[first] for first in by_first], rows, points, view_shares, user_weights)

    @cached_property
    def widths(self) -> Array:
        """For each source, the number of its features that vary."""
        return np.array([reduction.width for reduction in self.reductions])

    @cached_property
    def signals(self) -> Array:
        """For each source, the number of its components that stand out from noise."""
        return np.array([reduction.signals for reduction in self.reductions])


def _reduce_views(dataset: Dataset, count: int) -> list[Reduction]:
    """A reduction of each view or panel that varies. Their order follows from their content, not from the input's."""

    def reduce(r: int) -> list[Reduction]:
        view = dataset.views[r]
        panels: list[Array | None] = [*panels_of(view)] or [None]
        return [fit_reduction(r, view, count, panel) for panel in panels]

    order = sorted(range(len(dataset.views)), key=lambda r: _fingerprint(dataset.views[r]))
    reductions = [reduction for of_view in parallel_map(reduce, order) for reduction in of_view]
    reductions = [reduction for reduction in reductions if reduction.reducer["basis"].any()]
    if not reductions:
        raise NothingVaries(f"{dataset.name} has nothing to cluster by: no feature varies between its samples")
    return with_weighted_categories(dataset, reductions, count)


def _fingerprint(view: View) -> tuple[int, int, bytes]:
    """A key to sort the views by. It uses the ranks of a few values, which are the same in any units."""
    values = dense(view.take(view.some_rows(16))[:, :VERY_WIDE])
    return -view.width, -int(view.observed.sum()), np.argsort(values, axis=0, kind="stable").tobytes()


def _group_repeats(
    dataset: Dataset, reductions: list[Reduction], rows: Array, points: Points
) -> dict[int, list[Reducer]]:
    """Put each reducer with the first one that it repeats. The keys are the numbers of those first ones."""
    by_first: dict[int, list[Reducer]] = {}
    for later, reduction in enumerate(reductions):
        for first, source in by_first.items():
            shared = np.flatnonzero(points.present[:, first] & points.present[:, later])[:1000]
            pair = points.in_views(np.array([first, later]))[shared]
            repeat = _as_repeat(dataset, reductions[first], reduction, rows[shared], pair)
            if repeat is not None:
                source.append(repeat)
                break
        else:
            by_first[later] = [reduction.reducer]
    return by_first


def _as_repeat(dataset: Dataset, first: Reduction, later: Reduction, rows: Array, pair: Points) -> Reducer | None:
    """If ``later`` repeats ``first``, its reducer into the coordinates of ``first``. ``pair`` has samples in both."""
    reducer = later.reducer
    x, y = pair.xs
    similarity = _canonical_similarity(x, y)
    if REPEATS / 3 < similarity < REPEATS and len(reducer["basis"]) == len(first.reducer["basis"]):
        # Among many components of one size, a little noise changes which come first. A common basis removes that.
        reducer = {**reducer, "basis": first.reducer["basis"], "origin": first.reducer["origin"]}
        _, y = reduce_view(dataset.views[reducer["view"]], reducer, rows)
        similarity = _canonical_similarity(x, y)
    # A wide view of unrelated features has no common factors. If it shares most components, it was copied.
    lacks_factors = any(one.signals == 0 and len(one.reducer["basis"]) > 2 * NARROW for one in (first, later))
    if similarity < (REPEATS / 2 if lacks_factors else REPEATS):
        return None
    x_mean = x.mean(axis=0)
    y_mean = y.mean(axis=0)
    y_to_x = np.linalg.lstsq(y - y_mean, x - x_mean, rcond=1e-4)[0]
    return {**reducer, "basis": reducer["basis"] @ y_to_x, "origin": x_mean + (reducer["origin"] - y_mean) @ y_to_x}


def _canonical_similarity(x: Array, y: Array) -> float:
    """The mean squared canonical correlation beyond chance, or 0 if the samples are too few to tell."""
    samples = len(x)
    fewer_columns, more_columns = sorted((x.shape[1], y.shape[1]))
    if samples < 1.2 * more_columns + 10:
        return 0.0
    x = x - x.mean(axis=0)
    y = y - y.mean(axis=0)
    white_x = x @ inverse_root(gram(x))[0]
    white_y = y @ inverse_root(gram(y))[0]
    similarity = np.sum((white_x.T @ white_y) ** 2) / more_columns
    by_chance = fewer_columns / samples
    return float((similarity - by_chance) / (1 - by_chance))
