"""Whether a column holds text or numbers, and its values as an annotation.

Hand-written because pandas makes text of a column of numbers for one typo, which has to be refused instead.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.common.cells import UNKNOWN, is_empty, is_number, is_word
from bacdl_cli.core.io.tables.numbers import parse_cells
from bacdl_cli.core.io.tables.records import Cells
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError

_FIRST_CELLS = 50_000
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*")
_UNITS = r"[nµμumkdc]?(g|l|m|mol|s|u|iu|da|hz|v|pa)(/\w+)?|mmhg|min|h|ppm|°[cf]?"
_QUANTITY = re.compile(
    rf"[-+(]?[$€£<>≤≥~]\s?-?[\d.,]+\)?|[-+]?[\d.,]+\s?[%€$£]|[-+]?[\d.,]+\s({_UNITS})|[-+]?\d+[.,]\d+\s?\D+"
    r"|[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?|\([\d.,]+\)|'-?[\d.,]+|[\u2010-\u2015][\d.,]+|[\d.,]+-"
    r"|-?\d\d?(,\d\d)+,\d{3}(\.\d+)?",
    re.I,
)
_FRACTION = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
_MOST_LEVELS = 7


def is_quantity(cell: str) -> bool:
    """A number in a form that is not read, such as ``12 mg``, ``<0.5``, ``$3`` or ``1 200``."""
    return _QUANTITY.fullmatch(cell) is not None


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds words, or lists such as ``4;4;3``. Measurements with many an ``n.d.`` do not."""
    counts = {cell: count for cell, count in Counter(cells).items() if not is_empty(cell)}
    words = [cell for cell in counts if not is_number(cell) and not is_quantity(cell)]
    are_most = 2 * sum(counts[cell] for cell in words) > sum(counts.values()) and 2 * len(words) >= len(counts)
    return are_most or 2 * sum(counts[cell] for cell in words if ";" in cell) >= min(6, sum(counts.values()) or 1)


def text_columns(cells: Cells, columns: Sequence[int]) -> list[int]:
    """Those of the columns that hold text. Only those that begin with words or lists are read in full."""
    undecided, suspects = np.array(columns, int), []
    start, depth = 0, max(3, _FIRST_CELLS // max(len(columns), 1))
    while len(undecided) and start < cells.shape[0]:
        signs = _signs(cells.pick(slice(start, start + depth), undecided))
        suspects += undecided[signs.any(0) & ((signs.sum(0) >= 0) | (signs.max(0) > 1))].tolist()
        undecided = undecided[~signs.any(0)]
        start, depth = start + depth, 4 * depth
    whole = cells.pick(columns=sorted(suspects)).text().T
    return [at for at, column in zip(sorted(suspects), whole, strict=True) if is_text(column.tolist())]


def _signs(cells: Cells) -> Array:
    """Per cell, 2 for a list, 1 for a word, 0 for a gap and -1 for a number."""
    if (numbers := cells.store.numbers(cells.records, cells.fields, ".", ())) is not None:
        return -(~np.isnan(numbers.T if cells.transposed else numbers)).astype(np.int8)
    text = cells.text()
    plain = set(filter(_PLAIN.fullmatch, distinct := set(text.flat)))
    kinds = {cell: 0 if is_empty(cell) else -1 if is_number(cell) else 1 + (";" in cell) for cell in distinct - plain}
    return np.array([kinds.get(cell, -1) for cell in text.flat], np.int8).reshape(cells.shape)


def annotation_columns(spec: TableSpec, columns: Sequence[int]) -> dict[str, Array]:
    """Columns by name, as floats with NaN or as text with "" where a value is unknown."""
    text = spec.grid.cells.pick(columns=columns).text()
    # One column's 1.5 tells what another's 1,234 is.
    marks = {found[1] for found in map(_FRACTION.fullmatch, set(text.flat)) if found}
    decimal = spec.grid.options.decimal or ({".": "point", ",": "comma"}[marks.pop()] if len(marks) == 1 else None)
    found: dict[str, Array] = {}
    for at, cells in zip(columns, text.T.tolist(), strict=True):
        name = spec.name(at) or f"column {at + 1}"
        known = [cell for cell in dict.fromkeys(cells) if cell.lower() not in UNKNOWN]
        numbers = _numbers(spec, at, known, decimal)
        if numbers is None:
            cells = ["" if cell.lower() in UNKNOWN else cell for cell in cells]
            column = np.array(spec.levels(at, cells), str)
        else:
            column = np.array([numbers.get(cell, np.nan) for cell in cells], float)
        found[f"{name} ({at + 1})" if name in found else name] = column
    return found


def _numbers(spec: TableSpec, at: int, known: list[str], decimal: str | None) -> dict[str, float] | None:
    """The finite value of each distinct cell, if the column holds numbers. Zeros in front mark a code."""
    numbers, words = list(filter(is_number, known)), list(filter(is_word, known))
    if words and len(known) > _MOST_LEVELS and not is_text(known):
        spec.grid.note(f"{spec.title(at)} holds {words[0][:40]!r}, which is no number, and so was kept as text")
    if words or not numbers or any(re.fullmatch(r"0\d+", cell) for cell in numbers):
        return None
    try:
        values = parse_cells(numbers, decimal, spec.grid.separator, f"{spec.grid.where}, {spec.title(at)}")
    except InputError as error:
        spec.grid.notices.append(f"{error}; the column was kept as text")
        return None
    return {cell: value for cell, value in values.items() if math.isfinite(value)}
