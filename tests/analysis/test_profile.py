import numpy as np
import pytest
from scipy import sparse

from bacdl_cli.core.analysis.profile import draw_evenly, profile
from bacdl_cli.core.io.memory import from_arrays


@pytest.mark.parametrize("k", [2, 40])
def test_features_that_differ_by_chance_are_not_telling(k):
    rng = np.random.default_rng(0)
    rare = sparse.csr_array(rng.random((800, 600)) < 0.01, dtype=float)
    views = [rng.standard_normal((800, 200)), rng.lognormal(0, 2, (800, 100)), rare, np.full((800, 3), 0.1)]
    for view in profile(from_arrays(views), np.arange(800) % k, k)["views"]:
        assert view["features"] == [[]] * k
        assert view["rivals"] == [None] * k
        assert max(view["support"]) < 0.15


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_shifted_feature_is_found_with_its_means(kind):
    labels = np.arange(300) % 3
    x = np.random.default_rng(0).normal(100, 1, (300, 20))
    x[labels == 1, 7] -= 2
    [found] = profile(from_arrays([kind(x)]), labels, 3)["views"][0]["features"][1]
    assert found["column"] == 7
    assert found["effect"] == pytest.approx(-2, abs=0.3)
    assert (found["mean"], found["mean_elsewhere"]) == pytest.approx(
        (x[labels == 1, 7].mean(), x[labels != 1, 7].mean())
    )


def test_a_cluster_that_a_view_lacks_has_no_support_there():
    labels = np.arange(90) % 3
    x = labels[:, None] * 9 + np.random.default_rng(0).standard_normal((90, 4))
    gapped = np.where((labels == 2)[:, None], np.nan, x)
    assert profile(from_arrays([x, gapped]), labels, 3)["views"][1]["support"] == [1, 1, None]


def test_an_even_draw_keeps_a_rare_cluster():
    labels = np.repeat([-1, 0, 2], [50, 5000, 3])
    assert np.bincount(labels[draw_evenly(labels, 10, np.random.default_rng(0))]).tolist() == [10, 0, 3]


def test_a_very_wide_sparse_view_keeps_its_support_and_its_columns():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    words = np.hstack(
        [rng.integers(9000, size=(200, 5)), 9000 + 10 * labels[:, None] + rng.integers(10, size=(200, 8))]
    )
    x = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(200), 13), words.ravel())))
    [view] = profile(from_arrays([x]), labels, 2)["views"]
    assert min(view["support"]) > 0.9
    assert min(feature["column"] for feature in view["features"][0]) >= 9000
