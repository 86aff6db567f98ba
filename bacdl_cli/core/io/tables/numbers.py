"""Whether a column holds text or numbers, and a table's body as numbers.

Arrow parses them. It has to be told the decimal mark, knows no thousands, and does not say which cell it refuses; so
the mark is inferred here, and a block that Arrow refuses is read cell by cell.
"""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bacdl_cli.core.io.common.names import MINUS, TRUTH, is_empty, is_number, is_word
from bacdl_cli.core.io.tables.grid import Cells
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")}
_WITH_UNIT = re.compile(r"(?P<sign>[-+]?)(?P<before>[$€£]\s?)?(?P<number>-?[\d.,]+)\s?(?P<after>[%€$£]|[^\W\d][\w/]*)?")

Naming = Callable[[str], str]
"""From a cell to the words that point at it in a message."""


class NotNumbers(InputError):
    """Cells that are no numbers. ``first`` points at the first of them; ``words`` and ``columns`` cover them all."""

    def __init__(self, first: str, words: Sequence[str] = (), columns: Sequence[int] = ()) -> None:
        super().__init__(f"{first} is not a number; correct it, or empty the cell")
        self.first, self.words, self.columns = first, words, columns


def to_numbers(
    cells: Cells, decimal: str | None, separator: str, place: Callable[[int, int], str], na: Sequence[str] = ()
) -> Array:
    """Cells as float64, NaN where empty. ``place`` names a row and column for a message."""
    lines = cells.transpose() if cells.transposed else cells
    values = np.empty(cells.shape)
    blocks = row_blocks(lines.shape[0], 4 * lines.store.size)
    target = values.T if cells.transposed else values

    def named(cell: str) -> str:
        at, text = next((at, text) for at in blocks if (text := lines.pick(at).text() == cell).any())
        line, field = np.argwhere(text)[0]
        spot = at.start + line, field
        return f"{place(*(spot[::-1] if cells.transposed else spot))}: {cell[:40]!r}"

    def holding(mark: str) -> Iterator[str]:
        for at in blocks:
            if lines.store.may_hold(mark, lines.records[at], lines.fields):
                yield from (cell for cell in lines.pick(at).flat() if mark in cell and is_number(cell))

    def parse(at: slice) -> None:
        block = lines.pick(at)
        found = block.store.numbers(block.records, block.fields, "," if mark == "comma" else ".", na)
        if found is None:
            numbers = _by_cell(flat := block.flat(), mark, decimal is not None, named, na)
            found = np.reshape([numbers[cell] for cell in flat], block.shape)
        target[at] = found

    mark = decimal or _decimal_mark(holding, separator, named)
    try:
        parallel_map(parse, blocks)
    except NotNumbers:
        raise _refusal(lines, blocks, cells.transposed, named, na) from None
    return values


def _refusal(lines: Cells, blocks: Sequence[slice], transposed: bool, named: Naming, na: Sequence[str]) -> InputError:
    """Of all the cells that are no numbers at once, so that one flag settles them."""
    words: dict[str, None] = {}
    columns: set[int] = set()
    for at in blocks:
        block = lines.pick(at)
        if block.store.numbers(block.records, block.fields, ".", na) is None:
            text = block.text()
            found = dict.fromkeys(cell for cell in dict.fromkeys(text.flat) if is_word(cell) and cell not in na)
            places = np.argwhere(np.reshape([cell in found for cell in text.flat], text.shape))
            columns.update((at.start + places[:, 0] if transposed else places[:, 1]).tolist())
            words |= found
    # A number with a unit is at fault only if no other word keeps its column from being read.
    faulty = [word for word in words if not _WITH_UNIT.fullmatch(word)] or list(words)
    return NotNumbers(named(faulty[0]), faulty, sorted(columns))


def without_unit(cells: Sequence[str], na: Sequence[str]) -> dict[str, str] | None:
    """The number in each cell that holds anything, if all have the same unit, as ``12%`` has. A 0 needs none."""
    found = [_WITH_UNIT.fullmatch(cell) for cell in set(cells) if cell not in na and not is_empty(cell)]
    matches = [match for match in found if match and is_number(match["sign"] + match["number"])]
    units = {(match["before"], match["after"]) for match in matches if match[0] != "0"}
    if len(matches) < len(found) or len(units) != 1 or units == {(None, None)}:
        return None
    return {match[0]: match["sign"] + match["number"] for match in matches}


def parse_cells(cells: Sequence[str], decimal: str | None, separator: str, where: str) -> dict[str, float]:
    """The value of each of these numbers."""

    def named(cell: str) -> str:
        return f"{where}: {cell[:40]!r}"

    mark = decimal or _decimal_mark(lambda mark: (cell for cell in cells if mark in cell), separator, named)
    return _by_cell(cells, mark, decimal is not None, named, ())


def _decimal_mark(holding: Callable[[str], Iterator[str]], separator: str, named: Naming) -> str:
    """A comma, where some number can be read only that way. ``holding`` gives the numbers that hold a mark."""
    if not all(map(_GROUPED[","].fullmatch, holding(","))):
        return "comma"
    unclear = next(holding(","), None)
    unclear = None if unclear and any(holding(".")) else unclear
    # Where semicolons separate, 1.234 beside whole numbers is as likely to be a thousand and more.
    if separator == ";" and not unclear and all(map(_GROUPED["."].fullmatch, holding("."))):
        unclear = next(holding("."), None) if any(map(str.isdigit, holding(""))) else None
    if unclear:
        likely, other = ("comma", "point") if separator == ";" else ("point", "comma")
        otherwise = {f"its decimal mark is the {other}": {"--decimal": other}}
        raise Ambiguous(f"{named(unclear)} could have a thousands separator", {"--decimal": likely}, otherwise)
    return "point"


def _by_cell(cells: Sequence[str], mark: str, declared: bool, named: Naming, na: Sequence[str]) -> dict[str, float]:
    numbers = dict.fromkeys(cells, np.nan)
    other = "." if mark == "comma" else ","
    for cell in [cell for cell in numbers if cell not in na and not is_empty(cell)]:
        if not is_number(cell):
            raise NotNumbers(named(cell))
        if other in cell and not (_GROUPED[other].fullmatch(cell.replace(MINUS, "-")) and (declared or "," in cell)):
            raise InputError(f"{named(cell)} does not fit the decimal {mark} of the table; use one mark")
        plain = cell.lower().replace(MINUS, "-").replace(other, "").replace(",", ".")
        numbers[cell] = TRUTH[plain] if plain in TRUTH else float(plain)
    return numbers
