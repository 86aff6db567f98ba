"""A table file of any format as grids."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from pyarrow import CompressedInputStream

from bacdl_cli.core.io.common.formats import format_of, require_data
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.text import parse_text
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STATISTICS_PACKAGES = (".arff", ".dta", ".sav", ".zsav")
PARQUET = (".parquet", ".pq")
R_FILES = (".rds", ".rda", ".rdata")
_R_PACKING = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "xz"}
_PACKED = dict.fromkeys((".gz", ".bgz"), "gzip") | dict.fromkeys((".tar", ".tgz"), "tar")
_PACKED |= {".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
_FOREIGN = (".sas7bdat", ".hdf5", ".loom", ".feather", ".pkl", ".pt", ".mtx", ".7z", ".rar")
_BYTES_PER_CHARACTER = 4
"""A number for every two characters."""
_BYTES_PER_LINE = 250
_TELLING_BYTES = 1 << 26
"""Once so much is unpacked, it shows how large the whole will be."""


def stem(path: Path) -> str:
    """``rna`` for ``rna.tsv.gz``."""
    return _unpacked_name(path).stem


def is_workbook(path: Path) -> bool:
    """Whether the file has sheets."""
    return path.suffix.lower() in WORKBOOKS


def read_grids(path: Path, sheets: Sequence[str] = (), decimal: str | None = None) -> list[Grid]:
    """The tables in a file. Of a workbook, these sheets, or else all that are visible and hold a table."""
    require_data(path)
    inner = _unpacked_name(path).suffix.lower()
    packed = path.suffix.lower() in _PACKED
    if not path.is_file() and not path.is_dir():
        # A pipe can be read only once, from start to end.
        with path.open("rb") as pipe:
            return [replace(parse_text(pipe, str(path), decimal), name=path.stem)]
    if inner in _FOREIGN:
        raise InputError(f"{path}: {inner} is not read; save it as .csv, .tsv, .xlsx, .parquet, .mat, .npz or .h5mu")
    if packed and (
        inner in (*WORKBOOKS, *PARQUET, *R_FILES, *STATISTICS_PACKAGES) or format_of(_unpacked_name(path)).holds_data
    ):
        raise InputError(f"{path}: only text tables are read while packed; unpack it first")
    if inner in WORKBOOKS:
        from bacdl_cli.core.io.tables.workbook import read_workbook

        return read_workbook(path, sheets)
    if inner in STATISTICS_PACKAGES:
        from bacdl_cli.core.io.tables.statistics_packages import read_arff, read_labelled

        return [read_arff(path) if inner == ".arff" else read_labelled(path)]
    if inner in R_FILES:
        from bacdl_cli.core.io.tables.rfiles import read_r

        with path.open("rb") as start:
            _require_unpacked_fits(path, _R_PACKING.get(start.read(2)))
        return read_r(path)
    if inner in PARQUET or path.is_dir():
        from bacdl_cli.core.io.tables.parquet import read_parquet

        return [read_parquet(path)]
    method = "tar" if ".tar" in map(str.lower, path.suffixes[-2:]) else _PACKED.get(path.suffix.lower())
    if packed:
        _require_unpacked_fits(path, method)
    else:
        require_memory(path.stat().st_size * _BYTES_PER_CHARACTER, str(path))
    with path.open("rb") as file, _unpacking(file, path, method) if packed else file as text:
        return [replace(parse_text(text, str(path), decimal), name=stem(path))]


def _unpacked_name(path: Path) -> Path:
    while path.suffix.lower() in _PACKED:
        path = path.with_suffix("")
    return path


def _require_unpacked_fits(path: Path, method: str | None) -> None:
    """Unpack the file without keeping it, and refuse it as soon as it shows to be too large, or if it is damaged."""
    need, where = 0, f"{path}, unpacked,"
    with path.open("rb") as file, reading(path, "packed table"), _unpacking(file, path, method) as text:
        while block := text.read(_TELLING_BYTES):
            need += len(block) * _BYTES_PER_CHARACTER + block.count(b"\n") * _BYTES_PER_LINE
            share = file.tell() / path.stat().st_size if len(block) == _TELLING_BYTES else 1
            require_memory(need / share, where)


@contextmanager
def _unpacking(file: IO[bytes], path: Path, method: str | None) -> Iterator[IO[bytes]]:
    from pandas.io.common import get_handle

    not_one = InputError(f"{path} does not hold exactly one file; unpack it, and give the tables in it")
    if method == "zip":
        with zipfile.ZipFile(file) as archive:
            # The Finder adds a hidden twin of each file.
            inside = [name for name in archive.namelist() if name[-1] != "/" and Path(name).name[0] != "."]
            if len(inside) != 1:
                raise not_one
            with archive.open(inside[0]) as member:
                yield member
    elif method == "zstd":
        # pandas would use zstandard, whose reader ends quietly where a file is cut off.
        with CompressedInputStream(file, "zstd") as text:
            yield text
    else:
        try:
            opened = get_handle(file, "rb", compression=method, is_text=False)
        except ValueError as error:
            raise not_one from error
        with opened:
            yield opened.handle
