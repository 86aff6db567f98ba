"""A table that describes the samples, such as a study's clinical data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, is_number, is_word, mostly_words
from bacdl_cli.core.io.common.formats import format_of, split_source
from bacdl_cli.core.io.common.ids import match, require_distinct, rows_of
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.tables.column_types import annotation_columns
from bacdl_cli.core.io.tables.data_block import is_corner
from bacdl_cli.core.io.tables.files import read_part
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, has_header_above_classes, is_unnamed
from bacdl_cli.core.io.tables.keys import cut_leniently, id_columns, merge_rows
from bacdl_cli.core.io.tables.table import Table, split_header
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.notices import Notice
from bacdl_cli.core.utils.wording import counted, listed

_SAMPLES = "the data"


def read_annotations(
    source: str, ids: Sequence[str] | None, samples: int, options: ReadOptions | None = None, ordered: bool = True
) -> tuple[dict[str, Array], list[str]]:
    """The columns of ``FILE``, or the one of ``FILE:COLUMN``, in the samples' order, and notices.

    A column holds floats with NaN, or text with "", where a value is unknown. Rows go by ID, or else by position,
    which needs samples that are ``ordered``.
    """
    options = options or ReadOptions()
    path, part = split_source(source)
    if path is None:
        raise InputError(f"{source}: no such file")
    if format_of(path).holds_data:
        raise InputError(f"{path} is no table; save the annotations as .csv, .tsv, .xlsx or .parquet")
    return grid_annotations(*read_part(path, part, options.decimal), ids, samples, options, ordered)


def grid_annotations(
    grid: Grid, column: str | None, ids: Sequence[str] | None, samples: int, options: ReadOptions, ordered: bool = True
) -> tuple[dict[str, Array], list[str]]:
    """``read_annotations`` for a table that is read already."""
    ids = cut_leniently(ids or (), options.id_pattern)
    table = _table(grid, column, ids, samples, options.id_pattern)
    asked = [table.require(column)] if column else []
    rest = [at for at in range(table.grid.cells.shape[1]) if at not in asked]
    keys = _keys(table, rest, ids, options)
    spent = keys[:1] + [at for at in rest if _is_named_id(table, at) and (at in keys or at == 0)]
    columns = asked or [at for at in rest if at not in spent and (table.name(at) or any(table.column(at)))]
    if not columns:
        raise InputError(f"{grid.where} holds nothing but IDs")
    if keys and table.header and not names.is_id(table.name(keys[0])) and is_corner(table.column(keys[0])[0]):
        raise InputError(f"{table.grid.place(0)} looks like a second header; keep one row of names")
    table.grid.columns(keys[:1] + columns).require_no_fault()

    numbered = bool(keys) and is_unnamed(table.name(keys[0])) and counts_rows(table.column(keys[0]))
    if ids and keys and not (numbered and _matches(table.keys(keys[0]), ids, None) < len(set(ids))):
        return _by_id(table, keys, columns, ids, options), grid.notices
    if len(table.filled) != samples:
        table.keep(table.filled)
    if len(table.filled) != samples:
        cure = "add an ID column" if ids else "without IDs in both, rows are matched by position"
        raise InputError(
            f"{grid.where} has {counted(len(table.filled), 'row')} for {counted(samples, 'sample')}; {cure}"
        )
    if not ordered:
        raise InputError(f"{grid.where} has no IDs, and the views list their samples in different orders; add them")
    if ids or (keys and not numbered):
        text = f"{grid.where if ids else _SAMPLES} has no IDs, so annotations were matched by position"
        grid.notices.append(Notice("by-position", text))
    return annotation_columns(table, columns, options.decimal), grid.notices


def _table(grid: Grid, column: str | None, ids: Sequence[str], samples: int, pattern: str | None) -> Table:
    """The grid with samples in rows, below its header if it has one."""
    first = grid.cells.row(0)
    if _matches([name for name in first if not is_number(name)], ids, pattern) > max(2, len(first) // 4):
        grid = replace(grid.transpose(), headed=False)
        first = grid.cells.row(0)
    headed = has_header_above_classes(grid.filled(), column)
    if not headed and all(map(is_word, first)):
        headed = not _matches(first, ids, pattern) if ids and len(first) > 1 else len(grid.occupied) == samples + 1
    return split_header(grid, headed)


def _matches(cells: Sequence[str], ids: Sequence[str], pattern: str | None) -> int:
    if not ids or not cells:
        return 0
    return int((rows_of(list(dict.fromkeys(cut_leniently(cells, pattern))), list(dict.fromkeys(ids)))[0] >= 0).sum())


def _is_named_id(table: Table, at: int) -> bool:
    return bool(table.header) and (names.is_id(table.name(at)) or is_unnamed(table.name(at)))


def _keys(table: Table, columns: list[int], ids: Sequence[str], options: ReadOptions) -> list[int]:
    """The columns of IDs, beginning with the one that names most samples."""
    keys = id_columns(table, columns, options.id_column)
    counts = {at: _matches(table.keys(at), ids, options.id_pattern) for at in keys}
    for at in (at for at in keys if not _is_named_id(table, at)):
        # Ages tell rows apart too, and so do the words in two rows.
        cells = table.column(at)
        if 2 * counts[at] <= min(len(cells), len(ids)) and (len(cells) < 3 or not mostly_words(cells[:PROBE])):
            del counts[at]
    if ids and not any(counts.values()):
        probe = table.grid.head(PROBE).text()
        text = [at for at in columns if mostly_words(probe[:, at])]
        counts |= {at: n for at in text if (n := _matches(table.keys(at), ids, options.id_pattern))}
    return sorted(counts, key=lambda at: -counts[at])


def _by_id(
    table: Table, keys: list[int], columns: list[int], ids: Sequence[str], options: ReadOptions
) -> dict[str, Array]:
    """Several samples may share a patient's row, and a patient may have a row for each of several samples."""
    where = table.grid.where
    table.keep(table.filled)
    if all(len(set(cells)) < len(cells) for cells in (list(filter(None, table.column(at))) for at in keys)):
        require_distinct(list(filter(None, table.column(keys[0]))), where)
    row_ids = cut_leniently(table.keys(keys[0]), options.id_pattern)
    distinct, wanted = list(dict.fromkeys(filter(None, row_ids))), list(dict.fromkeys(ids))
    if not distinct:
        raise InputError(f"{where}: {table.title(keys[0])} holds no IDs")
    rows, notices = match(distinct, wanted, where, _SAMPLES)
    table.grid.notices.extend(notices)
    sample_of = {distinct[row]: name for name, row in zip(wanted, rows.tolist(), strict=True) if row >= 0}
    table.keep(np.array([name in sample_of for name in row_ids]))
    row_ids = [sample_of[name] for name in row_ids if name in sample_of]
    places = {name: at for at, name in enumerate(dict.fromkeys(row_ids))}
    order = np.array([places.get(name, -1) for name in ids])
    if lacking := int((order < 0).sum()):
        table.note(f"no row for {counted(lacking, 'sample')}, first {ids[int(order.argmin())]!r}")

    found, doubtful = {}, []
    for name, values in annotation_columns(table, columns, options.decimal).items():
        _, chosen, clashes = merge_rows(row_ids, values, is_known(values))
        found[name] = np.append(values, np.nan if values.dtype.kind == "f" else "")[np.append(chosen, -1)[order]]
        doubtful += [name] * bool(clashes)
    if doubtful:
        table.note(f"rows with one ID differ in {listed(doubtful)}; those values count as unknown")
    return found
