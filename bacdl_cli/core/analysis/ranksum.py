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

from bacdl_cli.core.numeric.arrays import Array, Matrix, indicators, is_sparse
from bacdl_cli.core.numeric.linalg import times

EXACT = 8
"""With no ties and up to this many samples on one side, p comes from the exact distribution, as in SciPy."""


def rank_sum_test(x: Matrix, labels: Array, k: int, strata: Sequence[Array] = ()) -> tuple[Array, Array]:
    """The rank-biserial correlation and the two-sided p-value: clusters by features, for each of a stack of partitions.

    ``x`` is samples by features, with NaN in its gaps. ``strata`` are sets of rows; with them, a sample is compared
    only with those of its own set (van Elteren's test). Where there is nothing to compare, the effect is 0 and p is 1.
    """
    if len(strata) < 2:
        sums = _RankSums.of(x, labels, k)
        return _ratio(2 * sums.excess, sums.pairs), sums.p_values()
    excess, pairs, variance = np.zeros((3, *labels.shape[:-1], k, x.shape[1]))
    for rows in strata:
        sums = _RankSums.of(x[rows], labels[..., rows], k)
        weight = 1 / (sums.total + 1)
        excess += weight * sums.excess
        pairs += weight * sums.pairs
        variance += weight**2 * sums.variance
    return _ratio(2 * excess, pairs), 2 * ndtr(-_ratio(np.abs(excess), np.sqrt(variance)))


def midranks(x: Array) -> tuple[Array, Array]:
    """Of samples by features: each value's rank in its feature, from 1, and 0 in a gap; and the features' tie terms."""
    samples, features = x.shape
    by_feature = np.ascontiguousarray(x.T)
    gaps = np.isnan(by_feature)
    if gaps.any():
        # NumPy's fast sort takes no NaN.
        by_feature = np.where(gaps, np.inf, by_feature)

    # The features are laid end to end, each in rising order.
    starts = samples * np.arange(features)
    order = (np.argsort(by_feature) + starts[:, None]).ravel()
    sorted_ranks = np.tile(np.arange(1.0, samples + 1), features)
    ties = _share_ties(by_feature.ravel()[order], sorted_ranks, starts)

    ranks = np.empty(by_feature.shape)
    ranks.ravel()[order] = sorted_ranks
    ranks[gaps] = 0
    return ranks.T, ties


def benjamini_hochberg(p: Array, tests: int | None = None) -> Array:
    """The false discovery rates along the last axis. ``tests`` also counts those left out, whose p is 1."""
    order = np.argsort(p, axis=-1)
    ranks = np.arange(1, p.shape[-1] + 1)
    adjusted = np.take_along_axis(p, order, axis=-1) * (tests or p.shape[-1]) / ranks
    least_from_here_on = np.minimum.accumulate(adjusted[..., ::-1], axis=-1)[..., ::-1]
    fdr: Array = np.empty_like(adjusted)
    np.put_along_axis(fdr, order, least_from_here_on, axis=-1)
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
        ranks, zero_rank, ties = _sparse_midranks(x) if is_sparse(x) else _dense_midranks(x)
        members = indicators(labels, k)
        # Only NaN differs from itself, in a sparse matrix too.
        gaps = x != x
        absent = times(members, gaps) if gaps.sum() else np.zeros(x.shape[1])
        inside = members.sum(axis=-1, dtype=np.float64, keepdims=True) - absent
        total = x.shape[0] - np.asarray(gaps.sum(axis=0), float)
        rank_sums = times(members, ranks) + inside * zero_rank
        return cls(rank_sums - inside * (total + 1) / 2, inside, total, ties)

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


def _dense_midranks(x: Array) -> tuple[Matrix, Array, Array]:
    ranks, ties = midranks(x)
    return ranks, np.zeros(x.shape[1]), ties


def _sparse_midranks(x: Matrix) -> tuple[Matrix, Array, Array]:
    """The ranks less the one that a feature's zeros share, so that they stay sparse; that rank; and the tie terms."""
    x = sparse.csc_array(x, copy=True)
    x.eliminate_zeros()
    stored = np.diff(x.indptr)
    starts = x.indptr[:-1]
    features = np.repeat(np.arange(x.shape[1]), stored)
    order = np.lexsort((x.data, features))
    values = x.data[order]
    ranks = np.arange(1.0, x.nnz + 1) - starts[features]
    ties = _share_ties(values, ranks, starts)

    zeros = (x.shape[0] - stored).astype(float)
    negatives = np.bincount(features[values < 0], minlength=len(stored))
    zero_rank = negatives + (zeros + 1) / 2
    ranks += (values > 0) * zeros[features]
    from_zero = np.where(np.isnan(values), 0, ranks - zero_rank[features])
    return sparse.csc_array((from_zero, x.indices[order], x.indptr), x.shape), zero_rank, ties + zeros**3 - zeros


def _share_ties(values: Array, ranks: Array, starts: Array) -> Array:
    """In place, give equal values their mean rank; and return each feature's sum of t³ - t over its runs of t ties.

    ``values`` has the features end to end, each in rising order, and ``starts`` says where each begins.
    """
    equals_previous = np.zeros(len(values) + 1, bool)
    equals_previous[1:-1] = (values[1:] == values[:-1]) & (values[1:] < np.inf)
    equals_previous[starts] = False
    equals_next = equals_previous[1:]
    equals_previous = equals_previous[:-1]

    # Only the first and the last value of a run equal just one of their neighbours.
    first, last = np.flatnonzero(equals_next != equals_previous).reshape(-1, 2).T
    sizes = last - first + 1
    mean_ranks = ranks[first] + (sizes - 1) / 2
    ranks[equals_next | equals_previous] = np.repeat(mean_ranks, sizes)
    feature_of_run = np.searchsorted(starts, first, "right") - 1
    return np.bincount(feature_of_run, sizes**3.0 - sizes, len(starts))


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
