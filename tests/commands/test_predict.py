import shutil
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
        ("mirna", lambda frame: frame.add_prefix("x"), ("view mirna", "does not clearly match a view")),
        ("lipid", lambda frame: frame.add_prefix("x"), ("view lipid", "does not clearly match a view")),
    ],
)
def test_a_mismatch_names_the_view(bacdl, tables, name, change, words):
    change(tables["rna"]).to_csv(f"new/{name}.csv")
    assert bacdl("predict", "run", f"new/{name}.csv").refused(*words)


def test_a_name_matches_as_a_word(bacdl, blobs):
    for name, x in zip(("rna", "protein"), blobs(widths=(10, 10), ratio=0)[0], strict=True):
        np.savetxt(f"{name}.csv", x, delimiter=",")
    assert bacdl("cluster", "rna.csv", "protein.csv", "-k", 3, "--method", "kmeans", "-o", "run").status == 0
    for name in ("march_rna", "rna2", "mirna"):
        shutil.copy("rna.csv", f"{name}.csv")
    same = bacdl("predict", "run", "rna.csv").labels
    assert bacdl("predict", "run", "march_rna.csv").labels == bacdl("predict", "run", "rna2.csv").labels == same
    assert bacdl("predict", "run", "mirna.csv").refused("view mirna", "does not clearly match a view")


def test_a_view_numbered_anew_is_matched_by_its_width_or_refused(bacdl, blobs, save):
    views, _ = blobs(widths=(10, 10, 7), ratio=0)
    assert bacdl("cluster", save("data.npz", views), "-k", 3, "--method", "kmeans", "-o", "run").status == 0
    assert bacdl("predict", "run", save("b.npz", views[1:2])).refused("does not clearly match a view", "rows of NaN")
    assert bacdl("predict", "run", save("c.npz", views[2:]), "--json").json["views"][0]["view"] == "X2"
    assert [view["view"] for view in bacdl("predict", "run", save("ab.npz", views[:2]), "--json").json["views"]] == [
        "X0",
        "X1",
    ]
    np.savez("named.npz", X1=views[1])
    assert bacdl("predict", "run", "named.npz", "--json").json["views"][0]["view"] == "X1"


def test_absent_features_are_empty_cells_and_others_are_left_out(bacdl, tables):
    tables["rna"].assign(rna0=np.nan, rna4=np.nan).to_csv("new/gaps.csv")
    tables["rna"].drop(columns=["rna0", "rna4"]).assign(age=1.5).to_csv("new/rna.csv")
    done, gaps = (bacdl("predict", "run", f"new/{name}.csv", "--json") for name in ("rna", "gaps"))
    assert "8 of the run's 10 features" in done.err and "age" in done.err
    assert done.json["views"] == [{"view": "rna", "input": "rna", "features": 10, "shared": 8}]
    assert done.json["labels"] == gaps.json["labels"]
    assert done.json["confidence"] == pytest.approx(gaps.json["confidence"], abs=1e-3)


def test_other_units_are_refused_until_rescaled_or_taken_as_they_are(bacdl, tables):
    same = bacdl("predict", "run", "rna.csv", "protein.csv").labels
    (2 ** tables["rna"]).to_csv("new/rna.csv")
    line = "predict", "run", "new/rna.csv", "protein.csv"
    assert bacdl(*line, "-o", "labels.csv").refused("view rna", "--rescale", "--as-is")
    assert not Path("labels.csv").exists()
    assert bacdl(*line, "--rescale").labels == same
    anyway = bacdl(*line, "--as-is", "-q")
    assert len(anyway.labels) == 120 and "warning: view rna does not resemble" in anyway.err
    assert bacdl(*line, "--as-is", "--rescale").refused("contradict")


def test_a_run_of_format_1_says_what_it_lacks(bacdl):
    stored = Path(__file__).parents[1] / "runs" / "format-1"
    line = stored / "bacdl", stored / "data.npz"
    assert "earlier release" in bacdl("predict", *line).err
    assert bacdl("predict", *line, "--rescale").refused("--rescale needs", "repeat the run")
    assert bacdl("impute", *line, "-o", "full.npz").refused("impute needs", "repeat the run")


def test_a_run_without_its_batches_needs_those_of_new_samples(bacdl, tables):
    site = pd.Series(np.repeat(["north", "south"], 60), tables["rna"].index, name="site")
    site.to_csv("sites.csv")
    shifted = tables["rna"].add(20.0 * (site == "south"), axis=0)
    shifted.to_csv("new/rna.csv")
    line = "new/rna.csv", "--batch", "sites.csv:site"
    fitted = bacdl("cluster", *line, "-k", "auto", "-o", "corrected").labels
    assert scores(pd.read_csv("run/labels.csv")["label"].to_numpy(), fitted)["acc"] > 0.95
    assert bacdl("predict", "corrected", *line).labels == fitted
    assert bacdl("predict", "corrected", "new/rna.csv").refused("north, south", "--batch", "--rescale")
    assert bacdl("predict", "run", *line).refused("removed no batches")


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
