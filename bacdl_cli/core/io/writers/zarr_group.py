"""Write a Zarr group, in chunks of rows that separate processes can fill."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.io.arrays.csr import SPARSE_FIELDS
from bacdl_cli.core.io.arrays.zarrfile import ATTRIBUTES, EVERY_CHUNK
from bacdl_cli.core.io.common.formats import FORMAT_VERSION, require_extra
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array

CHUNK_CELLS = 1 << 23
"""About so many cells, over all views, make a chunk."""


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


def _zarr(path: Path) -> Any:
    """The library, told to write a chunk that holds only the fill value too: a reader would take it for a lost one."""
    zarr = require_extra("zarr", "zarr", path)
    zarr.config.set({"array.write_empty_chunks": True})
    return zarr
