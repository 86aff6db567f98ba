"""Find the table among a file's lines: below its title and comments, and inside its empty margins.

Hand-written because pandas pads a short line silently, needs to be told how many lines to skip, and with
``comment="#"`` also drops a header such as ``#OTU ID`` and the rest of a line after ``#N/A``.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import ERRORS, is_empty, is_word
from bacdl_cli.core.io.tables.grid import Fault, Grid, Metadata
from bacdl_cli.core.io.tables.records import BLANK, JOINT, Cells, Records
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.wording import counted, listed

HEAD = 100
"""Lines that show what kind of file this is."""
COMMENT_MARKS = ("#", "!")
"""GEO's series matrices use the second."""


@dataclass(frozen=True)
class _Lines:
    """The lines that are not blank."""

    records: Records
    numbers: Array
    fields: Array
    reach: Array
    """The fields up to the last that holds anything."""
    marked: Array
    """Whether the line begins as a comment does."""
    faults: tuple[Fault, ...]


def rectangle(
    by_line: Iterable[str | None], where: str, separator: str = "", address: Callable[[int, int], str] | None = None
) -> Grid:
    """The table in a record per line, None for a blank one. ``address`` names a cell by line and column."""
    found = _collect(by_line, where, address or "line {}, column {}".format)
    records, lines, fields, reach = found.records, found.numbers, found.fields, found.reach
    if not reach.any():
        raise InputError(f"{where} is empty")
    plain = (reach > 0) & ~found.marked
    usual = max(Counter(fields[plain if plain.any() else reach > 0].tolist()).items(), key=lambda item: item[::-1])[0]
    require_memory(8.0 * len(lines) * usual, where)
    gct = _gct_metadata(found)
    records.size = usual
    for row in np.flatnonzero(fields != usual).tolist():
        records[row] = records[row].rsplit(JOINT, max(fields[row] - usual, 0))[0] + JOINT * (usual - fields[row])
    cells = Cells(records, np.arange(len(lines)), np.arange(usual))
    grid = Grid(where, where, cells, reach > 0, lines, separator, headed=bool(gct), gct=gct, faults=found.faults)

    skipped = np.arange(len(lines)) < 2 if gct else _comments(found, cells)
    if skipped.any() and not gct:
        grid.notices.append(f"{where}: skipped {counted(int(skipped.sum()), 'comment line')}")
    grid, fields, reach = grid.rows(~skipped), fields[~skipped], reach[~skipped]
    if not reach.any():
        raise InputError(f"{where} is empty")
    top = _below_title(grid.cells, fields, reach) if usual > 1 else _below_lone_title(grid, reach)
    if title := grid.lines[np.flatnonzero(reach[:top])].tolist():
        grid.notices.append(f"{where}: skipped line {listed(title)} as a title")
    grid = replace(grid.rows(slice(top, None)), margin=0 if title or skipped[: top + 1].any() else top)
    return _squared(grid, records, fields[top:], reach[top:])


def _collect(by_line: Iterable[str | None], where: str, address: Callable[[int, int], str]) -> _Lines:
    records, faults = Records(), []
    measures: list[tuple[int, int, int, bool]] = []
    for line, record in enumerate(by_line, 1):
        if record is None:
            continue
        fields = reach = record.count(JOINT) + 1
        if record[-1:] in BLANK:
            used = record.rstrip(BLANK)
            reach = used.count(JOINT) + bool(used)
        marked = record.startswith(COMMENT_MARKS)
        if "#" in record:
            cells = list(map(str.strip, record.split(JOINT)))
            marked = marked and cells[0] not in ERRORS and not is_empty(cells[0])
            faults += [
                Fault(len(measures), at, f"{where}, {address(line, at + 1)}", cell)
                for at, cell in enumerate(cells)
                if cell in ERRORS
            ]
        records.append(record)
        measures.append((line, fields, reach, marked))
    numbers, all_fields, reaches, marks = np.array(measures, int).reshape(-1, 4).T
    return _Lines(records, numbers, all_fields, reaches, marks > 0, tuple(faults))


def _gct_metadata(found: _Lines) -> Metadata | None:
    """A GCT file begins with its version and its sizes; version 1.2 has one column of descriptions."""
    if len(found.numbers) < 3 or found.records[0].rstrip(BLANK) not in ("#1.2", "#1.3"):
        return None
    sizes = found.records[1].replace(JOINT, " ").split()
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        return None
    return Metadata(*map(int, sizes[2:] or (1, 0)))


