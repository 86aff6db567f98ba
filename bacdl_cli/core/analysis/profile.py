"""What the data say about the clusters, worked out at fit time so that a report needs only the run folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.markers import ViewMarkers, find_markers
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.missing import missing_patterns
from bacdl_cli.core.data.pca import Reducer, angles_of, components_of
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.predictors import log_odds
from bacdl_cli.core.numeric.arrays import Array, draw_by_cluster, indicators, stochastic_rows
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.numeric.neighbours import Points, nearest_neighbours
from bacdl_cli.core.numeric.partitions import counts
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

SIZE, PER_CLUSTER, PER_VIEW = 1200, 20, 200
"""The samples that are judged, and the least of them in a cluster and in a view. The report draws the same ones."""
NEIGHBOURS = 10
FOLDS = 5
MIXED = 0.25
"""The share of a cluster's neighbours, beyond chance, from which another cluster counts as mixed with it."""

HEAT_ROWS, MOST_PER_VIEW, LEAST_PER_VIEW = 60, 24, 2
NARROW = 100
"""A view of up to so many features has all of their means kept."""
TESTED = 30_000
"""The samples whose batches and missing views are kept for the report's tests."""


@dataclass(frozen=True, eq=False)
class Support:
    """Every support is 0 at chance and 1 for a view that is always right. It is NaN where the samples are too few."""

    rows: Array
    points: list[Array]
    """For each view, these samples in its components; NaN where a sample lacks the view."""
    of_views: Array
    """For each view, how well it tells the cluster of a held-out sample, with all clusters counted alike."""
    of_clusters: Array
    """Views by clusters: how often a member's nearest neighbours are members too."""
    mixed_with: Array
    """Views by clusters: the other cluster with which it mixes, or NaN."""

    @classmethod
    def of(cls, dataset: Dataset, labels: Array, k: int, reducers: Mapping[int, Reducer] | None = None) -> "Support":
        """``dataset`` is as the fit saw it. ``reducers`` are those that the fit has learned, by the view's number."""
        rows = _draw_rows(dataset, labels, k)
        views = subset(dataset.without_labels(), rows).views

        def judge(r: int) -> tuple[Array, float, Array, Array]:
            return _judge_view(views[r], (reducers or {}).get(r), labels[rows], k)

        points, of_views, of_clusters, mixed_with = zip(*parallel_map(judge, range(len(views))), strict=True)
        return cls(rows, list(points), np.array(of_views), np.array(of_clusters), np.array(mixed_with))


def _draw_rows(dataset: Dataset, labels: Array, k: int) -> Array:
    rng = np.random.default_rng(0)
    rows = draw_by_cluster(labels, SIZE, min(PER_CLUSTER, max(SIZE // k, 3)), rng)
    least = min(PER_VIEW, SIZE // len(dataset.views))
    for view in dataset.views:
        if np.count_nonzero(view.observed[rows]) < least:
            rows = np.union1d(rows, draw_by_cluster(np.where(view.observed, labels, -1), least, 0, rng))
    return rows


def _judge_view(view: View, reducer: Reducer | None, labels: Array, k: int) -> tuple[Array, float, Array, Array]:
    """One view's entries of ``Support``."""
    components, width = components_of(view, np.flatnonzero(view.observed), reducer)
    angles = angles_of(components, width)
    points = np.full((len(labels), angles.shape[1]), np.nan, np.float32)
    points[view.observed] = angles
    labels = labels[view.observed]
    if len(labels) < 3 or angles.size == 0:
        return points, np.nan, np.full(k, np.nan), np.full(k, np.nan)
    neighbours = nearest_neighbours(angles, min(NEIGHBOURS, max(len(labels) // (2 * k), 1)))
    # Neighbours can follow a curved cluster, and a discriminant does better among noise.
    guesses = _guesses_by_neighbours(neighbours, labels, k), _guesses_by_discriminant(components, labels, k)
    of_view = max(_balanced_accuracy_beyond_chance(guess, labels) for guess in guesses)
    return points, of_view, *_support_of_clusters(neighbours, labels, k)


def _guesses_by_neighbours(neighbours: Array, labels: Array, k: int) -> Array:
    votes = counts(labels[neighbours], k)
    return np.asarray(votes.argmax(axis=1))


def _guesses_by_discriminant(x: Array, labels: Array, k: int) -> Array:
    """Each sample's cluster under a linear discriminant that was fitted to the other folds, with equal priors."""
    points = Points(len(x), [np.arange(len(x))], [x])
    fold_of_sample = np.argsort(np.argsort(labels, kind="stable")) % FOLDS
    guesses = np.zeros(len(x), int)
    for fold in range(min(FOLDS, len(x))):
        held_out = np.flatnonzero(fold_of_sample == fold)
        others = np.flatnonzero(fold_of_sample != fold)
        discriminant = Mixture.fit(points[others], indicators(labels[others], k), np.ones(1)).discriminant()
        discriminant["prior"][:, 0] = np.where(np.bincount(labels[others], minlength=k) > 0, 0, -np.inf)
        guesses[held_out] = log_odds(discriminant, points[held_out]).argmax(axis=0)
    return guesses


def _balanced_accuracy_beyond_chance(guesses: Array, labels: Array) -> float:
    sizes = np.bincount(labels)
    recalls = np.bincount(labels, guesses == labels)[sizes > 0] / sizes[sizes > 0]
    if len(recalls) < 2:
        return np.nan
    chance = 1 / len(recalls)
    return float(max((recalls.mean() - chance) / (1 - chance), 0))


def _support_of_clusters(neighbours: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """For each cluster, its support and the cluster with which it mixes."""
    sizes = np.bincount(labels, minlength=k)
    # In a small cluster, even a perfect view must look outside for the further neighbours.
    is_counted = np.arange(neighbours.shape[1]) < np.maximum(sizes[labels] // 2, 1)[:, None]
    pairs = (labels[:, None] * k + labels[neighbours])[is_counted]
    shares = stochastic_rows(np.bincount(pairs, minlength=k * k).reshape(k, k))
    chance = (sizes - np.eye(k)) / (len(labels) - 1)
    excess = (shares - chance) / np.maximum(1 - chance, 1e-9)
    support = np.where((sizes > 1) & (sizes < len(labels)), np.diag(excess).clip(0, 1), np.nan)
    # A few samples that are near everything are no mixing, so it must go both ways.
    mutual = np.minimum(excess, excess.T)
    np.fill_diagonal(mutual, 0)
    return support, np.where(mutual.max(axis=1) >= MIXED, mutual.argmax(axis=1), np.nan)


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
            x = dense(view.raw(rows[at])).astype(np.float64)
            members = indicators(labels[rows[at]], k).astype(float)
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
    rng = np.random.default_rng(0)
    rows = support.rows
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
