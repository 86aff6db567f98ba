"""A table's body as numbers.

pandas parses them. It has to be told the decimal mark, takes ``1,2,3`` for 123 once told of thousands, and does not
say which cell it refuses; so the mark is inferred here, and a block that pandas refuses is read cell by cell.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from bacdl_cli.core.io.common.cells import EMPTY, MINUS, TRUTH, is_empty, is_number
from bacdl_cli.core.io.tables.records import JOINT, Cells, Records
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")}
_GAPS = [spell(word) for word in EMPTY for spell in (str.lower, str.upper, str.title)] + ["NaN"]
_AT_ONCE = 8
SMALL_CELLS = 1_000_000
"""So many plain numbers take NumPy less time than importing pandas does."""
EXACT_CELLS = 10_000_000
"""In a larger table, pandas' quick conversion is used, which may miss a number's 16th digit."""


def to_numbers(
    cells: Cells, decimal: str | None, separator: str, place: Callable[[int, int], str], na: Sequence[str] = ()
) -> Array:
    """Cells as float64, NaN where empty. ``place`` names a row and column for a message."""
    values = np.empty(cells.shape)
    lines, target = (cells.transpose(), values.T) if cells.transposed else (cells, values)
    if (stored := lines.store.numbers(lines.records, lines.fields)) is not None:
        target[:] = stored
        return values
    blocks = row_blocks(*lines.shape)

    def refusal(cell: str, complaint: str) -> InputError:
        at, text = next((at, text) for at in blocks if (text := lines.pick(at).text() == cell).any())
        line, field = np.argwhere(text)[0]
        spot = at.start + line, field
        return InputError(f"{place(*(spot[::-1] if cells.transposed else spot))}: {cell[:40]!r} {complaint}")

    def holding(mark: str) -> Iterator[str]:
        for at in blocks if mark != "," or lines.store.has_commas else ():
            if mark in (text := lines.pick(at).joined()):
                yield from (cell for cell in map(str.strip, text.split(JOINT)) if mark in cell and is_number(cell))

    def infer_mark() -> str:
        """A comma, where some number can be read only that way."""
        if not all(map(_GROUPED[","].fullmatch, holding(","))):
            return "comma"
        unclear = next(holding(","), None)
        unclear = None if unclear and any(holding(".")) else unclear
        # Where semicolons separate, 1.234 beside whole numbers is as likely to be a thousand and more.
        if separator == ";" and not unclear and all(map(_GROUPED["."].fullmatch, holding("."))):
            unclear = next(holding("."), None) if any(map(str.isdigit, holding(""))) else None
        if unclear:
            raise refusal(unclear, "could have a thousands separator; pass --decimal point or --decimal comma")
        return "point"

    mark = decimal or infer_mark()

    def parse(job: tuple[slice, str]) -> slice | None:
        """The block, if it has to be read cell by cell."""
        with suppress(ValueError):
            target[job[0]] = _parse(job[1], mark, values.size).reshape(target[job[0]].shape)
            return None
        return job[0]

    # The text is fetched here, as it may come from one temporary file.
    for start in range(0, len(blocks), _AT_ONCE):
        jobs = [(at, lines.pick(at).joined()) for at in blocks[start : start + _AT_ONCE]]
        for at in filter(None, parallel_map(parse, jobs)):
            block = lines.pick(at)
            flat, numbers = block.flat(), {}
            for cell in dict.fromkeys(flat):
                try:
                    numbers[cell] = np.nan if cell in na else _number(cell, mark, decimal is not None)
                except ValueError:
                    raise refusal(cell, _complaint(cell, mark)) from None
            target[at] = np.reshape([numbers[cell] for cell in flat], block.shape)
    return values


def parse_cells(cells: Sequence[str], decimal: str | None, separator: str, where: str) -> Array:
    """``to_numbers`` for a list."""
    records = Records()
    records.append(JOINT.join(cells))
    records.size = len(cells)
    row = Cells(records, np.arange(1), np.arange(len(cells)))
    return to_numbers(row, decimal, separator, lambda *_: where).ravel()


def _parse(text: str, mark: str, size: int) -> Array:
    """The cells as one long column, since pandas pays for every column. ``size`` is the table's."""
    if mark == "comma" and "." in text:
        raise ValueError
    raw = ((text.replace(",", ".") if mark == "comma" else text) + JOINT).encode()
    if b"," in raw:
        raise ValueError
    if size <= SMALL_CELLS and not raw.translate(None, b"0123456789.+-eE" + JOINT.encode()):
        with suppress(ValueError):
            return np.array(raw.split(JOINT.encode())[:-1], np.float64)
    import pandas as pd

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
        # From 3.1 on, the default is exact, and the option is deprecated.
        **(
            {"float_precision": "round_trip"}
            if size <= EXACT_CELLS and np.lib.NumpyVersion(pd.__version__) < "3.1.0"
            else {}
        ),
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
    return "is not a number; correct it, empty the cell, or see --ignore-columns and --categorical"
