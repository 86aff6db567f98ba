"""What marks each cluster: every feature of a view, each cluster against the rest."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.special import bdtr, bdtrc

from bacdl_cli.core.analysis.ranksum import benjamini_hochberg, rank_sum_test
from bacdl_cli.core.analysis.stratified import draw_by_cluster
from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

STUDY = 5000
"""Up to this many samples in a view, all are tested."""
CELLS, FEWEST, PER_CLUSTER = 500_000, 2000, 30
"""Of a larger view, the samples that hold ``CELLS`` cells are tested: from ``FEWEST`` to ``STUDY``, and at least
``PER_CLUSTER`` of each cluster."""
MOST_CELLS = 250_000_000
"""Fewer samples are tested where they would hold more than this, since they are copied."""
LINES, SAMPLED_LINES = 500_000, 20_000
"""The tests of a view that are kept, where all its samples were tested and where they were not."""
SIGNIFICANT = 0.05
LEADING = 24
RARE = 0.2
"""The share of the samples under which those above a feature's lowest value are few."""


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
    """None in a run of format 1, whose effect is a difference of means in standard deviations."""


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
    significant: Array
    """Per cluster, the number of its markers, kept or not."""
    leading: list[list[Marker]]
    """Per cluster, its first markers, but for those that rest on a few samples."""

    def values(self, rows: Array, columns: list[int]) -> Array:
        """Some samples' values, counts as shares of their depth; NaN in gaps and where a sample lacks the view."""
        values = np.full((len(rows), len(columns)), np.nan)
        seen = np.flatnonzero(self.view.observed[rows])
        for at in row_blocks(len(seen), self.view.row_cost):
            x = self.view.raw(rows[seen[at]])
            values[seen[at]] = dense(x[:, columns]) / (1 if self.depth is None else np.maximum(_totals(x), 1)[:, None])
        return values

    def best(self, most: int) -> list[Marker]:
        """Markers taken from the clusters in turn: the high ones first, as a low one is high elsewhere."""
        turns = [
            (sign < 0, turn, -abs(marker.effect), marker)
            for markers in self.leading
            for sign in (1, -1)
            for turn, marker in enumerate(marker for marker in markers if marker.effect * sign > 0)
        ]
        by_column = {marker.column: marker for *_, marker in sorted(turns, key=lambda entry: entry[:3])}
        return list(by_column.values())[:most]


def find_markers(view: View, labels: Array, k: int, batches: Array | None, rng: np.random.Generator) -> ViewMarkers:
    """Test the view's features. With ``batches``, samples are compared only within their own."""
    labels = np.where(view.observed, labels, -1)
    whole = np.count_nonzero(labels >= 0) <= STUDY
    size = STUDY if whole else min(max(CELLS // view.row_cost, FEWEST), STUDY)
    rows = draw_by_cluster(labels, min(size, MOST_CELLS // view.row_cost), PER_CLUSTER, rng)
    x, labels, kept = view.raw(rows), labels[rows], (LINES if whole else SAMPLED_LINES) // k

    depth = _totals(x) if view.scale == "counts" else None
    # Features that are zero throughout could not be among the kept, and may be nearly all of a sparse view's.
    tested = np.unique(x.indices) if is_sparse(x) and view.width > kept else np.arange(view.width)
    x = sparse.csc_array(x[:, tested]) if view.is_sparse else x
    effect, p = _test_in_blocks(x, depth, labels, k, [] if batches is None else _strata(batches[rows]))
    fdr = benjamini_hochberg(p, view.width)

    significant = (fdr < SIGNIFICANT).sum(1)
    order = np.lexsort((-np.abs(effect), p))[:, :kept]
    effect, p, fdr = (np.take_along_axis(table, order, 1) for table in (effect, p, fdr))
    leading = []
    for c in range(k):
        first = order[c, : min(significant[c], LEADING)]
        values, members = _at_median_depth(dense(x[:, first]), depth), labels == c
        sound = ~_rests_on_few(values, members, SIGNIFICANT * significant[c] / view.width)
        found = zip(tested[first].tolist(), effect[c], *_means(values, members), fdr[c], strict=False)
        leading.append([_marker(view, *measures) for measures in compress(found, sound)])
    return ViewMarkers(view, rows, depth, tested[order], effect, p, fdr, significant, leading)


def _marker(view: View, column: int, *measures: float) -> Marker:
    name = view.features[column] if view.features else f"column {column}"
    return Marker(view.name, name, column, *map(float, measures))


def _rests_on_few(x: Array, members: Array, cutoff: float) -> Array:
    """Per feature, whether it is rare and a binomial test of its carriers puts p above the cutoff.

    The rank-sum's normal tail is far too thin for these: one carrier in a cluster of 5 among 90 gets a p of 0.00006.
    """
    known = ~np.isnan(x)
    carriers = known & (x != np.fmin.reduce(x, axis=0, initial=np.inf))
    count, inside, share = carriers.sum(0), carriers[members].sum(0), known[members].sum(0) / known.sum(0)
    tail = np.minimum(bdtr(inside, count, share), bdtrc(inside - 1, count, share))
    rests: Array = (count < RARE * known.sum(0)) & (tail > cutoff)
    return rests


def _strata(batches: Array) -> list[Array]:
    _, batch, sizes = np.unique(batches, return_inverse=True, return_counts=True)
    return np.split(np.argsort(batch, kind="stable"), np.cumsum(sizes)[:-1])


def _test_in_blocks(x: Matrix, depth: Array | None, labels: Array, k: int, strata: list[Array]) -> tuple[Array, Array]:
    samples, width = x.shape
    effect, p = np.zeros((k, width)), np.ones((k, width))

    def test(at: slice) -> None:
        effect[:, at], p[:, at] = rank_sum_test(_at_median_depth(x[:, at], depth), labels, k, strata)

    cells = x.nnz // max(width, 1) if is_sparse(x) else samples
    # A cell goes through several arrays of doubles, which stay in the cache only in small blocks.
    parallel_map(test, row_blocks(width, 16 * (cells + k)) if samples else [])
    return effect, p


def _means(x: Array, members: Array) -> tuple[Array, Array]:
    x = x.astype(np.float64)
    return np.nanmean(x[members], axis=0), np.nanmean(x[~members], axis=0)


def _totals(x: Matrix) -> Array:
    """Each row's depth. Gaps add nothing."""
    if is_sparse(x):
        return np.bincount(np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), np.nan_to_num(x.data), x.shape[0])
    return np.asarray(x.sum(1, np.float64, where=~np.isnan(x)))


def _at_median_depth(x: Matrix, depth: Array | None) -> Matrix:
    """The counts as if every sample had the median depth. Dividing first keeps equal shares exactly equal."""
    if depth is None:
        return x
    depth, median = np.maximum(depth, 1), np.median(depth[depth > 0])
    if is_sparse(x):
        x = sparse.csc_array(x)
        return sparse.csc_array((x.data / depth[x.indices] * median, x.indices, x.indptr), x.shape)
    return x / depth[:, None] * median
