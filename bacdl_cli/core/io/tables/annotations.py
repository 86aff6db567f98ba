"""Tables of labels, and tables that are masks."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.io import classes, names
from bacdl_cli.core.io.builder import require_distinct
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.io.options import ReadOptions
from bacdl_cli.core.io.presence import Marks, read_marks
from bacdl_cli.core.io.tables.cells import counts_rows, is_empty, is_number, is_word, mostly_words
from bacdl_cli.core.io.tables.columns import PROBE, Table, is_unnamed, read_table, split_header
from bacdl_cli.core.io.tables.text import WORKBOOKS, Grid, NoSuchSheet, read_grids
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.wording import listed

RUN_COLUMNS = ["sample", "label", "confidence"]


def table_labels(path: Path, column: str | None) -> Labels:
    """The labels in a table. In a workbook, ``column`` may name a sheet instead."""
    if column and path.suffix.lower() in WORKBOOKS:
        with suppress(NoSuchSheet):
            return grid_labels(read_grids(path, [column])[0], None)
    return grid_labels(read_grids(path)[0], column)


def grid_labels(grid: Grid, column: str | None) -> Labels:
    """Labels from one column, from an ID and a label column, from a named column, or from one-hot rows."""
    filled = grid.filled()
    if filled.cells.shape[1] > 2 and (filled.cells.shape[0] == 1 or _lies_flat(filled)):
        grid = filled = grid.transpose()
    table = split_header(grid if grid.cells.shape[1] == 1 else filled, _has_header(filled, column))
    header, width = table.header or [], grid.cells.shape[1]
    if column:
        table.label_column = table.require(column)
    elif width == 1:
        table.label_column = 0
    else:
        named = [at for at, name in enumerate(header) if names.is_label(name)]
        named = named or [at for at, name in enumerate(header) if names.is_label_column(name)]
        table.label_column = named[0] if len(named) == 1 else None
    rest = [at for at in range(width) if at != table.label_column]
    table.id_column = _id_column(table, rest)
    rest = [at for at in rest if at != table.id_column and not (header and at == 0 and is_unnamed(header[0]))]
    if table.label_column is None and len(rest) == 1:
        table.label_column = rest[0]

    labels = table.labels() if table.label_column is not None else _one_hot(table, rest)
    assert labels is not None
    ids = table.ids()
    if ids and header[:3] == RUN_COLUMNS:
        ids = tuple(map(from_text, ids))
    require_distinct(ids or (), grid.where)
    where = labels.where if width > 2 and header[:3] != RUN_COLUMNS else grid.where
    unnamed = not header or is_unnamed(header[table.id_column or 0]) or header[:3] == RUN_COLUMNS
    return replace(labels, where=where, ids=ids, numbered=ids is not None and unnamed and counts_rows(ids))


def _lies_flat(grid: Grid) -> bool:
    """Whether this is a row of IDs above a row of labels."""
    if grid.cells.shape[0] != 2:
        return False
    top, bottom = grid.cells.row(0), grid.cells.row(1)
    return len(top) > 4 and len(set(top)) == len(top) and len(set(bottom)) < len(bottom)


def _has_header(grid: Grid, column: str | None) -> bool:
    first, body = grid.cells.row(0), grid.cells.pick(slice(1, None)).text()
    if column in first and not str(column).isdecimal():
        return True
    if not len(body):
        return False
    for name, cells in zip(first, body.T, strict=True):
        if is_unnamed(name) and len(first) > 1 and name == first[0] and (cells != "").all():
            return True
        if not is_word(name) or (cells == name).any():
            continue
        probe = cells[:PROBE].tolist()
        if names.is_id(name) or names.is_label_column(name) or not mostly_words(probe):
            return True
        # A name occurs once, among classes that recur.
        counts = Counter(cells).values()
        if 2 * sum(count > 1 for count in counts) > len(counts):
            return True
    return False


def _id_column(table: Table, columns: list[int]) -> int | None:
    header = table.header or []
    named = [at for at in columns if header and names.is_id(header[at])]
    if named or not columns:
        return named[0] if named else None
    for at in columns[:2]:
        cells = table.column(at)
        keys = mostly_words(cells[:PROBE]) or all(map(str.isdigit, cells))
        if keys and len(set(cells)) > max(0.9 * len(cells), min(2, len(cells) - 1)):
            return at
    return None


def _one_hot(table: Table, columns: list[int]) -> Labels:
    where = table.grid.where
    probe = table.grid.cells.pick(slice(PROBE), columns).flat()
    if columns and all(is_number(cell) and not is_empty(cell) for cell in probe):
        table.features = columns
        values = table.numbers(None)
        if np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            named = np.array([table.header[at] for at in columns]) if table.header else np.arange(len(columns))
            return classes.encode(named[values.argmax(1)], where)
    has = f" ({listed(table.header[at] for at in columns)})" if table.header else ""
    raise InputError(f"cannot tell which column of {where}{has} holds the labels; name it as {where}:COLUMN")


def table_marks(
    path: Path,
    sheet: str | None,
    views: int,
    fold: int | None,
    ids: Sequence[str] | None,
    view_names: Sequence[str],
) -> Marks:
    """A table of zeros and ones. Rows go by ID and columns by view name, where both sides have them."""
    grid = read_grids(path, [sheet] if sheet else [])[0].filled()
    first = grid.cells.row(0)
    headed = any(map(is_word, first[1:] or first)) or is_unnamed(first[0]) or any(map(names.is_id, first))
    headed = headed or (views > 2 and counts_rows(first[-views:]))
    table = read_table(grid, ReadOptions(header=headed), "none")
    if len(table.features) == views + 1 and table.id_column is None:
        table.id_column = table.features.pop(0)
    named = [table.find(name) if name in (table.header or ()) else None for name in view_names]
    if len(named) == views and None not in named:
        table.features = [at for at in named if at is not None]
    values, own = table.numbers(None), table.ids()
    require_distinct(own or (), grid.where)
    place = {name: row for row, name in enumerate(own or ())}
    lacking = [name for name in ids or () if name not in place]
    by_id = bool(ids and own) and not (lacking and table.numbered)
    if by_id and lacking:
        raise InputError(f"{grid.where} has no row for sample {lacking[0]!r}")
    if by_id:
        values = values[[place[name] for name in ids or ()]]
    return replace(read_marks(values, path.stem, grid.where, views, fold, 0), name="", by_id=by_id)
