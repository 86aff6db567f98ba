"""CSV files, in which users' IDs and names stay text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_CARE = re.compile(r'^\W|[",\r\n]')


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    A cell that already looks escaped gets one more, so that ``from_text`` is an exact inverse.
    """
    return "'" + cell if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo ``as_text``."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """A UTF-8 table, with every text through ``as_text``."""
    text = io.StringIO()
    cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode()


def csv_cell(text: str) -> str:
    """One cell of such a table, for lines that are made in bulk."""
    return csv_bytes([[text]]).decode()[:-1] if _NEEDS_CARE.search(text) else text
