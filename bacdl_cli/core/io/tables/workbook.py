"""A workbook's sheets as grids.

An .xlsx is read with openpyxl itself, since pandas gives the same NaN for ``#REF!``, ``#N/A`` and an uncalculated
formula.
"""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from bacdl_cli.core.io.common.names import UNCALCULATED
from bacdl_cli.core.io.common.options import require_extra
from bacdl_cli.core.io.tables.grid import JOINT, Grid, line_of, spelled
from bacdl_cli.core.io.tables.text import rectangle
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory
from bacdl_cli.core.utils.messages import listed

Sheet = dict[int, dict[int, str]]
"""The text of the cells that hold anything, by row and column from 1."""


class NoSuchSheet(InputError):
    """A workbook lacks the sheet that was asked for."""


def read_workbook(path: Path, wanted: Sequence[str]) -> list[Grid]:
    """The wanted sheets, or else all visible ones."""
    is_xlsx = path.suffix.lower() in (".xlsx", ".xlsm")
    with reading(path, "workbook"), warnings.catch_warnings(action="ignore"):
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        require_memory(4.0 * size, str(path))
        sheets = _read_sheets(path, wanted) if is_xlsx else _read_other_sheets(path, wanted)
    sheets = {name: sheet for name, sheet in sheets.items() if sheet or wanted}
    if not sheets:
        raise InputError(f"{path} is empty")
    grids = []
    for name, sheet in sheets.items():
        where = f"{path}:{name}" if wanted or len(sheets) > 1 else str(path)
        grid = rectangle([("".join(_lines(sheet, where)), JOINT)], where, address=_address)
        grids.append(replace(grid, name=name if len(sheets) > 1 else path.stem))
    return grids


def _require_sheets(path: Path, wanted: Sequence[str], titles: Sequence[str]) -> None:
    if absent := [name for name in wanted if name not in titles]:
        raise NoSuchSheet(f"{path} has no sheet {absent[0]}; it has {listed(titles)}")


def _read_other_sheets(path: Path, wanted: Sequence[str]) -> dict[str, Sheet]:
    """Those of an .xls or .ods. A cell with an error counts as empty."""
    calamine = require_extra("python_calamine", "statistics", path)
    sheets: dict[str, Sheet] = {}
    with calamine.CalamineWorkbook.from_path(str(path)) as book:
        _require_sheets(path, wanted, book.sheet_names)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        for title in wanted or visible:
            stored = book.get_sheet_by_name(title)
            require_memory(64.0 * stored.total_height * stored.total_width, f"{path}:{title}")
            sheet = sheets.setdefault(title, {})
            for row, values in enumerate(stored.to_python(skip_empty_area=False), 1):
                if cells := {column: text for column, text in enumerate(map(spelled, values), 1) if text}:
                    sheet[row] = cells
    return sheets


def _address(row: int, column: int) -> str:
    return f"cell {get_column_letter(column)}{row}"


def _read_sheets(path: Path, wanted: Sequence[str]) -> dict[str, Sheet]:
    sheets: dict[str, Sheet] = {}
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        titles = [sheet.title for sheet in book.worksheets]
        _require_sheets(path, wanted, titles)
        for title in wanted or [name for name in titles if book[name].sheet_state == "visible"]:
            sheet = sheets.setdefault(title, {})
            formulas = set()
            for cell in _cells(book[title]):
                if cell.data_type == "f":
                    formulas.add((cell.row, cell.column))
                elif cell.value is not None and (text := spelled(cell.value)):
                    sheet.setdefault(cell.row, {})[cell.column] = text
            if formulas:
                for (row, column), text in _results(path, title, formulas).items():
                    sheet.setdefault(row, {})[column] = text
    return sheets


def _cells(sheet: Any) -> Iterator[Any]:
    """The cells that the file stores. The size that it declares also counts cells that are only formatted."""
    sheet.reset_dimensions()
    return (cell for row in sheet.iter_rows() for cell in row if hasattr(cell, "row"))


def _results(path: Path, title: str, formulas: set[tuple[int, int]]) -> dict[tuple[int, int], str]:
    """What a spreadsheet program last calculated for these cells."""
    results = {}
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for cell in _cells(book[title]):
            if (cell.row, cell.column) in formulas:
                stored = cell.value is not None or cell.data_type == "str"
                results[cell.row, cell.column] = spelled(cell.value) if stored else UNCALCULATED
        # XlsxWriter, which pandas writes with, stores 0 for every formula and asks for a recalculation.
        if set(results.values()) == {"0"} and book.calculation and book.calculation.fullCalcOnLoad:
            return dict.fromkeys(results, UNCALCULATED)
    return {place: text for place, text in results.items() if text}


def _lines(sheet: Sheet, where: str) -> Iterator[str]:
    height = max(sheet, default=0)
    width = max(map(max, sheet.values()), default=0)
    if height and height * width > 1000 * sum(map(len, sheet.values())) + 10**6:
        row = height if height > width else next(row for row in sheet if width in sheet[row])
        raise InputError(f"{where}, {_address(row, max(sheet[row]))} lies far outside the table; delete it")
    require_memory(16.0 * height * width, where)
    for row in range(1, height + 1):
        cells = [""] * width
        for column, text in sheet.get(row, {}).items():
            cells[column - 1] = text
        yield line_of(cells)
