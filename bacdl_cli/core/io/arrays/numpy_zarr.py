"""NumPy files and Zarr groups. Uncompressed arrays are mapped from disk, and not read."""

import itertools
import math
import struct
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import EllipsisType
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from zlib_ng import zlib_ng

from bacdl_cli.core.io.common.options import NotChunkable, require_extra
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory, require_shape
from bacdl_cli.core.utils.messages import counted, listed
from bacdl_cli.core.utils.parallel import parallel_map

SPARSE_FIELDS = ("data", "indices", "indptr", "shape")

_PIECE_BYTES = 1 << 25
_SCIPY_FORMATS = {kind: getattr(sparse, f"{kind}_array") for kind in ("csr", "csc", "bsr", "coo", "dia")}

ATTRIBUTES = ("bacdl_format", "normalized", "zero_rows", "view_names", "class_names", "annotation_names")
EVERY_CHUNK = "bacdl_every_chunk"
"""The attribute of a group in which every chunk was written, so that an absent one is lost."""
MOST_CHUNKS = 100_000
"""Of an array, so many are looked for."""


@dataclass(frozen=True, eq=False)
class StoredCsr:
    """Arrays on disk, of which a slice of rows reads only its own part."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Matrix:
        start, stop, _ = rows.indices(self.shape[0])
        edges = self.indptr[start : stop + 1]
        cells = slice(int(edges[0]), int(edges[-1]))
        fields = self.data[cells], self.indices[cells], edges - edges[0]
        matrix = sparse.csr_array(tuple(map(for_scipy, fields)), shape=(stop - start, *self.shape[1:]))
        matrix.check_format()
        return matrix


def for_scipy(array: Array) -> Array:
    """SciPy's compiled routines know neither half floats nor another byte order, and copy what is not aligned."""
    native = array.dtype.newbyteorder("=")
    return np.require(array, np.float32 if native == np.float16 else native, "A")


def with_sparse(arrays: dict[str, Any], path: Path) -> dict[str, Any]:
    """The arrays, with ``X0_data``, ``X0_indices``, ``X0_indptr`` and ``X0_shape`` as one ``X0``."""
    arrays = dict(arrays)
    for name in [key.removesuffix("_indptr") for key in arrays if key.endswith("_indptr")]:
        if lacking := [field for field in SPARSE_FIELDS if f"{name}_{field}" not in arrays]:
            raise InputError(f"{path}: the sparse view {name} lacks {name}_{lacking[0]}")
        data, indices, indptr, size = (arrays.pop(f"{name}_{field}") for field in SPARSE_FIELDS)
        shape = tuple(size[:].tolist())
        require_shape(shape, f"{path}:{name}")
        if indptr.shape != (shape[0] + 1,):
            raise InputError(f"{path} is damaged: {name}_indptr is not for {shape[0]} rows")
        arrays[name] = StoredCsr(data, indices, indptr, shape)
    return arrays


@dataclass(frozen=True)
class Checksum:
    """Where an uncompressed member lies. ``zipfile`` checks only what it reads to the end, and so nothing mapped."""

    path: Path
    name: str
    start: int
    size: int
    crc: int

    def __call__(self, mapped: Array | None = None) -> None:
        """Refuse a damaged member. ``mapped`` is the whole file, where it is mapped already."""
        content = (np.memmap(self.path, np.uint8, "r") if mapped is None else mapped)[self.start :][: self.size]
        pieces = [content[at : at + _PIECE_BYTES].data for at in range(0, self.size, _PIECE_BYTES)]
        crc = 0
        for piece, piece_sum in zip(pieces, parallel_map(zlib_ng.crc32, pieces), strict=True):
            crc = zlib_ng.crc32_combine(crc, piece_sum, len(piece))
        if crc != self.crc:
            raise InputError(f"{self.path}:{self.name} is damaged: its checksum is wrong; copy or save it again")


