import numpy as np
import pytest
from scipy import sparse, stats

from bacdl_cli.core.analysis.ranksum import benjamini_hochberg, rank_sum_test


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("sizes", [(30, 25, 12), (1, 5, 8, 60), (3, 4)])
def test_it_agrees_with_scipy_with_ties_gaps_zeros_and_small_clusters(kind, sizes):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    shape = len(labels), 3
    x = np.hstack([rng.normal(size=shape) + labels[:, None], rng.integers(-2, 3, shape), rng.poisson(0.6, shape)])
    x = np.hstack([x, np.where(rng.random(x.shape) < 0.2, np.nan, x)])
    effect, p = rank_sum_test(kind(x), labels, len(sizes))
    for cluster, column in np.ndindex(p.shape):
        known = ~np.isnan(x[:, column])
        inside, outside = x[known & (labels == cluster), column], x[known & (labels != cluster), column]
        if len(inside) and len(outside) and np.ptp(x[known, column]):
            u, expected = stats.mannwhitneyu(inside, outside)
            assert p[cluster, column] == pytest.approx(expected, rel=1e-9)
            assert effect[cluster, column] == pytest.approx(2 * u / (len(inside) * len(outside)) - 1)
        else:
            assert (effect[cluster, column], p[cluster, column]) == (0, 1)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_constant_feature_an_empty_one_and_an_empty_cluster_give_no_evidence(kind):
    x = np.tile([0, 7, np.nan], (20, 1))
    effect, p = rank_sum_test(kind(x), np.arange(20) % 2, 3)
    assert (effect == 0).all()
    assert (p == 1).all()


def test_the_exact_tail_holds_far_out():
    labels = (np.arange(3000) >= 8).astype(int)
    x = np.arange(3000.0)[:, None]
    assert rank_sum_test(x, labels, 2)[1][0, 0] == pytest.approx(
        stats.mannwhitneyu(x[:8, 0], x[8:, 0]).pvalue, rel=1e-9, abs=0
    )


def test_strata_take_out_what_a_batch_adds():
    rng = np.random.default_rng(0)
    batch = np.arange(200) % 2
    labels = (rng.random(200) < np.where(batch, 0.8, 0.2)).astype(int)
    x = rng.normal(size=(200, 400)) + 3 * batch[:, None]
    x[:, 0] -= 1.5 * labels
    assert (rank_sum_test(x, labels, 2)[1][1, 1:] < 0.05).all()
    effect, p = rank_sum_test(x, labels, 2, [np.flatnonzero(batch == b) for b in (0, 1)])
    assert 0.02 < (p[1, 1:] < 0.05).mean() < 0.08
    assert effect[1, 0] < -0.5
    assert p[1, 0] < 1e-6


def test_the_false_discovery_rate_agrees_with_scipy():
    p = np.random.default_rng(0).random((3, 50)) ** 4
    assert benjamini_hochberg(p) == pytest.approx(stats.false_discovery_control(p, axis=1))
    padded = np.pad(p, ((0, 0), (0, 70)), constant_values=1)
    assert benjamini_hochberg(p, 120) == pytest.approx(stats.false_discovery_control(padded, axis=1)[:, :50])
