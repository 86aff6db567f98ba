import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat


@pytest.fixture
def complete(bacdl):
    rng = np.random.default_rng(0)
    np.savez("d.npz", X0=rng.random((40, 3)), X1=rng.integers(1, 9, (40, 5), np.uint8), y=np.arange(40) % 2)
    return "d.npz"


def test_tables_become_our_npz(bacdl):
    Path("a.csv").write_text("id,u,v,label\n007,1,2,x\n=1+1,3,,y\n")
    Path("b.csv").write_text("id,w\n=1+1,5\nnew,6\n")
    assert bacdl("preprocess", "a.csv", "b.csv", "-o", "out.npz").out.startswith("wrote out.npz: 3 samples")
    with np.load("out.npz") as stored:
        np.testing.assert_array_equal(stored["X0"], [[1, 2], [3, np.nan], [np.nan, np.nan]])
        np.testing.assert_array_equal(stored["X1"], [[np.nan], [5], [6]])
        assert stored["ids"].tolist() == ["007", "=1+1", "new"]
        assert stored["y"].tolist() == [0, 1, -1]


def test_mat_has_the_fields_layout(bacdl, complete):
    assert bacdl("preprocess", complete, "-o", "out.mat", "--missing-ratio", 0.5).status == 0
    stored, given = loadmat("out.mat"), np.load(complete)
    for r in range(2):
        data, rows = stored["data"][0, r], stored["index"][0, r].ravel().astype(int) - 1
        np.testing.assert_array_equal(data[:, rows].T, given[f"X{r}"][rows])
        assert np.isnan(np.delete(data, rows, axis=1)).all()
        np.testing.assert_array_equal(stored["truelabel"][0, r].ravel(), given["y"] + 1)


@pytest.mark.parametrize("scheme", ["samples", "views", "entries"])
def test_realised_shares_are_printed_and_saved(scheme, bacdl, complete):
    flags = "--missing-ratio", 0.3, "--missing-scheme", scheme, "--json"
    told = bacdl("preprocess", complete, "-o", "one.npz", "--seed", 1, *flags).json
    assert told["missing"][scheme] == pytest.approx(0.3)
    assert bacdl("inspect", "one.npz", "--json").json["missing"] == told["missing"]
    assert json.loads(np.load("one.npz")["record"].item()) == {
        "hidden": {"ratio": 0.3, "scheme": scheme, "seed": 1},
        "missing": told["missing"],
    }
    bacdl("preprocess", complete, "-o", "two.npz", "--seed", 2, *flags)
    assert (np.load("one.npz")["mask"] != np.load("two.npz")["mask"]).any()


@pytest.mark.parametrize("first", ["once.npz", "once.mat"])
def test_normalising_is_recorded_and_never_repeated(first, bacdl, complete):
    bacdl("preprocess", complete, "-o", first, "--normalize", "paper")
    assert bacdl("inspect", first, "--json").json["normalized"] == "paper"
    assert "normalised already" in bacdl("preprocess", first, "-o", "twice.npz", "--normalize", "paper").err
    bacdl("preprocess", complete, "-o", "direct.npz", "--normalize", "paper")
    np.testing.assert_array_equal(np.load("twice.npz")["X1"], np.load("direct.npz")["X1"])
    np.testing.assert_allclose(np.load("twice.npz")["X1"].sum(1), 1, rtol=1e-6)
    assert np.load("twice.npz")["normalized"] == "paper"


def test_nothing_is_replaced_without_force_and_an_input_never(bacdl, complete):
    Path("out.npz").write_text("mine")
    assert bacdl("preprocess", complete, "-o", "out.npz").refused("out.npz", "--force")
    assert Path("out.npz").read_text() == "mine"
    assert bacdl("preprocess", complete, "-o", "out.npz", "--force").status == 0
    Path("link.npz").symlink_to(complete)
    assert bacdl("preprocess", complete, "-o", "link.npz", "--force").refused("is an input")
    shutil.copy(complete, "truth.npz")
    done = bacdl("preprocess", complete, "--labels", "truth.npz:y", "-o", "truth.npz", "--force")
    assert done.refused("is an input")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--missing-ratio", 0.6, "--missing-scheme", "views"), "0.5 at most"),
        (("--missing-ratio", 1), "share no view"),
        (("--missing-ratio", 50), "from 0 to 1"),
        (("--missing-ratio", "nan"), "from 0 to 1"),
        (("--missing-scheme", "rows"), "samples, views or entries"),
        (("--normalize", "l2"), "none or paper"),
        (("--seed", -1), "seed"),
        (("-o", "out.csv"), ".npz, .mat"),
    ],
)
def test_a_refusal_writes_nothing(flags, words, bacdl, complete):
    assert bacdl("preprocess", complete, *flags, *(() if "-o" in flags else ("-o", "out.npz"))).refused(words)
    assert [path.name for path in Path().iterdir()] == [complete]


def test_a_zarr_group_is_replaced_only_if_it_is_ours(bacdl, complete):
    Path("mine.zarr").mkdir()
    Path("mine.zarr/zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    assert bacdl("preprocess", complete, "-o", "mine.zarr", "--force").refused("mine.zarr")
    assert [path.name for path in Path("mine.zarr").iterdir()] == ["zarr.json"]
    assert bacdl("preprocess", complete, "-o", "out.zarr").status == 0
    Path("out.zarr/notes.txt").write_text("mine")
    assert bacdl("preprocess", complete, "-o", "out.zarr").refused("--force")
    assert bacdl("preprocess", "out.zarr", "-o", "out.zarr", "--force").refused("its own input")
    assert bacdl("preprocess", complete, "--views", "X1", "-o", "out.zarr", "--force").status == 0
    assert [view["features"] for view in bacdl("inspect", "out.zarr", "--json").json["views"]] == [5]
    assert Path("out.zarr/notes.txt").read_text() == "mine"


def test_an_h5mu_without_room_is_refused_before_hdf5_writes(bacdl, complete, monkeypatch):
    pytest.importorskip("mudata")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    done = bacdl("preprocess", complete, "-o", "out.h5mu")
    assert done.status and "o space left" in done.err and [path.name for path in Path().iterdir()] == [complete]


def test_only_the_named_views_lose_samples(bacdl, blobs, save):
    data = save("three.npz", blobs(ratio=0)[0])
    told = bacdl("preprocess", data, "--missing-ratio", 0.9, "--missing-views", "1,X2", "-o", "p.npz", "--json").json
    assert [view["observed"] for view in told["views"]] == [12, 120, 12]
    grid = ("--method", "kmeans", "-k", 3, "--missing-ratio", 0.9, "--missing-views", "1,X2", "-o", "s", "--json")
    (row,) = bacdl("sweep", data, *grid).json["results"]
    assert row["missing_entries"] == pytest.approx(0.6)
    assert bacdl("sweep", data, *grid, "--missing-views", 2).refused("no view")
    refused = {"9": "X0, X1, X2", "1,2,3": "would leave a sample with no view"}
    for views, words in refused.items():
        assert bacdl("preprocess", data, "--missing-ratio", 0.9, "--missing-views", views, "-o", "q.npz").refused(words)
    assert bacdl("preprocess", data, "--missing-views", 1, "-o", "q.npz").refused("needs a --missing-ratio")