def read_npy(path: Path, notices: list[str]) -> dict[str, Any]:
    """The file's one array, as ``X``."""
    with reading(path, "NumPy file"), path.open("rb") as file:
        return {"X": _array(file, np.memmap(path, np.uint8, "r"), str(path))}


def read_npz(path: Path, notices: list[str]) -> dict[str, Any]:
    """Every array, or the matrix of one of SciPy's sparse files as ``X``."""
    with reading(path, "NumPy file"):
        mapped = np.memmap(path, np.uint8, "r")
        arrays, checksums = _members(path, mapped)
        for checksum in checksums:
            checksum(mapped)
        if {"format", "data", "shape"} <= arrays.keys():
            return {"X": _scipy_matrix(arrays, path)}
        return {
            name: value[:] if isinstance(value, StoredCsr) else value
            for name, value in with_sparse(arrays, path).items()
        }


def open_npz(path: Path, notices: list[str]) -> tuple[dict[str, Any], list[Checksum]]:
    """The arrays of an uncompressed .npz, unread, and the checks that are still to be run."""
    with reading(path, "NumPy file"), zipfile.ZipFile(path) as archive:
        if any(member.compress_type for member in archive.infolist()):
            raise NotChunkable(f"{path} is compressed; convert it to .zarr with bacdl preprocess")
        return _members(path, np.memmap(path, np.uint8, "r"))


def _members(path: Path, mapped: Array) -> tuple[dict[str, Any], list[Checksum]]:
    arrays, checksums = {}, []
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        require_memory(sum(member.file_size for member in members if member.compress_type), str(path))
        for member in members:
            name = member.filename.removesuffix(".npy")
            size = member.file_size
            with archive.open(member) as file:
                if member.compress_type:
                    _header(file, size, f"{path}:{name}")
                    file.seek(0)
                    arrays[name] = npy.read_array(file, allow_pickle=False)
                    continue
                # A member's bytes follow its 30-byte local header, which ends with two lengths to skip.
                start = (
                    member.header_offset + 30 + sum(struct.unpack_from("<HH", mapped.data, member.header_offset + 26))
                )
                arrays[name] = _array(file, mapped[start : start + size], f"{path}:{name}")
                checksums.append(Checksum(path, name, start, size, member.CRC))
    return arrays, checksums


def _header(file: IO[bytes], size: int, where: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{where} is pickled, and unpickling can run code; where you trust it, save it again with a "
            "plain array per view: numpy.savez(file, X0=views[0], X1=views[1]), and text as .astype(str)"
        )
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise InputError(f"{where} is truncated: it declares more values than the file holds")
    require_shape(shape if not dtype.itemsize or 0 in shape else (), where)
    return shape, fortran, dtype


def _array(file: IO[bytes], content: Array, where: str) -> Array:
    """The array in ``content``, the mapped bytes of the .npy that ``file`` reads."""
    shape, fortran, dtype = _header(file, len(content), where)
    if not math.prod(shape) * dtype.itemsize:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, content, file.tell(), order="F" if fortran else "C")


def _scipy_matrix(arrays: dict[str, Any], path: Path) -> Matrix:
    """As ``sparse.load_npz``, which refuses half floats and would unpack the arrays a second time."""
    require_shape(arrays["shape"].tolist(), str(path))
    kind = arrays["format"].astype(str).item()
    data = for_scipy(arrays["data"])
    if kind == "coo":
        fields: tuple[Any, ...] = data, arrays["coords"] if "coords" in arrays else (arrays["row"], arrays["col"])
    else:
        fields = (data, arrays["offsets"]) if kind == "dia" else (data, arrays["indices"], arrays["indptr"])
    matrix = _SCIPY_FORMATS[kind](fields, shape=tuple(arrays["shape"].tolist()), copy=True)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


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
            raise InputError(f"{path} holds {node.attrs['encoding-type']}, so save it as .h5ad or .h5mu")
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
