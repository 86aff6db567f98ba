"""Variables that are not what their names or shapes suggest, and those that describe the samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from bacdl_cli.core.io.arrays.matlab import mat_io
from bacdl_cli.core.io.common.classes import plausible
from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.io.load import load, source_files

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (np.arange(90) % 3, True),
        (np.arange(400) // 4 + 1, True),
        (np.array([10, 20, 99] * 9), True),
        (np.array([1, -1] * 9), True),
        (np.array([1] * 40 + [2] * 30 + [3, 5]), True),
        (np.array(["a", "b", "NA"] * 9), True),
        (RNG.integers(0, 300, 90), False),
        (RNG.poisson(60, 200), False),
        (RNG.permutation(90), False),
        (RNG.normal(size=90), False),
    ],
)
def test_what_looks_like_classes(values, classes):
    assert plausible(values) == classes


@pytest.mark.parametrize("y", [np.arange(14) ** 2 + 3, np.arange(14) / 3])
def test_a_measurement_named_like_labels(y, small, read):
    savemat("d.mat", {"X": small.views[0].T, "Y": y})
    dataset = read("d.mat")
    assert (dataset.samples, dataset.labels) == (14, None)
    assert "pass --labels Y" in dataset.notices[0]
    np.testing.assert_array_equal(dataset.annotations["Y"], y)


@pytest.mark.parametrize(
    ("size", "labelled"), [("first", True), ("first", False), ("last", True), ("spconvert", True), (None, True)]
)
def test_a_triplet_lists_size_row(size, labelled, small, read):
    x = np.where(small.views[0] > 40, np.round(small.views[0]), 0)
    x = np.pad(x, ((0, 0), (0, 2 if size else 0)))
    rows, columns = np.nonzero(x)
    cells = [[*place] for place in zip(rows + 1, columns + 1, x[rows, columns], strict=True)]
    if size:
        cells.insert(0 if size == "first" else len(cells), [*x.shape, 0 if size == "spconvert" else len(cells)])
    beside = {"X2": small.views[1], "Y": small.y} if labelled else {"X2": np.array(cells)}
    np.savez("d.npz", **{name.lower(): value for name, value in ({"X1": np.array(cells)} | beside).items()})
    np.testing.assert_array_equal(read("d.npz").views[0].values.toarray(), x)


def test_whole_data_sets_are_not_fused(small, read, refusal):
    for name in ("one.mat", "two.mat"):
        savemat(name, {"X1": small.views[0], "X2": small.views[1], "Y": small.y})
    assert "whole data sets" in refusal("one.mat", "two.mat")
    assert [view.width for view in read("one.mat", "two.mat", views="one.mat:X1,two.mat:X2").views] == [5, 4]
    for name, x in zip("abc", [small.views[0], small.views[0] + 1, small.views[1]], strict=True):
        np.savez(f"{name}.npz", X=x, y=small.y)
    assert "whole data sets" in refusal("a.npz", "b.npz")
    assert len(read("a.npz", "c.npz").views) == len(read("a.npz", "b.npz", views="a.npz,b.npz").views) == 2
    np.savez("d.npz", X_train=small.views[0], X_test=small.views[0] + 1)
    assert "training and testing" in refusal("d.npz")


def test_flags_for_one_array_file(small, read):
    np.save("a.npy", small.filled(0)[0].T)
    np.save("b.npy", small.filled(0)[1])
    own = Input(Path("a.npy"), ReadOptions(samples_in="columns", zero_rows="observed"), "rna")
    rna, other = load([own, Path("b.npy")]).views
    assert (rna.name, rna.width, other.name) == ("rna", 5, "b")
    np.testing.assert_array_equal(other.observed, small.mask[:, 1])
    assert rna.observed.all()


@pytest.mark.parametrize("writer", ["scipy", "mat-io"])
def test_text_beyond_ascii(writer, small, read):
    ids = [f"é{name}\N{GRINNING FACE}" for name in small.ids]
    cell = np.empty((14, 1), object)
    cell[:, 0] = [np.array([name]) for name in ids]
    variables = {"X": small.views[0], "ids": cell, "male": small.y[:, None] == 1}
    with mat_io("d.mat") as matio:
        savemat("d.mat", variables) if writer == "scipy" else matio.save_to_mat("d.mat", variables, version="v7")
    dataset = read("d.mat")
    assert (dataset.ids, dataset.labels) == (tuple(ids), None)


@pytest.mark.parametrize("start", [b"Octave-1-L\0", b"Octave-1-B\0", b"# Created by Octave", b"\x1f\x8b\x08"])
def test_octaves_own_formats(start, refusal):
    Path("d.mat").write_bytes(start + bytes(200))
    assert "save -v7" in refusal("d.mat")


@pytest.mark.parametrize("kind", [">U5", "S5"])
def test_labels_as_text_or_as_utf_8_bytes(kind, small, read):
    words = np.array(["a", "b", "c"] if kind[0] == ">" else [b"a", b"b", "é".encode()], kind)
    np.savez("d.npz", X0=small.views[0].astype(">f8"), y=words[small.y])
    np.testing.assert_array_equal(read("d.npz").labels, small.y)


@pytest.mark.parametrize("dtype", ["f2", ">f2", ">f4"])
@pytest.mark.parametrize("layout", ["ours", "csr", "csc", "coo"])
def test_sparse_values_that_scipy_cannot_compute_with(dtype, layout, small, read):
    x = np.round(small.filled(0)[0])
    matrix = sparse.csr_array(x).asformat(layout.replace("ours", "csr"))
    sparse.save_npz("d.npz", matrix)
    members = dict(np.load("d.npz")) | {"data": matrix.data.astype(dtype)}
    ours = {f"X0_{name}": members.get(name) for name in ("data", "indices", "indptr", "shape")}
    np.savez("d.npz", **(ours if layout == "ours" else members))
    np.testing.assert_array_equal(read("d.npz").views[0].take(np.arange(14)).toarray(), x)


def test_the_note_on_gaps_names_the_first(small, read):
    small.views[0][[3, 8], [4, 0]] = np.nan
    np.savez("d.npz", X0=small.views[0], ids=small.ids, feature_names_0=list("abcde"))
    assert read("d.npz").notices == (
        "d.npz:X0 has 2 empty cells, first in sample '003', feature 'e'; a fit estimates them",
    )


def test_a_batch_variable_is_never_the_labels(small, read, refusal):
    np.savez("d.npz", X0=small.views[0], site=np.arange(14) % 2 + 1, dose=np.arange(14) / 3)
    dataset = read("d.npz", batch="site")
    assert (dataset.labels, dataset.batches.tolist()) == (None, ["1", "2"] * 7)
    assert "must hold groups" in refusal("d.npz", batch="dose")
    assert "names no column" in refusal("d.npz", batch="lane")


@pytest.mark.parametrize("source", ["about.csv:site", "about.npz:site"])
def test_batches_from_another_file_go_by_id(source, small, read):
    np.savez("d.npz", X0=small.views[0], ids=small.ids)
    about = pd.DataFrame({"site": ["n", "s"] * 7, "age": range(14)}, pd.Index(small.ids, name="id"))[:0:-1]
    about.to_csv("about.csv")
    np.savez("about.npz", site=about.site.to_numpy(str), ids=about.index.to_numpy(str))
    assert read("d.npz", batch=source).batches.tolist() == ["", "s"] + ["n", "s"] * 6
    assert source_files([Path("d.npz")], ReadOptions(batch=source))[1] == Path(source.partition(":")[0])
