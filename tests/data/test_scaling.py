import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from bacdl_cli.core.data.kinds import size_factors
from bacdl_cli.core.data.scaling import fit_scaling, scaled
from bacdl_cli.core.numeric.linalg import dense


def after(x, kind):
    fitted = fit_scaling(x.copy(), kind)
    assert np.allclose(dense(scaled(x.copy(), fitted.scaling)), dense(fitted.values), equal_nan=True)
    return dense(fitted.values)


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
def test_sparse_counts_get_scikit_learns_tf_idf_of_their_logarithms(stored):
    counts = np.random.default_rng(0).poisson(0.05, (80, 300)) * 1.0
    expected = TfidfTransformer().fit_transform(np.log1p(counts)).toarray()
    assert np.allclose(after(stored(counts), "sparse"), expected, atol=1e-6)


def test_counts_lose_their_depth():
    rng = np.random.default_rng(0)
    counts = np.tile(rng.poisson(20, (30, 50)), (2, 1)) * np.repeat([1.0, 7.0], 30)[:, None]
    assert np.allclose(*np.split(after(counts, "counts"), 2), atol=1e-5)


def test_amounts_get_their_root_and_a_constant_feature_nothing():
    x = np.random.default_rng(0).integers(0, 9, (200, 3)) * 1.0
    roots = np.sqrt(x)
    expected = (roots - roots.mean(0)) / np.sqrt(roots.std(0) * np.ptp(roots, axis=0))
    assert np.allclose(after(np.c_[x, np.full(200, 0.1)], "amounts"), np.c_[expected, np.zeros(200)], atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["amounts", "signed"])
def test_no_features_unit_matters(kind):
    x = np.random.default_rng(0).lognormal(size=(100, 4))
    x[3, 1], x[5, 2] = np.nan, 1e6
    assert np.allclose(after(x * [1e-200, 1e-3, 50, 1e200], kind), after(x, kind), atol=1e-5, equal_nan=True)


def test_a_few_huge_features_do_not_set_the_library_size():
    rng = np.random.default_rng(0)
    counts = np.tile(rng.uniform(20, 80, 200), (50, 1))
    counts[:, 0] = counts.sum(1) * rng.uniform(0.1, 3, 50)
    scaling = fit_scaling(counts.copy(), "counts").scaling
    factors = size_factors(counts, scaling["profile"], scaling["size_weights"])
    assert np.ptp(factors) < 0.02 < 1 < np.ptp(size_factors(counts, scaling["profile"]))


def test_a_long_tail_gets_arcsinh_but_a_rating_or_a_far_class_does_not():
    rng, is_rare = np.random.default_rng(0), np.arange(400) < 40
    shifted = rng.normal(size=(400, 6)) + 9 * is_rare[:, None]
    x = np.c_[rng.lognormal(0, 1.2, 400), 50 * np.sinh(rng.normal(1, 1.5, 400)), rng.binomial(3, 0.1, 400), shifted]
    assert fit_scaling(x, "signed").scaling["long_tailed"].tolist() == [0, 1]


@pytest.mark.parametrize("width", [1, 2, 3, 12])
@pytest.mark.parametrize("shift", [0, 7])
def test_normal_features_and_even_classes_have_no_long_tail(width, shift):
    rng = np.random.default_rng(0)
    x = shift * np.outer(rng.integers(2, size=600), np.eye(width)[0]) + rng.normal(size=(600, width))
    assert len(fit_scaling(x, "signed").scaling["long_tailed"]) == 0


def test_among_many_features_in_one_unit_those_that_vary_most_count_more():
    x = np.random.default_rng(0).normal(size=(300, 200)) * np.where(np.arange(200) < 10, 4, 1)
    deviations = after(x + 8, "log").std(0)
    assert deviations[:10].mean() / deviations[10:].mean() == pytest.approx(2, rel=0.05)
    in_mixed_units = after(x * np.geomspace(1, 1e6, 200), "signed").std(0)
    assert in_mixed_units[:10].mean() / in_mixed_units[10:].mean() == pytest.approx(1, rel=0.05)


def test_cells_under_a_detection_limit_are_filled_low_and_random_ones_are_not():
    rng = np.random.default_rng(0)
    x = rng.normal(24, 2, 300) + rng.normal(size=(80, 300))
    assert 21 <= fit_scaling(np.where(x < 21, np.nan, x), "log").scaling["detection_limit"] < 21.3
    assert fit_scaling(np.where(rng.random(x.shape) < 0.1, np.nan, x), "log").scaling["detection_limit"] is None


def test_scaled_values_are_only_centred():
    x = np.random.default_rng(0).lognormal(size=(50, 3)) * [1, 10, 100]
    assert np.allclose(after(x, "scaled"), x - x.mean(0), atol=1e-3)


def test_the_step_of_a_rating_is_found_beside_an_outlier():
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(-2, 3, 200), rng.normal(size=200)]
    x[0, 0] = 9
    fitted = fit_scaling(x, "signed")
    assert fitted.steps / fitted.scaling["scale"] == pytest.approx([1, 0])
