"""What the data say about the clusters, worked out at fit time so that a report needs only the run folder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.markers import ViewMarkers, find_markers
from bacdl_cli.core.analysis.stratified import draw_by_cluster
from bacdl_cli.core.analysis.support import Support
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.masks import missing_patterns
from bacdl_cli.core.numeric.arrays import Array

HEAT_ROWS, MOST_PER_VIEW, LEAST_PER_VIEW = 60, 24, 2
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
class Profile:
    """All that a run keeps of its input."""

    patterns: dict[str, Any]
    support: Array
    """Views by clusters, as are the rivals."""
    rivals: Array
    markers: list[ViewMarkers]
    shown: Shown
    covariates: Covariates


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
    return Profile(patterns, support.of_clusters, support.mixed_with, markers, shown, covariates)


def _covariates(dataset: Dataset, rows: Array, markers: list[ViewMarkers]) -> Covariates:
    depths = {}
    for found in markers:
        if found.totals is not None:
            depth = np.full(dataset.samples, np.nan)
            depth[found.rows] = found.totals
            depths[found.view.name] = depth[rows]
    batches = None if dataset.batches is None else dataset.batches[rows]
    return Covariates(rows, dataset.mask[rows], {}, batches, depths)
