"""A table's body as numbers: by pandas, and cell by cell only in a block that pandas refuses."""

import csv
import io
import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from bacdl_cli.core.io.tables.cells import EMPTY, MINUS, TRUTH, is_empty, is_number
from bacdl_cli.core.io.tables.records import JOINT, Cells
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import row_blocks

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")}
_GAPS = [spell(word) for word in EMPTY for spell in (str.lower, str.upper, str.title)] + ["NaN"]
_EXACT_DIGITS = 15
"""Beyond these, or with an exponent, only pandas' slower conversion gives the nearest float."""


def to_numbers(cells: Cells, decimal: str | None, separator: str, place: Callable[[int, int], str]) -> Array:
    """Cells as float64, NaN where empty. ``place`` names a row and column for a message."""
    values = np.empty(cells.shape)
    lines, target = (cells.transpose(), values.T) if cells.transposed else (cells, values)
    blocks = row_blocks(lines.shape[0], 4 * lines.shape[1])

    def refusal(cell: str, complaint: str) -> InputError:
        line = next(at for at in range(lines.shape[0]) if cell in lines.row(at))
        spot = line, lines.row(line).index(cell)
        return InputError(f"{place(*(spot[::-1] if cells.transposed else spot))}: {cell[:40]!r} {complaint}")

    def holding(mark: str) -> Iterator[str]:
        for block in (lines.pick(at) for at in blocks if any(mark in record for record in lines.records[at])):
            if mark in block.joined():
                yield from (cell for cell in block.flat() if mark in cell and is_number(cell))

    def infer_mark() -> str:
        """A comma, where some number can be read only that way."""
        if not all(map(_GROUPED[","].fullmatch, holding(","))):
            return "comma"
        unclear = None if any(holding(".")) else next(holding(","), None)
        # Where semicolons separate, 1.234 beside whole numbers is as likely to be a thousand and more.
        if separator == ";" and not unclear and all(map(_GROUPED["."].fullmatch, holding("."))):
            unclear = next(holding("."), None) if any(map(str.isdigit, holding(""))) else None
        if unclear:
            raise refusal(unclear, "could have a thousands separator; pass --decimal point or --decimal comma")
        return "point"

    mark = decimal or infer_mark()
    for at in blocks:
        block = lines.pick(at)
        try:
            target[at] = _parse(block.joined(), mark).reshape(block.shape)
        except ValueError:
            flat, numbers = block.flat(), {}
            for cell in dict.fromkeys(flat):
                try:
                    numbers[cell] = _number(cell, mark, decimal is not None)
                except ValueError:
                    raise refusal(cell, _complaint(cell, mark)) from None
            target[at] = np.reshape([numbers[cell] for cell in flat], block.shape)
    return values


def _parse(text: str, mark: str) -> Array:
    """The cells as one long column, since pandas pays for every column."""
    if mark == "comma" and "." in text:
        raise ValueError
    raw = ((text.replace(",", ".") if mark == "comma" else text) + JOINT).encode()
    if b"," in raw:
        raise ValueError
    longest = np.diff(np.flatnonzero(np.frombuffer(raw, np.uint8) == ord(JOINT)), prepend=-1).max() - 1
    short = longest <= _EXACT_DIGITS and b"e" not in raw and b"E" not in raw
    frame = pd.read_csv(
        io.BytesIO(raw),
        names=["cell"],
        dtype=np.float64,
        lineterminator=JOINT,
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        skipinitialspace=True,
        na_values=_GAPS,
        keep_default_na=False,
        float_precision=None if short else "round_trip",
        low_memory=False,
    )
    return np.asarray(frame)


def _number(cell: str, mark: str, declared: bool) -> float:
    if is_empty(cell):
        return np.nan
    if not is_number(cell):
        raise ValueError
    if cell.lower() in TRUTH:
        return TRUTH[cell.lower()]
    cell, other = cell.replace(MINUS, "-"), "." if mark == "comma" else ","
    if other in cell and not (_GROUPED[other].fullmatch(cell) and (declared or "," in cell)):
        raise ValueError
    return float(cell.replace(other, "").replace(",", "."))


def _complaint(cell: str, mark: str) -> str:
    if is_number(cell):
        return f"does not fit the decimal {mark} of the table; use one mark, or pass --decimal"
    return "is not a number; correct it, empty the cell, or see --ignore-columns"
