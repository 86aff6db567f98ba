"""A grid with samples in rows, its columns sorted by what they are for."""

from dataclasses import dataclass, field, replace

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import numbered
from bacdl_cli.core.io.common.options import ReadOptions, items
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.levels import respelled
from bacdl_cli.core.io.tables.numbers import to_numbers
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.wording import listed


@dataclass
class Table:
    """Columns are given by their places, from 0."""

    grid: Grid
    """The rows below the header."""
    header: list[str] | None
    id_column: int | None = None
    other_ids: list[int] = field(default_factory=list)
    numbered: bool = False
    """Whether the ID column is unnamed and only counts the rows."""
    label_column: int | None = None
    features: list[int] = field(default_factory=list)
    categories: list[int] = field(default_factory=list)
    """Columns that become an indicator per level."""
    annotations: list[int] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)
    """Columns that ``--columns`` leaves out."""

    def column(self, at: int) -> list[str]:
        """A column's cells, but for those of empty rows."""
        return self.grid.filled().cells.column(at)

    def keys(self, at: int) -> list[str]:
        """A column of IDs, without the apostrophes that keep a spreadsheet from running them."""
        cells = self.column(at)
        return list(map(from_text, cells)) if "'" in "".join(cells) else cells

    @property
    def filled(self) -> Array:
        """Per row, whether it holds anything."""
        return self.grid.occupied

    def keep(self, rows: Array) -> None:
        """Drop the other rows."""
        self.grid = self.grid.rows(rows)

    def note(self, words: str) -> None:
        """Tell the user how the table was read."""
        self.grid.notices.append(f"{self.grid.where}: {words}")

    def name(self, at: int) -> str:
        """A column's name, or "" where it has none."""
        return self.header[at] if self.header else ""

    def title(self, at: int) -> str:
        """A column as messages name it."""
        kind = "row" if self.grid.cells.transposed else "column"
        return f"{kind} {self.name(at)!r}" if self.name(at) else f"{kind} {at + 1}"

    def is_corner(self, name: str) -> bool:
        """Whether a name such as ``gene`` has come to stand above the IDs, by transposing."""
        return self.grid.cells.transposed and names.is_feature_axis(name)

    def flag_name(self, at: int) -> str:
        """A column as a flag would name it."""
        return self.name(at) or str(at + 1)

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
        ids = self.keys(self.id_column)
        if gaps := [ids.index(gap) for gap in ("", "#N/A") if gap in ids]:
            raise InputError(
                f"{self.grid.place(np.flatnonzero(self.filled)[min(gaps)])} has no ID; give it one, or delete it"
            )
        return tuple(ids)

    def labels(self) -> Labels | None:
        """The label column."""
        if self.label_column is None:
            return None
        where = f"{self.grid.where}:{self.flag_name(self.label_column)}"
        levels, places = numbered(self.levels(self.label_column, self.grid.cells.column(self.label_column)))
        labels = classes.encode(np.array(levels, object), where)
        return replace(labels, codes=labels.codes[places])

    def levels(self, at: int, cells: list[str], fold_case: bool = True) -> list[str]:
        """A column's cells with each level in one spelling."""
        return respelled(cells, lambda words: self.note(f"in {self.title(at)}, {words}"), fold_case)

    def numbers(self, options: ReadOptions) -> Array:
        """The feature columns."""
        return to_numbers(
            self.grid.cells.pick(columns=self.features),
            options.decimal,
            self.grid.separator,
            lambda row, column: f"{self.grid.place(row)}, {self.title(self.features[column])}",
            items(options.na),
        )


def split_header(grid: Grid, headed: bool) -> Table:
    """The grid below its header."""
    header = list(map(from_text, grid.cells.row(0))) if headed else None
    table = Table(grid.rows(slice(1, None)) if headed else grid.with_margin(), header)
    if not table.filled.any():
        raise InputError(f"{grid.where} has a header but no samples")
    return table
