"""Search for the groups that gaps separate, without being told their number.

1. Cut the samples into small clusters, from seeds that reach far-off samples.
2. Merge the nearest clusters that have no gap between them, and refit, until gaps separate all that remain. Refitting
   matters: each merge along a trend widens the covariance there, which makes the next merge along it cheaper.
3. Bring in the training samples that lie far from every group, and merge again. This finds a rare class.

Merging suits groups of any elliptical shape. A ring or a spiral is found as a connected component of the graph of
mutual nearest neighbours instead. Whichever way finds the most groups gives the result.
"""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.kinds import WIDE
from bacdl_cli.core.methods.default.gaps import APART, BEYOND_DOUBT, LITTLE_RIPPLE, TELLS_APART, Clusters, dithered
from bacdl_cli.core.methods.default.sources import Sources
from bacdl_cli.core.numeric.arrays import Array, draw, indicators, row_squares
from bacdl_cli.core.numeric.neighbours import Points, fit_anchors, link
from bacdl_cli.core.numeric.partitions import numbered_by_size
from bacdl_cli.core.utils.parallel import parallel_map

SIZE = 1200
"""The samples that are searched, or 30 for each expected cluster if that is more."""
SMALL_CLUSTERS = 30
"""The search begins with so many clusters, or with twice the expected number."""
MOST_GROUPS = 128
"""No search is made for more. It would take most of the run's time, and clusters so small seldom show a gap."""
SMALLEST_GROUP = 8
"""Fewer samples are outliers. In a study of under 120 samples the limit is lower, down to 3."""
MOST_OUTLIERS = 0.03
FAR_SAMPLES = 100
NEIGHBOURS = 16
CURVE_PIECES = 100
IGNORED_WEIGHT = 0.01
"""A source that ``--view-weights`` brings down to this share of the heaviest is not searched."""


@dataclass(frozen=True, eq=False)
class Groups:
    """The separated groups of a dataset. There is just one if no gap separates any samples."""

    labels: Array
    """The group of each training sample, numbered from the largest."""
    squared_separations: Array
    """Sources by groups by groups: the squared Mahalanobis distance between the two in that source."""
    are_curved: bool = False
    """Whether they were found as components of the neighbour graph."""

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def told_apart(self) -> Array:
        """Sources by groups by groups: whether that source alone tells the two apart."""
        return np.asarray(self.squared_separations > TELLS_APART**2)


def leading_components(sources: Sources) -> list[int]:
    """For each source, the number of components in which a gap can be trusted.

    These are the components that stand out from noise, and three more. In a narrow view, a gap can also lie along a
    minor component, so it keeps as many as the samples support. Among still more, any two clusters would have a gap.
    """
    counts = []
    for x, signals, width in zip(sources.points.xs, sources.signals, sources.widths, strict=True):
        samples = min(len(x), SIZE)
        count = int(max(min(signals + 3, samples / 5), 2))
        if width <= WIDE:
            count = max(count, int(samples / (20 * np.sqrt(len(sources.widths)))))
        counts.append(count)
    return counts


