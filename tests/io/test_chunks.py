"""Zarr groups, and ranges of rows from them and from uncompressed .npz files."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import sparse

from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.io.row_source import NotChunkable, open_rows
from bacdl_cli.core.io.writers.arrays import create_zarr, write_rows
from bacdl_cli.core.io.writers.export import Export, write_dataset
from bacdl_cli.core.utils.errors import InputError


@pytest.fixture
def rich(small, read):
    dataset = from_arrays(dict(zip("abc", small.filled(np.nan), strict=True)))
    last = replace(dataset.views[2], values=sparse.csr_array(small.filled(0)[2]), features=tuple("uvwxyz"))
    notes = {"site": np.array(["é", ""] * 7), "age": np.where(small.y, 1.5, np.nan)}
    labels = np.where(np.arange(14) == 3, -1, small.y)
    return replace(
        dataset,
        views=(*dataset.views[:2], last),
        ids=tuple(small.ids),
        labels=labels,
        class_names=tuple("pqr"),
        annotations=notes,
    )


def content(dataset, rows=slice(None)):
    views = {
        view.name: (view.features, view.is_sparse, sparse.csr_array(view.raw(at[view.observed[at]])).toarray())
        for view in dataset.views
        for at in [np.arange(dataset.samples)[rows]]
    }
    classes = None if dataset.labels is None else np.array([*dataset.class_names, ""])[dataset.labels[rows]].tolist()
    annotations = {name: column[rows] for name, column in dataset.annotations.items()}
    return views, dataset.mask[rows], dataset.ids and dataset.ids[rows], classes, annotations


def plain_group(path, **arrays):
    group = zarr.open_group(path, mode="w")
    for name, values in arrays.items():
        group.create_array(name, data=values, chunks=(4, *values.shape[1:]))


@pytest.mark.parametrize("name", ["d.npz", "d.mat", "d.zarr"])
def test_everything_written_is_read_back(name, rich, read):
    write_dataset(rich, Path(name))
    np.testing.assert_equal(content(read(name)), content(rich))
    assert read(name, labels="site").class_names == ("é",)


@pytest.mark.parametrize("name", ["d.npz", "d.zarr"])
@pytest.mark.parametrize("flags", [{}, {"views": "c,X0", "labels": "none"}])
def test_a_range_is_those_rows_of_the_whole(name, flags, rich, read):
    write_dataset(rich, Path(name))
    source = pickle.loads(pickle.dumps(open_rows([Path(name)], ReadOptions(**flags))))
    whole = read(name, **flags)
    assert (source.samples, source.roles) == (14, whole.roles)
    for start, stop in ((0, 3), (3, 5), (5, 13), (13, 14)):
        np.testing.assert_equal(content(source.load(start, stop)), content(whole, slice(start, stop)))


def test_a_plain_group(small, read):
    plain_group("d.zarr", **{f"X{r}": x for r, x in enumerate(small.filled(np.nan))}, y=small.y)
    assert small.matches(read("d.zarr"))
    source = open_rows([Path("d.zarr")])
    assert (source.chunk_rows, source.widths) == (4, (5, 4, 6))
    np.testing.assert_equal(content(source.load(4, 9)), content(read("d.zarr"), slice(4, 9)))


def test_opening_reads_no_values_and_errors_count_from_the_start(small, read):
    small.views[0][11, 2] = np.inf
    np.savez("d.npz", X0=small.views[0])
    source = open_rows([Path("d.npz")])
    assert source.load(0, 8).samples == 8
    with pytest.raises(InputError, match="sample 12 "):
        source.load(8, 14)


def test_the_checks_find_damage(read):
    np.savez("d.npz", X0=np.ones((400, 10)))
    raw = bytearray(Path("d.npz").read_bytes())
    raw[len(raw) // 2] ^= 1
    Path("d.npz").write_bytes(raw)
    (check,) = pickle.loads(pickle.dumps(open_rows([Path("d.npz")]).checks()))
    with pytest.raises(InputError, match="checksum"):
        check()


def test_what_needs_inference_is_left_to_load(small, read):
    a, b = small.views[:2]
    np.savez("mask.npz", X0=a, X1=b, mask=small.mask[:, :2])
    np.savez("turned.npz", X0=a.T, X1=b.T)
    np.savez("named.npz", rna=a)
    np.savez_compressed("packed.npz", X0=a)
    np.savez("plain.npz", X0=a)
    for name, flags in [*((name, {}) for name in ("mask", "turned", "named", "packed")), ("plain", {"batch": "b"})]:
        with pytest.raises(NotChunkable):
            open_rows([Path(f"{name}.npz")], ReadOptions(**flags))


def test_ranges_are_written_in_any_order(rich, read):
    write_dataset(replace(rich, views=rich.views[:2], labels=None, class_names=None), Path("d.npz"))
    source = open_rows([Path("d.npz")])
    rows = create_zarr(Path("d.zarr"), Export(source.load(0, 2)), 14, 4)
    for start in (12, 0, 8, 4):
        write_rows(Path("d.zarr"), start, Export(source.load(start, min(start + rows, 14))))
    np.testing.assert_equal(content(read("d.zarr")), content(read("d.npz")))


def test_a_damaged_or_lost_chunk(rich, refusal):
    write_dataset(rich, Path("d.zarr"))
    chunk = Path("d.zarr/X0/c/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-9] + bytes(9))
    assert "damaged" in refusal("d.zarr")
    chunk.unlink()
    assert "X0 lacks 1 chunk (c/0/0)" in refusal("d.zarr")


def test_a_group_too_large_for_memory_is_still_opened(refusal):
    zarr.open_group("d.zarr", mode="w").create_array("X0", shape=(10**8, 10**5), dtype="f4", chunks=(2, 10**5))
    assert "GB of memory" in refusal("d.zarr")
    assert open_rows([Path("d.zarr")]).load(10**7, 10**7 + 2).samples == 2


@pytest.mark.parametrize("name", ["d.npz", "d.mat", "d.zarr"])
def test_estimates_are_hidden_again_unless_asked_for(name, small, read):
    seen = small.filled(np.nan)
    seen[0][1, 2] = np.nan
    write_dataset(from_arrays(small.views), Path(name), measured=from_arrays(seen))
    assert small.matches(read(name), labels=False)
    assert small.matches(read(name, mask="none"), mask=False, labels=False)
    if name != "d.mat":
        stored = np.load(name) if name == "d.npz" else zarr.open_group(name, mode="r")
        np.testing.assert_array_equal(stored["cell_mask_0"][:], ~np.isnan(seen[0]))


def test_a_lost_chunk_of_integers_is_refused_in_our_store_and_named_in_another(read, refusal):
    x = np.random.default_rng(0).poisson(3, (600, 4))
    zarr.open_group("other.zarr", mode="w").create_array("X0", data=x, chunks=(200, 4))
    write_dataset(read("other.zarr"), Path("ours.zarr"))
    for lost in ("other.zarr/X0/c/1/0", "ours.zarr/mask/c/0/0"):
        Path(lost).unlink()
    assert "mask lacks 1 chunk" in refusal("ours.zarr")
    assert "X0 lacks 1 chunk (c/1/0), read as 0" in read("other.zarr").notices[0]
    assert "X0 lacks 1 chunk" in open_rows([Path("other.zarr")]).notices()[0]
