import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.standardize import learn_scaling, scaled
from bacdl_cli.core.numeric.linalg import dense


def standardized(x):
    return dense(scaled(x, learn_scaling(x)))


def documents(seed=0):
    """Three topics, in documents whose lengths differ far more than the topics do."""
    rng, classes = np.random.default_rng(seed), np.arange(150) % 3
    rates = 0.02 * (1 + 8 * (np.arange(400) % 3 == classes[:, None])) * rng.lognormal(0.3, 0.7, (150, 1))
    return rng.poisson(rates) * rng.choice([1.0, 20.0], (150, 1)), classes


def test_the_baseline_equals_scikit_learn_on_z_scored_filled_and_joined_views(blobs):
    views, _ = blobs(ratio=0.2)
    joined = np.hstack([np.nan_to_num(scale(x)) / np.sqrt(x.shape[1]) for x in views])
    expected, ours = KMeans(3, n_init=10, random_state=0).fit(joined), BACDL(3, method="kmeans").fit(views)
    assert ours.loss_curve_[-1] == pytest.approx(expected.inertia_, rel=1e-5)
    assert scores(expected.labels_, ours.labels_)["acc"] == 1


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_sparse_counts_get_scikit_learns_tf_idf_at_a_total_variance_of_1(kind):
    counts, _ = documents()
    expected = TfidfTransformer().fit_transform(counts).toarray()
    assert np.allclose(standardized(kind(counts)), expected / np.sqrt(expected.var(0).sum()))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_skewed_values_get_a_logarithm_and_a_constant_feature_no_say(kind):
    x = np.random.default_rng(0).lognormal(0, 2, (200, 6))
    x[:40, 1], x[:, 5] = 0, 0.1
    logged = np.log1p(x / np.median(x[x > 0]))[:, :5]
    assert np.allclose(standardized(kind(x)), np.column_stack([logged / logged.std(0) / np.sqrt(5), np.zeros(200)]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_does_not_matter(blobs, unit):
    for x in (blobs(ratio=0)[0][0], documents()[0], sparse.csr_array(documents()[0][:, :20])):
        assert np.allclose(standardized(x * unit), standardized(x))


def test_neither_a_loud_feature_nor_the_length_of_documents_decides(blobs):
    views, classes = blobs(ratio=0)
    views[0][:, 0] = 1e9 + 1e4 * np.random.default_rng(0).normal(size=120)
    assert scores(classes, BACDL(3, method="kmeans").fit_predict(views))["acc"] == 1
    counts, topics = documents()
    assert scores(topics, BACDL(3, method="kmeans").fit_predict([counts]))["acc"] > 0.95


def test_a_saved_model_scales_new_samples_as_it_did_the_fitted_ones(bacdl, blobs, save):
    views = [documents()[0], np.exp(blobs((50, 50, 50), ratio=0)[0][0] * 2)]
    labels = bacdl("cluster", save("all.npz", views), "-k", 3, "--method", "kmeans", "-o", "run").labels
    assert bacdl("predict", "run", save("few.npz", [x[:5] for x in views])).labels == labels[:5]
