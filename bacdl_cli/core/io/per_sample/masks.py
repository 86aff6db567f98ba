"""Tables that are masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, is_word
from bacdl_cli.core.io.common.ids import cut_leniently, require_distinct, rows_of
from bacdl_cli.core.io.common.options import NONE, ReadOptions
from bacdl_cli.core.io.common.presence import Marks, read_marks
from bacdl_cli.core.io.per_sample.table import read_part
from bacdl_cli.core.io.tables.files import stem
from bacdl_cli.core.io.tables.header import is_unnamed
from bacdl_cli.core.io.tables.roles import Context, describe
from bacdl_cli.core.io.tables.spec import Role
from bacdl_cli.core.utils.errors import InputError


def table_marks(
    path: Path,
    sheet: str | None,
    views: int,
    fold: int | None,
    ids: Sequence[str] | None,
    view_names: Sequence[str],
    options: ReadOptions | None = None,
) -> Marks:
    """A table of zeros and ones. Rows go by ID and columns by view name, where both sides have them."""
    grid = read_part(path, sheet)[0].filled()
    grid.require_no_fault()
    first = grid.cells.row(0)
    headed = any(map(is_word, first[1:] or first)) or is_unnamed(first[0]) or any(map(names.is_id, first))
    headed = headed or (views > 2 and counts_rows(first[-views:]))
    context = Context(NONE, views={"mask": view_names}, widths=[views])
    table = describe(replace(grid, options=ReadOptions(header=headed)), context)
    if len(table.features) == views + 1 and table.id_column is None:
        table = table.with_roles({table.features[0]: Role.ID})
    header = table.header or []
    named = [header.index(name) for name in view_names if name in header]
    values = table.numbers(named if len(named) == views else table.features)
    row_ids = cut_leniently(table.ids() or (), options.id_pattern if options and table.has_real_ids else None)
    require_distinct(row_ids, grid.where)
    by_id = False
    if ids and row_ids:
        rows, _ = rows_of(row_ids, ids)
        by_id = rows.min() >= 0
        if not by_id and table.has_real_ids:
            raise InputError(f"{grid.where} has no row for sample {ids[int(rows.argmin())]!r}")
        values = values[rows] if by_id else values
    return replace(read_marks(values, stem(path), grid.where, views, fold, 0), name="", by_id=bool(by_id))
