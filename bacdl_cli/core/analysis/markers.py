"""What marks each cluster: every feature of a view, each cluster against the rest.

The null hypothesis is that a feature is alike inside and outside the cluster, when the cluster is found without that
feature. ``p`` is the larger of that test's and of the test on the run's own labels, and 1 if they disagree in sign.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import bdtr, bdtrc

from bacdl_cli.core.analysis.held_out import HeldOut
from bacdl_cli.core.analysis.ranksum import benjamini_hochberg, rank_sum_test
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kind_names import Kind
from bacdl_cli.core.data.kinds import (
    SKEWED,
    WIDE,
    are_counts,
    are_logarithms,
    at_library_size,
    has_library_size,
    is_skewed,
    library_sizes,
    skewness,
    zero_share,
)
from bacdl_cli.core.data.sampling import guiding_rows, subset
from bacdl_cli.core.numeric.arrays import Array, Matrix, cells_of, draw_by_cluster, indicators, is_sparse
from bacdl_cli.core.numeric.linalg import dense, times
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

MOST_TESTED = 5000
"""Up to this many samples in a view, all are tested."""
CELLS, FEWEST, PER_CLUSTER = 500_000, 2000, 30
"""Of a larger view, the samples that hold ``CELLS`` cells are tested: from ``FEWEST`` to ``MOST_TESTED``, and at
least ``PER_CLUSTER`` of each cluster."""
MOST_CELLS = 250_000_000
"""Fewer samples are tested where they would hold more than this, since they are copied."""
KEPT_TESTS, KEPT_TESTS_IF_SAMPLED = 500_000, 20_000
"""The tests of a view that are kept, where all its samples were tested and where they were not."""
SIGNIFICANT = 0.05
LEADING, DESCRIBING = 24, 10
"""The most markers of a cluster in a view that a heat map chooses from, and the most features that describe it."""
LARGE_EFFECT = 0.3
MEDIAN_ROWS = 300
"""Of a view that is sampled, about so many samples give a median."""
RARE = 0.2
"""A feature is rare if under this share of the samples, its carriers, depart from the value of all others."""
DEPTHS = 4
"""Shallow counts are compared within so many bands of depth."""

FEWEST_EACH_SIDE = 5
"""A marker is tested where so many samples inside its cluster have a value, and so many outside."""


@dataclass(frozen=True)
class Marker:
    """A feature that tells a cluster from the rest."""

    view: str
    name: str
    column: int
    effect: float
    mean: float
    mean_elsewhere: float
    fdr: float | None
    """None without clear structure; and in a run of format 1, whose effect is in standard deviations."""


@dataclass(frozen=True, eq=False)
class ViewMarkers:
    """The tests of one view. The four tables are clusters by kept tests, each cluster's strongest first."""

    view: View
    rows: Array
    """The samples that were tested."""
    depth: Array | None
    """Their totals, if the view holds counts."""
    columns: Array
    effect: Array
    """The rank-biserial correlation: 1 if every member is higher than every other sample, -1 if lower."""
    p: Array
    fdr: Array
    medians: Array
    """Two such tables, inside the cluster and outside it. NaN for a feature that is no marker."""
    significant: Array
    """Per cluster, the number of its markers, kept or not."""
    leading: list[list[Marker]]
    """Per cluster, its strongest markers."""
    largest: list[list[Marker]]
    """Per cluster, the features with the largest effects, which describe it whether or not they are markers.

    A cluster that rests on one answer is not found again without it, so that answer is no marker.
    """
    log2_fold_changes: Array
    totals: Array | None
    """The tested samples' totals if the values are counts, whether or not those are taken for library sizes."""

    def without_p_values(self) -> "ViewMarkers":
        """For clusters that cut through one group. Correlated features differ between them, and that proves nothing."""
        unknown = np.full_like(self.p, np.nan)
        leading = [[replace(marker, fdr=None) for marker in markers] for markers in self.leading]
        largest = [[replace(marker, fdr=None) for marker in markers] for markers in self.largest]
        none = np.zeros_like(self.significant)
        return replace(self, p=unknown, fdr=unknown, significant=none, leading=leading, largest=largest)

    def values(self, rows: Array, columns: list[int]) -> Array:
        """Some samples' values, counts as shares of their depth; NaN in gaps and where a sample lacks the view."""
        values = np.full((len(rows), len(columns)), np.nan)
        seen = np.flatnonzero(self.view.observed[rows])
        for at in row_blocks(len(seen), self.view.row_cost):
            x = self.view.raw(rows[seen[at]])
            values[seen[at]] = dense(x[:, columns])
            if self.depth is not None:
                values[seen[at]] /= np.maximum(library_sizes(x), 1)[:, None]
        return values

    def best(self, most: int) -> list[Marker]:
        """Markers taken from the clusters in turn: the high ones first, as a low one is high elsewhere."""
        ranked = []
        for markers in self.leading:
            high = [marker for marker in markers if marker.effect > 0]
            low = [marker for marker in markers if marker.effect < 0]
            for is_low, side in enumerate((high, low)):
                ranked += [((is_low, turn, -abs(marker.effect)), marker) for turn, marker in enumerate(side)]
        ranked.sort(key=lambda entry: entry[0])
        by_column = {marker.column: marker for _, marker in ranked}
        return list(by_column.values())[:most]


