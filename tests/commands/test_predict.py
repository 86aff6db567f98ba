from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.analysis.metrics import scores


@pytest.fixture
def tables(bacdl, blobs):
    """rna.csv and protein.csv, fitted into a folder named run."""
    frames = {}
    for name, x in zip(("rna", "protein"), blobs(widths=(10, 10), ratio=0)[0], strict=True):
        ids = pd.Index([f"s{i:03}" for i in range(len(x))], name="id")
        frames[name] = pd.DataFrame(x, ids, [f"{name}{j}" for j in range(10)])
        frames[name].to_csv(f"{name}.csv")
    assert bacdl("cluster", "rna.csv", "protein.csv", "-k", 3, "-o", "run").status == 0
    Path("new").mkdir()
    return frames


def test_fitted_samples_get_their_labels_back_in_any_batch(bacdl, blobs, save, method):
    views, _ = blobs(apart=0.6)
    fitted = bacdl("cluster", save("data.npz", views), "-k", 3, "--method", method, "-o", "run", "--json").json
    for rows in (np.arange(120), np.arange(120)[::-7], *np.arange(6)[:, None]):
        placed = bacdl("predict", "run", save("new.npz", [x[rows] for x in views]), "--json").json
        assert placed["labels"] == np.take(fitted["labels"], rows).tolist()
        assert placed["confidence"] == pytest.approx(np.take(fitted["confidence"], rows), abs=0.01)


@pytest.mark.parametrize("name", ["bacdl", "cbg", "kmeans"])
def test_new_samples_land_with_their_class(bacdl, blobs, save, name):
    views, classes = blobs((80, 80, 80), ratio=0.2)
    old = bacdl("cluster", save("old.npz", [x[:180] for x in views]), "-k", 3, "--method", name, "-o", "run").labels
    new = bacdl("predict", "run", save("new.npz", [x[180:] for x in views])).labels
    assert scores(classes, old + new)["acc"] > 0.95


def test_an_empty_cell_is_filled_from_the_run_not_the_batch(bacdl, tables):
    gappy = tables["rna"].copy()
    gappy.iloc[0, :6] = np.nan
    sure = []
    for rows in (slice(None), slice(3)):
        gappy[rows].to_csv("new/rna.csv")
        sure.append(bacdl("predict", "run", "new/rna.csv", "--json").json["confidence"][0])
    assert sure[0] == pytest.approx(sure[1], abs=1e-3)


def test_views_and_features_are_matched_by_name(bacdl, tables):
    tables["rna"].iloc[:, ::-1].to_csv("new/march.csv")
    done = bacdl("predict", "run", "protein.csv", "new/march.csv", "-o", "new/labels.csv")
    assert "read march as the run's view rna" in done.err
    pd.testing.assert_frame_equal(pd.read_csv("new/labels.csv"), pd.read_csv("run/labels.csv"), atol=1e-3)


def test_one_view_is_enough_but_less_sure(bacdl, tables):
    fitted, placed = pd.read_csv("run/labels.csv"), bacdl("predict", "run", "protein.csv", "--json").json
    assert np.mean(fitted["label"] == placed["labels"]) > 0.95
    assert np.mean(placed["confidence"]) < fitted["confidence"].mean()


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("rna", lambda frame: frame.iloc[:, :4], ("view rna", "only 4 of the 10", "rna4")),
        ("mirna", lambda frame: frame.add_prefix("x"), ("view mirna", "matches no one view")),
        ("lipid", lambda frame: frame.add_prefix("x"), ("view lipid", "matches no one view")),
    ],
)
def test_a_mismatch_names_the_view(bacdl, tables, name, change, words):
    change(tables["rna"]).to_csv(f"new/{name}.csv")
    assert bacdl("predict", "run", f"new/{name}.csv").refused(*words)


def test_numbered_views_match_across_formats(bacdl, sample_data):
    fitted = bacdl("cluster", sample_data / "digits.mat", "--method", "kmeans", "-o", "run").labels
    assert bacdl("predict", "run", sample_data / "digits.npz").labels == fitted


def test_an_output_replaces_nothing_unasked(bacdl, tables):
    assert bacdl("predict", "run", "rna.csv", "-o", "rna.csv", "--force").refused("is an input")
    assert bacdl("predict", "run", "rna.csv", "-o", "run/labels.csv").refused("--force")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path, stored: np.savez(path, **stored | {"format_version": 99}), ("format version 99", "upgrade")),
        (lambda path, stored: np.savez(path, **dict(list(stored.items())[:-1])), ("model",)),
        (lambda path, stored: np.savez(path, **stored | {"outline": np.array([{}])}), ("model",)),
        (lambda path, stored: path.write_bytes(path.read_bytes()[:999]), ("model",)),
        (lambda path, stored: path.unlink(), ("does not exist",)),
    ],
)
def test_a_newer_or_damaged_model_is_refused(bacdl, tables, spoil, words):
    path = Path("run/model.npz")
    with np.load(path) as stored:
        members = dict(stored)
    spoil(path, members)
    assert bacdl("predict", "run", "rna.csv").refused("model.npz", *words)
