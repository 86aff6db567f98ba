"""MATLAB files of every version, as plain arrays, data frames (tables), lists (cells) and dicts (structs)."""

import math
import mmap
import struct
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.io.common.options import require_extra
from bacdl_cli.core.numeric.arrays import is_sparse
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_hdf5_fits, require_memory, require_shape

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_BYTES = {"logical": 1, "int8": 1, "uint8": 1, "char": 2, "int16": 2, "uint16": 2, "single": 4, "sparse": 0}
_OCTAVE = (b"\x89HDF", b"# Created by Octave", b"# name:", b"Octave-1-")
_SCIPY = b"MATLAB 5.0 MAT-file Platform: "


def read_mat(path: Path, notices: list[str]) -> dict[str, Any]:
    """Every variable of the file.

    SciPy reads version 5 files of plain arrays, and those that go on after their last variable, since it can be told
    where to stop. mat-io reads the others.
    """
    with path.open("rb") as file:
        header = file.read(_HEADER)
    if header.startswith(_OCTAVE):
        raise InputError(f"{path} is not in MATLAB's format; in Octave, save it again with save -v7")
    if header.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is packed with gzip; unpack it, or in Octave, save it again with save -v7")
    size = path.stat().st_size
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(header[124:])
    with reading(path, "MATLAB file"), warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "Unreadable variable")
        end = _end_of_variables(path, order) if order else size
        if end < size:
            notices.append(f"{path}: ignored {size - end} stray bytes after the last whole variable")
        # The header points at the data of tables and strings, which SciPy cannot read.
        is_plain = order and not header[116:124].strip(b"\0 ")
        try:
            stored = _by_scipy(path, header, end) if is_plain or end < size else _by_mat_io(path, header)
        except TypeError:
            # SciPy miscounts the characters that take two units of UTF-16.
            stored = _by_mat_io(path, header)
        return {name: _plain(value) for name, value in stored.items() if not name.startswith("__")}


@contextmanager
def mat_io(path: Path) -> Iterator[Any]:
    """The library. Importing it switches pandas to another type of text, which must not outlast its use."""
    import pandas as pd

    with pd.option_context("future.infer_string", True):
        yield require_extra("matio", "matlab", path)


def _end_of_variables(path: Path, order: str) -> int:
    """Walk a version 5 file's tags, and refuse it if it is cut off or would unpack beyond the free memory."""
    end, unpacked, size = _HEADER, 0, path.stat().st_size
    with path.open("rb") as file:
        while end < size:
            file.seek(end)
            tag, length = struct.unpack(order + "II", file.read(8).ljust(8, b"\0"))
            if tag not in (_MATRIX, _COMPRESSED):
                break
            end += 8 + length
            if tag == _COMPRESSED and end <= size:
                _, length = struct.unpack(order + "II", zlib.decompressobj().decompress(file.read(4096), 8))
            unpacked += length
    if end > size:
        raise InputError(f"{path} is truncated: it ends inside a variable; copy or download it again")
    require_memory(unpacked, str(path))
    return end


def _by_scipy(path: Path, header: bytes, end: int) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as file, mmap.mmap(file.fileno(), end, access=mmap.ACCESS_READ) as content:
        listing = whosmat(content)
        _require_fit(((shape, kind) for _, shape, kind in listing), path)
        # MATLAB stores whole doubles in fewer bytes. Widening them again must not drop an imaginary part.
        warnings.filterwarnings("error", category=np.exceptions.ComplexWarning)
        codec = "utf-16-le" if header[126:] == b"IM" else "utf-16-be"
        widen = not header.startswith(_SCIPY)
        stored: dict[str, Any] = loadmat(content, spmatrix=False, mat_dtype=widen, uint16_codec=codec)
    return stored | {name: stored[name].astype(bool) for name, _, kind in listing if kind == "logical"}


def _by_mat_io(path: Path, header: bytes) -> dict[str, Any]:
    with mat_io(path) as matio:
        if header[124:] in (b"\x00\x02IM", b"\x02\x00MI"):
            require_hdf5_fits(path, str(path))
        else:
            _require_fit(matio.whosmat(path).values(), path)
        stored: dict[str, Any] = matio.load_from_mat(path, spmatrix=False)
    return stored


def _require_fit(variables: Iterable[tuple[tuple[int, ...], str]], path: Path) -> None:
    """Refuse by the declared shapes and classes, since MATLAB stores whole doubles in fewer bytes."""
    size = 0
    for shape, kind in variables:
        require_shape(shape if kind == "sparse" else (), str(path))
        size += math.prod(map(int, shape)) * _BYTES.get(kind, 8)
    require_memory(size, str(path))


def _plain(value: Any) -> Any:
    """A struct array, or a cell of like structs, becomes a dict of lists; anything unusable becomes None."""
    if is_sparse(value):
        value = sparse.csc_array(value)
        value.check_format()
        return value
    if hasattr(value, "columns"):
        return value.assign(**{name: value[name].map(_entry) for name in value if value[name].dtype == object})
    if hasattr(value, "categories"):
        return np.asarray(value).astype(str)
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.names:
        if value.size == 1:
            return {name: _plain(value.flat[0][name]) for name in value.dtype.names}
        return {name: _cell([_plain(item) for item in value[name].flat]) for name in value.dtype.names}
    if value.dtype != object:
        return np.asarray(value)
    if value.ndim > 1 and value.size > max(value.shape):
        return [_plain(row) for row in value]
    return _cell([_plain(item) for item in value.flat])


def _entry(cell: Any) -> Any:
    """A table's column that is a cell array holds an array in each row."""
    if not isinstance(cell, np.ndarray) or cell.size > 1:
        return cell
    return cell.item() if cell.size else None


def _cell(items: list[Any]) -> Any:
    if items and all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        return {name: _cell([item[name] for item in items]) for name in items[0]}
    if items and all(isinstance(item, np.ndarray) and item.dtype.kind in "UT" and item.size <= 1 for item in items):
        return np.array([item.item() if item.size else "" for item in items], str)
    return items
