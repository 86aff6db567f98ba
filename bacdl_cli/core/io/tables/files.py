"""The tables of the input files, in any format, as grids that each have a name of their own."""

import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from pyarrow import CompressedInputStream

from bacdl_cli.core.io.common.names import counts_rows, is_number
from bacdl_cli.core.io.common.options import Input, format_of, require_data
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, Edges
from bacdl_cli.core.io.tables.orientation import has_unlike_columns
from bacdl_cli.core.io.tables.selection import as_globs
from bacdl_cli.core.io.tables.text import parse_text
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import reading, require_memory
from bacdl_cli.core.utils.messages import listed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STATISTICS_PACKAGES = (".arff", ".dta", ".sav", ".zsav")
PARQUET = (".parquet", ".pq")
R_FILES = (".rds", ".rda", ".rdata")
_R_PACKING = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "xz"}
_PACKED = {
    ".gz": "gzip",
    ".bgz": "gzip",
    ".tar": "tar",
    ".tgz": "tar",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zip": "zip",
}
_FOREIGN = (".sas7bdat", ".hdf5", ".loom", ".feather", ".pkl", ".pt", ".mtx", ".7z", ".rar")
_BYTES_PER_CHARACTER = 4
"""A number for every two characters."""
_BYTES_PER_LINE = 250
_WORKBOOK_HEADER = 512
_TELLING_BYTES = 1 << 26
"""Once so much is unpacked, it shows how large the whole will be."""

_NOT_TEXT = (*WORKBOOKS, *PARQUET, *R_FILES, *STATISTICS_PACKAGES)
"""The tables that have a reader of their own."""

ReadAlready = dict[tuple[object, ...], list[Grid]]
"""The grids that this command has read. So other flags can be tried without a second reading, which a pipe forbids."""


def stem(path: Path) -> str:
    """``rna`` for ``rna.tsv.gz``."""
    return _unpacked_name(path).stem


def is_workbook(path: Path) -> bool:
    """Whether the file has sheets. Many programs write text under the name .xls, so that Excel opens it."""
    suffix = path.suffix.lower()
    if suffix == ".xls" and path.is_file():
        with path.open("rb") as file:
            return b"\0" in file.read(_WORKBOOK_HEADER)
    return suffix in WORKBOOKS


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
    if packed and (inner in _NOT_TEXT or format_of(_unpacked_name(path)).holds_data):
        raise InputError(f"{path}: only text tables are read while packed; unpack it first")
    if is_workbook(path):
        from bacdl_cli.core.io.tables.workbook import read_workbook

        return read_workbook(path, sheets)
    if inner in STATISTICS_PACKAGES:
        from bacdl_cli.core.io.tables.frames import read_arff, read_labelled

        return [read_arff(path) if inner == ".arff" else read_labelled(path)]
    if inner in R_FILES:
        from bacdl_cli.core.io.tables.r import read_r

        with path.open("rb") as start:
            _require_unpacked_fits(path, _R_PACKING.get(start.read(2)))
        return read_r(path)
    if inner in PARQUET or path.is_dir():
        from bacdl_cli.core.io.tables.frames import read_parquet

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
    need = 0
    where = f"{path}, unpacked,"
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


def input_grids(inputs: Sequence[Input], read_already: ReadAlready) -> list[Grid]:
    """A grid for each table that is a view, with the flags of its file."""
    for sheet in {entry.options.sheet for entry in inputs} - {()}:
        if not any(is_workbook(entry.path) for entry in inputs if entry.options.sheet == sheet):
            raise InputError("--sheet is for workbooks, and no input is one")
    found: list[tuple[Input, Grid]] = []
    for entry in inputs:
        options = entry.options
        key = entry.path, options.sheet, options.decimal if entry.path.is_file() else None
        if key not in read_already:
            read_already[key] = read_grids(entry.path, options.sheet, options.decimal)
        grids = [replace(grid, options=options, notices=list(grid.notices)) for grid in read_already[key]]
        grids = _views_among(grids, entry)
        for grid in grids:
            if entry.name:
                grid = replace(grid, name=entry.name if len(grids) == 1 else f"{entry.name}:{grid.name}")
            found.append((entry, grid))
    if max(Counter(grid.name for _, grid in found).values()) == 1:
        return [grid for _, grid in found]

    # Tables with one stem, as in rna/data.csv and protein/data.csv, go by their paths.
    root = os.path.commonpath([entry.path.absolute().parent for entry in inputs])
    renamed = []
    for entry, grid in found:
        path = entry.path.absolute().relative_to(root).as_posix()
        name = f"{path}:{grid.name}" if len(found) > len(inputs) else path
        renamed.append(grid if entry.name else replace(grid, name=name))
    return renamed


