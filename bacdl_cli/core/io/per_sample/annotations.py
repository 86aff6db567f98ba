"""A table that describes the samples, such as a study's clinical data."""

from collections.abc import Collection, Sequence

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.formats import format_of, split_source
from bacdl_cli.core.io.common.ids import cut_leniently, match, merge_rows, numbered, require_distinct
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.per_sample.table import (
    id_columns,
    is_named_id,
    matches,
    only_counts,
    read_part,
    sample_table,
)
from bacdl_cli.core.io.tables.column_types import annotation_columns
from bacdl_cli.core.io.tables.data_block import is_corner
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.notices import Notice
from bacdl_cli.core.utils.wording import counted, listed

_SAMPLES = "the data"


def read_annotations(
    source: str,
    ids: Sequence[str] | None,
    samples: int,
    options: ReadOptions | None = None,
    ordered: bool = True,
    features: Collection[str] = (),
) -> tuple[dict[str, Array], list[str]]:
    """The columns of ``FILE``, or the one of ``FILE:COLUMN``, in the samples' order, and notices.

    A column holds floats with NaN, or text with "", where a value is unknown. Rows go by ID, or else by position,
    which needs samples that are ``ordered``. Columns that are named in ``features`` are left out.
    """
    options = options or ReadOptions()
    path, part = split_source(source)
    if path is None:
        raise InputError(f"{source}: no such file")
    if format_of(path).holds_data:
        raise InputError(f"{path} is no table; save the annotations as .csv, .tsv, .xlsx or .parquet")
    return grid_annotations(*read_part(path, part, options.decimal), ids, samples, options, ordered, features)


def grid_annotations(
    grid: Grid,
    column: str | None,
    ids: Sequence[str] | None,
    samples: int,
    options: ReadOptions,
    ordered: bool = True,
    features: Collection[str] = (),
) -> tuple[dict[str, Array], list[str]]:
    """``read_annotations`` for a table that is read already."""
    ids = cut_leniently(ids or (), options.id_pattern)
    table = sample_table(grid, column, options, ids, samples)
    asked = [table.require(column)] if column else []
    rest = [at for at in range(table.grid.cells.shape[1]) if at not in asked]
    keys = id_columns(table, rest, options, ids)
    spent = keys[:1] + [at for at in rest if is_named_id(table, at) and (at in keys or at == 0)]
    columns = asked or [at for at in rest if at not in spent and (table.name(at) or any(table.column(at)))]
    columns = asked or [at for at in columns if table.name(at) not in features]
    if not columns:
        raise InputError(f"{grid.where} holds nothing but IDs{' and features' if features else ''}")
    if keys and table.header and not names.is_id(table.name(keys[0])) and is_corner(table.column(keys[0])[0]):
        raise InputError(f"{table.grid.place(0)} looks like a second header; keep one row of names")
    table.grid.columns(keys[:1] + columns).require_no_fault()

    counts = bool(keys) and only_counts(table, keys[0])
    if ids and keys and not (counts and matches(table.keys(keys[0]), ids, ReadOptions()) < len(set(ids))):
        return _by_id(table, keys, columns, ids, options), grid.notices
    if len(table.grid.occupied) != samples:
        table = table.with_rows(table.grid.occupied)
    if len(table.grid.occupied) != samples:
        cure = "add an ID column" if ids else "without IDs in both, rows are matched by position"
        raise InputError(
            f"{grid.where} has {counted(len(table.grid.occupied), 'row')} for {counted(samples, 'sample')}; {cure}"
        )
    if not ordered:
        raise InputError(f"{grid.where} has no IDs, and the views list their samples in different orders; add them")
    if ids or (keys and not counts):
        text = f"{grid.where if ids else _SAMPLES} has no IDs, so annotations were matched by position"
        grid.notices.append(Notice("by-position", text))
    return annotation_columns(table, columns), grid.notices


def _by_id(
    table: TableSpec, keys: list[int], columns: list[int], ids: Sequence[str], options: ReadOptions
) -> dict[str, Array]:
    """Several samples may share a patient's row, and a patient may have a row for each of several samples."""
    where = table.grid.where
    table = table.with_rows(table.grid.occupied)
    if all(len(set(cells)) < len(cells) for cells in (list(filter(None, table.column(at))) for at in keys)):
        require_distinct(list(filter(None, table.column(keys[0]))), where)
    table = table.with_rows(np.array(table.column(keys[0]), object) != "")
    (distinct, groups), (wanted, samples) = (
        numbered(cut_leniently(table.keys(keys[0]), options.id_pattern)),
        numbered(ids),
    )
    if not distinct:
        raise InputError(f"{where}: {table.title(keys[0])} holds no IDs")
    rows, notices = match(distinct, wanted, where, _SAMPLES)
    table.grid.notices.extend(notices)
    table = table.with_rows(in_study := np.isin(groups, rows))
    groups, order = groups[in_study], rows[samples]
    if lacking := int((order < 0).sum()):
        table.grid.note(f"no row for {counted(lacking, 'sample')}, first {ids[int(order.argmin())]!r}")

    found, doubtful = {}, []
    for name, values in annotation_columns(table, columns).items():
        chosen, clashes = merge_rows(groups, values, is_known(values), len(distinct))
        found[name] = np.append(values, np.nan if values.dtype.kind == "f" else "")[np.append(chosen, -1)[order]]
        doubtful += [name] * bool(clashes)
    if doubtful:
        table.grid.note(f"rows with one ID differ in {listed(doubtful)}; those values count as unknown")
    return found
