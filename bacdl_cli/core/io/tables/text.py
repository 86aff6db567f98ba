"""A text table or a sheet as a rectangle of text cells.

Fields are counted here, before pandas parses the numbers, since it pads a short line silently.
"""

import csv
import io
import itertools
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bacdl_cli.core.io.arrays.variables import require_data
from bacdl_cli.core.io.tables.cells import is_number, is_word
from bacdl_cli.core.io.tables.records import BLANK, JOINT, Cells
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory
from bacdl_cli.core.utils.wording import counted, listed

WORKBOOKS = (".xlsx", ".xlsm")
_FOREIGN = (".xls", ".ods", ".h5", ".h5ad", ".hdf5", ".parquet", ".rds", ".rdata", ".pkl", ".pt")
_ARCHIVES = (".gz", ".bz2", ".xz", ".zip")
_BYTES_PER_CHARACTER = 5
"""The text, and a number for every two characters."""
_HEAD = 100


class NoSuchSheet(InputError):
    """A workbook lacks the sheet that was asked for."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Trimmed cells, without a title, blank lines or empty margins. Rows of empty cells are kept."""

    name: str
    where: str
    cells: Cells
    occupied: Array
    """Per row, whether it holds anything."""
    lines: Array
    """Each row's line in the file, or its column once transposed."""
    separator: str = ""
    margin: int = 0
    """Rows of empty cells above ``cells``. In a table with no header they may be missing samples."""
    indented: bool = False
    """Whether empty columns were dropped on the left."""
    notices: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        """A row as messages name it."""
        return f"{self.where}, {'column' if self.cells.transposed else 'line'} {self.lines[row]}"

    def rows(self, kept: Array | slice) -> "Grid":
        """Some of the rows."""
        return replace(self, cells=self.cells.pick(kept), occupied=self.occupied[kept], lines=self.lines[kept])

    def filled(self) -> "Grid":
        """Without the rows of empty cells."""
        return replace(self.rows(self.occupied), margin=0)

    def head(self, count: int) -> Cells:
        """The first rows that hold anything."""
        return self.cells.pick(np.flatnonzero(self.occupied)[:count])

    def with_margin(self) -> "Grid":
        """With the empty rows above put back."""
        if not self.margin:
            return self
        empty = np.full(self.margin, JOINT * (self.cells.size - 1), object)
        return replace(
            self,
            cells=replace(self.cells, records=np.append(empty, self.cells.records)),
            occupied=np.append(np.zeros(self.margin, bool), self.occupied),
            lines=np.append(np.arange(self.margin) + 1, self.lines),
            margin=0,
        )

    def transpose(self) -> "Grid":
        """With columns for rows."""
        cells = self.filled().cells
        return replace(self, cells=cells.transpose(), occupied=cells.filled_columns(), lines=cells.fields + 1, margin=0)


def read_grids(path: Path, sheets: Sequence[str] = (), decimal: str | None = None) -> list[Grid]:
    """The table in a text file, or the chosen sheets of a workbook."""
    require_data(path)
    if path.suffix.lower() in _FOREIGN:
        raise InputError(f"{path}: {path.suffix} is not read; save it as .csv, .tsv, .xlsx, .mat, .npz or .h5mu")
    if path.suffix.lower() in _ARCHIVES:
        raise InputError(f"{path} is compressed; unpack it first")
    if path.suffix.lower() in WORKBOOKS:
        return _read_workbook(path, sheets)
    require_memory(path.stat().st_size * _BYTES_PER_CHARACTER, str(path))
    with path.open("rb") as file:
        return [replace(parse_text(file, str(path), decimal), name=path.stem)]


