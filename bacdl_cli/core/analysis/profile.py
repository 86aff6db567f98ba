"""What the data say about the clusters, worked out at fit time so that a report needs only the run folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.markers import ViewMarkers, find_markers
from bacdl_cli.core.analysis.stratified import draw_by_cluster
from bacdl_cli.core.analysis.support import support_and_rivals
from bacdl_cli.core.data.components import Reducer
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.masks import missing_patterns
from bacdl_cli.core.data.representations import angular_components
from bacdl_cli.core.data.sample import subset
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.threads import parallel_map

SHOWN, PER_CLUSTER, PER_VIEW = 1200, 20, 200
"""The samples of the map, the heat map and the support; and the least of them in a cluster and in a view."""
HEAT_ROWS, MOST_PER_VIEW, LEAST_PER_VIEW = 60, 24, 2
TESTED = 30_000
"""The samples whose annotations and missing views are kept for the report's tests."""


@dataclass(frozen=True, eq=False)
class Shown:
    """The bounded sample that the report draws. The lists are per view, and every array has a row per sample."""

    rows: Array
    points: list[Array]
    """The reduced view; NaN where it says nothing about the sample."""
    marker_names: list[list[str]]
    marker_values: list[Array]
    """NaN where the sample lacks the view or the value."""


@dataclass(frozen=True, eq=False)
class Covariates:
    """What the clusters are tested against, for a bounded sample that includes the shown one."""

    rows: Array
    observed: Array
    """Samples by views."""
    annotations: dict[str, Array]
    batches: Array | None
    depths: dict[str, Array]
    """Per view of counts, the totals; NaN where none was taken."""


@dataclass(frozen=True, eq=False)
class Profile:
    """All that a run keeps of its input."""

    patterns: dict[str, Any]
    support: Array
    """Views by clusters, as are the rivals."""
    rivals: Array
    markers: list[ViewMarkers]
    shown: Shown
    covariates: Covariates


def profile(
    dataset: Dataset,
    labels: Array,
    k: int,
    corrected: Dataset | None = None,
    reducers: Mapping[int, Reducer] | None = None,
) -> Profile:
    """Describe the clusters. ``corrected`` is the dataset as the fit saw it, and ``reducers`` are the fit's own."""
    corrected, known = corrected or dataset, reducers or {}
    rng = np.random.default_rng(0)
    markers = find_markers(dataset, labels, k, corrected)
    rows = _shown_rows(dataset, labels, k, rng)
    views = subset(corrected.without_labels(), rows).views
    points = parallel_map(lambda r: _reduced(views[r], known.get(r)), range(len(views)))

    def judged(x: Array) -> tuple[Array, Array]:
        seen = np.isfinite(x).any(1)
        return support_and_rivals(x[seen], labels[rows[seen]], k)

    support, rivals = map(np.array, zip(*parallel_map(judged, points), strict=True))
    each = min(max(HEAT_ROWS // len(markers), LEAST_PER_VIEW), max(MOST_PER_VIEW, k))
    best = [found.best(each) for found in markers]
    values = [
        found.values(rows, [marker.column for marker in leading]) for found, leading in zip(markers, best, strict=True)
    ]
    shown = Shown(rows, points, [[marker.name for marker in leading] for leading in best], values)
    covariates = _covariates(dataset, np.union1d(rows, draw_by_cluster(labels, TESTED, 0, rng)), markers)
    patterns = missing_patterns(dataset.mask) | {"samples": dataset.samples}
    return Profile(patterns, support, rivals, markers, shown, covariates)


def _shown_rows(dataset: Dataset, labels: Array, k: int, rng: np.random.Generator) -> Array:
    rows = draw_by_cluster(labels, SHOWN, min(PER_CLUSTER, max(SHOWN // k, 3)), rng)
    least = min(PER_VIEW, SHOWN // len(dataset.views))
    for view in dataset.views:
        if np.count_nonzero(view.observed[rows]) < least:
            rows = np.union1d(rows, draw_by_cluster(np.where(view.observed, labels, -1), least, 0, rng))
    return rows


def _reduced(view: View, reducer: Reducer | None) -> Array:
    x = angular_components(view, np.flatnonzero(view.observed), reducer)
    points = np.full((len(view.observed), x.shape[1]), np.nan, np.float32)
    points[view.observed] = x
    return points


def _covariates(dataset: Dataset, rows: Array, markers: list[ViewMarkers]) -> Covariates:
    depths = {}
    for found in markers:
        if found.depth is not None:
            depth = np.full(dataset.samples, np.nan)
            depth[found.rows] = found.depth
            depths[found.view.name] = depth[rows]
    annotations = {name: column[rows] for name, column in dataset.annotations.items()}
    batches = None if dataset.batches is None else dataset.batches[rows]
    return Covariates(rows, dataset.mask[rows], annotations, batches, depths)
