"""Text as a grid: find the table among a file's lines, below its title and comments and above its footnotes.

Hand-written because pandas pads a short line silently, needs to be told how many lines to skip, and with
``comment="#"`` also drops a header such as ``#OTU ID`` and the rest of a line after ``#N/A``.

The separator is chosen by hand, since ``csv.Sniffer`` (pandas' ``sep=None``) looks at one line and is misled by
titles, decimal commas and IDs such as ``TP53|7157``. Quoted cells are left to ``csv``.
"""

import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.names import ERRORS, is_empty, is_number, is_word
from bacdl_cli.core.io.tables.grid import BREAK, JOINT, Cells, Fault, Grid, Metadata, Records, line_of
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.messages import counted, listed

HEAD = 100
"""Lines that show what kind of file this is."""
COMMENT_MARKS = ("#", "!")
"""GEO's series matrices use the second."""
_BLANK = BREAK + " \t\n\N{NO-BREAK SPACE}"

_BLOCK = 1 << 21
"""Characters."""
_FEWEST_LINES = 5
_END = "\x02"
"""Follows the last line, so that only a cell whose quote is never closed takes it in."""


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
    blocks: Iterable[tuple[str, str]], where: str, separator: str = "", address: Callable[[int, int], str] | None = None
) -> Grid:
    """The table in blocks of whole lines, each with its separator. ``address`` names a cell by line and column."""
    found = _collect(blocks, where, address or "line {}, column {}".format)
    records, lines, fields, reach = found.records, found.numbers, found.fields, found.reach
    if not reach.any():
        raise InputError(f"{where} is empty")
    plain = (reach > 0) & ~found.marked
    widths = np.bincount(fields[plain if plain.any() else reach > 0])
    usual = int(np.flatnonzero(widths == widths.max())[-1])
    require_memory(8.0 * len(lines) * usual, where)
    gct = _gct_metadata(found)
    records.size = usual
    for row in np.flatnonzero(fields != usual).tolist():
        records[row] = records[row]  # Cut or padded.
    cells = Cells(records, np.arange(len(lines)), np.arange(usual))
    grid = Grid(where, where, cells, reach > 0, lines, separator, headed=bool(gct), gct=gct, faults=found.faults)

    skipped = np.arange(len(lines)) < 2 if gct else _comments(found, cells)
    if skipped.any() and not gct:
        grid.notices.append(f"{where}: skipped {counted(int(skipped.sum()), 'comment line')}")
    grid = grid.rows(~skipped)
    fields = fields[~skipped]
    reach = reach[~skipped]
    if not reach.any():
        raise InputError(f"{where} is empty")
    top = _below_title(grid.cells, fields, reach) if usual > 1 else _below_lone_title(grid, reach)
    if title := grid.lines[np.flatnonzero(reach[:top])].tolist():
        grid.notices.append(f"{where}: skipped line {listed(title)} as a title")
    bottom = _above_footnotes(grid.cells, reach) if usual > 2 else len(reach)
    if footnotes := grid.lines[bottom:][reach[bottom:] > 0].tolist():
        grid.note(f"skipped line {listed(footnotes)} as a footnote")
    grid = replace(grid.rows(slice(top, bottom)), margin=0 if title or skipped[: top + 1].any() else top)
    return _squared(grid, records, fields[top:bottom], reach[top:bottom])


def _collect(blocks: Iterable[tuple[str, str]], where: str, address: Callable[[int, int], str]) -> _Lines:
    """Store the text with a cell a line, and measure each of the file's lines on the way."""
    records = Records()
    faults = []
    measures = [np.zeros((6, 0), int)]
    first_number = 1
    for block, separator in blocks:
        text = bytearray(block, "utf-8")
        letters = np.frombuffer(text, np.uint8)
        line_ends = np.flatnonzero(letters == ord("\n"))
        line_starts = np.append(0, line_ends[:-1] + 1)
        separators = np.flatnonzero(letters == ord(separator))
        fields = np.diff(np.searchsorted(separators, line_ends), prepend=0) + 1
        # ``letters`` shares its memory with ``text``, which thus gets a line for each cell.
        letters[separators] = ord("\n")

        reach = fields.copy()
        marked = np.zeros(len(line_ends), bool)
        kept = line_starts < line_ends
        needs_a_look = _may_be_unusual(letters, line_starts, line_ends, has_hash="#" in block)
        for row in np.flatnonzero(needs_a_look & kept).tolist():
            line = text[line_starts[row] : line_ends[row]].decode()
            filled_part = line.rstrip(_BLANK)
            first_cell = line.partition("\n")[0].strip()
            reach[row] = filled_part.count("\n") + 1 if filled_part else 0
            kept[row] = bool(line.strip(" "))
            marked[row] = first_cell.startswith(COMMENT_MARKS) and first_cell not in ERRORS and not is_empty(first_cell)
            number = first_number + row
            for at, cell in _errors_in(line):
                faults.append(Fault(number, at, f"{where}, {address(number, at + 1)}", cell))

        numbers = first_number + np.arange(len(line_ends))
        spans = records.append(text) + np.array([line_starts, line_ends + 1])
        measures.append(np.vstack([numbers, fields, reach, marked, spans])[:, kept])
        first_number += len(line_ends)

    numbers, fields, reach, marks, starts, stops = np.hstack(measures)
    records.spans = np.column_stack([starts, stops])
    # A fault has its line's number so far. Blank lines are no records, so its record's is lower.
    faults = [replace(fault, record=int(np.searchsorted(numbers, fault.record))) for fault in faults]
    return _Lines(records, numbers, fields, reach, marks > 0, tuple(faults))


