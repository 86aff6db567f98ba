"""MATLAB files of every version, as plain arrays, lists (cells) and dicts (structs)."""

import math
import shutil
import struct
import tempfile
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_hdf5_fits, require_memory, require_shape

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_BYTES = {"logical": 1, "int8": 1, "uint8": 1, "char": 2, "int16": 2, "uint16": 2, "single": 4, "sparse": 0}


def read_mat(path: Path, notices: list[str]) -> dict[str, Any]:
    """Every variable of the file."""
    with path.open("rb") as file:
        header = file.read(_HEADER)
    if header.startswith((b"\x89HDF", b"# Created by Octave")):
        raise InputError(f"{path} is not in MATLAB's format; in Octave, save it again with save -v7")
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(header[124:])
    end, unpacked = _measure(path, order) if order else (path.stat().st_size, 0)
    require_memory(unpacked, str(path))
    if not (stray := path.stat().st_size - end):
        return _load(path, path, header)
    notices.append(f"{path}: ignored {stray} stray bytes after the last whole variable")
    with tempfile.TemporaryDirectory() as folder:
        whole = shutil.copyfile(path, Path(folder, "whole.mat"))
        with whole.open("r+b") as file:
            file.truncate(end)
        return _load(whole, path, header)


def _measure(path: Path, order: str) -> tuple[int, int]:
    """Where the variables end, and their bytes unpacked, which count what cells and structs hold."""
    end, unpacked, size = _HEADER, 0, path.stat().st_size
    with reading(path, "MATLAB file"), path.open("rb") as file:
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
    return end, unpacked


def _load(path: Path, shown: Path, header: bytes) -> dict[str, Any]:
    import matio

    with reading(shown, "MATLAB file"), warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "Unreadable variable")
        if header[124:] in (b"\x00\x02IM", b"\x02\x00MI"):
            require_hdf5_fits(path, str(shown))
        else:
            listing = matio.whosmat(path).values()
            size = sum(math.prod(map(int, shape)) * _BYTES.get(kind, 8) for shape, kind in listing)
            require_memory(size, str(shown))
            for shape, kind in listing:
                require_shape(shape if kind == "sparse" else (), str(shown))
        stored = matio.load_from_mat(path, spmatrix=False)
        return {name: _plain(value) for name, value in stored.items() if not name.startswith("__")}


def _plain(value: Any) -> Any:
    """A struct array, or a cell of like structs, becomes a dict of lists; anything unusable becomes None."""
    if sparse.issparse(value):
        value = sparse.csc_array(value)
        value.check_format()
        return value
    if hasattr(value, "columns") or hasattr(value, "categories"):
        return _from_pandas(value)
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


def _cell(items: list[Any]) -> Any:
    if items and all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        return {name: _cell([item[name] for item in items]) for name in items[0]}
    if items and all(isinstance(item, np.ndarray) and item.dtype.kind in "UT" and item.size <= 1 for item in items):
        return np.array([item.item() if item.size else "" for item in items], str)
    return items


def _from_pandas(value: Any) -> Any:
    """A categorical array becomes text, and a table of numbers a matrix."""
    if hasattr(value, "categories"):
        return np.asarray(value).astype(str)
    return value.to_numpy(np.float64) if all(dtype.kind in "biuf" for dtype in value.dtypes) else None