def parse_text(file: BinaryIO, where: str, decimal: str | None = None) -> Grid:
    """Split text into cells at tabs, semicolons, bars, commas or spaces."""
    try:
        lines = io.TextIOWrapper(file, "utf-8-sig").readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{where} is not UTF-8 text; save it as CSV UTF-8") from error
    if any("\0" in line or JOINT in line for line in lines):
        raise InputError(f"{where} is not UTF-8 text (it holds binary bytes); save it as CSV UTF-8")
    try:
        separator = _separator(list(itertools.islice(filter(str.strip, lines), _HEAD)), decimal)
        # Each line is let go as it becomes a record, so that the text is held once.
        lines.reverse()
        return _rectangle(_records((lines.pop() for _ in range(len(lines))), separator), where, separator)
    except csv.Error as error:
        raise InputError(f"{where} is not a table ({error}); look for an unclosed quote") from error


def _records(lines: Iterable[str], separator: str) -> list[str | None]:
    """A record a line, or None for a blank line and for one that continues a quoted cell."""
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else iter(lines)
    records: list[str | None] = []
    for line in lines:
        if line.count('"') == 2 and line[0] == '"' and f'"{separator}' in line[1:] and separator != " ":
            # R quotes each row's name and nothing else, which needs no pass over the numbers.
            _, name, rest = line.removesuffix("\n").split('"')
            records.append(name + rest.replace(separator, JOINT))
        elif '"' in line or (separator == " " and "  " in line):
            reader = csv.reader(itertools.chain([line], lines), delimiter=separator, skipinitialspace=True)
            records += [JOINT.join(next(reader))] + [None] * (reader.line_num - 1)
        else:
            records.append(line.strip(" \n").replace(separator, JOINT) or None)
    return records


def _separator(head: list[str], decimal: str | None) -> str:
    def split(separator: str) -> list[list[str]]:
        rows = [record.split(JOINT) for record in _records(map(str.rstrip, head), separator) if record is not None]
        return rows if 2 * sum(len(row) > 1 for row in rows) > len(rows) else []

    commas_split = decimal != "comma" or any('"' in line for line in head)
    for separator in ("\t", ";", ",", "|"):
        if (separator != "," or commas_split) and (rows := split(separator)):
            # IDs such as "TP53|7157" or "a;b" hold what could be a separator.
            if separator == ";" and not any(is_number(row[-1].strip()) or not row[-1] for row in rows):
                last = [row[-1] for row in split(",") if is_number(row[-1].strip())]
                if commas_split and last and all(row[-1].count(",") > 1 for row in rows[1:]):
                    continue
            return separator
    # Spaces separate numbers, or IDs from the rest, but not the words of a class name.
    rows = split(" ")
    if rows and (not any(map(is_word, rows[-1])) or len({row[0] for row in rows}) == len(rows)):
        return " "
    return "\t"


def _rectangle(by_line: Sequence[str | None], where: str, separator: str) -> Grid:
    records = np.array(by_line, object)
    lines = np.flatnonzero(np.not_equal(records, np.array(None))) + 1
    records = records[lines - 1]
    fields = np.array([record.count(JOINT) + 1 for record in records], int)
    reach = fields.copy()
    for row in [row for row, record in enumerate(records) if record[-1:] in BLANK]:
        used = records[row].rstrip(BLANK)
        reach[row] = used.count(JOINT) + bool(used)
    if not reach.any():
        raise InputError(f"{where} is empty")
    usual = max(Counter(fields[reach > 0].tolist()).items(), key=lambda item: item[::-1])[0]
    require_memory(8.0 * len(lines) * usual, where)
    for row in np.flatnonzero(fields != usual).tolist():
        records[row] = records[row].rsplit(JOINT, max(fields[row] - usual, 0))[0] + JOINT * (usual - fields[row])
    cells = Cells(records, usual, np.arange(usual))

    top = _below_title(cells, fields, reach) if usual > 1 else _below_lone_title(cells.flat(), reach, lines)
    grid = Grid(where, where, cells, reach > 0, lines, separator).rows(slice(top, None))
    if title := lines[np.flatnonzero(reach[:top])].tolist():
        grid.notices.append(f"{where}: skipped line {listed(title)} as a title")
    reach, fields = reach[top:], fields[top:]
    width = min(int(reach.max()), usual)
    if fields[0] < usual and reach[0] == width - 1 and any(map(is_word, grid.head(2).text()[:, : reach[0]].flat)):
        # R writes no name above the row names.
        grid.cells.records[0], fields[0] = JOINT + records[top].removesuffix(JOINT), usual
    if len(odd := np.flatnonzero((reach > usual) | ((fields < width) & (reach > 0)))):
        hint = "is it cut off?" if fields[odd[0]] < usual else "a cell that holds the separator needs quotes"
        raise InputError(f"{grid.place(odd[0])} has {counted(fields[odd[0]], 'field')} where most have {usual}; {hint}")
    if usual == 1:
        grid = grid.rows((reach > 0) | (fields == 1))
    left = int(grid.cells.pick(columns=slice(width)).filled_columns().argmax())
    cells = grid.cells.pick(columns=slice(left, width))
    return replace(grid, cells=cells, margin=0 if title else top, indented=left > 0)


