"""Zarr groups: the members of our .npz, in chunks of rows that separate processes can read and write."""

import math
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np

from bacdl_cli.core.io.arrays.csr import SPARSE_FIELDS, with_sparse
from bacdl_cli.core.io.export import FORMAT_VERSION, Export
from bacdl_cli.core.io.formats import require_extra
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory, require_shape

CHUNK_CELLS = 1 << 23
"""About so many cells, over all views, make a chunk."""
_ATTRIBUTES = ("bacdl_format", "normalized", "view_names", "class_names", "annotation_names")


class StoredArray:
    """An array of a group, of which a slice of rows unpacks only its own chunks."""

    def __init__(self, array: Any, where: str) -> None:
        codecs = (*array.filters, *array.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise InputError(f"{where} is pickled, and unpickling can run code; save it again with another codec")
        self._array, self._where = array, where
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype
        self.chunk_rows: int = (array.shards or array.chunks or (1,))[0]
        require_shape(self.shape if len(self.shape) > 1 else (), where)
        require_memory(math.prod(array.chunks) * self.dtype.itemsize, f"a chunk of {where}", "save smaller chunks")

    def __getitem__(self, rows: slice | EllipsisType) -> Array:
        values = np.asarray(self._array[rows if self.shape else ()])
        return np.array(values.tolist(), str) if values.dtype.kind in "OT" else values


def open_zarr(path: Path) -> tuple[dict[str, Any], list[Callable[[], None]]]:
    """The group's arrays, unread, with the attributes that stand for members of an .npz. Chunks check themselves."""
    zarr = require_extra("zarr", "zarr", path)
    with reading(path, "Zarr group"), warnings.catch_warnings(action="ignore"):
        node = zarr.open(path, mode="r")
        if node.attrs.get("encoding-type") in ("anndata", "MuData"):
            raise InputError(
                f"{path} holds {node.attrs['encoding-type']}, which is read from .h5ad or .h5mu; save it so"
            )
        members = {"X": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays(), key=lambda own: own[0]))
        arrays: dict[str, Any] = {name: StoredArray(array, f"{path}:{name}") for name, array in members.items()}
        return arrays | {name: np.array(node.attrs[name]) for name in _ATTRIBUTES if name in node.attrs}, []


def read_zarr(path: Path, notices: list[str]) -> dict[str, Any]:
    """Every array of the group, in memory."""
    stored, _ = open_zarr(path)
    size = sum(math.prod(array.shape) * array.dtype.itemsize for array in stored.values())
    require_memory(
        size, str(path), "cluster, predict and impute read X0, X1, ... in chunks, unless a flag needs them whole"
    )
    with reading(path, "Zarr group"):
        return {
            name: array if isinstance(array, np.ndarray) else array[:]
            for name, array in with_sparse(stored, path).items()
        }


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
    zarr = require_extra("zarr", "zarr", path)
    views = like.dataset.views
    rows = rows or chunk_rows(view.row_cost if like.is_sparse(r) else view.width for r, view in enumerate(views))
    names = like.names()
    attributes = {name: names.pop(name).tolist() for name in _ATTRIBUTES if name in names}
    group = zarr.open_group(path, mode="w-", attributes={"bacdl_format": FORMAT_VERSION, **like.texts(), **attributes})
    codecs = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle"), zarr.codecs.Crc32cCodec()

    def create(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], length: int) -> Any:
        # A lost chunk reads as its fill value. NaN under a true mask is refused, where zeros would pass.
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
    group = require_extra("zarr", "zarr", path).open_group(path, mode="r+")
    samples, step = export.dataset.samples, group["mask"].chunks[0]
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
