"""The independent sources of evidence in a dataset.

Mostly a source is a view. A view with whole blocks of empty cells is a source per panel of features, and views
that repeat one another are one source, so that none gains weight by being given twice.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.components import COMPONENTS, VERY_WIDE, Reducer, fit_reducer, project, reduce_view
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.panels import panels_of
from bacdl_cli.core.data.representations import width_of
from bacdl_cli.core.data.sample import guiding_rows
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense, gram, inverse_root
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import draw, stream
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import parallel_map

REPEATS = 0.75
"""The mean squared canonical correlation, beyond chance, from which one view repeats another."""


class NothingVaries(InputError):
    """The dataset has no feature to cluster by."""


@dataclass(frozen=True, eq=False)
class Sources:
    """The sources' reducers, and the training samples in them."""

    reducers: list[list[Reducer]]
    rows: Array
    points: Points
    signals: Array
    """Per source, the number of its components that stand out from noise."""
    parts: Array
    """Sources by views: each view's part in each source. A row sums to 1."""

    @classmethod
    def of(cls, dataset: Dataset, k: int, size: int, seed: int) -> "Sources":
        """Their order follows from their content, so that the order of the input cannot move a label."""

        def reduce(r: int) -> list[tuple[Reducer, int]]:
            view, count = dataset.views[r], int(np.clip(k, COMPONENTS, 2 * COMPONENTS))
            return [fit_reducer(r, view, count, panel) for panel in panels_of(view)] or [fit_reducer(r, view, count)]

        order = sorted(range(len(dataset.views)), key=lambda r: _fingerprint(dataset.views[r]))
        fitted = [pair for pairs in parallel_map(reduce, order) for pair in pairs if pair[0]["basis"].any()]
        if not fitted:
            raise NothingVaries(f"{dataset.name} has nothing to cluster by: no feature varies between its samples")
        reducers, signals = [reducer for reducer, _ in fitted], np.array([signal for _, signal in fitted])
        rows = draw(dataset.mask[:, [reducer["view"] for reducer in reducers]], size, stream(seed))
        rows = np.union1d(rows, guiding_rows(dataset))
        points = project(dataset, [[reducer] for reducer in reducers], rows)
        groups = _group_repeats(dataset, reducers, signals, rows, points)
        sources = list(groups.values())
        points = points if len(sources) == len(reducers) else project(dataset, sources, rows)
        if not (inside := points.present.any(1)).all():
            rows, points = rows[inside], points[np.flatnonzero(inside)]
        parts = [np.bincount([reducer["view"] for reducer in group], minlength=len(order)) for group in sources]
        return cls(sources, rows, points, signals[list(groups)], np.array([part / part.sum() for part in parts]))

    @property
    def widths(self) -> Array:
        """Per source, its number of features."""
        return np.array([width_of(source[0]) for source in self.reducers])


def _fingerprint(view: View) -> tuple[int, int, bytes]:
    """What orders the views. The ranks of a few values are the same in any units."""
    some = dense(view.take(view.some_rows(16))[:, :VERY_WIDE])
    return -view.width, -int(view.observed.sum()), np.argsort(some, axis=0, kind="stable").tobytes()


def _group_repeats(
    dataset: Dataset, reducers: list[Reducer], signals: Array, rows: Array, points: Points
) -> dict[int, list[Reducer]]:
    """Group each reducer with the first one that it repeats, turned into that one's coordinates."""

    def repeating(r: int, s: int) -> Reducer | None:
        both, reducer = np.flatnonzero(points.present[:, r] & points.present[:, s])[:1000], reducers[s]
        first, second = (points.xs[one][np.searchsorted(points.rows[one], both)] for one in (r, s))
        alike = _alike(first, second)
        if REPEATS / 3 < alike < REPEATS and len(reducer["basis"]) == len(reducers[r]["basis"]):
            # Among many components of one size, a little noise changes which come first. One basis removes that.
            reducer = {**reducer, "basis": reducers[r]["basis"], "origin": reducers[r]["origin"]}
            second = reduce_view(dataset.views[reducer["view"]], reducer, rows[both])[1]
            alike = _alike(first, second)
        # A wide view of unrelated features has no few factors to share, so agreeing in most components is copying.
        formless = any(not signals[one] and len(reducers[one]["basis"]) > 2 * NARROW for one in (r, s))
        if alike < (REPEATS / 2 if formless else REPEATS):
            return None
        turn = np.linalg.lstsq(second - second.mean(0), first - first.mean(0), rcond=1e-4)[0]
        origin = first.mean(0) + (reducer["origin"] - second.mean(0)) @ turn
        return {**reducer, "basis": reducer["basis"] @ turn, "origin": origin}

    groups: dict[int, list[Reducer]] = {}
    for s, reducer in enumerate(reducers):
        for r, group in groups.items():
            if repeat := repeating(r, s):
                group.append(repeat)
                break
        else:
            groups[s] = [reducer]
    return groups


def _alike(first: Array, second: Array) -> float:
    """The mean squared canonical correlation, beyond chance; 0 where the samples are too few to tell."""
    samples, (fewer, more) = len(first), sorted((first.shape[1], second.shape[1]))
    if samples < 1.2 * more + 10:
        return 0.0
    first, second = (x @ inverse_root(gram(x))[0] for x in (first - first.mean(0), second - second.mean(0)))
    chance = fewer / samples
    return float((np.sum((first.T @ second) ** 2) / more - chance) / (1 - chance))
