"""One table's header and columns: which are IDs, labels and features."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from bacdl_cli.core.io import classes, names
from bacdl_cli.core.io.builder import RawView
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.io.options import NONE, ReadOptions, items
from bacdl_cli.core.io.tables.cells import counts_rows, is_empty, is_number, is_whole, is_word, mostly_words
from bacdl_cli.core.io.tables.records import Cells
from bacdl_cli.core.io.tables.text import Grid
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

PROBE = 50
"""Rows that show what kind of column this is."""
_TELLING_COLUMNS = 2000


def is_unnamed(name: str) -> bool:
    """The header of an index column that pandas or R wrote, perhaps after reading it back once."""
    return re.fullmatch(r"|Unnamed: \d+(\.\d+)?|\.\.\.1", name) is not None


def has_header(grid: Grid, given: bool | None) -> bool:
    """Whether the first row holds names."""
    if given is not None:
        return given
    grid = replace(grid, cells=grid.cells.pick(columns=slice(_TELLING_COLUMNS)))
    depth = min(PROBE, max(10, 20_000 // grid.cells.shape[1]))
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
    fractions = [at for at in numeric if not any(map(is_whole, columns[at])) and any(map(is_number, columns[at]))]
    counting = len(numbers) == len(numeric) > 0 and counts_rows(numbers) and (len(numbers) > 1 or numbers == ["0"])
    if counting and (len(numbers) > 4 or (len(fractions) == len(numeric) > 1)):
        return True
    # Whole numbers above fractions may be years, wavelengths or numeric IDs.
    apart = len(fractions) > 2 and len(body) > 2 and all(map(str.isdigit, numbers))
    if words or (counting and (len(numbers) > 1 or fractions)) or (apart and len(set(numbers)) == len(numeric)):
        raise InputError(f"{grid.place(0)} ({listed(first, 4)}) could be names or data; pass --header or --no-header")
    return False


@dataclass
class Table:
    """A grid with samples in rows, its columns sorted by what they are for."""

    grid: Grid
    """The rows below the header."""
    header: list[str] | None
    id_column: int | None = None
    numbered: bool = False
    """Whether the ID column is unnamed and only counts the rows."""
    label_column: int | None = None
    features: list[int] = field(default_factory=list)

    def column(self, at: int) -> list[str]:
        """A column's cells, but for those of empty rows."""
        return self.grid.filled().cells.column(at)

    @property
    def filled(self) -> Array:
        """Per row, whether it holds anything."""
        return self.grid.occupied

    def keep(self, rows: Array) -> None:
        """Drop the other rows."""
        self.grid = self.grid.rows(rows)

    def title(self, at: int) -> str:
        """A column as messages name it."""
        kind = "row" if self.grid.cells.transposed else "column"
        return f"{kind} {self.header[at]!r}" if self.header and self.header[at] else f"{kind} {at + 1}"

    def is_corner(self, name: str) -> bool:
        """Whether a name such as ``gene`` has come to stand above the IDs, by transposing."""
        return self.grid.cells.transposed and names.is_feature_axis(name)

    def flag_name(self, at: int) -> str:
        """A column as a flag would name it."""
        return self.header[at] if self.header and self.header[at] else str(at + 1)

    def find(self, name: str) -> int | None:
        """A column by its name, or by its number from 1."""
        if self.header and name in self.header:
            return self.header.index(name)
        return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= self.grid.cells.shape[1] else None

    def require(self, name: str) -> int:
        """Like ``find``, for a column that must be there."""
        if (at := self.find(name)) is None:
            has = f"it has {listed(self.header)}" if self.header else "it has no header"
            raise InputError(f"{self.grid.where} has no column {name}; {has}")
        return at

    def ids(self) -> tuple[str, ...] | None:
        """The IDs of the rows that are not empty."""
        if self.id_column is None:
            return None
        ids = self.column(self.id_column)
        if "" in ids:
            raise InputError(f"{self.grid.place(np.flatnonzero(self.filled)[ids.index('')])} has no ID")
        if ids and names.plain(ids[-1]) in ("total", "totals", "grandtotal", "sum", "mean", "average"):
            raise InputError(f"{self.grid.place(-1)} is a row of totals ({ids[-1]!r}), not a sample; delete it")
        return tuple(ids)

    def labels(self) -> Labels | None:
        """The label column."""
        if self.label_column is None:
            return None
        where = f"{self.grid.where}:{self.flag_name(self.label_column)}"
        return classes.encode(np.array(self.grid.cells.column(self.label_column), object), where)

    def numbers(self, decimal: str | None) -> Array:
        """The feature columns."""
        from bacdl_cli.core.io.tables.numbers import to_numbers

        return to_numbers(
            self.grid.cells.pick(columns=self.features),
            decimal,
            self.grid.separator,
            lambda row, column: f"{self.grid.place(row)}, {self.title(self.features[column])}",
        )

    def part(self, decimal: str | None) -> RawView:
        """The view."""
        features = tuple(self.header[at] for at in self.features) if self.header else None
        side = "columns" if self.grid.cells.transposed else "rows"
        return RawView(self.grid.name, self.grid.where, self.numbers(decimal), features, self.ids(), None, side)


