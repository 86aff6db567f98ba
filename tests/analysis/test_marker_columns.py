"""Which markers get a fold change and a p-value."""

import numpy as np
import pandas as pd
import pytest

CLASSES = np.arange(120) % 2


def markers_of(bacdl, x, k=2):
    pd.DataFrame(x).add_prefix("f").to_csv("x.csv", index=False)
    assert bacdl("cluster", "x.csv", "-k", k, "-o", "run").status == 0
    return pd.read_csv("run/markers.csv", dtype={"one_group_with": str})


def test_logarithms_above_a_background_differ_by_their_fold_change(bacdl):
    rng, is_marker = np.random.default_rng(0), np.arange(300) < 20
    x = 6 + 0.2 * rng.exponential(size=(120, 300)) ** 2 / 3 + is_marker * (4 + 2 * CLASSES[:, None])
    changes = markers_of(bacdl, x).set_index("feature").log2_fold_change[[f"f{at}" for at in range(20)]]
    assert changes.abs().to_numpy() == pytest.approx(2, abs=0.1)


def test_ages_and_indicators_have_no_fold_change(bacdl):
    rng = np.random.default_rng(0)
    levels = 50 * rng.lognormal(0, 0.5, (120, 8)) * 4 ** CLASSES[:, None]
    x = np.column_stack([levels, rng.integers(30, 50, 120) + 20 * CLASSES, 1 + CLASSES])
    changes = markers_of(bacdl, x).query("cluster == 0").set_index("feature").log2_fold_change
    assert changes[["f8", "f9"]].isna().all()
    assert changes.drop(["f8", "f9"]).abs().to_numpy() == pytest.approx(2, abs=0.5)


def test_one_gaussian_gets_effects_and_no_p_values(bacdl):
    rng = np.random.default_rng(0)
    markers = markers_of(bacdl, np.repeat(rng.normal(size=(120, 4)), 30, 1) + rng.normal(size=(120, 120)), 3)
    assert markers.effect.abs().max() > 0.5 and markers[["p", "fdr"]].isna().all(axis=None)
    assert "no p-values" in str(bacdl("report", "run", "--json").json["findings"])


def test_the_halves_of_one_group_are_marked_as_such(bacdl, blobs):
    markers = markers_of(bacdl, blobs((150, 60, 60), (12,), apart=3)[0][0], 4)
    twins = markers.groupby("cluster").one_group_with.first().dropna().astype(int).to_dict()
    assert len(twins) == 2 and all(twins[other] == cluster for cluster, other in twins.items())
    sentence = bacdl("report", "run", "--json").json["clusters"][min(twins)]["sentence"]
    assert f"It is one group with cluster {max(twins)}" in sentence