def find_groups(sources: Sources, expected: int, rng: np.random.Generator) -> Groups:
    """Search the training samples. ``expected`` only has to be large enough: 15 groups are always within reach."""
    if expected > MOST_GROUPS:
        return _one_group(sources)
    training, rounding = _search_space(sources)
    wanted = max(2 * expected, SMALL_CLUSTERS)
    rows = draw(training.present, max(SIZE, 15 * wanted), rng)
    points = training[rows]
    samples = len(rows)
    affordable = max(samples // 6, min(samples // 2, max(10, 2 * expected)), 1)
    streams = rng.spawn(2)

    def by_merging(job: int) -> Clusters:
        # Without whitening, a weak gap beside a strong trend gets too few clusters. With it, noise gets too many.
        labels = _small_clusters(points, min(wanted, affordable), streams[job], whiten=job == 1)
        return _merged_until_separated(Clusters.fit(points, rounding, labels))

    merged = max(parallel_map(by_merging, (0, 1)), key=lambda found: (_are_groups(found).sum(), found.log_likelihood))
    candidates = [_groups_of(sources, training, merged, _numbers_of_groups(merged))]
    if curves := _curved_groups(points[points.fullest(samples // 3)], rounding, rng):
        curved = replace(_groups_of(sources, training, *curves), are_curved=True)
        # The graph also falls apart along artefacts of missing values. It adds to merged groups only as far as
        # expected.
        if candidates[0].count == 1 or curved.count <= expected:
            candidates.append(curved)
    if with_far_samples := _with_far_samples(merged, training, rows, rng):
        candidates.append(_groups_of(sources, training, with_far_samples, _numbers_of_groups(with_far_samples)))
    return max(candidates, key=lambda groups: groups.count)


def groups_from_partition(sources: Sources, rows: Array, labels: Array) -> Groups:
    """Merge the clusters of these training samples until gaps separate them."""
    training, rounding = _search_space(sources)
    is_searched = training.present[rows].any(axis=1)
    merged = _merged_until_separated(Clusters.fit(training[rows[is_searched]], rounding, labels[is_searched]))
    return _groups_of(sources, training, merged, _numbers_of_groups(merged))


def count_modes(sources: Sources, rows: Array, labels: Array, smoothing: float = LITTLE_RIPPLE) -> int:
    """Into how many parts undoubted valleys divide the clusters of these training samples. A valley need be no gap."""
    training, rounding = _search_space(sources)
    # The two levels of a category would always have a valley between them, unless its step is smoothed away.
    points = dithered(training[rows], [smoothing * error for error in rounding], np.random.default_rng(0))
    return Clusters.fit(points, rounding, labels).after_em(steps=2).count_modes(BEYOND_DOUBT)


def _search_space(sources: Sources) -> tuple[Points, list[Array]]:
    """The training samples in the leading components of the searched sources, and the rounding error there."""
    counts = leading_components(sources)
    searched = np.flatnonzero(sources.user_weights > IGNORED_WEIGHT)
    points = sources.points.with_coordinates([x[:, :count] for x, count in zip(sources.points.xs, counts, strict=True)])
    rounding = [sources.reductions[r].rounding[: counts[r], : counts[r]] for r in searched]
    return points.in_views(searched), rounding


def _one_group(sources: Sources) -> Groups:
    return Groups(np.zeros(len(sources.points), int), np.zeros((len(sources.widths), 1, 1)))


def _smallest_group(samples: int) -> int:
    return int(np.clip(samples / 15, 3, SMALLEST_GROUP))


def _are_groups(clusters: Clusters) -> Array:
    """For each cluster, whether it is too large to be a few outliers."""
    return np.asarray(clusters.sizes >= min(_smallest_group(len(clusters.labels)), clusters.sizes.max()))


def _has_few_outliers(sizes: Array) -> bool:
    outliers = sizes[sizes < _smallest_group(sizes.sum())].sum()
    return bool(outliers <= max(2, MOST_OUTLIERS * sizes.sum()))


def _numbers_of_groups(clusters: Clusters) -> Array:
    """For each separated cluster, its number, or -1 for outliers."""
    return np.where(_are_groups(clusters), np.arange(len(clusters.sizes)), -1)


def _curved_groups(points: Points, rounding: list[Array], rng: np.random.Generator) -> tuple[Clusters, Array] | None:
    """The components of the graph of mutual nearest neighbours, if there are several.

    They are returned as small clusters, which can follow a curve, and each one's component or -1 for outliers.
    """
    from scipy.sparse.csgraph import connected_components

    if len(points) < 4 * NEIGHBOURS:
        return None
    spread = dithered(points, rounding, rng)
    is_neighbour = link(fit_anchors(spread, np.ones(len(rounding)), NEIGHBOURS), spread) > 0
    _, components = connected_components(is_neighbour * is_neighbour.T, directed=False)
    sizes = np.bincount(components)
    is_group = sizes >= 2 * NEIGHBOURS
    if is_group.sum() < 2 or sizes[~is_group].sum() > MOST_OUTLIERS * len(points):
        return None
    pieces = _small_clusters(points, min(len(points) // 5, CURVE_PIECES), rng)
    cells, labels = np.unique(components * CURVE_PIECES + pieces, return_inverse=True)
    component_of_cell = cells // CURVE_PIECES
    return Clusters.fit(points, rounding, labels), np.where(is_group[component_of_cell], component_of_cell, -1)


def _groups_of(sources: Sources, training: Points, clusters: Clusters, group_of_cluster: Array) -> Groups:
    """Give every training sample the group of its likeliest cluster. Outliers join the nearest group."""
    if len(np.unique(group_of_cluster[group_of_cluster >= 0])) < 2:
        return _one_group(sources)
    distances = clusters.distances_to(training)
    distances[group_of_cluster < 0] = np.inf
    cluster_labels = clusters.likeliest(distances)
    labels = numbered_by_size(group_of_cluster[cluster_labels], group_of_cluster.max() + 1)

    # The groups have just been renumbered, so each cluster's group is read from one of its samples.
    kept, first_samples = np.unique(cluster_labels, return_index=True)
    groups = labels[first_samples]
    count = groups.max() + 1
    squared_separations = np.zeros((len(sources.widths), count, count))
    searched = np.flatnonzero(sources.user_weights > IGNORED_WEIGHT)
    for r, of_clusters in zip(searched, clusters.separations_by_source, strict=True):
        squared_separations[r] = np.inf
        np.minimum.at(squared_separations[r], np.ix_(groups, groups), of_clusters[np.ix_(kept, kept)])
    return Groups(labels, squared_separations)


def _merged_until_separated(clusters: Clusters) -> Clusters:
    """Merge and refit until only separated groups and a few far outliers remain."""
    clusters = clusters.after_em(steps=3)
    while len(clusters.sizes) > 1:
        may_merge = _pairs_to_merge(clusters)
        if not may_merge.any():
            break
        costs = np.where(may_merge, clusters.separations, np.inf)
        merged_into = np.arange(len(costs))
        # Merging several disjoint pairs before each refit finds the same groups in far less time.
        for _ in range(len(costs) // 2):
            kept, absorbed = divmod(int(costs.argmin()), len(costs))
            if np.isinf(costs[kept, absorbed]):
                break
            merged_into[absorbed] = kept
            costs[[kept, absorbed]] = costs[:, [kept, absorbed]] = np.inf
        clusters = clusters.relabelled(merged_into[clusters.labels]).after_em(steps=2)
    return clusters


def _pairs_to_merge(clusters: Clusters) -> Array:
    """Clusters by clusters: the near pairs; failing those, the pairs without a gap; failing those, surplus outliers."""
    are_two = ~np.eye(len(clusters.sizes), dtype=bool)
    are_near = are_two & (clusters.separations < APART)
    if are_near.any():
        return are_near
    is_group = _are_groups(clusters)
    are_groups = np.outer(is_group, is_group)
    are_bridged = are_two & are_groups & ~clusters.have_gap()
    if are_bridged.any() or _has_few_outliers(clusters.sizes):
        return np.asarray(are_bridged)
    return np.asarray(are_two & ~are_groups)


def _with_far_samples(clusters: Clusters, training: Points, rows: Array, rng: np.random.Generator) -> Clusters | None:
    """Search again, with clusters of their own for the training samples that fit no group. None if they are too few."""
    distances = clusters.distances_to(training)
    distances[~_are_groups(clusters)] = np.inf
    dimensions = np.maximum(training.present @ np.array([x.shape[1] for x in training.xs]), 1)
    # The cube root of a chi-square is nearly normal (Wilson and Hilferty, 1931).
    z_scores = (np.cbrt(distances.min(axis=0) / dimensions) - 1) * np.sqrt(4.5 * dimensions)
    far = np.argsort(-z_scores)[: min(FAR_SAMPLES, len(training) // 10)]
    far = far[z_scores[far] > 2]
    smallest = _smallest_group(len(rows))
    if len(far) < smallest:
        return None
    labels = clusters.likeliest(distances)
    labels[far] = len(clusters.sizes) + _small_clusters(training[far], min(6, len(far) // smallest), rng)
    rows = np.union1d(rows, far)
    return _merged_until_separated(Clusters.fit(training[rows], clusters.rounding, labels[rows]))


def _small_clusters(points: Points, count: int, rng: np.random.Generator, whiten: bool = False) -> Array:
    """k-means over the sources that a sample and a centre share.

    The seeds are drawn as in k-means++, but by a far higher power of their distance, so that they reach a rare class.
    """
    xs = [x / (np.sqrt(row_squares(x.T)) + 1e-9) if whiten else x for x in points.xs]
    points = points.with_coordinates([x / (np.linalg.norm(x) / np.sqrt(max(len(x), 1)) + 1e-9) for x in xs])
    present = points.present.astype(np.float32)

    def squared_lengths(x: Array) -> Array:
        return np.column_stack([row_squares(x[:, columns]) for columns in points.columns])

    of_samples = np.hstack([points.joined, present, squared_lengths(points.joined)])

    def distances(centres: Array, centres_present: Array, rows: Array | slice) -> Array:
        """Centres by samples: the mean squared distance in the shared sources, or a large one if there is none."""
        of_centres = np.hstack([-2 * centres, squared_lengths(centres), centres_present])
        shared = centres_present @ present[rows].T
        return np.where(shared > 0, of_centres @ of_samples[rows].T / np.maximum(shared, 1), 1e3)

    # A seed that has few sources would say nothing about the samples that have the others.
    fullest = points.fullest(int(0.15 * len(points)))
    seeds = [rng.choice(fullest)]
    to_nearest_seed = np.full(len(fullest), np.inf)
    while len(seeds) < min(count, len(fullest)):
        to_newest = distances(points.joined[seeds[-1:]], present[seeds[-1:]], fullest)[0]
        to_nearest_seed = np.minimum(to_nearest_seed, to_newest)
        cumulative_chances = np.cumsum(to_nearest_seed**4 + 1e-30)
        seeds.append(fullest[np.searchsorted(cumulative_chances, rng.random() * cumulative_chances[-1])])

    labels = distances(points.joined[seeds], present[seeds], slice(None)).argmin(axis=0)
    dimensions = [x.shape[1] for x in points.xs]
    for _ in range(3):
        members = indicators(labels, len(seeds))
        counts = members @ present
        centres = members @ points.joined / np.repeat(np.maximum(counts, 1), dimensions, axis=1)
        labels = distances(centres, (counts > 0).astype(np.float32), slice(None)).argmin(axis=0)
    return np.asarray(labels)
