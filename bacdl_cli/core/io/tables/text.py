"""Text as a grid.

The separator is chosen by hand, since ``csv.Sniffer`` (pandas' ``sep=None``) looks at one line and is misled by
titles, decimal commas and IDs such as ``TP53|7157``. Quoted cells are left to ``csv``.
"""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import IO

from bacdl_cli.core.io.common.cells import is_number, is_word
from bacdl_cli.core.io.tables.data_block import COMMENT_MARKS, HEAD, rectangle
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.records import BREAK, JOINT, line_of
from bacdl_cli.core.utils.errors import InputError

_BLOCK = 1 << 21
"""Characters."""
_FEWEST_LINES = 5
_END = "\x02"
"""Follows the last line, so that only a cell whose quote is never closed takes it in."""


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
    inside, opening = "".join(pieces[1::2]), {piece[-1:] for piece in pieces[:-1:2]}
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
    if rows and (not any(map(is_word, rows[-1])) or len({row[0] for row in rows}) == len(rows)):
        return " "
    return "\t"


def _within_cells(by_semicolons: list[list[str]], by_commas: list[list[str]]) -> bool:
    """Whether semicolons only occur inside cells, as in the ID ``P0C0S9;G8JL00``, and commas separate."""
    if len(set(map(len, by_commas))) == 1 and len(by_semicolons[0]) == 1:
        return True
    if any(is_number(row[-1].strip()) or not row[-1] for row in by_semicolons):
        return False
    ends_in_numbers = any(is_number(row[-1].strip()) for row in by_commas)
    return ends_in_numbers and all(row[-1].count(",") > 1 for row in by_semicolons[1:])
