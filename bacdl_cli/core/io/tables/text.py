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
from bacdl_cli.core.io.tables.records import JOINT
from bacdl_cli.core.utils.errors import InputError

_HEAD_CHARACTERS = 1 << 22
_FEWEST_LINES = 5


def parse_text(file: IO[bytes], where: str, decimal: str | None = None) -> Grid:
    """Split text into cells at tabs, semicolons, bars, commas or spaces."""
    try:
        lines = _lines(file, where)
        start, telling = _head(lines)
        separator = _separator(telling, decimal)
        return rectangle(_records(itertools.chain(start, lines), separator), where, separator)
    except UnicodeDecodeError as error:
        raise InputError(f"{where} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{where} is not a table ({error}); look for an unclosed quote") from error


def _lines(file: IO[bytes], where: str) -> Iterator[str]:
    with io.TextIOWrapper(file, "utf-8-sig") as text:
        for line in text:
            if "\0" in line or JOINT in line:
                raise InputError(f"{where} is not UTF-8 text (it holds binary bytes); save it as CSV UTF-8")
            yield line


def _head(lines: Iterator[str]) -> tuple[list[str], list[str]]:
    """The first lines, and those of them that show the separator."""
    start: list[str] = []
    telling: list[str] = []
    for line in lines:
        start.append(line)
        if line.strip() and not line.startswith(COMMENT_MARKS):
            telling.append(line)
            if len(telling) == HEAD or (len(telling) >= _FEWEST_LINES and sum(map(len, telling)) > _HEAD_CHARACTERS):
                break
    return start, telling or list(filter(str.strip, start))[:HEAD]


def _records(lines: Iterable[str], separator: str) -> Iterator[str | None]:
    """A record a line, or None for a blank line and for one that continues a quoted cell."""
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else iter(lines)
    for line in lines:
        quotes = line.count('"') if '"' in line else 0
        if quotes % 2 and line.startswith(COMMENT_MARKS):
            quotes = 0
        if quotes == 2 and line[0] == '"' and f'"{separator}' in line[1:] and separator != " ":
            # R quotes each row's name and nothing else, which needs no pass over the numbers.
            _, name, rest = line.removesuffix("\n").split('"')
            yield name + rest.replace(separator, JOINT)
        elif quotes or (separator == " " and "  " in line):
            reader = csv.reader(itertools.chain([line], lines), delimiter=separator, skipinitialspace=True)
            yield JOINT.join(next(reader))
            yield from [None] * (reader.line_num - 1)
        else:
            yield line.strip(" \n").replace(separator, JOINT) or None


def _separator(head: list[str], decimal: str | None) -> str:
    def split(separator: str) -> list[list[str]]:
        rows = [record.split(JOINT) for record in _records(map(str.rstrip, head), separator) if record is not None]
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