def _views_among(grids: list[Grid], entry: Input) -> list[Grid]:
    """Of one file's tables, those that have numbers for the samples, unless a flag chooses. The others are named."""
    is_book = is_workbook(entry.path)
    if entry.options.sheet if is_book else entry.options.views:
        return grids
    candidates = [grid for grid in grids if grid.is_view]
    if not candidates:
        raise InputError(f"{entry.path} holds no matrix or data frame, only {listed(grid.name for grid in grids)}")
    chosen = candidates
    if len(candidates) > 1:
        widths = {grid: _columns_of_numbers(grid) for grid in candidates}
        with_numbers = [grid for grid in candidates if widths[grid] >= min(2, max(widths.values()))]
        largest = max(with_numbers, key=lambda grid: (min(grid.cells.shape[0], widths[grid]), grid.cells.shape[0]))
        chosen = [grid for grid in with_numbers if grid is largest or _are_related(grid, largest)]
        if is_book and len(chosen) > 1:
            raise _which_sheets(chosen, entry.path)
    if others := [grid.name for grid in grids if grid not in chosen]:
        flag = "--sheet" if is_book else "--views"
        notice = f"{entry.path}: read {listed(grid.name for grid in chosen)}, and not {listed(others)}; {flag} chooses"
        chosen[0].notices.append(notice)
    if is_book:
        return [replace(chosen[0], name=stem(entry.path), where=str(entry.path))]
    return chosen


def _which_sheets(sheets: list[Grid], path: Path) -> Ambiguous:
    """Views share their samples and not their features. Other sheets are more often worked out from the first."""
    sheet_names = [grid.name for grid in sheets]
    answers = {f"only {name} is wanted": {"--sheet": as_globs([name])} for name in sheet_names}
    each_a_view = {"--sheet": as_globs(sheet_names)}
    doubt = f"{path} has several sheets of numbers ({listed(sheet_names)})"
    first, *others = map(Edges.of, sheets)
    shares_top = not first.top.is_made_up and first.top.meets(other.top for other in others)
    shares_side = first.side.meets(other.side for other in others)
    if shares_top and (shares_side or not first.side or has_unlike_columns(first)):
        first_only = answers.pop(next(iter(answers)))
        return Ambiguous(doubt, first_only, {**answers, "each is a view": each_a_view})
    return Ambiguous(doubt, each_a_view, answers)


def _columns_of_numbers(grid: Grid) -> int:
    """How many of the first columns hold numbers that do more than count the rows."""
    probe = grid.head(PROBE).pick(slice(1, None), slice(PROBE)).text().T.tolist()
    columns = [list(filter(None, cells)) for cells in probe]
    count = sum(2 * sum(map(is_number, cells)) > len(cells) and not counts_rows(cells) for cells in columns)
    return int(count * max(grid.cells.shape[1] / PROBE, 1))


def _are_related(grid: Grid, largest: Grid) -> bool:
    """Whether two tables share names on an edge, or lack names and are equally long."""
    ours = Edges.of(grid)
    theirs = Edges.of(largest)
    their_edges = [edge for edge in (theirs.side, theirs.top) if not edge.is_made_up]
    if any(edge.meets(their_edges) for edge in (ours.side, ours.top)):
        return True
    return ours.height == theirs.height and (ours.side.is_made_up or theirs.side.is_made_up)
