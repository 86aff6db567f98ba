"""Test whether samples have any clusters, by comparing them with simulated data that have none.

The statistic is the share of the sum of squares that k-means leaves in the whitened leading components, as in SigClust
(Liu, Hayes, Nobel and Marron, 2008). The null has one uniform axis, and is Gaussian along the others. Of all shapes
with one mode, the uniform one is the easiest to cut, so neither a trend nor correlated features pass for clusters.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bacdl_cli.core.methods.default.gaps import BEYOND_DOUBT, Clusters, dithered
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.numeric.arrays import Array, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import gram, spectrum
from bacdl_cli.core.numeric.lloyd import Partition, kmeans
from bacdl_cli.core.numeric.points import Points

SIZE = 1000
MOST_DIMENSIONS = 9
SAMPLES_PER_DIMENSION = 6
NULL_DRAWS = 16
CRITICAL_VALUE = 2.33
"""In standard deviations of the null: the level of each comparison is 1%."""
LEAST_EFFECT = 0.1
"""The least difference in the log of the sum of squares. In a large sample, mere skewness would be significant."""


def has_structure(subsample: Subsample, k: int) -> bool:
    """Whether the samples show clusters, in all sources together or in one.

    A skewed or funnel-shaped sample is easy to cut too, so the clusters must also have a valley between them. So are
    unrelated features that are each uniform. If no features are related, the valley must be beyond doubt.
    """
    standard_errors = 0 if subsample.has_signal else BEYOND_DOUBT
    for z, labels in _cuts_that_beat_the_null(subsample, subsample.rows, subsample.sources.signals, k):
        points, no_rounding = Points(len(z), [np.arange(len(z))], [z]), np.zeros((z.shape[1], z.shape[1]))
        if Clusters.fit(points, [no_rounding], labels).have_valley(standard_errors):
            return True
    return False


def may_have_structure(subsample: Subsample, rows: Array, signals: Array, k: int) -> bool:
    """Whether k-means fits these training samples better than the null, with or without a valley.

    ``signals`` is the number of components that stand out from noise among these samples, for each source.
    """
    return any(True for _ in _cuts_that_beat_the_null(subsample, rows, signals, k))


def _cuts_that_beat_the_null(
    subsample: Subsample, rows: Array, signals: Array, k: int
) -> Iterator[tuple[Array, Array]]:
    """The whitened coordinates and the labels of k-means, for each space in which the comparison is significant."""
    sources, rng = subsample.sources, np.random.default_rng(0)
    points = sources.points[rng.permutation(rows)[: 2 * SIZE]]
    # Three times the variance of rounding leaves no ripple at all. It costs power, so only unrelated features get it.
    factor = 1 if subsample.has_signal else 3
    points = dithered(points, [factor * reduction.rounding for reduction in sources.reductions], rng)
    for x, dimensions in _spaces(points, subsample, signals, k):
        x = x[:SIZE]
        if len(x) < 2 * SAMPLES_PER_DIMENSION:
            continue
        z = _whitened_without_outliers(x, min(dimensions, MOST_DIMENSIONS, len(x) // SAMPLES_PER_DIMENSION))
        if z.size == 0:
            continue
        # Classes of texts or signals are rays from the centre, which only their angles tell apart. The valley is still
        # sought among the samples as they lie, since any two places on a sphere have a hollow between them.
        for by_angles in (False, True) if z.shape[1] >= 3 else (False,):
            partition, statistic = _cluster(_on_sphere(z) if by_angles else z, rng)
            if _is_significant(statistic, len(z), z.shape[1], by_angles):
                yield z, partition.labels


def _spaces(points: Points, subsample: Subsample, signals: Array, k: int) -> Iterator[tuple[Array, int]]:
    """The coordinates to test, each with its number of leading dimensions. k means span k - 1 of them."""
    used = subsample.used
    # Missing patterns would look like clusters, so only the samples with the most sources are joined.
    fullest = points[points.in_views(used).fullest(min(len(points) // 3, 100))]
    centred = fullest.with_coordinates([x - x.sum(axis=0) / max(len(x), 1) for x in fullest.xs])
    joined = centred.weighted(subsample.weights).joined
    choices = np.clip([k - 1, signals[used].max()], 1, MOST_DIMENSIONS)
    for dimensions in np.unique(choices).tolist():
        yield joined, dimensions
    if len(used) > 1:
        for r in used:
            yield points.xs[r], max(signals[r], 1)


def _whitened_without_outliers(x: Array, dimensions: int) -> Array:
    z = _whitened(x, dimensions)
    squared_lengths = row_squares(z)
    is_usual = squared_lengths < 2 * np.median(squared_lengths) + 9
    return z if is_usual.all() else _whitened(x[is_usual], dimensions)


def _whitened(x: Array, dimensions: int) -> Array:
    """The leading principal components, each with the variance 1."""
    x = x - x.mean(axis=0)
    variances, directions = spectrum(gram(x) / len(x))
    return np.asarray(x @ (directions / np.sqrt(variances))[:, :dimensions], np.float32)


def _on_sphere(z: Array) -> Array:
    """The samples at one distance from their median, whitened again."""
    return _whitened(unit_rows(z - np.median(z, axis=0)), z.shape[1])


def _is_significant(observed: float, samples: int, dimensions: int, by_angles: bool) -> bool:
    null = [_null_statistic(samples, dimensions, by_angles, draw) for draw in range(NULL_DRAWS // 4)]
    # A quarter of the draws settles most cases.
    if np.mean(null) < observed:
        return False
    if np.mean(null) - observed > LEAST_EFFECT + 10 * np.std(null, ddof=1):
        return True
    null += [_null_statistic(samples, dimensions, by_angles, draw) for draw in range(len(null), NULL_DRAWS)]
    return bool(np.mean(null) - observed > max(LEAST_EFFECT, CRITICAL_VALUE * np.std(null, ddof=1)))


@lru_cache(maxsize=1024)
def _null_statistic(samples: int, dimensions: int, by_angles: bool, draw: int) -> float:
    rng = np.random.default_rng(draw)
    x = rng.standard_normal((samples, dimensions))
    x[:, 0] = rng.uniform(-1, 1, samples)
    z = _whitened(x, dimensions)
    return _cluster(_on_sphere(z) if by_angles else z, rng)[1]


def _cluster(z: Array, rng: np.random.Generator) -> tuple[Partition, float]:
    """k-means with one cluster more than there are dimensions, and the log of its unexplained share."""
    partition = kmeans(z, z.shape[1] + 1, rng, restarts=3, max_iter=12)
    return partition, float(np.log(partition.losses[-1] / z.size + 1e-9))
