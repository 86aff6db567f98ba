"""Zarr groups: the members of our .npz, in chunks of rows that separate processes can read and write."""

import itertools
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np

from bacdl_cli.core.io.arrays.csr import with_sparse
from bacdl_cli.core.io.common.formats import require_extra
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory, require_shape
from bacdl_cli.core.utils.wording import counted, listed

ATTRIBUTES = ("bacdl_format", "normalized", "zero_rows", "view_names", "class_names", "annotation_names")
EVERY_CHUNK = "bacdl_every_chunk"
"""The attribute of a group in which every chunk was written, so that an absent one is lost."""
MOST_CHUNKS = 100_000
"""Of an array, so many are looked for."""


class StoredArray:
    """An array of a group, of which a slice of rows unpacks only its own chunks."""

    def __init__(self, array: Any, where: str) -> None:
        codecs = (*array.filters, *array.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise InputError(f"{where} is pickled, and unpickling can run code; save it again with another codec")
        self._array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype
        self.chunk_rows: int = (array.shards or array.chunks or (1,))[0]
        require_shape(self.shape if len(self.shape) > 1 else (), where)
        require_memory(math.prod(array.chunks) * self.dtype.itemsize, f"a chunk of {where}", "save smaller chunks")

    def __getitem__(self, rows: slice | EllipsisType) -> Array:
        values = np.asarray(self._array[rows if self.shape else ()])
        return np.array(values.tolist(), str) if values.dtype.kind in "OT" else values


def open_zarr(path: Path, notices: list[str]) -> tuple[dict[str, Any], list[Callable[[], None]]]:
    """The group's arrays, unread, with the attributes that stand for members of an .npz. Chunks check themselves."""
    zarr = require_extra("zarr", "zarr", path)
    with reading(path, "Zarr group"), warnings.catch_warnings(action="ignore"):
        node = zarr.open(path, mode="r")
        if node.attrs.get("encoding-type") in ("anndata", "MuData"):
            raise InputError(
                f"{path} holds {node.attrs['encoding-type']}, which is read from .h5ad or .h5mu; save it so"
            )
        members = {"X": node} if isinstance(node, zarr.Array) else _arrays_in(node, zarr)
        arrays: dict[str, Any] = {name: StoredArray(array, f"{path}:{name}") for name, array in members.items()}
        for name, array in members.items():
            notices += _absent_chunks(array, path, name, bool(node.attrs.get(EVERY_CHUNK)))
        return arrays | {name: np.array(node.attrs[name]) for name in ATTRIBUTES if name in node.attrs}, []


def _arrays_in(group: Any, zarr: Any) -> dict[str, Any]:
    """Those of subgroups go by ``subgroup.name``, as a struct's fields do."""
    members = sorted(group.members(max_depth=None), key=lambda member: member[0])
    return {name.replace("/", "."): member for name, member in members if isinstance(member, zarr.Array)}


def _absent_chunks(array: Any, path: Path, name: str, wrote_all: bool) -> list[str]:
    """A notice on the chunks that read as the fill value. Gaps and a mask's default speak for themselves."""
    if not wrote_all and (array.dtype.kind not in "iuf" or array.fill_value != array.fill_value):
        return []
    grid = [-(-size // step) for size, step in zip(array.shape, array.shards or array.chunks, strict=True)]
    keys = map(array.metadata.encode_chunk_key, itertools.islice(np.ndindex(*grid), MOST_CHUNKS))
    if not (absent := [key for key in keys if not (path / array.path / key).exists()]):
        return []
    lacks = f"{path}:{name} lacks {counted(len(absent), 'chunk')} ({listed(absent)})"
    if wrote_all:
        raise InputError(f"{lacks}; copy or write the store again")
    return [f"{lacks}, read as {array.fill_value}; Zarr leaves such chunks out, but so does a broken copy"]


def read_zarr(path: Path, notices: list[str]) -> dict[str, Any]:
    """Every array of the group, in memory."""
    stored, _ = open_zarr(path, notices)
    size = sum(math.prod(array.shape) * array.dtype.itemsize for array in stored.values())
    require_memory(
        size, str(path), "cluster, predict and impute read X0, X1, ... in chunks, unless a flag needs them whole"
    )
    with reading(path, "Zarr group"):
        return {
            name: array if isinstance(array, np.ndarray) else array[:]
            for name, array in with_sparse(stored, path).items()
        }
