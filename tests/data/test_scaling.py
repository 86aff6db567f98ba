import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from bacdl_cli.core.data.scaling import fit_scaling, scaled
from bacdl_cli.core.numeric.linalg import dense


def after(x, kind):
    scaling, fitted = fit_scaling(x.copy(), kind)
    assert np.allclose(dense(scaled(x.copy(), scaling)), dense(fitted), equal_nan=True)
    return dense(fitted)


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
    x = np.random.default_rng(0).uniform(0, 9, (200, 3))
    roots = np.sqrt(x)
    expected = (roots - roots.mean(0)) / np.sqrt(roots.std(0) * np.ptp(roots, axis=0))
    assert np.allclose(after(np.c_[x, np.full(200, 0.1)], "amounts"), np.c_[expected, np.zeros(200)], atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["amounts", "signed"])
def test_no_features_unit_matters(kind):
    x = np.random.default_rng(0).lognormal(size=(100, 4))
    x[3, 1], x[5, 2] = np.nan, 1e6
    assert np.allclose(after(x * [1e-200, 1e-3, 50, 1e200], kind), after(x, kind), atol=1e-5, equal_nan=True)
