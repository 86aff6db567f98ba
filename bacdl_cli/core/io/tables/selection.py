"""The rows and columns that flags name. A flag for all tables holds for those that have its columns."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.text import is_corner
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed

ALL = "all"
"""The value of ``--categorical`` that takes every column of text."""


def selected(header: Sequence[str], globs: Sequence[str]) -> set[int]:
    """The places of the names that match any of the globs. Brackets also stand for themselves, as in ``Area [%]``."""
    readings = [reading for glob in globs for reading in (glob, glob.replace("[", "[[]"))]
    pattern = re.compile("|".join(map(fnmatch.translate, readings)))
    return {at for at, name in enumerate(header) if pattern.match(name)} if readings else set()


def as_globs(line_names: Iterable[str]) -> str:
    """Names as the value of a flag, whose commas separate."""
    return ",".join(name.replace(",", "?") for name in line_names)


def as_lines(grid: Grid, rows: Iterable[int]) -> str:
    """These rows as the value of ``--ignore-rows``, by their lines in the file."""
    return as_globs(f"{grid.name}:{grid.lines[row]}" for row in rows)


def ignored(header: Sequence[str], globs: Sequence[str]) -> set[int]:
    """The columns that ``--ignore-columns`` names, by a glob or by their number from 1."""
    numbers = {int(name) - 1 for name in globs if name.isdecimal() and name not in header}
    return selected(header, globs) | (numbers & set(range(len(header))))


def without_ignored_rows(grid: Grid) -> Grid:
    """The table without the rows that ``--ignore-rows`` names."""
    rows = [row for glob in grid.options.ignore_rows if glob != NONE for row in _rows_named(grid, glob)]
    if not rows:
        return grid
    grid = grid.rows(~np.isin(np.arange(len(grid.lines)), rows))
    if not grid.occupied.any():
        raise InputError(f"--ignore-rows leaves no row of {grid.where}")
    return grid


def _rows_named(grid: Grid, glob: str) -> set[int]:
    """The rows that a glob names by their first cell, by their ID, or as ``VIEW:LINE``."""
    view, _, line = glob.rpartition(":")
    if view == as_globs([grid.name]) and line.isdecimal():
        return set(np.flatnonzero(grid.lines == int(line)).tolist())
    rows: set[int] = set()
    for at, name in enumerate(grid.top):
        if at == 0 or name == grid.options.id_column or names.is_id(name):
            matching = selected(grid.cells.column(at), [glob])
            # A header goes only by its own name, and not by a glob that is meant for the rows below it.
            rows |= matching - {0} if is_corner(name) and name != glob else matching
    return rows


def require_flags_fit(grids: Sequence[Grid]) -> None:
    """Refuse a name or a glob that fits none of the tables for which it is given."""
    for field in ("ignore_rows", "ignore_columns", "categorical", "id_column", "columns"):
        given_for: dict[str, list[Grid]] = {}
        for grid in grids:
            value = getattr(grid.options, field)
            for name in [value] if isinstance(value, str) else value or ():
                given_for.setdefault(name, []).append(grid)
        for name, tables in given_for.items():
            if any(_fits(grid, field, name) for grid in tables):
                continue
            where = listed(grid.where for grid in tables)
            flag = "--" + field.replace("_", "-")
            if field == "ignore_rows":
                raise InputError(f"{flag}: {name} is no row of {where}")
            raise InputError(f"{flag}: {name} is no column of {where}; {tables[0].where} has {listed(tables[0].top)}")


def _fits(grid: Grid, field: str, name: str) -> bool:
    if field == "columns":
        return bool(selected(grid.top, [name]))
    if field == "ignore_columns":
        return bool(ignored(grid.top, [name]))
    if field == "ignore_rows":
        return name == NONE or bool(_rows_named(grid, name))
    return name == NONE or (field == "categorical" and name == ALL) or has_variable(grid, name)


def has_variable(grid: Grid, name: str) -> bool:
    """Whether a name or number is a column's, or a row's, which becomes a column if the table is transposed."""
    is_number = name.isdecimal() and 1 <= int(name) <= max(grid.cells.shape)
    return name in grid.top or is_number or name in grid.cells.column(0)