def split_header(grid: Grid, headed: bool) -> Table:
    """The grid below its header."""
    table = Table(grid.rows(slice(1, None)), grid.cells.row(0)) if headed else Table(grid.with_margin(), None)
    if not table.filled.any():
        raise InputError(f"{grid.where} has a header but no samples")
    return table


def read_table(grid: Grid, options: ReadOptions, label_column: str | None) -> Table:
    """Give each column its role. Whatever is not a feature is said in ``grid.notices`` or shown as a role."""
    table = split_header(grid, has_header(grid, options.header))
    probe = table.grid.head(PROBE)
    header = table.header or [""] * probe.shape[1]
    if table.header and probe.shape[0] > 2 and not any(map(is_number, probe.row(0))):
        above_numbers = [cell for cell, below in zip(probe.row(0), probe.row(1), strict=True) if is_number(below)]
        if 2 * sum(map(is_word, above_numbers)) > max(len(above_numbers), 2):
            place = table.grid.place(int(table.filled.argmax()))
            raise InputError(f"{place} looks like a second header or a row of units; keep one row of names")
    ignored = {table.find(name) for name in items(options.ignore_columns)}
    free = [at for at in range(len(header)) if at not in ignored]
    if table.header:
        free = [at for at in free if header[at] or any(table.column(at))]
    if label_column not in (None, NONE):
        table.label_column = table.find(str(label_column))
    if options.id_column not in (None, NONE):
        table.id_column = table.require(str(options.id_column))
    free = [at for at in free if at not in (table.label_column, table.id_column)]

    def discrete(at: int) -> bool:
        cells = [cell for cell in dict.fromkeys(table.column(at)) if not is_empty(cell)]
        return mostly_words(cells) or all(is_whole(cell) or cell.isalpha() for cell in cells)

    coordinates = "x" in map(str.lower, header)
    label_like = [
        at for at in free if names.is_label_column(header[at]) and discrete(at)
        if not (coordinates and header[at].lower() == "y" and not mostly_words(probe.column(at)))
    ]  # fmt: skip
    if label_column is None and label_like:
        best = [at for at in label_like if names.is_label(header[at])] or label_like
        if len(best) > 1:
            raise InputError(
                f"{grid.where} has several label columns ({listed(header[at] for at in best)}); "
                "pick one with --labels, or pass --labels none"
            )
        table.label_column = best[0]
        grid.notices.append(f"{grid.where}: {table.title(best[0])} holds true classes, and is not a feature")
    free = [at for at in free if at not in label_like]

    id_like = [] if options.id_column == NONE else [at for at in free if _is_id(table, at, free[0], probe)]
    if table.id_column is None and id_like:
        table.id_column = next((at for at in id_like if not is_unnamed(header[at])), id_like[0])
        table.numbered = is_unnamed(header[table.id_column]) and counts_rows(table.column(table.id_column))
    spare = [at for at in label_like + id_like if at not in (table.label_column, table.id_column)]
    if spare:
        grid.notices.append(f"{grid.where}: left out {listed(map(table.title, spare))}, as IDs or labels")
    table.features = [at for at in free if at not in id_like]
    if not table.features:
        raise InputError(f"{grid.where} has no features; a file of labels goes after --labels")
    for at in table.features[:PROBE] + table.features[-PROBE:]:
        if probe.shape[0] > 2 and all(map(is_word, probe.column(at))):
            raise InputError(
                f"{grid.where}: {table.title(at)} holds text such as {probe.column(at)[0][:40]!r}, not numbers; "
                "name it with --id-column, --labels or --ignore-columns"
            )
    return table


def _is_id(table: Table, at: int, first: int, probe: Cells) -> bool:
    name = table.header[at] if table.header else None
    named = name is not None and (names.is_id(name) or is_unnamed(name))
    if at == first and name is not None:
        named = named or table.is_corner(name)
    if not named and at != first:
        return False
    cells = probe.column(at)
    distinct = len(set(cells)) > len(cells) / 2
    if mostly_words(cells):
        # Numbers with a unit, such as "12 mg" or "$3", are values in a form that is not read.
        return named or (distinct and not all(re.fullmatch(r"[$€£<>]\s?[\d.,]+|[\d.,]+(%|\s\D+)", c) for c in cells))
    if not all(map(is_whole, filter(None, cells))) or not any(cells):
        return named and at == first and name != "" and names.plain(str(name)).endswith("id")
    if named:
        return distinct or (at == first and names.plain(str(name)).endswith("id"))
    return any(re.fullmatch(r"0\d+", cell) for cell in cells)
