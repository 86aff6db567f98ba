"""The independent sources of evidence in a dataset.

Mostly a source is a view. A view with whole blocks of empty cells is a source per panel of features, and views
that repeat one another are one source, so that none gains weight by being given twice.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.methods.default.reduce import described, fit_reducer, require_variation
from bacdl_cli.core.methods.default.scaling import NARROW, Content, contents_of
from bacdl_cli.core.methods.predictors.projection import Reducer, project, reduce_view
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense, gram, inverse_root
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import draw, stream
from bacdl_cli.core.utils.threads import parallel_map

REPEATS = 0.75
"""The mean squared canonical correlation, beyond chance, from which one view repeats another."""
COMPARED = 1000


@dataclass(frozen=True, eq=False)
class Sources:
    """The sources' reducers, and a bounded sample in them."""

    reducers: list[list[Reducer]]
    rows: Array
    points: Points
    correlated: list[bool]
    """Per source, whether its features are more correlated than by chance."""
    contents: list[Content]
    """Per view, what it holds."""
    is_sample: bool
    """Whether the dataset has more samples than ``rows``."""

    @classmethod
    def of(cls, dataset: Dataset, dimensions: int, size: int, seed: int) -> "Sources":
        """Their order follows from their content, so that the order of the input cannot move a label."""

        contents = contents_of(dataset)

        def panels(r: int) -> list[tuple[Reducer, bool]]:
            columns: list[Array | None] = [*contents[r].panels] or [None]
            return [fit_reducer(r, dataset.views[r], contents[r], own, dimensions, seed) for own in columns]

        order = sorted(range(len(dataset.views)), key=lambda r: _fingerprint(dataset.views[r]))
        fitted = [own for found in parallel_map(panels, order) for own in found if own[0]["basis"].any()]
        reducers = [reducer for reducer, _ in fitted]
        require_variation(dataset, 2 * len(reducers))
        present = described(dataset, reducers)
        rows = draw(present, size, stream(seed))
        points = project(dataset, [[own] for own in reducers], rows)
        groups, points = _merge_repeats(dataset, reducers, [has for _, has in fitted], rows, points)
        inside = np.flatnonzero(points.present.any(1))
        require_variation(dataset, len(inside))
        points = points if len(inside) == len(rows) else points[inside]
        correlated = [next(has for own, has in fitted if own is source[0]) for source in groups]
        return cls(groups, rows[inside], points, correlated, contents, len(rows) < present.any(1).sum())

    @property
    def widths(self) -> list[int]:
        """Per source, its number of features."""
        return [len(source[0]["basis"]) for source in self.reducers]

    @property
    def parts(self) -> Array:
        """Sources by views: each view's part in each source. A row sums to 1."""
        parts = np.zeros((len(self.reducers), len(self.contents)))
        for row, source in zip(parts, self.reducers, strict=True):
            np.add.at(row, [own["view"] for own in source], 1 / len(source))
        return parts


def _fingerprint(view: View) -> tuple[int, int, bytes]:
    rows = np.flatnonzero(view.observed)
    some = dense(view.take(rows[:: max(len(rows) // 8, 1)]))
    return -view.width, -len(rows), some.astype(np.float64).tobytes()


def _merge_repeats(
    dataset: Dataset, reducers: list[Reducer], correlated: list[bool], rows: Array, points: Points
) -> tuple[list[list[Reducer]], Points]:
    """Group each view with the first one that it repeats, in that one's coordinates, and take their mean."""

    def repeating(r: int, s: int) -> Reducer | None:
        both, own = np.flatnonzero(points.present[:, r] & points.present[:, s])[:COMPARED], reducers[s]
        first, second = (points.xs[one][np.searchsorted(points.rows[one], both)] for one in (r, s))
        alike = _alike(first, second)
        if REPEATS / 3 < alike < REPEATS and own["basis"].shape[0] == reducers[r]["basis"].shape[0]:
            # Among many directions of one size, a little noise changes which come first. One basis removes that.
            own = {**own, "basis": reducers[r]["basis"], "origin": reducers[r]["origin"]}
            second = reduce_view(dataset.views[own["view"]], own, rows[both])[1]
            alike = _alike(first, second)
        # A wide view of unrelated features has no few factors to share, so agreeing in most directions is copying.
        formless = any(not correlated[one] and len(reducers[one]["basis"]) > 2 * NARROW for one in (r, s))
        if alike < (REPEATS / 2 if formless else REPEATS):
            return None
        turn = np.linalg.lstsq(second - second.mean(0), first - first.mean(0), rcond=1e-4)[0]
        return {**own, "basis": own["basis"] @ turn, "origin": first.mean(0) - second.mean(0) @ turn}

    groups: dict[int, list[Reducer]] = {}
    for s, reducer in enumerate(reducers):
        for r in groups:
            if repeat := repeating(r, s):
                groups[r].append(repeat)
                break
        else:
            groups[s] = [reducer]
    sources = list(groups.values())
    return sources, points if len(sources) == len(reducers) else project(dataset, sources, rows)


def _alike(first: Array, second: Array) -> float:
    """The mean squared canonical correlation, beyond chance; 0 where the samples are too few to tell."""
    samples, (fewer, more) = len(first), sorted((first.shape[1], second.shape[1]))
    if samples < 1.2 * more + 10:
        return 0.0
    first, second = (x @ inverse_root(gram(x))[0] for x in (first - first.mean(0), second - second.mean(0)))
    chance = fewer / samples
    return float((np.sum((first.T @ second) ** 2) / more - chance) / (1 - chance))
