"""What the data say about the clusters, worked out at fit time so that a report needs only the run folder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.markers import ViewMarkers, find_markers
from bacdl_cli.core.analysis.stratified import draw_by_cluster
from bacdl_cli.core.analysis.support import Support
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.masks import missing_patterns
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

HEAT_ROWS, MOST_PER_VIEW, LEAST_PER_VIEW = 60, 24, 2
NARROW = 100
"""A view of up to so many features has all of their means kept."""
TESTED = 30_000
"""The samples whose batches and missing views are kept for the report's tests."""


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
    """Only runs of formats 2 and 3 have any."""
    batches: Array | None
    depths: dict[str, Array]
    """Per view of counts, the totals; NaN where none was taken."""


@dataclass(frozen=True, eq=False)
class FeatureMeans:
    """A narrow view's features in the input's units, as a survey's table of segments has them."""

    view: str
    features: list[str]
    overall: Array
    by_cluster: Array
    """Clusters by features; NaN where no sample of the cluster has a value."""
    deviations: Array
    gaps: Array
    """For each feature, the share of the clustered samples that have no value."""

    @classmethod
    def of(cls, view: View, labels: Array, k: int) -> "FeatureMeans":
        """Average the values that were measured. ``labels`` has the cluster of each sample, or -1."""
        rows = np.flatnonzero(view.observed & (labels >= 0))
        counts, sums, squares = np.zeros((3, k, view.width))
        for at in row_blocks(len(rows), view.width + k):
            x, members = dense(view.raw(rows[at])).astype(np.float64), indicators(labels[rows[at]], k).astype(float)
            is_known = ~np.isnan(x)
            x[~is_known] = 0
            counts += members @ is_known
            sums += members @ x
            with np.errstate(over="ignore", invalid="ignore"):
                squares += members @ (x * x)
        with np.errstate(all="ignore"):
            overall = sums.sum(axis=0) / counts.sum(axis=0)
            deviations = np.sqrt(squares.sum(axis=0) / counts.sum(axis=0) - overall**2)
            by_cluster = sums / counts
        names = [view.feature_name(column) for column in range(view.width)]
        gaps = 1 - counts.sum(axis=0) / np.count_nonzero(labels >= 0)
        return cls(view.name, names, overall, by_cluster, deviations, gaps)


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
    means: list[FeatureMeans]


def profile(dataset: Dataset, labels: Array, k: int, corrected: Dataset, support: Support, is_clear: bool) -> Profile:
    """Describe the clusters. ``corrected`` is the dataset as the fit saw it, and ``is_clear`` its verdict."""
    rng, rows = np.random.default_rng(0), support.rows
    markers = find_markers(dataset, labels, k, corrected)
    if not is_clear:
        markers = [found.without_p_values() for found in markers]
    each = min(max(HEAT_ROWS // len(markers), LEAST_PER_VIEW), max(MOST_PER_VIEW, k))
    best = [found.best(each) for found in markers]
    values = [
        found.values(rows, [marker.column for marker in leading]) for found, leading in zip(markers, best, strict=True)
    ]
    shown = Shown(rows, support.points, [[marker.name for marker in leading] for leading in best], values)
    covariates = _covariates(dataset, np.union1d(rows, draw_by_cluster(labels, TESTED, 0, rng)), markers)
    patterns = missing_patterns(dataset.mask) | {"samples": dataset.samples}
    narrow = [view for view in dataset.views if view.width <= NARROW]
    means = parallel_map(lambda view: FeatureMeans.of(view, labels, k), narrow)
    return Profile(patterns, support.of_clusters, support.mixed_with, markers, shown, covariates, means)


def _covariates(dataset: Dataset, rows: Array, markers: list[ViewMarkers]) -> Covariates:
    depths = {}
    for found in markers:
        if found.totals is not None:
            depth = np.full(dataset.samples, np.nan)
            depth[found.rows] = found.totals
            depths[found.view.name] = depth[rows]
    batches = None if dataset.batches is None else dataset.batches[rows]
    return Covariates(rows, dataset.mask[rows], {}, batches, depths)
