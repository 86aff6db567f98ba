"""Write a dataset as an .npz, a .mat or a Zarr group."""

import struct
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy
from numpy.lib import format as npy
from scipy import sparse

from bacdl_cli.core.io.arrays.matlab import mat_io
from bacdl_cli.core.io.arrays.numpy_zarr import ATTRIBUTES, EVERY_CHUNK, SPARSE_FIELDS
from bacdl_cli.core.io.common.options import FORMAT_VERSION, require_extra
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.limits import require_memory

_ZIP_HEADER_BYTES = 30 + 20 + 4
"""A member's local header, its ZIP64 sizes, and the start of the padding field."""
_PADDING_FIELD = 0xD935

_V7_BYTES = 2**31 - 2**24
"""MATLAB reads a larger variable from version 7.3 only."""

CHUNK_CELLS = 1 << 23
"""About so many cells, over all views, make a chunk."""


def write_npz(export: Export, path: Path) -> None:
    """The format of docs/preprocess.md."""
    with path.open("wb") as raw, zipfile.ZipFile(raw, "w") as archive:

        def member(name: str) -> IO[bytes]:
            info = zipfile.ZipInfo(f"{name}.npy")
            padding = -(raw.tell() + _ZIP_HEADER_BYTES + len(info.filename)) % 64
            info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            return archive.open(info, "w", force_zip64=True)

        def save(name: str, value: Any) -> None:
            with member(name) as file:
                npy.write_array(file, np.asarray(value), allow_pickle=False)

        def save_blocks(name: str, shape: tuple[int, int], dtype: np.dtype[Any], blocks: Iterable[Array]) -> None:
            with member(name) as file:
                npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                for block in blocks:
                    file.write(block.tobytes())

        for r, view in enumerate(export.dataset.views):
            shape = export.dataset.samples, view.width
            if export.is_sparse(r):
                matrix = export.sparse(r)
                for field in SPARSE_FIELDS:
                    save(f"X{r}_{field}", getattr(matrix, field))
            else:
                save_blocks(f"X{r}", shape, export.dtype(r), export.blocks(r))
            if export.has_cell_mask(r):
                save_blocks(f"cell_mask_{r}", shape, np.dtype(bool), export.cell_blocks(r))
        for name, value in {**export.per_sample(), **export.names(), **export.texts()}.items():
            save(name, value)
        save("bacdl_format", FORMAT_VERSION)


def write_mat(export: Export, path: Path) -> None:
    """The format of docs/preprocess.md."""
    dataset = export.dataset
    size = sum(
        12.0 * view.row_cost * dataset.samples if export.is_sparse(r) else 8.0 * dataset.samples * view.width
        for r, view in enumerate(dataset.views)
    )
    require_memory(3 * size, "writing a .mat file", "write an .npz instead")
    data = [
        sparse.csc_array(export.sparse(r).T, dtype=np.float64)
        if export.is_sparse(r)
        else np.concatenate(list(export.blocks(r)), dtype=np.float64).T
        for r in range(len(dataset.views))
    ]
    stored: dict[str, Any] = {
        "data": _cell(data),
        "index": _cell([np.flatnonzero(seen)[:, None] + 1.0 for seen in export.mask.T]),
        "view_meaning": _cell([view.name for view in dataset.views]),
        **{name: np.array([text]) for name, text in export.texts().items()},
        "bacdl_format": np.array([[float(FORMAT_VERSION)]]),
    }
    for r in filter(export.has_cell_mask, range(len(data))):
        stored[f"cell_mask_{r}"] = np.concatenate(list(export.cell_blocks(r))).T
    if dataset.labels is not None:
        stored["truelabel"] = _cell([np.where(dataset.labels < 0, np.nan, dataset.labels + 1)[:, None]] * len(data))
    texts = {"class_meaning": dataset.class_names, "ids": dataset.ids, "annotation_names": tuple(dataset.annotations)}
    stored |= {name: _cell(entries) for name, entries in texts.items() if entries}
    for at, column in enumerate(dataset.annotations.values()):
        stored[f"annotation_{at}"] = column[:, None] if column.dtype.kind == "f" else _cell(column.tolist())
    if any(view.features for view in dataset.views):
        stored["feature_names"] = _cell([_cell(view.features or ()) for view in dataset.views])
    if size < _V7_BYTES:
        scipy.io.savemat(path, stored, appendmat=False, do_compression=True)
    else:
        with mat_io(path) as matio:
            matio.save_to_mat(path, stored, version="v7.3")


