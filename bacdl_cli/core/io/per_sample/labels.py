"""Tables of labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.cells import counts_rows, is_empty, is_number
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import cut_leniently, numbered, require_distinct
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.per_sample.table import id_columns, merge_rows, only_counts, read_part, sample_table
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, is_unnamed
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import counted, listed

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
    table.label_column = table.require(column) if column else 0 if width == 1 else _named_like_labels(header)
    rest = [at for at in range(width) if at != table.label_column]
    keys = id_columns(table, rest, options)
    rest = [at for at in rest if at not in keys[:1] and not (header and at == 0 and is_unnamed(header[0]))]
    if len(rest) > 1:
        rest = [at for at in rest if at not in keys]
    if table.label_column is None and len(rest) == 1:
        table.label_column = rest[0]
    keys = [at for at in keys if at != table.label_column]
    grid.columns(keys[:1] + (rest if table.label_column is None else [table.label_column])).require_no_fault()

    told = len(grid.notices)
    labels = table.labels() or _one_hot(table, rest)
    is_run = header[:3] == RUN_COLUMNS
    respellings = tuple(grid.notices[told:])
    labels = replace(labels, where=labels.where if width > 2 and not is_run else grid.where, notices=respellings)
    if not keys:
        return labels
    table.id_column = keys[0]
    ids = table.ids() or ()
    require_distinct(ids, grid.where)
    if counts_rows(ids) if is_run else only_counts(table, keys[0]):
        return replace(labels, ids=ids, numbered=True)
    others = tuple(_by_id(labels, table.keys(at), options.id_pattern) for at in keys[1:])
    labels = _by_id(labels, ids, options.id_pattern) if options.id_pattern else replace(labels, ids=ids)
    return replace(labels, alternatives=others)


def _named_like_labels(header: list[str]) -> int | None:
    named = [at for at, name in enumerate(header) if names.is_label(name)]
    named = named or [at for at, name in enumerate(header) if names.is_label_column(name)]
    return named[0] if len(named) == 1 else None


def _by_id(labels: Labels, row_ids: Sequence[str], pattern: str | None) -> Labels:
    """The labels with one row per ID, though a patient may have had several."""
    ids, groups = numbered(cut_leniently(row_ids, pattern))
    rows, clashes = merge_rows(groups, labels.codes, labels.codes >= 0, len(ids))
    notice = f"{labels.where}: {counted(clashes, 'ID')} with rows of different classes count as unknown"
    notices = labels.notices + (notice,) * bool(clashes)
    return replace(labels, codes=np.append(labels.codes, -1)[rows], ids=ids, notices=notices)


def _one_hot(table: Table, columns: list[int]) -> Labels:
    where = table.grid.where
    probe = table.grid.cells.pick(slice(PROBE), columns).flat()
    if columns and all(is_number(cell) and not is_empty(cell) for cell in probe):
        table.features = columns
        values = table.numbers(ReadOptions())
        if np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            named = np.array([table.header[at] for at in columns]) if table.header else np.arange(len(columns))
            return classes.encode(named[values.argmax(1)], where)
    has = f" ({listed(table.header[at] for at in columns)})" if table.header else ""
    raise InputError(f"cannot tell which column of {where}{has} holds the labels; name it as {where}:COLUMN")
