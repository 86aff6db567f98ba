"""Tables of labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.cells import counts_rows, is_empty, is_number
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import cut_leniently, require_distinct
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.per_sample.table import id_columns, only_counts, read_part, sample_table
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, is_unnamed
from bacdl_cli.core.io.tables.spec import Role, TableSpec
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

RUN_COLUMNS = ["sample", "label", "confidence"]


def table_labels(path: Path, column: str | None, options: ReadOptions | None = None) -> Labels:
    """The labels in a table. In a workbook, ``column`` may name a sheet instead."""
    return grid_labels(*read_part(path, column), options)


def grid_labels(grid: Grid, column: str | None, options: ReadOptions | None = None) -> Labels:
    """Labels from one column, from an ID and a label column, from a named column, or from one-hot rows."""
    options = options or ReadOptions()
    table = sample_table(grid if grid.cells.shape[1] == 1 else grid.filled(), column, options)
    grid, width = table.grid, table.grid.cells.shape[1]
    header = table.header or []
    label = table.require(column) if column else 0 if width == 1 else _named_like_labels(header)
    rest = [at for at in range(width) if at != label]
    keys = id_columns(table, rest, options)
    rest = [at for at in rest if at not in keys[:1] and not (header and at == 0 and is_unnamed(header[0]))]
    if len(rest) > 1:
        rest = [at for at in rest if at not in keys]
    if label is None and len(rest) == 1:
        label = rest[0]
    keys = [at for at in keys if at != label]
    grid.columns(keys[:1] + (rest if label is None else [label])).require_no_fault()

    told = len(grid.notices)
    labels = table.with_roles({} if label is None else {label: Role.LABEL}).labels() or _one_hot(table, rest)
    is_run = header[:3] == RUN_COLUMNS
    respellings = tuple(grid.notices[told:])
    labels = replace(labels, where=labels.where if width > 2 and not is_run else grid.where, notices=respellings)
    if not keys:
        return labels
    ids = table.with_roles({keys[0]: Role.ID}).ids() or ()
    require_distinct(ids, grid.where)
    if counts_rows(ids) if is_run else only_counts(table, keys[0]):
        return replace(labels, ids=ids, numbered=True)
    others = tuple(classes.by_id(labels, cut_leniently(table.keys(at), options.id_pattern)) for at in keys[1:])
    if options.id_pattern:
        return replace(classes.by_id(labels, cut_leniently(ids, options.id_pattern)), alternatives=others)
    return replace(labels, ids=ids, alternatives=others)


def _named_like_labels(header: list[str]) -> int | None:
    named = [at for at, name in enumerate(header) if names.is_label(name)]
    named = named or [at for at, name in enumerate(header) if names.is_label_column(name)]
    return named[0] if len(named) == 1 else None


def _one_hot(table: TableSpec, columns: list[int]) -> Labels:
    where = table.grid.where
    probe = table.grid.cells.pick(slice(PROBE), columns).flat()
    if columns and all(is_number(cell) and not is_empty(cell) for cell in probe):
        values = table.numbers(columns)
        if np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            named = np.array([table.header[at] for at in columns]) if table.header else np.arange(len(columns))
            return classes.encode(named[values.argmax(1)], where)
    has = f" ({listed(table.header[at] for at in columns)})" if table.header else ""
    raise InputError(f"cannot tell which column of {where}{has} holds the labels; name it as {where}:COLUMN")