def _cell(entries: Sequence[Any]) -> Array:
    cell = np.empty((1, len(entries)), object)
    for at, entry in enumerate(entries):
        cell[0, at] = np.array([entry]) if isinstance(entry, str) else entry
    return cell


def write_zarr(export: Export, path: Path) -> None:
    """The format of docs/preprocess.md."""
    create_zarr(path, export, export.dataset.samples)
    write_rows(path, 0, export)


def chunk_rows(cells: Iterable[int]) -> int:
    """The rows of a chunk, a power of two, for views that store so many cells a row."""
    return 1 << max(8, (CHUNK_CELLS // max(sum(cells), 1)).bit_length() - 1)


def create_zarr(path: Path, like: Export, samples: int, rows: int | None = None) -> int:
    """Lay out a group for ``samples`` samples like these, and return the rows of its chunks.

    A sparse view is written here and now, so ``like`` must then be the whole dataset.
    """
    zarr = _zarr(path)
    views = like.dataset.views
    rows = rows or chunk_rows(view.row_cost if like.is_sparse(r) else view.width for r, view in enumerate(views))
    names = like.names()
    attributes = {name: names.pop(name).tolist() for name in ATTRIBUTES if name in names}
    group = zarr.open_group(
        path, mode="w-", attributes={"bacdl_format": FORMAT_VERSION, EVERY_CHUNK: True, **like.texts(), **attributes}
    )
    codecs = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle"), zarr.codecs.Crc32cCodec()

    def create(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], length: int) -> Any:
        fill = {"f": np.nan, "b": True}.get(dtype.kind)
        chunks = (max(1, min(length, shape[0])), *shape[1:])
        kind = str if dtype.kind == "U" else dtype
        return group.create_array(name, shape=shape, dtype=kind, chunks=chunks, fill_value=fill, compressors=codecs)

    for r, view in enumerate(views):
        if like.is_sparse(r):
            matrix = like.sparse(r)
            names |= {f"X{r}_{field}": np.asarray(getattr(matrix, field)) for field in SPARSE_FIELDS}
        else:
            create(f"X{r}", (samples, view.width), like.dtype(r), rows)
        if like.has_cell_mask(r):
            create(f"cell_mask_{r}", (samples, view.width), np.dtype(bool), rows)
    for name, values in like.per_sample().items():
        create(name, (samples, *values.shape[1:]), values.dtype, rows)
    for name, values in names.items():
        create(name, values.shape, values.dtype, CHUNK_CELLS // 8)[:] = values
    return rows


def write_rows(path: Path, start: int, export: Export) -> None:
    """Fill the rows from ``start`` on. Processes may do so at once, provided that no two share a chunk."""
    group = _zarr(path).open_group(path, mode="r+")
    samples = export.dataset.samples
    step = group["mask"].chunks[0]
    edges = [slice(at, min(at + step, samples)) for at in range(0, samples, step)]

    def fill(name: str, blocks: Iterable[Array]) -> None:
        if (array := group.get(name)) is not None:
            for at, block in zip(edges, blocks, strict=True):
                array[start + at.start : start + at.stop] = block

    for r in range(len(export.dataset.views)):
        fill(f"X{r}", export.blocks(r, edges))
        fill(f"cell_mask_{r}", export.cell_blocks(r, edges))
    for name, values in export.per_sample().items():
        fill(name, (values[at] for at in edges))


def _zarr(path: Path) -> Any:
    """The library, told to write a chunk that holds only the fill value too: a reader would take it for a lost one."""
    zarr = require_extra("zarr", "zarr", path)
    zarr.config.set({"array.write_empty_chunks": True})
    return zarr
