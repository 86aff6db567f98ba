"""The Wilcoxon rank-sum (Mann-Whitney) test of each cluster against the rest, for many features at once.

``scipy.stats.mannwhitneyu`` gives the same p-values, but it ranks a feature again for every cluster, takes no sparse
matrix, and is slower to import than a study is to cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse

EXACT = 8
"""With no ties and up to this many samples on one side, p comes from the exact distribution, as in SciPy."""


def rank_sum_test(x: Matrix, labels: Array, k: int, strata: Sequence[Array] = ()) -> tuple[Array, Array]:
    """The rank-biserial correlation and the two-sided p-value, both clusters by features.

    ``x`` is samples by features, with NaN in its gaps. ``strata`` are sets of rows; with them, a sample is compared
    only with those of its own set (van Elteren's test). Where there is nothing to compare, the effect is 0 and p is 1.
    """
    if len(strata) < 2:
        sums = _RankSums.of(x, labels, k)
        return _ratio(2 * sums.excess, sums.pairs), sums.p_values()
    excess, pairs, variance = np.zeros((3, k, x.shape[1]))
    for rows in strata:
        sums = _RankSums.of(x[rows], labels[rows], k)
        weight = 1 / (sums.total + 1)
        excess += weight * sums.excess
        pairs += weight * sums.pairs
        variance += weight**2 * sums.variance
    return _ratio(2 * excess, pairs), 2 * ndtr(-_ratio(np.abs(excess), np.sqrt(variance)))


def benjamini_hochberg(p: Array, tests: int | None = None) -> Array:
    """The false discovery rates along the last axis. ``tests`` also counts those left out, whose p is 1."""
    order = np.argsort(p, axis=-1)
    scaled = np.take_along_axis(p, order, -1) * (tests or p.shape[-1]) / np.arange(1, p.shape[-1] + 1)
    fdr: Array = np.empty_like(scaled)
    np.put_along_axis(fdr, order, np.minimum.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1], -1)
    return fdr.clip(max=1)


@dataclass(frozen=True, eq=False)
class _RankSums:
    excess: Array
    """Clusters by features: the rank sum less what chance gives."""
    inside: Array
    """Clusters by features: the samples with a value."""
    total: Array
    """Per feature, the samples with a value."""
    ties: Array
    """Per feature, the sum of t ** 3 - t over its runs of t equal values."""

    @classmethod
    def of(cls, x: Matrix, labels: Array, k: int) -> "_RankSums":
        samples, width = x.shape
        values, rows, stored = _sorted_cells(x)
        features = np.repeat(np.arange(width), stored)
        ranks, ties = _midranks(values, features, stored)
        cells = features * k + labels[rows]

        def by_cluster(cells: Array, weights: Array | None = None) -> Array:
            return np.bincount(cells, weights, width * k).reshape(width, k).T

        gaps = np.isnan(values)
        inside = np.bincount(labels, minlength=k)[:, None] - by_cluster(cells[gaps]).astype(float)
        total = inside.sum(0)
        # The zeros that a sparse matrix leaves out share one rank. Counted from that rank, they add nothing.
        zeros, zero_rank = (samples - stored).astype(float), np.zeros(width)
        if zeros.any():
            zero_rank = np.bincount(features[values < 0], minlength=width) + (zeros + 1) / 2
            ranks += (values > 0) * zeros[features] - zero_rank[features]
        ranks[gaps] = 0
        excess = by_cluster(cells, ranks) + inside * (zero_rank - (total + 1) / 2)
        return cls(excess, inside, total, ties + zeros**3 - zeros)

    @property
    def pairs(self) -> Array:
        pairs: Array = self.inside * (self.total - self.inside)
        return pairs

    @property
    def variance(self) -> Array:
        n = self.total
        variance: Array = self.pairs / 12 * (n + 1 - _ratio(self.ties, n * (n - 1)))
        return variance

    def p_values(self) -> Array:
        p: Array = 2 * ndtr(-_ratio(np.maximum(np.abs(self.excess) - 0.5, 0), np.sqrt(self.variance)))
        few = np.minimum(self.inside, self.total - self.inside)
        exact = (few > 0) & (few <= EXACT) & (self.ties == 0)
        if exact.any():
            sizes = np.column_stack([few[exact], (self.total - few)[exact]]).astype(int)
            u = np.rint(self.pairs / 2 - np.abs(self.excess))[exact].astype(int)
            tails = [_lower_tail(*pair)[at] for pair, at in zip(sizes.tolist(), u.tolist(), strict=True)]
            p[exact] = np.minimum(2 * np.array(tails), 1)
        return p


def _sorted_cells(x: Matrix) -> tuple[Array, Array, Array]:
    """The cells, feature after feature and rising within each, NaN last; their rows; their number per feature."""
    if is_sparse(x):
        x = sparse.csc_array(x, copy=True)
        x.eliminate_zeros()
        stored = np.diff(x.indptr)
        order = np.lexsort((x.data, np.repeat(np.arange(x.shape[1]), stored)))
        return x.data[order], x.indices[order], stored
    by_feature = np.ascontiguousarray(x.T)
    return np.sort(by_feature).ravel(), np.argsort(by_feature).ravel(), np.full(x.shape[1], x.shape[0])


def _midranks(values: Array, features: Array, stored: Array) -> tuple[Array, Array]:
    """Each sorted cell's rank within its feature, from 1, with equal values at their mean; and the tie terms."""
    starts = np.cumsum(stored) - stored
    ranks = np.arange(1.0, len(values) + 1) - np.repeat(starts, stored)
    repeats = np.zeros(len(values) + 1, bool)
    repeats[1:-1] = values[1:] == values[:-1]
    repeats[starts] = False
    first, last = np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2).T
    sizes = last - first + 1
    ranks[repeats[1:] | repeats[:-1]] = np.repeat(ranks[first] + (sizes - 1) / 2, sizes)
    return ranks, np.bincount(features[first], sizes**3.0 - sizes, len(stored))


@lru_cache(256)
def _lower_tail(few: int, many: int) -> Array:
    """The chance of each U or less, up to its mean. The counts are those of a Gaussian binomial coefficient."""
    chances = np.zeros(few * many // 2 + 1)
    chances[0] = 1
    for i in range(1, few + 1):
        chances[many + i :] -= chances[: -(many + i)].copy()
        for start in range(i):
            chances[start::i] = np.cumsum(chances[start::i])
        chances *= i / (many + i)
    return np.cumsum(chances)


def _ratio(above: Array, below: Array) -> Array:
    ratio: Array = np.divide(above, below, out=np.zeros(above.shape), where=below > 0)
    return ratio
