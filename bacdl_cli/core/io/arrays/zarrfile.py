"""Zarr groups: the members of our .npz, in chunks of rows that separate processes can read and write."""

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

ATTRIBUTES = ("bacdl_format", "normalized", "zero_rows", "view_names", "class_names", "annotation_names")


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
        members = (
            {"X": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays(), key=lambda member: member[0]))
        )
        arrays: dict[str, Any] = {name: StoredArray(array, f"{path}:{name}") for name, array in members.items()}
        return arrays | {name: np.array(node.attrs[name]) for name in ATTRIBUTES if name in node.attrs}, []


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
