"""What a fit never saw: another subtype, another unit, a view of one class; and uneven guides and batches."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from bacdl_cli import BACDL


def test_a_new_subtype_gets_a_low_confidence_and_is_counted(blobs):
    views, _ = blobs((300, 300, 300), (80, 60), apart=1, ratio=0)
    model, rng = BACDL(3).fit([x[:600] for x in views]), np.random.default_rng(1)
    with warnings.catch_warnings(action="error"):
        assert np.quantile(model.predict_confidence([x[600:] for x in views]), 0.05) > 0.9
    shifted = [x[600:] + np.outer(np.arange(300) < 60, rng.choice([-1, 1], x.shape[1])) for x in views]
    with pytest.warns(UserWarning, match=r"(59|6\d) of 300 samples resemble none"):
        assert np.median(model.predict_confidence(shifted)[:60]) < 0.05


@pytest.mark.parametrize("unit", [2, 0.5])
def test_another_unit_is_refused_where_one_high_cluster_is_not(unit):
    rng, classes = np.random.default_rng(0), np.arange(600) % 3
    centres = rng.normal(2, 1, 20) + rng.normal(0, 0.3, (3, 20)) + np.array([[-0.6], [0], [0.6]])
    x = np.exp(centres[classes] + rng.normal(0, 0.5, (600, 20)))
    model = BACDL(3).fit([x[:300]])
    with pytest.raises(ValueError, match="times theirs, which moves labels"):
        model.predict([unit * x[300:]])
    for own in range(3):
        assert np.bincount(model.predict([x[300 + own :: 3]])).max() > 90


def test_a_view_that_a_class_never_has_cannot_be_estimated_for_it(bacdl, blobs, save):
    views, classes = blobs((80, 80, 80), ratio=0)
    views[1][classes == 2] = np.nan
    labels = np.array(bacdl("cluster", save("d.npz", views), "-k", 3, "-o", "run").labels)
    done = bacdl("impute", "run", "d.npz", "-o", "full.npz", "--json").json
    lacking = labels[classes == 2][0]
    assert done["views"][1]["explained"] is None
    assert done["views"][1]["clusters"][lacking] == {"cluster": lacking, "lacking": 80, "fitted": 0, "explained": None}
    assert f"view X1 cannot be estimated in cluster {lacking}" in done["warnings"][0]


def test_the_errors_in_a_large_class_of_the_guide_do_not_outvote_a_small_one(bacdl, blobs, save):
    views, classes = blobs((300, 300, 300), (30, 20), apart=0.7, ratio=0)
    known, members = np.full(900, -1), [np.flatnonzero(classes == own) for own in range(3)]
    known[members[0][:200]], known[members[1][:5]], known[members[2][:5]], known[members[1][5:25]] = 0, 1, 2, 0
    done = bacdl("cluster", save("d.npz", views, known=known), "--labels", "none", "--guide", "known", "--no-save")
    assert adjusted_rand_score(classes[known < 0], np.array(done.labels)[known < 0]) > 0.93


@pytest.mark.parametrize("own", range(3))
def test_a_batch_of_one_class_stays_that_class(own, blobs):
    (x,), classes = blobs((200,) * 4, (40,), apart=1, seed=own)
    sites = np.where((classes == own) & (np.arange(800) % 3 > 0), 2, np.arange(800) % 2)
    assert adjusted_rand_score(classes, BACDL(4).fit([x], batch=sites).labels_) > 0.95
    model = BACDL(4).fit([x[sites < 2]], batch=sites[sites < 2])
    with pytest.warns(UserWarning, match="new batch"):
        new = model.predict([x[sites == 2]], batch=sites[sites == 2])
    assert np.mean(new == np.bincount(model.labels_[classes[sites < 2] == own]).argmax()) > 0.95


def test_a_labelled_h5mu_loses_nothing_and_labels_every_spelling(bacdl, blobs):
    mudata, anndata, h5py = map(pytest.importorskip, ("mudata", "anndata", "h5py"))
    views, _ = blobs(widths=(8, 6), ratio=0)
    with warnings.catch_warnings(action="ignore"), anndata.settings.override(allow_write_nullable_strings=True):
        frames = [
            pd.DataFrame(x).add_prefix(mark).add_prefix(f"c{mark}", axis=0) for x, mark in zip(views, "-.", strict=True)
        ]
        mudata.MuData(dict(zip(("rna", "adt"), map(anndata.AnnData, frames), strict=True))).write("a.h5mu")
        with h5py.File("a.h5mu", "r+") as file:
            anndata.io.write_elem(file, "obs", anndata.io.read_elem(file["obs"]).assign(**{"rna:qc": 1.5, "bacdl": 7}))
    labels = bacdl("cluster", "a.h5mu", "-k", 3, "-o", "run").labels
    assert "keeps as bacdl_1" in bacdl("predict", "run", "a.h5mu", "-o", "b.h5mu").err
    with h5py.File("b.h5mu") as file:
        obs = anndata.io.read_elem(file["obs"])
    assert obs["bacdl"].astype(int).tolist() == labels * 2
    assert (obs["rna:qc"] == 1.5).all() and (obs["bacdl_1"] == 7).all()
