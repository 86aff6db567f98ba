"""The columns that flags name. A flag for all tables holds for those that have its columns."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.options import NONE, items
from bacdl_cli.core.io.tables.grid import TableFile
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

ALL = "all"
"""The value of ``categorical`` that takes every column of text."""


def selected(header: Sequence[str], globs: str | None) -> set[int]:
    """The places of the names that match any of the globs. Brackets also stand for themselves, as in ``Area [%]``."""
    readings = [reading for glob in items(globs) for reading in (glob, glob.replace("[", "[[]"))]
    pattern = re.compile("|".join(map(fnmatch.translate, readings)))
    return {at for at, name in enumerate(header) if pattern.match(name)} if readings else set()


def as_globs(line_names: Iterable[str]) -> str:
    """Names as the value of a flag, whose commas separate."""
    return ",".join(name.replace(",", "?") for name in line_names)


def ignored(header: Sequence[str], globs: str | None) -> set[int]:
    """The columns that ``--ignore-columns`` names, by a glob or by their number from 1."""
    numbers = {int(name) - 1 for name in items(globs) if name.isdecimal() and name not in header}
    return selected(header, globs) | (numbers & set(range(len(header))))


def without_rows(sources: Sequence[TableFile]) -> list[TableFile]:
    """The tables without the rows that ``--ignore-rows`` names by their first cell, their ID, or as ``VIEW:LINE``."""
    kept, unused = [], {glob for source in sources for glob in items(source.options.ignore_rows)} - {NONE}
    for source in sources:
        grid, (globs, column) = source.grid, (source.options.ignore_rows, source.options.id_column)
        if globs not in (None, NONE):
            places = [at for at, name in enumerate(source.top) if at == 0 or name == column or names.is_id(name)]
            cells = list(map(grid.cells.column, places))
            lines = {glob for glob in items(globs) if re.fullmatch(rf"{re.escape(as_globs([grid.name]))}:\d+", glob)}
            unused -= lines | {glob for glob in items(globs) if any(selected(keys, glob) for keys in cells)}
            rows = [row for keys in cells for row in selected(keys, globs)]
            rows += np.flatnonzero(np.isin(grid.lines, [int(glob.rpartition(":")[2]) for glob in lines])).tolist()
            grid = grid.rows(~np.isin(np.arange(len(grid.lines)), rows))
        kept.append(TableFile(grid, source.options))
    if unused:
        raise InputError(f"--ignore-rows: {min(unused)} is no row of {listed(source.grid.where for source in sources)}")
    return kept


def require_named_columns(tables: Mapping[TableFile, Table], label_column: str | None) -> None:
    """Refuse a name or a glob that fits no table."""
    if label_column not in (None, NONE) and all(table.find(str(label_column)) is None for table in tables.values()):
        where = listed(source.grid.where for source in tables)
        raise InputError(f"{label_column} is neither a file nor a column of {where}")
    for field, special in (("ignore_columns", None), ("categorical", ALL), ("id_column", NONE), ("columns", None)):
        asked: dict[str, list[TableFile]] = {}
        for source in tables:
            value = getattr(source.options, field)
            for name in [] if value in (None, special) else [value] if field == "id_column" else items(value):
                asked.setdefault(name, []).append(source)
        for name, sources in asked.items():
            matched = field.endswith("columns") and any(selected(source.top, name) for source in sources)
            named = any(name in source.top or tables[source].find(name) is not None for source in sources)
            if not matched and (field == "columns" or not named):
                where, flag = listed(source.grid.where for source in sources), field.replace("_", "-")
                raise InputError(
                    f"--{flag}: {name} is no column of {where}; {sources[0].grid.where} has {listed(sources[0].top)}"
                )
    for source, table in tables.items():
        if source.options.columns and not selected(source.top, source.options.columns):
            table.note("--columns names none of its columns, so all were read")
