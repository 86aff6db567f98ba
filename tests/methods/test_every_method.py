"""What holds for all four methods."""

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.methods import base


@pytest.fixture
def cluster(bacdl, method):
    return lambda *args: bacdl("cluster", *args, "--method", method, "--no-save", "--json").json


def result(done):
    return done["labels"], done["confidence"], done["loss"]


def test_a_seed_repeats_on_any_number_of_threads(cluster, blobs, save):
    data = save("data.npz", blobs((900, 900, 500), apart=0.5)[0])
    runs = [result(cluster(data, "-k", 3, "--seed", seed, "--threads", n)) for seed, n in ((1, 1), (1, 2), (2, 2))]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("hidden", [np.nan, 1e9, 0])
def test_values_under_a_mask_change_nothing(cluster, blobs, save, hidden):
    views, _ = blobs(apart=0.6)
    mask = np.column_stack([~np.isnan(x[:, 0]) for x in views])
    masked = save("masked.npz", [np.nan_to_num(x, nan=hidden) for x in views], mask=mask)
    assert result(cluster(masked, "-k", 3)) == result(cluster(save("plain.npz", views), "-k", 3))


def test_true_labels_give_k_and_nothing_else(cluster, blobs, save):
    views, classes = blobs(apart=0.6)
    expected = result(cluster(save("bare.npz", views), "-k", 3))
    for y in (classes, np.random.default_rng(0).permutation(classes)):
        assert result(cluster(save("labelled.npz", views, y=y))) == expected


def with_rare_view(views):
    return [*views, np.where(np.arange(len(views[0]))[:, None] < 4, np.nan_to_num(views[0]) + 1, np.nan)]


AWKWARD = {
    "one view": ({"widths": (10,)}, list),
    "two views": ({"widths": (10, 12)}, list),
    "twelve views": ({"widths": (9,) * 12}, list),
    "views narrower than k": ({"sizes": (30,) * 5, "widths": (1, 2, 12, 12), "apart": 5, "ratio": 0.1}, list),
    "twelve samples": ({"sizes": (4, 4, 4), "apart": 5, "ratio": 0.2}, list),
    "a view in four samples": ({}, with_rare_view),
    "duplicate rows": ({"apart": 9}, lambda views: [np.round(x / 9) for x in views]),
    "constant features": ({}, lambda views: [np.hstack([x, 0 * x + 7]) for x in views]),
    "a constant view": ({}, lambda views: [*views, np.ones((120, 3))]),
    "negative values": ({}, lambda views: [x - 20 for x in views]),
    "huge and tiny values": ({}, lambda views: [views[0] * 1e15, views[1] * 1e-15, views[2]]),
    "8-bit integers": ({"ratio": 0}, lambda views: [np.clip(128 + 20 * x, 0, 255).astype(np.uint8) for x in views]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_run_and_the_default_gets_them_right(cluster, method, blobs, save, case):
    options, change = AWKWARD[case]
    views, classes = blobs(**options)
    done = cluster(save("data.npz", change(views), y=classes))
    assert set(done["labels"]) <= set(classes)
    assert all(0 <= value <= 1 for value in done["confidence"])
    if method == "bacdl":
        assert scores(classes, done["labels"])["acc"] >= 0.9


@pytest.mark.parametrize("widths", [(1,), (2,), (1, 2)])
def test_five_clusters_in_one_or_two_features(cluster, method, save, widths):
    rng, classes = np.random.default_rng(0), np.arange(100) % 5
    views = [10.0 * classes[:, None] + rng.standard_normal((100, width)) for width in widths]
    labels = cluster(save("data.npz", views), "-k", 5)["labels"]
    assert len(labels) == 100
    # The other two scale every sample by itself, which leaves nothing of a single feature.
    if method in ("bacdl", "kmeans"):
        assert scores(classes, labels)["acc"] == 1


def test_as_many_clusters_as_samples(cluster, method, blobs, save):
    done = cluster(save("data.npz", blobs((3, 3), ratio=0)[0]), "-k", 6)
    used = len(set(done["labels"]))
    assert (f"only {used} of the 6 clusters have samples" in done["warnings"]) == (used < 6)
    assert used == 6 if method == "kmeans" else used >= 2


def test_missing_views_stored_as_zeros_give_the_result_of_nan(cluster, blobs, save):
    views, _ = blobs()
    for x in views:
        x[0] = np.nan
    done = cluster(save("nan.npz", views), "-k", 3)
    assert (done["labels"][0], done["confidence"][0], min(done["labels"][1:])) == (-1, 0, 0)
    zeros = cluster(save("zeros.npz", list(map(np.nan_to_num, views))), "-k", 3)
    assert (result(zeros), zeros["views"]) == (result(done), done["views"])


@pytest.mark.parametrize("name", ["bacdl", "cbg", "kmeans"])
@pytest.mark.parametrize("rate", [0.02, 0.4])
def test_sparse_views_give_the_labels_of_dense_ones(name, rate):
    rng, classes = np.random.default_rng(0), np.arange(150) % 3
    views = [rng.poisson(rate * (1 + 6 * (np.arange(d) % 3 == classes[:, None]))) * 1.0 for d in (300, 400)]
    labels = [BACDL(3, method=name).fit_predict(list(map(kind, views))) for kind in (np.array, sparse.csr_array)]
    assert scores(*labels)["acc"] == 1
    assert scores(classes, labels[0])["acc"] > 0.95


@pytest.mark.parametrize("name", ["paper", "cbg"])
def test_views_kept_on_disk_give_the_same_fit(monkeypatch, blobs, name):
    views, _ = blobs()
    held = BACDL(3, method=name).fit(views)
    monkeypatch.setattr(base, "HELD_BYTES", 0)
    spilled = BACDL(3, method=name).fit(views)
    assert (spilled.labels_.tolist(), spilled.loss_curve_) == (held.labels_.tolist(), held.loss_curve_)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_float32_data_does_not_matter(blobs, method, unit):
    views, _ = blobs()
    plain, scaled = (BACDL(3, method=method).fit([(x * by).astype(np.float32) for x in views]) for by in (1, unit))
    assert np.isfinite(scaled.confidence_).all()
    if method != "paper":  # Its start comes from the low digits of the values.
        assert scores(plain.labels_, scaled.labels_)["acc"] == 1
