"""Warnings, and the confidence."""

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.analysis.metrics import contingency
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import fit, follows_missing_pattern


def clustered(views, k, method="bacdl"):
    return fit(from_arrays(views), Settings(method, k))


def test_noise_gets_a_warning_from_every_method_though_k_is_given(blobs, method):
    [warning] = clustered(blobs((100,) * 3, apart=0)[0], 3, method).warnings
    assert warning.startswith("no clear structure")


def test_one_gaussian_that_the_views_share_is_no_structure():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(800, 3))
    [warning] = clustered([hidden @ rng.normal(size=(3, d)) + rng.normal(size=(800, d)) for d in (20, 30)], 3).warnings
    assert warning.startswith("no clear structure")


@pytest.mark.parametrize("k", [2, 3, 5])
@pytest.mark.parametrize("noise", [0.05, 1])
def test_an_even_gradient_is_no_structure(k, noise):
    rng = np.random.default_rng(k)
    place = rng.uniform(0, 4, (700, 1))
    [warning] = clustered([place * rng.normal(size=d) + rng.normal(0, noise, (700, d)) for d in (30, 20)], k).warnings
    assert warning.startswith("no clear structure")


@pytest.mark.parametrize("level", [0.2, 20])
def test_counts_that_differ_only_in_depth_are_no_structure(level):
    rng = np.random.default_rng(0)
    depth = np.geomspace(1, 15, 450)[:, None]
    found = clustered([rng.poisson(level * depth * rng.lognormal(size=d)) * 1.0 for d in (600, 150)], 3)
    assert found.warnings[0].startswith("no clear structure")


def test_fewer_clusters_than_equally_distant_classes_are_unstable():
    rng, classes = np.random.default_rng(0), np.arange(600) % 12
    views = [3.4 * np.eye(12)[classes] + rng.normal(size=(600, 12)) for _ in range(2)]
    assert clustered(views, 12).warnings == []
    assert sum(w.startswith("unstable result") for k in (2, 3, 4, 5) for w in clustered(views, k).warnings) >= 2


def test_more_clusters_than_groups_are_named_as_one_group(blobs):
    views, classes = blobs((60, 60, 150))
    found = clustered(views, 4)
    halves = np.unique(found.prediction.labels[classes == 2])
    [warning] = found.warnings
    assert warning.startswith(f"clusters {halves[0]}, {halves[1]} are one group")
    assert found.details["separated_groups"] == 3


def test_several_groups_that_are_cut_share_one_warning(blobs):
    found = clustered(blobs((30, 200, 200))[0], 5)
    [first, second] = found.details["one_group"]
    [warning] = found.warnings
    assert warning.startswith(f"clusters {first[0]}, {first[1]} are one group")
    assert f"nor {second[0]}+{second[1]}" in warning


def test_two_classes_that_overlap_are_not_called_one_group():
    rng, classes = np.random.default_rng(0), np.arange(900) % 3
    found = clustered([np.array([[0, 0], [4.2, 0], [0, 15]])[classes] + rng.normal(size=(900, 2))], 3)
    assert (found.details["separated_groups"], found.warnings) == (2, [])


def test_groups_that_k_leaves_no_room_for_are_told_and_saved(bacdl, blobs, save):
    views, classes = blobs((50,) * 4)
    done = bacdl("cluster", save("data.npz", views), "-k", 2, "-o", "run")
    assert "warning: another grouping: gaps separate 4 groups" in done.err and "try -k 4" in done.err
    saved = pd.read_csv("run/groups.csv")
    assert saved["sample"].tolist() == list(range(200))
    assert np.count_nonzero(contingency(classes, saved["group"].to_numpy())) == 4


@pytest.mark.parametrize("k", [3, 4, "auto"])
def test_samples_that_stand_apart_in_one_view_alone_may_be_failed_assays(blobs, k):
    views, _ = blobs((120,) * 3, (40, 60), apart=1, ratio=0)
    views[1] += 8
    views[1][:36] = np.random.default_rng(1).normal(2, 1, (36, 60))
    [warning] = [text for text in clustered(views, k).warnings if text.startswith("possible failed assays")]
    assert "in view X1," in warning


def test_a_subtype_that_only_one_view_shows_is_no_failed_assay(blobs):
    views, classes = blobs((100, 100, 120), (40, 60), apart=1, ratio=0)
    views[1][np.flatnonzero(classes == 2)[:50]] += 2
    assert clustered(views, 4).warnings == []


def test_a_view_whose_rows_are_in_another_order_is_named(blobs, method):
    views, _ = blobs((80,) * 3, ratio=0)
    views[1] = np.random.default_rng(0).permutation(views[1])
    warning = clustered(views, 3, method).warnings[0]
    assert warning.startswith("views disagree: view X1 agrees with no other")


def test_a_view_of_noise_is_no_disagreement(blobs):
    views, _ = blobs((80,) * 3)
    found = clustered([*views, np.random.default_rng(0).normal(size=(240, 30))], 3)
    assert (found.warnings, found.model.weights.argmin()) == ([], 3)


def test_labels_that_tell_which_samples_have_a_view_are_warned_of(blobs):
    views, classes = blobs((50,) * 3, ratio=0)
    views[2][classes == 0] = np.nan
    dataset = from_arrays(views)
    [warning] = follows_missing_pattern(dataset, classes)
    assert "which samples have X2;" in warning
    assert follows_missing_pattern(dataset, np.random.default_rng(0).permutation(classes)) == []
    assert clustered(views, 3).warnings == [warning]


@pytest.mark.parametrize(("k", "widths", "apart"), [(2, (4, 4), 0.6), (4, (20, 30, 10), 0.35), (5, (12, 12), 0.55)])
def test_each_third_by_confidence_is_right_as_often_as_it_says(blobs, k, widths, apart):
    views, classes = blobs((2400 // k,) * k, widths, apart, ratio=0.5)
    found = clustered(views, k).prediction
    right = contingency(classes, found.labels).argmax(0)[found.labels] == classes
    assert 0.6 < right.mean() < 0.95
    for third in np.array_split(np.argsort(found.confidence), 3):
        assert found.confidence[third].mean() == pytest.approx(right[third].mean(), abs=0.05)


def test_noise_gets_the_confidence_of_a_guess(blobs):
    assert clustered(blobs((100,) * 4, apart=0)[0], 4).prediction.confidence.max() == pytest.approx(0.25)
