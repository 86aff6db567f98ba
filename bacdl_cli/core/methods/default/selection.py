"""Test whether there are any clusters, and choose between those of the ensemble and the separated groups.

The statistic is the share of the sum of squares that k-means leaves in the whitened leading components, as in SigClust
(Liu, Hayes, Nobel and Marron, 2008). The null has one uniform axis, and is Gaussian along the others. Of all shapes
with one mode, the uniform one is the easiest to cut, so neither a trend nor correlated features pass for clusters.

The ensemble suits classes that overlap, but its score prefers clusters of equal size and cuts along a trend. Separated
groups are usually the plain answer, but a clique of near-duplicates is separated too. So the groups win, unless the
ensemble both scores clearly better and cuts a group that really has clusters inside it.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bacdl_cli.core.methods.default.ensemble import measure, neighbours_kept
from bacdl_cli.core.methods.default.gaps import (
    BEYOND_DOUBT,
    LITTLE_RIPPLE,
    NO_RIPPLE,
    ROUNDING_ONLY,
    Clusters,
    dithered,
)
from bacdl_cli.core.methods.default.groups import MOST_OUTLIERS, SMALLEST_GROUP, count_modes
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.numeric.arrays import Array, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import gram, spectrum
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import Partition, cross_table, kmeans

SIZE = 1000
MOST_DIMENSIONS = 9
SAMPLES_PER_DIMENSION = 6
NULL_DRAWS = 16
CRITICAL_VALUE = 2.33
"""In standard deviations of the null: the level of each comparison is 1%."""
LEAST_EFFECT = 0.1
"""The least difference in the log of the sum of squares. In a large sample, mere skewness would be significant."""

AS_GOOD, NEARLY_AS_GOOD = 0.95, 0.85
"""With the first share of the ensemble's score, the groups need no further reason to win. The second is enough if the
ensemble cuts across every one of them, as it does along a trend or a cycle that they share. The first rises from
three clusters on, since merging two of many classes costs little."""
PLAIN_CONTRAST = 1.8
"""Groups fall plainly into families if the gaps between the families are this many times as wide as those within."""
MOST_OF = 0.8
"""A group stays whole if one cluster holds this share of it."""
SCATTERED = 0.1
"""The cohesion up to which samples lie among the others as if at random."""


def has_structure(subsample: Subsample, k: int) -> bool:
    """Whether the samples show clusters, in all sources together or in one.

    A skewed or funnel-shaped sample is easy to cut too, so the clusters must also have a valley between them. So are
    unrelated features that are each uniform. If no features are related, the valley must be beyond doubt.
    """
    standard_errors = 0 if subsample.has_signal else BEYOND_DOUBT
    # Smoothing away every ripple of discrete values costs power, so only unrelated features get it.
    smoothing = ROUNDING_ONLY if subsample.has_signal else NO_RIPPLE
    for z, labels in _cuts_that_beat_the_null(subsample, subsample.rows, subsample.sources.signals, k, smoothing):
        points = Points(len(z), [np.arange(len(z))], [z])
        no_rounding = np.zeros((z.shape[1], z.shape[1]))
        if Clusters.fit(points, [no_rounding], labels).count_modes(standard_errors) > 1:
            return True
    return False


def _cuts_that_beat_the_null(
    subsample: Subsample, rows: Array, signals: Array, k: int, smoothing: float
) -> Iterator[tuple[Array, Array]]:
    """The whitened coordinates and the labels of k-means, for each space in which the comparison is significant.

    ``signals`` is the number of components that stand out from noise among these samples, for each source. Discrete
    values first get noise with ``smoothing`` times the variance of their rounding.
    """
    sources = subsample.sources
    rng = np.random.default_rng(0)
    points = sources.points[rng.permutation(rows)[: 2 * SIZE]]
    points = dithered(points, [smoothing * reduction.rounding for reduction in sources.reductions], rng)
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
    effect = np.mean(null) - observed
    deviation = np.std(null, ddof=1)
    if effect < max(LEAST_EFFECT - 2 * deviation, 0):
        return False
    if effect > LEAST_EFFECT + 10 * deviation:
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


def partition_along_gaps(subsample: Subsample, labels: Array, k: int) -> Array | None:
    """The one partition that should replace the ensemble, whose medoid is ``labels``; None to keep the ensemble.

    The candidate is the separated groups, merged into k families if they are more than k. It wins if it scores about
    as well as the medoid, or if the medoid cuts only groups that have no classes inside. Where the two differ in just a
    few samples, both follow the gaps, and the one with the better score is returned.
    """
    groups, count = subsample.group_labels, subsample.groups.count
    if count < k:
        return None
    candidate = groups
    if count > k:
        families, contrast = _families(np.sqrt(subsample.groups.squared_separations.sum(axis=0)), k)
        candidate = families[groups]
        are_plain = contrast >= PLAIN_CONTRAST and np.bincount(candidate).min() > MOST_OUTLIERS * len(groups)
        if not (are_plain or parts_of_groups(groups, labels)):
            return None
    measures = measure(subsample, np.array([candidate, labels]), k)
    score_of_candidate, score_of_ensemble = measures.score
    if count > k and measures.cohesion[0] < NEARLY_AS_GOOD * measures.cohesion[1]:
        # There is no room for all groups, and fewer views bear out these families than the ensemble's clusters.
        return None
    if not parts_of_groups(candidate, labels) and not misplaced_groups(candidate, labels).any():
        return candidate if score_of_candidate >= score_of_ensemble else labels
    cuts_every_group = len(parts_of_groups(groups, labels)) == count
    tolerated_loss = (1 - AS_GOOD) * min(3 / k, 1)
    enough = NEARLY_AS_GOOD if cuts_every_group else 1 - tolerated_loss
    if count == k and score_of_candidate >= enough * score_of_ensemble:
        return candidate
    # Smoothing costs power, and it takes firm evidence of one mode to overrule an ensemble that scores better.
    return None if cuts_between_classes(subsample, labels, ROUNDING_ONLY) else candidate


def _families(separations: Array, k: int) -> tuple[Array, float]:
    """Merge the groups into k families by single linkage.

    Returns each group's family, and the narrowest gap between two families over the widest gap that was closed.
    """
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    tree = minimum_spanning_tree(separations + 1e-6)
    order = np.argsort(tree.data)
    closed = order[: len(separations) - k]
    kept = order[len(separations) - k :]
    contrast = tree.data[kept[0]] / tree.data[closed[-1]]
    tree.data[kept] = 0
    tree.eliminate_zeros()
    return connected_components(tree, directed=False)[1], float(contrast)


def misplaced_groups(groups: Array, labels: Array) -> Array:
    """For each group, whether it lacks clusters of its own: clusters in which it is the largest group."""
    table = cross_table(groups, labels)
    owns_cluster = np.arange(len(table))[:, None] == table.argmax(axis=0)
    return np.asarray((table * owns_cluster).sum(axis=1) < MOST_OF * table.sum(axis=1))


def parts_of_groups(groups: Array, labels: Array) -> dict[int, Array]:
    """For each group that the clusters cut, the clusters that hold a part of it."""
    parts = {}
    average_cluster = len(labels) / (labels.max() + 1)
    for group, counts in enumerate(cross_table(groups, labels)):
        outside_largest_part = counts.sum() - counts.max()
        if outside_largest_part > (1 - MOST_OF) * max(counts.sum(), average_cluster):
            parts[group] = np.flatnonzero(counts >= min(counts.max() / 5, np.sort(counts)[-2]))
    return parts


def holds_classes(subsample: Subsample, labels: Array, group: int, smoothing: float = LITTLE_RIPPLE) -> bool:
    """Whether a separated group that these clusters cut has classes inside it, or is merely cut.

    It has if a valley parts the clusters, or if k-means fits it better than the null. A category splits any samples
    cleanly, so by default its levels are smoothed until they do not count.
    """
    parts = parts_of_groups(subsample.group_labels, labels)[group]
    is_member = subsample.group_labels == group
    # A few members stray into the clusters of other groups. As a cluster of their own, they would bridge any valley.
    is_in_part = is_member & np.isin(labels, parts)
    if count_modes(subsample.sources, subsample.rows[is_in_part], labels[is_in_part], smoothing) > 1:
        return True
    # A curve is easier to cut than the null of the test for structure, so that test says nothing about it.
    if subsample.groups.are_curved:
        return False
    # The differences between the groups account for some of the components that stand out.
    shows_groups = subsample.groups.told_apart.any(axis=(1, 2))
    signals = subsample.sources.signals - shows_groups * (subsample.groups.count - 1)
    cuts = _cuts_that_beat_the_null(subsample, subsample.rows[is_member], signals, len(parts) + 1, smoothing)
    return next(cuts, None) is not None


def cuts_between_classes(subsample: Subsample, labels: Array, smoothing: float = LITTLE_RIPPLE) -> bool:
    """Whether any of the groups that these clusters cut has classes inside it."""
    cut_groups = parts_of_groups(subsample.group_labels, labels)
    return any(holds_classes(subsample, labels, group, smoothing) for group in cut_groups)


def failed_assays(subsample: Subsample) -> dict[int, Array]:
    """For each source in which some assays may have failed, whether each sample of the subsample is one of those.

    Such samples are a minority that a gap parts from all others in this source, and that lies scattered at random in
    every other source. A class that only one view tells from its relatives still lies among them in the other views.
    """
    from scipy.sparse.csgraph import connected_components

    suspects = {}
    for r in subsample.used.tolist():
        others = [s for s in subsample.used.tolist() if s != r]
        count, part_of_group = connected_components(~subsample.groups.told_apart[r], directed=False)
        if count == 1 or not subsample.sources.signals[others].any():
            continue
        parts = part_of_group[subsample.group_labels]
        cohesions = np.array([_cohesions(subsample, s, parts, count) for s in others])
        is_scattered = (cohesions <= SCATTERED).any(axis=0) & ~(cohesions > SCATTERED).any(axis=0)
        is_suspect = is_scattered & (np.bincount(parts, minlength=count) < len(parts) / 3)
        if is_suspect.any():
            suspects[r] = is_suspect[parts]
    return suspects


def _cohesions(subsample: Subsample, r: int, labels: Array, k: int) -> Array:
    """How far each cluster's members are one another's neighbours in source r: 0 by chance, NaN if they are too few."""
    labels = labels[subsample.points["distances"].rows[r]]
    if len(labels) < SMALLEST_GROUP:
        return np.full(k, np.nan)
    (shares,), (kept,) = neighbours_kept(labels[None], subsample.neighbours["distances"][r], k)
    return np.where(shares * len(labels) >= SMALLEST_GROUP, (kept - shares) / (1 - shares + 1e-6), np.nan)
