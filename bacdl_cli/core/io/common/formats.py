"""The input formats by suffix, and the ``FILE:VARIABLE`` way to point into a file."""

import importlib
import pkgutil
import warnings
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from bacdl_cli.core.utils.errors import InputError

FORMAT_VERSION = 1
"""Of the data files that bacdl writes. It rises only with a change that earlier releases would misread."""


class NotChunkable(InputError):
    """An input that can be read only whole."""


class Reading(Enum):
    """What a format's reader gives, and so which code makes views of it."""

    VARIABLES = "named arrays, whose layout is inferred"
    MODALITIES = "matrices with their samples' and features' names"
    TABLE = "cells"


@dataclass(frozen=True)
class Format:
    """A file type."""

    kind: Reading
    reader: str = ""
    """``module:function`` under ``arrays``, which takes the path and a list to add notices to."""
    opener: str = ""
    """Likewise, where rows can be read a range at a time: gives the arrays unread, and checks to run once."""
    is_folder: bool = False
    alone: bool = False
    """Whether such a file is always a whole dataset."""

    @property
    def holds_data(self) -> bool:
        """Whether one file can hold views beside their labels."""
        return self.kind is not Reading.TABLE

    def read(self, path: Path, notices: list[str]) -> Any:
        """The file's content. Its library is imported only now."""
        require_data(path)
        return pkgutil.resolve_name(f"bacdl_cli.core.io.arrays.{self.reader}")(path, notices)

    def open(self, path: Path, notices: list[str]) -> Any:
        """What ``opener`` gives."""
        require_data(path)
        return pkgutil.resolve_name(f"bacdl_cli.core.io.arrays.{self.opener}")(path, notices)


FORMATS = {
    ".mat": Format(Reading.VARIABLES, "matfile:read_mat"),
    ".npz": Format(Reading.VARIABLES, "npzfile:read_npz", "npzfile:open_npz"),
    ".npy": Format(Reading.VARIABLES, "npzfile:read_npy"),
    ".zarr": Format(Reading.VARIABLES, "zarrfile:read_zarr", "zarrfile:open_zarr", is_folder=True),
    ".h5mu": Format(Reading.MODALITIES, "modalities:read_h5mu", alone=True),
    ".h5ad": Format(Reading.MODALITIES, "modalities:read_h5ad"),
    ".h5": Format(Reading.MODALITIES, "tenx:read_h5"),
    **dict.fromkeys((".rds", ".rda", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz"), Format(Reading.TABLE)),
    **dict.fromkeys((".xls", ".ods", ".arff", ".dta", ".sav"), Format(Reading.TABLE)),
}
"""Any other suffix is a table's too."""
MATRIX = "matrix.mtx"
"""How the name of a 10x folder's matrix ends, before any .gz."""


def format_of(path: Path) -> Format:
    """The format that a file's name declares, or the names in a folder."""
    is_folder = path.suffix.lower() != ".zarr" and path.is_dir()
    if path.name.removesuffix(".gz").endswith(MATRIX) or (is_folder and any(path.glob(f"*{MATRIX}*"))):
        return Format(Reading.MODALITIES, "tenx:read_folder", is_folder=True)
    if is_folder and any(path.glob("*.parquet")):
        return Format(Reading.TABLE, is_folder=True)
    return FORMATS.get(path.suffix.lower(), Format(Reading.TABLE))


def require_extra(module: str, extra: str, path: Path) -> Any:
    """An optional library, or a refusal with the command that installs it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{path} needs the {extra} extra: pip install {module.replace('matio', 'mat-io')}") from error


def require_data(path: Path) -> None:
    """Refuse what is plainly no data file."""
    if path.is_dir() and not format_of(path).is_folder:
        raise InputError(f"{path} is a folder; give the files in it")
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if not path.is_file():
        if not path.is_dir() and format_of(path).holds_data:
            raise InputError(f"{path} is a pipe, and only a text table can be read from one; save it as a file")
        return
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data; fetch the data with git lfs pull")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page, not the data; download the raw file")


def split_source(source: str, folder: Path = Path()) -> tuple[Path | None, str | None]:
    """``FILE``, ``FILE:VARIABLE`` or ``VARIABLE``, as a file and a variable. Files count from ``folder``."""
    if (folder / source).exists() and not (folder / source).is_dir():
        return folder / source, None
    # A column's name may hold a colon too, as in data.h5mu:rna:celltype.
    files = [source[:at] for at, letter in enumerate(source) if letter == ":" and Path(source[:at]).suffix]
    if files:
        file = next((file for file in files if (folder / file).exists()), files[-1])
        return folder / file, source[len(file) + 1 :] or None
    if "/" in source or Path(source).suffix.lower() in FORMATS:
        return folder / source, None
    return None, source
