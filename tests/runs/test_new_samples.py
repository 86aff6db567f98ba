"""``predict`` and ``impute`` on a Dask cluster give what they give on an input that is read whole."""

from pathlib import Path

import numpy as np
import pytest

from bacdl_cli.core.runs import chunks

distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as cluster:
        yield "--scheduler", cluster.scheduler_address


@pytest.fixture
def views(bacdl, blobs, save, monkeypatch):
    """new.npz, in three chunks. Only the last has a gap, and the first lacks a class."""
    monkeypatch.setattr(chunks, "MOST_ROWS", 2048)
    views, classes = blobs((1500, 1500, 1500), (4, 3))
    assert bacdl(
        "cluster", save("old.npz", [x[:100] for x in views]), "-k", 3, "--method", "kmeans", "-o", "run"
    ).labels
    views[0][-1] = 1, np.nan, 1, 1
    save("new.npz", views, y=np.where(np.arange(4500) < 2048, np.maximum(classes, 1), classes))
    return views


def test_workers_label_check_and_rescale(bacdl, save, views, scheduler):
    whole = bacdl("predict", "run", "new.npz", "-o", "whole.csv").labels
    assert bacdl("predict", "run", "new.npz", "-o", "parts.csv", *scheduler).labels == whole
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()
    shifted = save("shifted.npz", [views[0] + 100, views[1]])
    assert bacdl("predict", "run", shifted, *scheduler).refused("--rescale")
    assert np.mean(np.equal(bacdl("predict", "run", shifted, "--rescale", *scheduler).labels, whole)) > 0.95


def test_workers_write_their_own_completed_chunks(bacdl, views, scheduler):
    whole = bacdl("impute", "run", "new.npz", "-o", "whole.npz", "--json").json
    assert bacdl("impute", "run", "new.npz", "-o", "parts.zarr", "--json", *scheduler).json["views"] == whole["views"]
    parts, stored = zarr.open_group("parts.zarr", mode="r"), np.load("whole.npz")
    for name in ("X0", "X1", "mask", "cell_mask_0"):
        np.testing.assert_allclose(parts[name][:], stored[name], atol=1e-4)
    assert np.array_equal(np.array(parts.attrs["class_names"])[parts["y"][:]], stored["class_names"][stored["y"]])
    assert bacdl("impute", "run", "new.npz", "-o", "parts.npz", *scheduler).refused("--scheduler", ".zarr")
