"""An input of over 100,000 samples, read in chunks here and on Dask workers."""

import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bacdl_cli import BACDL
from bacdl_cli.core.data.dataset import digest
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.load import load
from bacdl_cli.core.runs import chunks
from bacdl_cli.core.utils.messages import Progress

zarr = pytest.importorskip("zarr")

SAMPLES = 104_000
FIT = ("--method", "kmeans", "--max-iter", 5)
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def arrays():
    """Sorted by class, with a class of one sample. X2 is rare, and X3 is tied to the others by 20 samples."""
    rng = np.random.default_rng(0)
    classes = np.arange(SAMPLES) * 3 // SAMPLES
    views = [np.float32(6 * np.eye(3)[classes] + rng.standard_normal((SAMPLES, 3))) for _ in range(4)]
    views[1][::3], views[2][:-40], views[3][:50_000], views[3][50_300:] = np.nan, np.nan, np.nan, np.nan
    for view in views[:2]:
        view[50_020:50_300] = view[70_000] = np.nan
    views[0][[10, 90_000], 1], views[0][80_000] = np.nan, 0
    classes[-1] = 3
    return {f"X{r}": view for r, view in enumerate(views)} | {"y": classes}


def as_zarr(path, arrays):
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=array, chunks=(40_000, *array.shape[1:]))
    return path


@pytest.fixture(scope="module")
def group(arrays, tmp_path_factory):
    return as_zarr(tmp_path_factory.mktemp("input") / "data.zarr", arrays)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    scratch = tmp_path_factory.mktemp("dask")
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=scratch, **ON_LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def on(dask):
    return "--scheduler", dask.scheduler.address


def files(folder, *names):
    names = names or [path.name for path in Path(folder).iterdir() if path.suffix in (".csv", ".npy", ".json", ".yaml")]
    return {name: Path(folder, name).read_bytes() for name in names}


def test_every_format_and_the_estimator_give_one_run(bacdl, arrays, group):
    np.savez("data.npz", **arrays)
    np.savez_compressed("packed.npz", **arrays)
    runs = {
        name: bacdl("cluster", data, *FIT, "--resamples", 2, "-o", name, "--json").json
        for name, data in (("zarr", group), ("npz", "data.npz"), ("whole", "packed.npz"))
    }
    same = ("labels.csv", "stability.csv", "embedding.npy", "weights.csv")
    assert files("zarr", *same) == files("npz", *same) == files("whole", *same)
    assert {run["input"]["digest"] for run in runs.values()} == {digest(load([Path("data.npz")]))}
    with pytest.warns(UserWarning):
        estimator = BACDL(4, method="kmeans", max_iter=5).fit([arrays[f"X{r}"] for r in range(4)])
    assert estimator.labels_.tolist() == runs["zarr"]["labels"] == bacdl("predict", "zarr", group).labels
    assert np.array_equal(np.load("zarr/embedding.npy"), estimator.embedding_)


def test_the_record_and_the_notes_count_the_whole_input(bacdl, arrays, group, monkeypatch):
    monkeypatch.setattr("bacdl_cli.core.runs.cluster.load", None)
    done = bacdl("cluster", group, *FIT, "-o", "run")
    record, table = json.loads(Path("run/run.json").read_text()), pd.read_csv("run/labels.csv")
    assert (table["sample"].tolist(), table["label"].tolist()) == (list(range(SAMPLES)), done.labels)
    assert (record["input"]["samples"], record["sizes"]) == (SAMPLES, [done.labels.count(c) for c in range(4)])
    assert [view["observed"] for view in record["views"]] == [
        np.nan_to_num(arrays[f"X{r}"]).any(1).sum() for r in range(4)
    ]
    assert pd.crosstab(table["label"], arrays["y"]).max(axis=1).sum() > 0.99 * SAMPLES
    assert all(words in done.err for words in ("2 empty cells", "1 in X0", "1 sample, first sample 70001", "k = 4"))


@pytest.mark.parametrize("where", ["here", "on workers"])
def test_a_bad_value_in_the_last_chunk_leaves_nothing(bacdl, arrays, request, where):
    bad = arrays["X0"].copy()
    bad[-2, 0] = np.inf
    np.savez("bad.npz", **arrays | {"X0": bad})
    flags = on(request.getfixturevalue("dask")) if where == "on workers" else ()
    assert bacdl("cluster", "bad.npz", *FIT, "-o", "run", "-q", *flags).refused("X0", "infinite", "sample 103999")
    assert os.listdir() == ["bad.npz"]


def test_a_damaged_byte_and_a_repeated_id_are_found_across_chunks(bacdl, arrays):
    ids = np.arange(SAMPLES).astype("U6")
    ids[-1] = "5"
    np.savez("twice.npz", **arrays, ids=ids)
    assert bacdl("cluster", "twice.npz", *FIT, "-q").refused("'5' occurs 2 times")
    np.savez("damaged.npz", **arrays)
    with open("damaged.npz", "r+b") as file:
        file.seek(1_000_000)
        file.write(bytes(4))
    assert bacdl("cluster", "damaged.npz", *FIT, "-q").refused("checksum")


