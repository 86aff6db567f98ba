"""Files that are cut off, of another kind, too large, or unsafe."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from bacdl_cli.core.io.arrays.matlab import mat_io
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.utils.errors import InputError


def save_hdf(path, variables):
    with mat_io("d.mat") as matio:
        matio.save_to_mat(path, variables)


WRITERS = {
    "d.npz": lambda path, x: np.savez(path, X0=x),
    "d.npy": np.save,
    "d.mat": lambda path, x: savemat(path, {"X": x}),
    "hdf.mat": lambda path, x: save_hdf(path, {"X": x}),
    "d.xlsx": lambda path, x: pd.DataFrame(x).to_excel(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
def test_truncated(name, share, small, refusal):
    WRITERS[name](name, small.views[0])
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(share * len(whole))])
    message = refusal(name)
    assert name in message
    assert "truncated" in message


@pytest.mark.parametrize("name", ["d.mat", "d.npz", "d.csv", "d.h5mu", "d.xlsx"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (None, "no such file"),
    ],
)
def test_not_data(name, content, words, refusal):
    if content is not None:
        Path(name).write_bytes(content)
    assert words in refusal(name)


def test_stray_bytes_after_the_variables(small, read):
    savemat("d.mat", {"X": small.views[0], "Y": small.y})
    Path("d.mat").write_bytes(Path("d.mat").read_bytes() + b"left over from an older file")
    dataset = read("d.mat")
    np.testing.assert_array_equal(dataset.labels, small.y)
    assert "28 stray bytes" in dataset.notices[0]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_pickles_are_never_loaded(save, refusal):
    save("d.npz", X=np.array([Trap()]))
    assert "numpy.savez(file, X0=" in refusal("d.npz")
    assert not Path("unpickled").exists()


def test_declared_sizes_are_checked_before_allocating(refusal):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**7,) * 2})
    with zipfile.ZipFile("d.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("X0.npy", header.getvalue())
    assert "declares more values" in refusal("d.npz")

    save_hdf("d.mat", {"Y": np.ones((2, 1))})
    with h5py.File("d.mat", "r+") as file:
        file.create_dataset("X", (10**7, 10**7), "f8", chunks=(10, 10))
    assert "GB of memory" in refusal("d.mat")

    np.savez("d.npz", X0_data=[1.0], X0_indices=[0], X0_indptr=[0, 1], X0_shape=[1, 10**12])
    assert "the limit is" in refusal("d.npz")


def test_sparse_indices_out_of_range(refusal):
    np.savez("d.npz", X0_data=[1.0], X0_indices=[7], X0_indptr=[0, 1], X0_shape=[1, 3])
    assert "damaged" in refusal("d.npz")


def test_a_newer_format(refusal):
    np.savez("d.npz", X0=np.ones((3, 2)), bacdl_format=2)
    assert "newer format" in refusal("d.npz")


def test_inputs_that_do_not_go_together(refusal):
    np.savez("d.npz", X0=np.ones((3, 2)))
    Path("a.csv").write_text("a\n1.5\n")
    assert "--labels" in refusal("d.npz", "a.csv")
    assert "given twice" in refusal("a.csv", "a.csv")
    assert "--sheet is for tables" in refusal("d.npz", sheet="a")
    assert "which has X0" in refusal("d.npz", labels="gnd")


@pytest.mark.parametrize(
    "bad",
    [{"fold": 0}, {"fold": "one"}, {"index_base": True}, {"samples_in": "up"}, {"labels": 3.5}, {"mask": ""}],
)
def test_options_are_validated(bad):
    with pytest.raises(InputError, match=next(iter(bad)).replace("_", "-")):
        ReadOptions(**bad)


def test_options_take_yaml_lists():
    assert ReadOptions(views=["a", "b"], id_column=1) == ReadOptions(views="a,b", id_column="1")


def test_a_plain_npz_is_mapped_and_needs_no_heavy_library(small, read):
    np.savez("d.npz", X0=small.filled(np.nan)[0], y=small.y)
    values = read("d.npz").views[0].values
    while isinstance(values.base, np.ndarray):
        values = values.base
    assert isinstance(values, np.memmap)
    script = (
        "import sys; from bacdl_cli.core.io.load import load; load(['d.npz']); "
        "print({'pandas', 'sklearn', 'matio', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_byte(save, refusal):
    save("d.npz", X0=np.random.default_rng(0).random((400, 10)))
    raw = bytearray(Path("d.npz").read_bytes())
    raw[len(raw) // 2] ^= 1
    Path("d.npz").write_bytes(raw)
    assert "damaged" in refusal("d.npz")


def test_what_unpacks_beyond_free_memory(refusal, monkeypatch):
    monkeypatch.setattr("bacdl_cli.core.utils.limits._ALWAYS_FITS", 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100_000))
    zeros = np.zeros((200, 100))
    np.savez_compressed("d.npz", X0=zeros)
    savemat("d.mat", {"data": {"X": zeros}}, do_compression=True)
    sparse.save_npz("sparse.npz", sparse.coo_array((10**5, 3)))
    for name in ("d.npz", "d.mat", "sparse.npz"):
        assert "GB of memory" in refusal(name)


def test_a_sparse_shape_beyond_the_limit(refusal):
    savemat("d.mat", {"X": sparse.coo_array(([1.0], ([0], [0])), shape=(5, 2 * 10**9))}, format="4")
    assert "the limit is" in refusal("d.mat")
