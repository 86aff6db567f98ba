"""The description of one table: which way it lies, where its header is, and what each column is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import numbered
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.levels import respelled
from bacdl_cli.core.io.tables.numbers import NotNumbers, parse_cells, to_numbers, without_unit
from bacdl_cli.core.io.tables.selection import as_globs
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.wording import listed

MOST_MISSING_WORDS = 6


class Role(Enum):
    """What a column is, if it is no plain feature. The values are the words that tell the user."""

    CATEGORY = "category"
    ID = "IDs"
    ROW_NUMBER = "row number"
    """An unnamed column that counts the rows. It serves as the IDs only beside tables that have real ones."""
    LABEL = "true classes"
    TEXT = "text"
    DATE = "date"
    BATCH = "batch"
    ANNOTATION = "annotation"
    OTHER_ID = "other IDs"
    RECORD_NUMBER = "record number"
    WEIGHT = "sampling weight"
    COUNTER = "row counter"
    NOT_CHOSEN = "not in --columns"
    IGNORED = "--ignore-columns"
    EMPTY = "empty"


ANNOTATIONS = (Role.TEXT, Role.DATE, Role.BATCH, Role.ANNOTATION, Role.OTHER_ID, Role.RECORD_NUMBER, Role.WEIGHT)


@dataclass(frozen=True, eq=False)
class TableSpec:
    """A table with its samples in rows. Columns are given by their places, from 0."""

    grid: Grid
    """The rows below the header. Its cells are transposed if the file has its samples in columns."""
    header: list[str] | None
    header_line: int = 0
    """The header's line in the file."""
    roles: Mapping[int, Role] = field(default_factory=dict)
    """A column that is not listed is a feature."""
    descriptors: Sequence[str] = ()
    """In a file with samples in columns, the names of the columns that only describe the features."""

    @classmethod
    def of(cls, grid: Grid, has_header: bool) -> "TableSpec":
        """The table in which no column has a role yet."""
        if not has_header:
            return cls(grid.with_margin(), None)
        body = grid.rows(slice(1, None))
        if not body.occupied.any():
            raise InputError(f"{grid.where} has a header but no samples")
        return cls(body, [from_text(name) for name in grid.cells.row(0)], int(grid.lines[0]))

    def with_roles(self, roles: Mapping[int, Role]) -> "TableSpec":
        """The table with these roles in place of those columns' earlier ones."""
        return replace(self, roles={**self.roles, **roles})

    def with_rows(self, rows: Array) -> "TableSpec":
        """The table with only these rows."""
        return replace(self, grid=self.grid.rows(rows))

    def having(self, *roles: Role) -> list[int]:
        """The columns that have one of these roles."""
        return sorted(at for at, role in self.roles.items() if role in roles)

    @cached_property
    def features(self) -> list[int]:
        """The columns of numbers that are features."""
        return [at for at in range(self.grid.cells.shape[1]) if at not in self.roles]

    @property
    def id_column(self) -> int | None:
        return next(iter(self.having(Role.ID, Role.ROW_NUMBER)), None)

    @property
    def has_real_ids(self) -> bool:
        return bool(self.having(Role.ID))

    @property
    def label_column(self) -> int | None:
        return next(iter(self.having(Role.LABEL)), None)

    @property
    def is_transposed(self) -> bool:
        return self.grid.cells.transposed

    def name(self, at: int) -> str:
        """A column's name, or "" where it has none."""
        return self.header[at] if self.header else ""

    def title(self, at: int) -> str:
        """A column as messages name it."""
        line = "row" if self.is_transposed else "column"
        return f"{line} {self.name(at)!r}" if self.name(at) else f"{line} {at + 1}"

    def flag_name(self, at: int) -> str:
        """A column as a flag would name it."""
        return self.name(at) or str(at + 1)

    def is_corner(self, name: str) -> bool:
        """Whether a name such as ``gene`` has come to stand above the IDs, by transposing."""
        return self.is_transposed and names.is_feature_axis(name)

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

    def column(self, at: int) -> list[str]:
        """A column's cells, except for those of empty rows."""
        return self.grid.filled().cells.column(at)

    def keys(self, at: int) -> list[str]:
        """A column of IDs, without the apostrophes that keep a spreadsheet from running them."""
        cells = self.column(at)
        return [from_text(cell) for cell in cells] if "'" in "".join(cells) else cells

    def ids(self) -> tuple[str, ...] | None:
        """The IDs of the rows that are not empty."""
        if self.id_column is None:
            return None
        ids = self.keys(self.id_column)
        if gaps := [ids.index(gap) for gap in ("", "#N/A") if gap in ids]:
            row = np.flatnonzero(self.grid.occupied)[min(gaps)]
            raise InputError(f"{self.grid.place(row)} has no ID; give it one, or delete it")
        return tuple(ids)

    def labels(self) -> Labels | None:
        """The true classes, if a column holds them."""
        if self.label_column is None:
            return None
        where = f"{self.grid.where}:{self.flag_name(self.label_column)}"
        levels, places = numbered(self.levels(self.label_column, self.grid.cells.column(self.label_column)))
        labels = classes.encode(np.array(levels, object), where)
        return replace(labels, codes=labels.codes[places])

    def levels(self, at: int, cells: list[str], fold_case: bool = True) -> list[str]:
        """A column's cells with each level in one spelling."""
        return respelled(cells, lambda words: self.grid.note(f"in {self.title(at)}, {words}"), fold_case)

    def numbers(self, columns: Sequence[int]) -> Array:
        """These columns as samples by features, with NaN where a cell is empty."""
        options = self.grid.options

        def place(row: int, column: int) -> str:
            return f"{self.grid.place(row)}, {self.title(columns[column])}"

        try:
            cells = self.grid.cells.pick(columns=columns)
            return to_numbers(cells, options.decimal, self.grid.separator, place, options.na)
        except NotNumbers as error:
            with_units = {at: x for at in error.columns if (x := self._quantities(columns[at])) is not None}
            if not with_units:
                raise self._question(error, [columns[at] for at in error.columns]) from None
        values = np.empty(cells.shape)
        values[:, list(with_units)] = np.column_stack(list(with_units.values()))
        if plain := [at for at in range(len(columns)) if at not in with_units]:
            values[:, plain] = self.numbers([columns[at] for at in plain])
        return values

    def _quantities(self, at: int) -> list[float] | None:
        """The numbers in a column whose cells all have one unit."""
        options, cells = self.grid.options, self.grid.cells.column(at)
        if (numbers := without_unit(cells, options.na)) is None:
            return None
        where = f"{self.grid.where}, {self.title(at)}"
        values = parse_cells(list(numbers.values()), options.decimal, self.grid.separator, where)
        return [values[numbers[cell]] if cell in numbers else np.nan for cell in cells]

    def _question(self, error: NotNumbers, columns: Sequence[int]) -> Ambiguous:
        """A few words may all mean missing. Many show that their columns hold something else."""
        doubt = f"{error.first} is not a number; correct it, unless"
        if len(error.words) <= MOST_MISSING_WORDS and not any("," in word for word in error.words):
            return Ambiguous(f"{doubt} it means missing", {"--na": ",".join(error.words)})
        found = [self.flag_name(at) for at in columns]
        flag = "--ignore-rows" if self.is_transposed else "--ignore-columns"
        return Ambiguous(f"{doubt} {listed(found)} can be left out", {flag: as_globs(found)})