def test_workers_give_the_same_run_though_one_dies_on_a_chunk(bacdl, group, dask, monkeypatch, tmp_path):
    def die_once(mark):
        from bacdl_cli.core.runs import labelling

        printed = labelling._printed

        def die(form, prediction, chunk):
            if not os.path.exists(mark):
                Path(mark).touch()
                os._exit(1)
            return printed(form, prediction, chunk)

        labelling._printed = die

    flags = ("cluster", group, *FIT, "--resamples", 2)
    here = bacdl(*flags, "-o", "here").labels
    dask.run(die_once, tmp_path / "died")
    monkeypatch.setattr(chunks.Chunks, "each", None)
    assert bacdl(*flags, "-o", "there", *on(dask)).labels == here
    assert Path("died").exists()
    assert (files("there"), sorted(os.listdir("there"))) == (files("here"), sorted(os.listdir("here")))


def test_workers_give_a_small_input_its_usual_run(bacdl, blobs, save, dask):
    data = save("small.npz", blobs(apart=0.7)[0], ids=[f"s{row}" for row in range(120)])
    flags = ("cluster", data, "-k", 3, "--resamples", 2, "--json")
    here, there = bacdl(*flags, "-o", "here").json, bacdl(*flags, "--no-save", *on(dask)).json
    assert here.pop("confidence") == pytest.approx(there.pop("confidence"), abs=2e-4)
    assert here | {"folder": None} == there


def test_workers_that_cannot_write_the_output_or_read_the_input_are_named(bacdl, group, dask):
    def see_nothing_unshared():
        import posix

        posix.access = lambda path, mode, **more: "unshared" not in str(path) and os.access(path, mode, **more)

    dask.run(see_nothing_unshared)
    assert bacdl("cluster", group, *FIT, "-o", "run", "-q", *on(dask)).status == 0
    done = bacdl("impute", "run", group, "-o", "unshared/full.zarr", "-q", *on(dask))
    assert done.refused("worker tcp://127.0.0.1", "cannot write") and not os.listdir("unshared")
    own = shutil.copytree(group, "unshared.zarr")
    assert bacdl("cluster", own, *FIT, "-q", *on(dask)).refused("cannot read", "unshared.zarr", "same path")


@pytest.mark.parametrize(
    ("name", "method", "words"), [("digits.mat", "bacdl", ".zarr"), ("digits.npz", "cbg", "all samples")]
)
def test_what_cannot_be_chunked_is_refused_before_connecting(bacdl, sample_data, monkeypatch, name, method, words):
    pytest.importorskip("distributed")
    monkeypatch.setattr(chunks, "connect", None)
    assert bacdl("cluster", sample_data / name, "--method", method, "--scheduler", "none").refused("--scheduler", words)


def test_sparse_views_ids_and_named_classes_are_the_same_in_chunks_as_whole(bacdl, arrays):
    counts = sparse.csr_array(np.nan_to_num(arrays["X0"]).round().clip(0))
    fields = {f"X1_{name}": getattr(counts, name) for name in ("data", "indices", "indptr", "shape")}
    ids = np.strings.add("=s,", np.random.default_rng(0).permutation(SAMPLES).astype(str))
    named = {"X0": arrays["X1"], **fields, "ids": ids, "y": np.array(list("abcd"))[arrays["y"]]}
    np.savez("data.npz", **named)
    np.savez_compressed("packed.npz", **named)
    assert chunks.chunked_source([Path("data.npz")], ReadOptions(), None)
    chunked, whole = (bacdl("cluster", f"{name}.npz", *FIT, "-o", name, "--json").json for name in ("data", "packed"))
    assert files("data", "labels.csv", "markers.csv") == files("packed", "labels.csv", "markers.csv")
    assert (chunked["input"]["digest"], len(chunked["sizes"])) == (whole["input"]["digest"], 4)
    assert chunked["sample_ids"] == ids.tolist()


def test_a_lost_scheduler_and_a_lack_of_workers_are_told(bacdl, group, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(chunks, "PATIENCE", 0.05)
    with distributed.LocalCluster(n_workers=0, **ON_LOOPBACK) as empty:
        said = []
        monkeypatch.setattr(Progress, "note", lambda _, message: said.append(message))
        closing = threading.Timer(1, empty.close)
        monkeypatch.setattr(Progress, "stage", lambda *_: closing.start())
        done = bacdl("cluster", group, *FIT, "-o", "run", "-q", "--scheduler", empty.scheduler_address)
        closing.join()
    assert done.refused("lost the Dask scheduler") and not os.listdir()
    assert [message.partition(";")[0] for message in said] == ["waiting for a worker"]


@pytest.mark.parametrize("seed", range(3))
def test_chunked_and_whole_reading_give_the_same_files(bacdl, seed):
    """Counts, amounts and signed values, with rows of zeros and of NaN. A compressed .npz is read whole."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 3, SAMPLES)
    rates = rng.gamma(0.5, 8, (3, 24))[classes] * rng.lognormal(0, 0.5, (SAMPLES, 1))
    other = rng.normal(0, 1, (3, 4))[classes] + rng.normal(0, 0.4, (SAMPLES, 4))
    views = {"X0": np.float32(rng.poisson(rates)), "X1": np.float32(np.exp(other) if seed % 2 else other)}
    views["X0"][rng.integers(0, SAMPLES, 1 + 20 * seed)] = 0
    views["X1"][rng.random(SAMPLES) < 0.1 * seed] = np.nan
    np.savez("chunked.npz", **views)
    np.savez_compressed("whole.npz", **views)
    for name in ("chunked", "whole"):
        bacdl("cluster", f"{name}.npz", "-k", 3, "--seed", seed, *FIT, "-o", name)
    compared = ("labels.csv", "markers.csv", "weights.csv", "profile.json")
    assert files("chunked", *compared) == files("whole", *compared)
