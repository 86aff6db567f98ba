"""Whether a table's first row holds names. pandas has to be told."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, is_number, is_whole, is_word, mostly_words
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.utils.errors import Ambiguous
from bacdl_cli.core.utils.wording import listed

PROBE = 50
"""Rows that show what kind of column this is."""
TELLING_COLUMNS = 500


def is_unnamed(name: str) -> bool:
    """The header of an index column that pandas or R wrote, perhaps after reading it back once."""
    return name in ("", "...1") or (name.startswith("Unnamed") and bool(re.fullmatch(r"Unnamed: [\d.]+", name)))


def has_header(grid: Grid, given: bool | None) -> bool:
    """Whether the first row holds names."""
    if grid.headed and not grid.cells.transposed:
        return True
    if given is not None:
        return given
    grid = grid.columns(slice(TELLING_COLUMNS))
    depth = min(PROBE, max(10, 5000 // grid.cells.shape[1]))
    first, body = grid.cells.row(0), grid.rows(slice(1, depth)).head(depth).text()
    if not len(body):
        return not any(map(is_number, first))
    columns = [column.tolist() for column in body.T]
    numeric = [at for at, column in enumerate(columns) if not mostly_words(column)]
    words, numbers = ([first[at] for at in numeric if kind(first[at])] for kind in (is_word, is_number))
    whole = all(map(is_whole, numbers))
    telling = any(
        names.is_id(name) or names.is_feature_axis(name) or names.is_label(name)
        for name, column in zip(first, columns, strict=True)
        if name not in column and not any(map(str.isdigit, name))
        if is_word(name) and not (names.is_id(name) and all(map(names.is_id, column)))
    )
    if not numbers and (words or not numeric):
        return True
    if telling or (words and whole and len(words) > len(numbers)):
        return True
    indexed = 0 not in numeric or (all(map(str.isdigit, columns[0])) and len(set(columns[0])) == len(body))
    if is_unnamed(first[0]) and indexed and len(set(numbers)) == len(first) - 1 and (whole or 0 not in numeric):
        return True
    fractions = [at for at in numeric if 3 * sum(map(is_whole, columns[at])) < sum(map(is_number, columns[at]))]
    counting = len(numbers) == len(numeric) > 0 and counts_rows(numbers) and (len(numbers) > 1 or numbers == ["0"])
    is_axis = len(numbers) == len(numeric) > 4 and (counting or (_is_even(numbers) and not _is_even(body[0, numeric])))
    if is_axis or (counting and len(fractions) == len(numeric) > 1):
        return True
    # Whole numbers above fractions may be years, wavelengths or numeric IDs.
    apart = len(fractions) > 2 and len(body) > 2 and all(map(str.isdigit, numbers))
    if words or (counting and (len(numbers) > 1 or fractions)) or (apart and len(set(numbers)) == len(numeric)):
        raise Ambiguous(
            f"{grid.place(0)} ({listed(first, 4)}) could be names or data",
            {"--header": ""},
            {"it is data": {"--no-header": ""}},
        )
    return False


def _is_even(cells: Iterable[str]) -> bool:
    """Whether these are whole numbers in equal steps, as years and wavelengths are."""
    steps = set(np.diff([int(cell) if cell.isdecimal() else np.nan for cell in cells]).tolist())
    return len(steps) == 1 and abs(steps.pop()) > 0


def has_header_above_classes(grid: Grid, column: str | None) -> bool:
    """The same for a table that may be text throughout, of which ``column`` is asked for."""
    first = grid.cells.row(0)
    if grid.headed or (column in first and not str(column).isdecimal()):
        return True
    body = grid.cells.pick(slice(1, None))
    for at, name in enumerate(first if body.shape[0] else ()):
        cells = body.column(at)
        if is_unnamed(name) and len(first) > 1 and name == first[0] and all(cells):
            return True
        if not is_word(name) or name in cells:
            continue
        if names.is_id(name) or names.is_label_column(name) or not mostly_words(cells[:PROBE]):
            return True
        # A name occurs once, among classes that recur.
        counts = Counter(cells).values()
        if 2 * sum(count > 1 for count in counts) > len(counts):
            return True
    return False