def _below_title(cells: Cells, fields: Array, reach: Array) -> int:
    """The first row of the table proper."""
    rows = np.flatnonzero(reach)[:_HEAD]
    width = min(cells.size, reach[rows].max())
    for row, below in itertools.pairwise(rows):
        own, following = (list(filter(None, cells.row(at))) for at in (row, below))
        # Names do not recur further down, as the classes in a table of IDs and labels do.
        above_names = all(map(is_word, following)) and not set(following[-1:]) & set(
            cells.pick(rows[rows > below]).flat()
        )
        remark = own and own[0].startswith(("#", "%")) and (fields[row] != cells.size or above_names)
        short = fields[row] < width - 1 and any(map(is_word, own))
        alone = len(own) == 1 and is_word(own[0]) and above_names
        if not (remark or short or alone):
            return int(row)
    return int(rows[-1])


def _below_lone_title(cells: list[str], reach: Array, lines: Array) -> int:
    """In a single column, a title is text that never recurs, with the column's only blank line below it."""
    rows = np.flatnonzero(reach)
    breaks = np.flatnonzero(np.diff(lines[rows[:4]]) > 1)
    above = [cells[row] for row in rows[: breaks[0] + 1 if len(breaks) == 1 else 0]]
    if above and all(is_word(text) and " " in text and cells.count(text) == 1 for text in above):
        return int(rows[len(above)])
    return int(rows[1] if len(rows) > 1 and cells[rows[0]].startswith("sep=") else rows[0])


def _read_workbook(path: Path, sheets: Sequence[str]) -> list[Grid]:
    import pandas as pd

    with reading(path, "workbook"):
        with zipfile.ZipFile(path) as archive:
            require_memory(4.0 * sum(member.file_size for member in archive.infolist()), str(path))
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
            frames = {}
            for sheet in book.book.worksheets:
                if sheet.title in sheets or (not sheets and sheet.sheet_state == "visible"):
                    require_memory(16.0 * (sheet.max_row or 0) * (sheet.max_column or 0), str(path))
                    frames[sheet.title] = book.parse(sheet.title, header=None, dtype=object, na_filter=False)
            titles = book.sheet_names
    if absent := [name for name in sheets if name not in frames]:
        raise NoSuchSheet(f"{path} has no sheet {absent[0]}; it has {listed(titles)}")
    chosen = list(sheets) or [name for name, frame in frames.items() if frame.size]
    if len(chosen) > 1 and not sheets:
        numeric = [name for name in chosen if any(is_number(str(cell)) for cell in frames[name].to_numpy().flat)]
        chosen = numeric if len(numeric) == 1 else chosen
    if not chosen:
        raise InputError(f"{path} is empty")
    if len(chosen) > 1 and not sheets:
        raise InputError(
            f"{path} has several sheets ({listed(chosen)}); name the views with --sheet A,B, "
            f"and a sheet of labels as {path}:SHEET"
        )
    grids = []
    for name in chosen:
        records = [JOINT.join(map(str, row)) for row in frames[name].to_numpy()]
        grid = _rectangle(records, f"{path}:{name}" if sheets else str(path), "")
        grids.append(replace(grid, name=name if len(chosen) > 1 else path.stem))
    return grids