def find_markers(dataset: Dataset, labels: Array, k: int, corrected: Dataset | None = None) -> list[ViewMarkers]:
    """Test every view's features. ``corrected`` is the dataset as the fit saw it, where batches were removed."""
    rng = np.random.default_rng(0)
    found = labels.copy()
    found[dataset.guided] = -1
    tested = [_tested_rows(view, found, rng) for view in dataset.views]
    rows = np.unique(np.concatenate([*tested, np.intersect1d(guiding_rows(dataset), np.flatnonzero(labels >= 0))]))
    held_out = HeldOut.of(subset((corrected or dataset).without_labels(), rows), labels[rows], k)
    return [
        _of_view(view, at, labels[at], k, dataset.batches, held_out.part(r, np.searchsorted(rows, at)))
        for r, (view, at) in enumerate(zip(dataset.views, tested, strict=True))
    ]


def _tested_rows(view: View, labels: Array, rng: np.random.Generator) -> Array:
    labels = np.where(view.observed, labels, -1)
    size = MOST_TESTED
    if np.count_nonzero(labels >= 0) > MOST_TESTED:
        size = int(np.clip(CELLS // view.row_cost, FEWEST, MOST_TESTED))
    return draw_by_cluster(labels, min(size, MOST_CELLS // view.row_cost), PER_CLUSTER, rng)


def _of_view(view: View, rows: Array, labels: Array, k: int, batches: Array | None, held_out: HeldOut) -> ViewMarkers:
    """With ``batches``, samples are compared only within their own."""
    is_whole = np.count_nonzero(view.observed) <= MOST_TESTED
    x = view.read(rows)
    kept = (KEPT_TESTS if is_whole else KEPT_TESTS_IF_SAMPLED) // k
    probe = x[:: 1 + len(rows) // 200]
    totals = library_sizes(x) if are_counts(probe) else None
    depth = totals if has_library_size(probe, view.kind) else None
    # Features that are zero throughout could not be among the kept, and may be nearly all of a sparse view's.
    tested = np.unique(x.indices) if is_sparse(x) and view.width > kept else np.arange(view.width)
    x = sparse.csc_array(x[:, tested]) if view.is_sparse else x
    groups = np.zeros(len(rows), int) if batches is None else np.unique(batches[rows], return_inverse=True)[1]
    effect, p_by_labels, p = _tests(x, depth, labels, k, groups, held_out, held_out.folds[0][tested])
    fdr = benjamini_hochberg(p, view.width)

    # From here on, a column is a place among the ``tested`` features.
    strengths = np.abs(effect)
    is_marker = fdr < SIGNIFICANT
    leading, largest = _leading_and_largest(strengths, p_by_labels, is_marker, view.width)
    shown = np.unique(np.concatenate([*leading, *largest]))
    inside, outside = _means(x, depth, labels, k, shown)

    def described(cluster: int, columns: Array) -> list[Marker]:
        markers = []
        for column, place in zip(columns, np.searchsorted(shown, columns), strict=True):
            feature = int(tested[column])
            measures = effect[cluster, column], inside[cluster, place], outside[cluster, place], fdr[cluster, column]
            markers.append(Marker(view.name, view.feature_name(feature), feature, *map(float, measures)))
        return markers

    marker_counts = is_marker.sum(axis=1)
    order = np.lexsort((-strengths, p))[:, :kept]
    is_kept_marker = np.arange(order.shape[1]) < marker_counts[:, None]
    step = 1 if is_whole else len(rows) // MEDIAN_ROWS + 1
    medians = _medians(x, depth, labels, np.where(is_kept_marker, order, -1), step)
    return ViewMarkers(
        view=view,
        rows=rows,
        depth=depth,
        columns=tested[order],
        effect=np.take_along_axis(effect, order, axis=1),
        p=np.take_along_axis(p, order, axis=1),
        fdr=np.take_along_axis(fdr, order, axis=1),
        medians=medians,
        significant=marker_counts,
        leading=[described(cluster, columns) for cluster, columns in enumerate(leading)],
        largest=[described(cluster, columns) for cluster, columns in enumerate(largest)],
        log2_fold_changes=_fold_changes(medians, probe, view.kind, tested[order], is_counts=depth is not None),
        totals=totals,
    )


def _leading_and_largest(
    strengths: Array, p_by_labels: Array, is_marker: Array, features: int
) -> tuple[list[Array], list[Array]]:
    """For each cluster, the columns of its most significant markers, and those of its largest effects.

    The arguments are clusters by columns. A large effect that is no marker must pass Bonferroni's correction.
    """
    is_large = (strengths >= LARGE_EFFECT) & (p_by_labels * features < SIGNIFICANT)
    leading, largest = [], []
    for cluster in range(len(strengths)):
        markers = np.flatnonzero(is_marker[cluster])
        strongest_first = np.lexsort((-strengths[cluster, markers], p_by_labels[cluster, markers]))
        leading.append(markers[strongest_first[:LEADING]])
        describing = np.flatnonzero(is_marker[cluster] | is_large[cluster])
        largest_first = np.argsort(-strengths[cluster, describing], kind="stable")
        largest.append(describing[largest_first[:DESCRIBING]])
    return leading, largest


def _fold_changes(medians: Array, probe: Matrix, kind: Kind, columns: Array, is_counts: bool) -> Array:
    """The log2 ratios of the medians, for the features that are compared by ratios; NaN for the others."""
    if kind == "log":
        return np.asarray(medians[0] - medians[1])
    if not is_skewed(probe, kind) or (kind == "amounts" and are_logarithms(dense(probe))):
        return np.full(medians[0].shape, np.nan)
    inside, outside = medians + 1 if is_counts else medians
    has_ratio = (inside > 0) & (outside > 0)
    if kind == "sparse" and not is_counts:
        has_ratio &= len(np.unique(cells_of(probe))) > 2
    elif not is_counts:
        x = np.sort(dense(probe), axis=0)
        is_amount = np.count_nonzero(np.diff(x, axis=0) > 0, axis=0) > 1
        if x.shape[1] <= WIDE:
            # A narrow table mixes concentrations with ages and scores.
            is_amount &= skewness(x) > SKEWED / 2
        has_ratio &= is_amount[columns]
    return np.asarray(np.log2(np.divide(inside, outside, out=np.full_like(inside, np.nan), where=has_ratio)))


def _with_rare_features(p: Array, x: Matrix, labels: Array, k: int) -> Array:
    """The p-values, with a rare feature's low ones no lower than a binomial test of its carriers gives.

    The rank-sum's normal tail is far too thin for these: one carrier in a cluster of 5 among 90 gets a p of 0.00006.
    """
    usual: Array | int = 0
    if not is_sparse(x):
        # Where nearly all samples have one value, it is the median of a few.
        some = np.sort(x[:: max(len(x) // 25, 1)], axis=0)
        known_counts = np.count_nonzero(~np.isnan(some), axis=0)
        usual = some[known_counts // 2 - 1, np.arange(x.shape[1])]
        if not (np.count_nonzero(some == usual, axis=0) > known_counts / 4).any():
            return p

    # These tables are partitions by clusters by features. Only NaN differs from itself, in a sparse matrix too.
    members = indicators(labels, k)
    unknown = times(members, (x != x).astype(np.float32))
    known = members.sum(axis=-1, keepdims=True) - unknown
    carriers = times(members, (x != usual).astype(np.float32)) - unknown
    all_known = np.broadcast_to(known.sum(axis=-2, keepdims=True), p.shape)
    all_carriers = np.broadcast_to(carriers.sum(axis=-2, keepdims=True), p.shape)

    is_doubtful = (p < 2 * SIGNIFICANT) & (all_carriers < RARE * all_known)
    successes = carriers[is_doubtful].astype(int)
    trials = all_carriers[is_doubtful].astype(int)
    chance = known[is_doubtful] / all_known[is_doubtful]
    lower_tail = bdtr(successes, trials, chance)
    upper_tail = bdtrc(successes - 1, trials, chance)
    p[is_doubtful] = np.clip(2 * np.minimum(lower_tail, upper_tail), p[is_doubtful], 1)
    return p


def _strata(batches: Array) -> list[Array]:
    _, batch, sizes = np.unique(batches, return_inverse=True, return_counts=True)
    return np.split(np.argsort(batch, kind="stable"), np.cumsum(sizes)[:-1])


def _tests(
    x: Matrix, depth: Array | None, labels: Array, k: int, groups: Array, held_out: HeldOut, folds: Array
) -> tuple[Array, Array, Array]:
    """Clusters by features: the effect and p under the run's labels, and the p that the held-out clusters confirm."""
    samples, width = x.shape
    effect = np.zeros((k, width))
    p_by_labels = np.ones((k, width))
    p = np.ones((k, width))
    every = np.vstack([labels, held_out.labels])
    # The partitions that are compared within the same strata share one ranking.
    rankings = [(every, _strata(groups))]
    if depth is not None and zero_share(x) > RARE:
        # A shallow sample has more zeros, which no scaling undoes; and clusters of noise follow depth.
        bands = groups * DEPTHS + np.argsort(np.argsort(depth)) * DEPTHS // samples
        rankings = [(labels[None], _strata(groups)), (held_out.labels, _strata(bands))]

    def test(at: slice) -> None:
        block = _at_median_depth(x[:, at], depth)
        fold = folds[at]
        # The label k is that of the samples which have no feature outside a fold, so there are k + 1 clusters.
        found = [rank_sum_test(block, partitions, k + 1, strata) for partitions, strata in rankings]
        # Both are partitions by clusters by features. The first partition is the run's, and the others the folds'.
        effects = np.concatenate([effects for effects, _ in found])
        p_values = np.concatenate([p_values for _, p_values in found])
        p_values = _with_rare_features(p_values, block, every, k + 1)
        effect[:, at] = effects[0, :k]
        p_by_labels[:, at] = p_values[0, :k]

        # For each of the run's clusters and each feature: the most alike cluster that was found without that feature.
        partition_without_feature = 1 + fold
        partner_clusters = held_out.partners[fold].T
        of_partners = partition_without_feature, partner_clusters, np.arange(len(fold))
        # The partners were picked among several clusterings, which takes Bonferroni's correction.
        held_out_p = p_values[of_partners] * held_out.choices[fold]
        larger_p = np.clip(held_out_p, p_by_labels[:, at], 1)
        signs_agree = effects[of_partners] * effect[:, at] > 0
        p[:, at] = np.where(signs_agree, larger_p, 1)

    cells = x.nnz // max(width, 1) if is_sparse(x) else samples
    # A cell goes through several arrays of doubles, which stay in the cache only in small blocks.
    parallel_map(test, row_blocks(width, 6 * (cells + 3 * k)) if samples else [])
    return effect, p_by_labels, p


def _medians(x: Matrix, depth: Array | None, labels: Array, columns: Array, step: int) -> Array:
    """Inside each cluster and outside it, of its ``columns`` that are not -1. A large side gives every ``step``-th."""
    medians = np.full((2, *columns.shape), np.nan)
    wanted = np.unique(columns[columns >= 0])

    def thinned(is_member: Array) -> Array:
        rows = np.flatnonzero(is_member)
        return rows[::step] if len(rows) > MEDIAN_ROWS else rows

    def describe(block: slice) -> None:
        features = wanted[block]
        by_feature = np.ascontiguousarray(_at_median_depth(dense(x[:, features]), depth).T)
        is_in_block = (columns >= features[0]) & (columns <= features[-1])
        for cluster in np.flatnonzero(is_in_block.any(axis=1)):
            places = is_in_block[cluster]
            values = by_feature[np.searchsorted(features, columns[cluster, places])]
            medians[0, cluster, places] = _median(values.take(thinned(labels == cluster), axis=1))
            medians[1, cluster, places] = _median(values.take(thinned(labels != cluster), axis=1))

    parallel_map(describe, row_blocks(len(wanted), 2 * len(labels)))
    return medians


def _means(x: Matrix, depth: Array | None, labels: Array, k: int, columns: Array) -> tuple[Array, Array]:
    """Clusters by these columns: the means of the known values inside each cluster, and those outside it."""
    members = indicators(labels, k).astype(np.float64)
    sums, counts = np.zeros((2, k, len(columns)))
    for block in row_blocks(len(columns), len(labels)):
        values = _at_median_depth(dense(x[:, columns[block]]), depth)
        is_known = ~np.isnan(values)
        sums[:, block] = members @ np.where(is_known, values, 0)
        counts[:, block] = members @ is_known
    others = 1 - np.eye(k)
    with np.errstate(invalid="ignore"):
        return sums / counts, (others @ sums) / (others @ counts)


def _median(x: Array) -> Array:
    """Of each row's values that are not NaN. Sorting short rows is faster than ``nanmedian``."""
    ordered = np.sort(x)
    counts = np.count_nonzero(~np.isnan(x), axis=1)
    rows = np.arange(len(x))
    lower = ordered[rows, (counts - 1) // 2]
    upper = ordered[rows, counts // 2]
    return np.asarray((lower + upper) / 2)


def _at_median_depth(x: Matrix, depth: Array | None) -> Matrix:
    return x if depth is None else at_library_size(x, depth, float(np.median(depth[depth > 0])))


@dataclass(frozen=True)
class Recurrence:
    """One marker of one cluster, with its effect in both cohorts. An effect is a rank-biserial correlation."""

    cluster: int
    view: str
    feature: str
    effect_in_run: float
    effect: float
    fdr: float

    @property
    def recurs(self) -> bool:
        """Whether it is significant again, with the same sign and at least half of its effect."""
        return self.fdr < SIGNIFICANT and self.effect * self.effect_in_run >= self.effect_in_run**2 / 2


def recurrence_of(views: Mapping[str, View], labels: Array, markers: Sequence[Sequence[Marker]]) -> list[Recurrence]:
    """Test each cluster's markers in a cohort's views, which have the run's names and features."""
    tested, effects, p_values = [], [], []
    for name, view in views.items():
        rows = np.flatnonzero(view.scalable() & (labels >= 0))
        of_view = [(cluster, each) for cluster, some in enumerate(markers) for each in some if each.view == name]
        if len(rows) == 0 or not of_view:
            continue
        columns, places = np.unique([marker.column for _, marker in of_view], return_inverse=True)
        values = _values(view, rows, columns)
        effect, p = rank_sum_test(values, labels[rows], len(markers))
        for (cluster, marker), place in zip(of_view, places, strict=True):
            is_member = labels[rows][~np.isnan(values[:, place])] == cluster
            if min(is_member.sum(), (~is_member).sum()) >= FEWEST_EACH_SIDE:
                tested.append((cluster, marker))
                effects.append(float(effect[cluster, place]))
                p_values.append(p[cluster, place])
    rates = benjamini_hochberg(np.array(p_values)).tolist()
    return [
        Recurrence(cluster, marker.view, marker.name, marker.effect, effect, min(rate, 1.0))
        for (cluster, marker), effect, rate in zip(tested, effects, rates, strict=True)
    ]


def _values(view: View, rows: Array, columns: Array) -> Array:
    """Counts are compared as shares of their library's size."""
    x = view.raw(rows)
    values = dense(x[:, columns])
    return np.asarray(values / np.maximum(library_sizes(x), 1)[:, None]) if view.kind == "counts" else values
