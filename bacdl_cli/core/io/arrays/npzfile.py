"""NumPy files. Uncompressed arrays are mapped from disk, and nothing is ever unpickled."""

import math
import struct
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory, require_shape
from bacdl_cli.core.utils.threads import parallel_map

SPARSE_FIELDS = ("data", "indices", "indptr", "shape")


def read_numpy(path: Path) -> dict[str, Any]:
    """Every array of an .npz file, or the one array of an .npy or SciPy sparse file as ``X``."""
    with reading(path, "NumPy file"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {"X": _map(path, file, 0, path.stat().st_size, str(path))}
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            packed = sum(member.file_size for member in members if member.compress_type)
            require_memory(packed, str(path))
            arrays = {member.filename[:-4]: _member(path, archive, member) for member in members}
        parallel_map(partial(_check_sum, path), [member for member in members if not member.compress_type])
        return _with_sparse(arrays, path)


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


def _map(path: Path, file: IO[bytes], start: int, size: int, where: str) -> Array:
    shape, fortran, dtype = _header(file, size, where)
    if not math.prod(shape) * dtype.itemsize:
        return np.zeros(shape, dtype)
    mapped = np.memmap(path, dtype, "r", start + file.tell(), shape or (1,), "F" if fortran else "C")
    return np.asarray(mapped).reshape(shape)


def _member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    where = f"{path}:{member.filename[:-4]}"
    with archive.open(member) as file:
        if member.compress_type:
            _header(file, member.file_size, where)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
        return _map(path, file, _start(path, member), member.file_size, where)


def _start(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as raw:
        # A member's bytes follow its 30-byte local header, which ends with two lengths to skip.
        raw.seek(member.header_offset + 26)
        return int(member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4))))


def _check_sum(path: Path, member: zipfile.ZipInfo) -> None:
    """``zipfile`` checks only the members that it reads to their end, and so no mapped one."""
    if zlib.crc32(np.memmap(path, np.uint8, "r", _start(path, member), member.file_size).data) != member.CRC:
        raise InputError(f"{path}:{member.filename[:-4]} is damaged: its checksum is wrong; copy or save it again")


def _with_sparse(arrays: dict[str, Any], path: Path) -> dict[str, Any]:
    if {"format", "data", "shape"} <= arrays.keys():
        require_shape(arrays["shape"].tolist(), str(path))
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return {"X": matrix}
    for name in [key.removesuffix("_indptr") for key in arrays if key.endswith("_indptr")]:
        if lacking := [field for field in SPARSE_FIELDS if f"{name}_{field}" not in arrays]:
            raise InputError(f"{path}: the sparse view {name} lacks {name}_{lacking[0]}")
        data, indices, indptr, shape = (arrays.pop(f"{name}_{field}") for field in SPARSE_FIELDS)
        require_shape(shape.tolist(), f"{path}:{name}")
        # SciPy's compiled routines need aligned arrays, and would otherwise copy them on every call.
        fields = tuple(np.require(array, requirements="A") for array in (data, indices, indptr))
        arrays[name] = sparse.csr_array(fields, shape=tuple(shape.tolist()))
        arrays[name].check_format()
    return arrays
