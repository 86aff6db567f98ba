import numpy as np
import pytest
from scipy import sparse, stats

from bacdl_cli.core.analysis import markers
from bacdl_cli.core.data.kinds import are_counts
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import fit

SHAPE = (200, 60)
VIEWS = {
    "reads": (True, lambda rng: rng.poisson(rng.lognormal(5, 2, 60) * rng.uniform(0.5, 2, (200, 1)))),
    "even counts": (True, lambda rng: rng.poisson(5, SHAPE)),
    "sparse counts": (True, lambda rng: rng.negative_binomial(0.2, 0.5, SHAPE)),
    "mutations": (False, lambda rng: rng.random(SHAPE) < 0.05),
    "mutation events": (False, lambda rng: rng.poisson(0.08, SHAPE)),
    "genotypes": (False, lambda rng: rng.binomial(2, 0.3, SHAPE)),
    "gains and losses": (False, lambda rng: rng.integers(-2, 3, SHAPE)),
    "copy numbers": (False, lambda rng: np.where(rng.random(SHAPE) < 0.6, 2, rng.poisson(3, SHAPE))),
    "ratings and an age": (False, lambda rng: np.c_[rng.integers(0, 4, SHAPE), rng.integers(20, 80, 200)]),
    "a narrow table": (False, lambda rng: rng.poisson(50, (200, 8))),
    "amounts": (False, lambda rng: rng.lognormal(5, 2, SHAPE)),
}


def found(x, labels, kind=None):
    return markers.find_markers(from_arrays([x], kinds=kind and {"X0": kind}), labels, labels.max() + 1)[0]


@pytest.mark.parametrize("name", VIEWS)
def test_counts_are_told_from_other_whole_numbers(name):
    expected, make = VIEWS[name]
    x = make(np.random.default_rng(0)).astype(float)
    assert [are_counts(x), are_counts(sparse.csr_array(x))] == [expected] * 2


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_depth_alone_makes_no_marker(kind):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    rates = np.tile(rng.uniform(20, 100, 60), (200, 1)) * (1 + 3 * labels[:, None])
    rates[labels == 0, 7:11] *= 1.8
    rates[labels == 1, 7:11] *= 0.8
    x = rng.poisson(rates).astype(float)
    assert len(found(kind(x), labels, "amounts").leading[1]) == markers.LEADING
    result = found(kind(x), labels, "counts")
    assert {marker.column for marker in result.leading[0] if marker.effect > 0} == {7, 8, 9, 10}
    shares = x / x.sum(1, keepdims=True)
    u = stats.mannwhitneyu(shares[::2], shares[1::2]).statistic
    assert result.effect[0] == pytest.approx(2 * u[result.columns[0]] / 100**2 - 1)


def test_a_shifted_feature_leads_with_its_means_and_gaps_are_left_out():
    labels = np.arange(300) % 3
    x = np.random.default_rng(0).normal(100, 1, (300, 20))
    x[:, 10:19] += 4 * (np.arange(9) % 3 == labels[:, None]) * (labels[:, None] != 1)
    x[labels == 1, 7] -= 9
    x[:90, 7], x[-30:] = np.nan, np.nan
    marker = found(x, labels).leading[1][0]
    inside, outside = x[90:270, 7][labels[90:270] == 1], x[90:270, 7][labels[90:270] != 1]
    assert (marker.name, marker.mean, marker.mean_elsewhere) == (
        "column 7",
        *map(pytest.approx, (inside.mean(), outside.mean())),
    )
    assert 19.9 * stats.mannwhitneyu(inside, outside).pvalue < marker.fdr < 1e-15


def test_a_large_view_is_sampled_with_its_rare_cluster_and_only_the_strongest_tests_are_kept(monkeypatch):
    monkeypatch.setattr(markers, "KEPT_TESTS_IF_SAMPLED", 15)
    labels = np.repeat([0, 1, 2], [30_000, 30_000, 25])
    x = np.random.default_rng(0).standard_normal((len(labels), 12))
    x[labels == 2, 8:] += 8
    x[labels == 1, :4] += 4
    result = found(x, labels)
    assert len(result.rows) <= markers.MOST_TESTED + 25
    assert (labels[result.rows] == 2).sum() == 25
    assert result.columns.shape == (3, 5)
    assert {marker.column for marker in result.leading[2][:3]} < {8, 9, 10, 11} and len(result.leading[2]) >= 3


def test_a_very_wide_sparse_view_is_never_made_dense_and_counts_all_its_features():
    rng, labels, width = np.random.default_rng(0), np.arange(200) % 2, 5_000_000
    words = np.c_[rng.integers(width - 4, size=(200, 5)), width - 1 - labels, width - 3 - labels]
    x = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(200), 7), words.ravel())), (200, width))
    result = found(x, labels)
    assert set(result.columns[0, :4]) == set(range(width - 4, width))
    assert result.fdr[0, 0] == pytest.approx(result.p[0, 0] * width / 4, rel=1e-9, abs=0)


def test_a_mutation_in_one_sample_of_a_small_cluster_is_no_marker_but_those_in_all_of_them_are():
    labels, x = np.repeat([0, 1], [5, 85]), np.zeros((90, 30))
    x[0, 0], x[:5, 1:7], x[np.arange(90), 7 + np.arange(90) % 23] = 1, 1, 1
    result = found(x, labels)
    assert result.p[0, result.columns[0] == 0] >= 5 / 90
    assert {marker.column for marker in result.leading[0]} == set(range(1, 7))


def clustered(x, k, method):
    dataset = from_arrays([x])
    return markers.find_markers(dataset, fit(dataset, Settings(method=method, clusters=k)).prediction.labels, k)[0]


@pytest.mark.parametrize("method", ["bacdl", "kmeans", "cbg"])
@pytest.mark.parametrize("name", ["amounts", "reads", "sparse counts", "mutations"])
def test_clusters_of_noise_have_no_markers(name, method):
    runs = [clustered(VIEWS[name][1](np.random.default_rng(seed)).astype(float), 3, method) for seed in range(3)]
    assert sum(np.count_nonzero(run.significant) for run in runs) <= 2


def test_a_class_cut_in_two_keeps_its_markers_and_gains_none():
    classes = np.arange(300) % 3
    x = 1.5 * (np.arange(100) // 10 == classes[:, None]) + np.random.default_rng(0).normal(size=(300, 100))
    result = clustered(x, 4, "bacdl")
    significant = result.columns[result.fdr < 0.05]
    assert set(range(30)) <= set(significant) and np.mean(significant >= 30) < 0.05