def _may_be_unusual(letters: Array, line_starts: Array, line_ends: Array, has_hash: bool) -> Array:
    """For each line, whether it holds a #, begins with a blank or a !, or ends with a blank or an empty cell."""
    first_bytes = letters[line_starts]
    last_bytes = letters[line_ends - 1]
    ends_in_no_break_space = last_bytes == 0xA0
    is_unusual: Array = (first_bytes <= ord("!")) | (last_bytes <= ord(" ")) | ends_in_no_break_space
    if has_hash:
        hashes = np.flatnonzero(letters == ord("#"))
        is_unusual[np.searchsorted(line_ends, hashes)] = True
    return is_unusual


def _errors_in(line: str) -> list[tuple[int, str]]:
    """The cells that hold a spreadsheet's error, each after its place in the line."""
    if "#" not in line:
        return []
    cells = [cell.strip() for cell in line.split("\n")]
    return [(at, cell) for at, cell in enumerate(cells) if cell in ERRORS]


def _gct_metadata(found: _Lines) -> Metadata | None:
    """A GCT file begins with its version and its sizes; version 1.2 has one column of descriptions."""
    if len(found.numbers) < 3 or "".join(found.records[0]).strip() not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(found.records[1]).split()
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


def _above_footnotes(cells: Cells, reach: Array) -> int:
    """The end of the table proper. A footnote is a sentence alone in its line, and longer than the names above it."""
    rows = np.flatnonzero(reach)
    count = 0
    while count < min(len(rows) // 2, HEAD) and sum(map(bool, cells.row(rows[-1 - count]))) == 1:
        count += 1
    if count == 0:
        return len(reach)
    most_spaces = max(cell.count(" ") for cell in cells.pick(rows[:-count][-HEAD:], slice(2)).flat())
    sentences = [row for row in rows[-count:] if "".join(cells.row(row)).count(" ") > most_spaces + 1]
    if sentences and rows[-count] > rows[-count - 1] + 1:
        # An empty row sets them off, so the short lines among them are footnotes too.
        return int(rows[-count - 1]) + 1
    return int(rows[rows < sentences[0]][-1]) + 1 if sentences and sentences[-1] == rows[-1] else len(reach)


def _below_lone_title(grid: Grid, reach: Array) -> int:
    """In a single column, a title is text that never recurs, with the column's only blank line below it."""
    cells = grid.cells.flat()
    rows = np.flatnonzero(reach)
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
        records[header] = ["", *records[header]]
        fields[0] = usual
    if len(odd := np.flatnonzero((reach > usual) | ((fields < width) & (reach > 0)))):
        is_cut_off = fields[odd[0]] < usual and (grid.separator != " " or odd[0] == len(fields) - 1)
        hint = "is it cut off?" if is_cut_off else "a cell that holds the separator needs quotes"
        raise InputError(f"{grid.place(odd[0])} has {counted(fields[odd[0]], 'field')} where most have {usual}; {hint}")
    if usual == 1:
        grid = grid.rows((reach > 0) | (fields == 1))
    left = 0 if any(grid.head(3).column(0)) else int(grid.cells.pick(columns=slice(width)).filled_columns().argmax())
    return replace(grid.columns(slice(left, width)), indented=left > 0)


def parse_text(file: IO[bytes], where: str, decimal: str | None = None) -> Grid:
    """Split text into cells at tabs, semicolons, bars, commas or spaces."""
    try:
        with io.TextIOWrapper(file, "utf-8-sig") as text:
            start, telling = _head(text)
            separator = _separator(telling, decimal)
            return rectangle(_blocks("".join(start), text, separator, where), where, separator)
    except UnicodeDecodeError as error:
        raise InputError(f"{where} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{where} is not a table ({error}); look for an unclosed quote") from error


def _blocks(block: str, rest: IO[str], separator: str, where: str) -> Iterator[tuple[str, str]]:
    """Whole lines without quotes, and what separates their cells."""
    while block:
        if BREAK in block or JOINT in block:
            raise InputError(f"{where} is not UTF-8 text (it holds binary bytes); save it as CSV UTF-8")
        block = block.removesuffix("\n") + "\n"
        is_padded = separator == " " and any(spaces in f"\n{block}" for spaces in ("  ", "\t", "\n ", " \n"))
        if is_padded or not _quotes_are_idle(block, separator):
            yield "".join(_unquoted(io.StringIO(block), separator, rest, where)), JOINT
        else:
            yield block.replace('"', ""), separator
        block = rest.read(_BLOCK) + rest.readline()


def _quotes_are_idle(block: str, separator: str) -> bool:
    """Whether quotes only enclose cells that need none, as R writes them. An empty cell alone in its line does."""
    if '"' not in block:
        return True
    pieces = f"\n{block}".split('"')
    inside = "".join(pieces[1::2])
    opening = {piece[-1:] for piece in pieces[:-1:2]}
    return separator not in inside and "\n" not in inside and opening <= {separator, "\n"} and separator in block


def _head(lines: Iterator[str]) -> tuple[list[str], list[str]]:
    """The first lines, and those of them that show the separator."""
    start: list[str] = []
    telling: list[str] = []
    for line in lines:
        start.append(line)
        if line.strip() and not line.startswith(COMMENT_MARKS):
            telling.append(line)
            if len(telling) == HEAD or (len(telling) >= _FEWEST_LINES and sum(map(len, telling)) > _BLOCK):
                break
    return start, telling or list(filter(str.strip, start))[:HEAD]


def _unquoted(lines: Iterator[str], separator: str, rest: Iterable[str] = (), where: str = "") -> Iterator[str]:
    """The lines with ``JOINT`` between their cells. A quoted cell may go on into the ``rest``.

    Given the file's name ``where``, a quote that swallows rows of the table is refused.
    """
    for line in lines:
        line = line.replace("\t", " ").strip() if separator == " " else line
        has_quotes = '"' in line and not (line.startswith(COMMENT_MARKS) and line.count('"') % 2)
        if not has_quotes and not (separator == " " and "  " in line):
            yield line.strip(" \n").replace(separator, JOINT) + "\n"
            continue
        reader = csv.reader(itertools.chain([line], lines, rest, [_END]), delimiter=separator, skipinitialspace=True)
        cells = next(reader)
        if where and reader.line_num > 1 and _swallows_rows(cells, separator):
            raise InputError(f"{where} has an unclosed quote in the line {line.strip()[:40]!r}; close or delete it")
        yield line_of(cells) + "\n" * (reader.line_num - 1)


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a quoted cell runs to the end of the file, or holds lines that have as many cells as its own row."""
    if cells[-1].endswith(_END):
        return True
    for cell in cells:
        further = cell.split("\n")[1:]
        separators = [line.count(separator) for line in further]
        if separators and separator != " " and len(cells) > 2:
            # The last line lacks the cells that follow the closing quote.
            cells_after = len(cells) - 1 - cells.index(cell)
            if min([*separators[:-1], separators[-1] + cells_after]) >= len(cells) - 1 > cells_after:
                return True
    return False


def _separator(head: list[str], decimal: str | None) -> str:
    def split(separator: str) -> list[list[str]]:
        rows = [line.rstrip("\n").split(JOINT) for line in _unquoted(map(str.rstrip, head), separator)]
        return rows if 2 * sum(len(row) > 1 for row in rows) > len(rows) else []

    commas_split = decimal != "comma" or any('"' in line for line in head)
    for separator in ("\t", ";", ",", "|") if commas_split else ("\t", ";", "|"):
        rows = split(separator) if any(separator in line for line in head) else []
        if rows and not (separator == ";" and commas_split and _within_cells(rows, split(","))):
            return separator
    # Spaces separate numbers, or IDs from the rest, but not the words of a class name.
    rows = split(" ")
    if not rows:
        return "\t"
    ends_in_numbers = not any(map(is_word, rows[-1][(len(rows[-1]) - 1) // 2 :]))
    begins_with_ids = len({row[0] for row in rows}) == len(rows)
    return " " if ends_in_numbers or begins_with_ids else "\t"


def _within_cells(by_semicolons: list[list[str]], by_commas: list[list[str]]) -> bool:
    """Whether semicolons only occur inside cells, as in the ID ``P0C0S9;G8JL00``, and commas separate."""
    if len(set(map(len, by_commas))) == 1 and len(by_semicolons[0]) == 1:
        return True
    if any(is_number(row[-1].strip()) or not row[-1] for row in by_semicolons):
        return False
    ends_in_numbers = any(is_number(row[-1].strip()) for row in by_commas)
    return ends_in_numbers and all(row[-1].count(",") > 1 for row in by_semicolons[1:])
