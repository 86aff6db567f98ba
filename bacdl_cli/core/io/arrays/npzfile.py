"""NumPy files. Uncompressed arrays are mapped from disk, and nothing is ever unpickled."""

import math
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from zlib_ng import zlib_ng

from bacdl_cli.core.io.arrays.csr import StoredCsr, for_scipy, with_sparse
from bacdl_cli.core.io.common.formats import NotChunkable
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory, require_shape
from bacdl_cli.core.utils.threads import parallel_map

_PIECE_BYTES = 1 << 25
_SCIPY_FORMATS = {kind: getattr(sparse, f"{kind}_array") for kind in ("csr", "csc", "bsr", "coo", "dia")}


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
            name, size = member.filename.removesuffix(".npy"), member.file_size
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
