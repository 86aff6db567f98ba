import numpy as np
import pytest
from sklearn.cluster import KMeans

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import scores


def documents(seed=0):
    """Three topics, in documents whose lengths differ far more than the topics do."""
    rng, classes = np.random.default_rng(seed), np.arange(150) % 3
    rates = 0.02 * (1 + 8 * (np.arange(400) % 3 == classes[:, None])) * rng.lognormal(0.3, 0.7, (150, 1))
    return rng.poisson(rates) * rng.choice([1.0, 20.0], (150, 1)), classes


def test_the_baseline_equals_scikit_learn_on_scaled_filled_and_joined_views(blobs):
    views, _ = blobs(ratio=0.2)
    scaled = [(x - np.nanmean(x, 0)) / np.sqrt(np.nanstd(x, 0) * (np.nanmax(x, 0) - np.nanmin(x, 0))) for x in views]
    joined = np.hstack([np.nan_to_num(x / np.sqrt(np.nanvar(x, 0).sum())) for x in scaled])
    expected, ours = KMeans(3, n_init=10, random_state=0).fit(joined), BACDL(3, method="kmeans").fit(views)
    assert ours.loss_curve_[-1] == pytest.approx(expected.inertia_, rel=1e-5)
    assert scores(expected.labels_, ours.labels_)["acc"] == 1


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


def test_an_empty_library_counts_as_missing_for_the_baseline_as_for_the_default(blobs):
    (x,), classes = blobs(widths=(10,), ratio=0)
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(-1.5, 1.5, (3, 200))[classes] + rng.normal(0, 0.5, (120, 1)))).astype(float)
    empty, absent = (np.where(np.arange(120)[:, None] % 4, counts, value) for value in (0, np.nan))
    with pytest.warns(UserWarning, match="as values"):
        found = BACDL(3, method="kmeans").fit([x, empty])
    assert found.loss_curve_[-1] == pytest.approx(BACDL(3, method="kmeans").fit([x, absent]).loss_curve_[-1])


def test_starts_on_the_leading_components_do_as_well_as_scikit_learn(blobs):
    (x,), classes = blobs((2100,) * 5, widths=(220,), apart=0.4)
    found = BACDL(5, method="kmeans").fit([x])
    expected = KMeans(5, n_init=3, random_state=0).fit_predict(x)
    assert scores(classes, found.labels_)["acc"] >= scores(classes, expected)["acc"] - 0.005