def _comments(found: _Lines, cells: Cells) -> Array:
    """Per line, whether it is a comment. A marked line may also be the header, or begin with an ID like ``#12``."""
    comments = np.zeros(len(found.marked), bool)
    plain = np.flatnonzero((found.reach > 0) & ~found.marked)
    if not found.marked.any() or not len(plain):
        return comments
    width = cells.shape[1]
    above_header = _is_names(cells, plain[:HEAD]) or is_corner(cells.row(plain[0])[0])
    for row in np.flatnonzero(found.marked).tolist():
        start = cells.pick([row], [0]).flat()[0]
        alone = found.reach[row] == 1 and not start[1:].isdecimal()
        if row < plain[0]:
            comments[row] = alone or (width > 1 and (above_header or found.fields[row] != width))
        else:
            comments[row] = start == "#" or start.startswith("# ") or (alone and width > 1)
    return comments


def is_corner(cell: str) -> bool:
    """Whether a cell is the name of a column of IDs or features, and not an ID itself."""
    return not any(map(str.isdigit, cell)) and (names.is_id(cell) or names.is_feature_axis(cell))


def _is_names(cells: Cells, rows: Array) -> bool:
    """Whether the first of these rows holds words that do not recur below, as classes would."""
    if not all(map(is_word, filter(None, cells.pick(rows[:1], slice(HEAD)).flat()))):
        return False
    text = cells.pick(rows, slice(HEAD)).text()
    return not ((text[1:] == text[0]) & (text[0] != "")).any()


def _below_title(cells: Cells, fields: Array, reach: Array) -> int:
    """The first row of the table proper."""
    rows = np.flatnonzero(reach)[:HEAD]
    width = min(cells.shape[1], reach[rows].max())
    for at, row in enumerate(rows[:-1]):
        filled = list(filter(None, cells.row(row)))
        marked = bool(filled) and filled[0].startswith(("#", "%"))
        short = fields[row] < width - 1 and any(map(is_word, filled))
        alone = len(filled) == 1 and is_word(filled[0])
        odd = short or (marked and fields[row] != cells.shape[1])
        if not (odd or ((marked or alone) and _is_names(cells, rows[at + 1 :]))):
            return int(row)
    return int(rows[-1])


def _below_lone_title(grid: Grid, reach: Array) -> int:
    """In a single column, a title is text that never recurs, with the column's only blank line below it."""
    cells, rows = grid.cells.flat(), np.flatnonzero(reach)
    breaks = np.flatnonzero(np.diff(grid.lines[rows[:4]]) > 1)
    above = [cells[row] for row in rows[: breaks[0] + 1 if len(breaks) == 1 else 0]]
    if above and all(is_word(text) and " " in text and cells.count(text) == 1 for text in above):
        return int(rows[len(above)])
    return int(rows[1] if len(rows) > 1 and cells[rows[0]].startswith("sep=") else rows[0])


def _squared(grid: Grid, records: Records, fields: Array, reach: Array) -> Grid:
    """Refuse a line of another length, and cut off the empty columns on either side."""
    usual = records.size
    width = min(int(reach.max()), usual)
    if fields[0] < usual and reach[0] == width - 1 and any(map(is_word, grid.head(2).text()[:, : reach[0]].flat)):
        # R writes no name above the row names.
        header = int(grid.cells.records[0])
        records[header], fields[0] = JOINT + records[header].removesuffix(JOINT), usual
    if len(odd := np.flatnonzero((reach > usual) | ((fields < width) & (reach > 0)))):
        hint = "is it cut off?" if fields[odd[0]] < usual else "a cell that holds the separator needs quotes"
        raise InputError(f"{grid.place(odd[0])} has {counted(fields[odd[0]], 'field')} where most have {usual}; {hint}")
    if usual == 1:
        grid = grid.rows((reach > 0) | (fields == 1))
    # Any row that begins with something settles it, and in a wide table only the first column is cheap to read.
    left = 0 if any(grid.cells.column(0)) else int(grid.cells.pick(columns=slice(width)).filled_columns().argmax())
    return replace(grid.columns(slice(left, width)), indented=left > 0)
