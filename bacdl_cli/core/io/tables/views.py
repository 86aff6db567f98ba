"""A table's features, categories and annotations as a view."""

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.ids import cut
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.tables.column_types import annotation_columns
from bacdl_cli.core.io.tables.records import spelled
from bacdl_cli.core.io.tables.roles import Context
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory


def wide_view(table: Table, options: ReadOptions, context: Context) -> RawView:
    """The features, and after them an indicator for each level of each category."""
    grid = table.grid
    blocks = [table.numbers(options)] if table.features else []
    features = list(map(table.name, table.features))
    categories = annotation_columns(table, table.categories, options.decimal)
    for name, column in categories.items():
        levels, indicators = _indicators(column, context.levels(name), f"{grid.where}:{name}")
        blocks.append(indicators)
        features += [f"{name}={level}" for level in levels]
    if not features:
        raise InputError(f"{grid.where} has no features, as its columns of categories are empty")
    ids = table.ids()
    return RawView(
        grid.name,
        grid.where,
        blocks[0] if len(blocks) == 1 else np.hstack(blocks),
        tuple(features) if table.header else None,
        ids and cut(ids, options.id_pattern, grid.where),
        samples_in="columns" if grid.cells.transposed else "rows",
        annotations=annotation_columns(table, sorted(table.annotations), options.decimal),
        zero_rows=options.zero_rows,
    )


def _indicators(column: Array, fitted: list[str], where: str) -> tuple[list[str], Array]:
    """The levels, those of a fitted run included, and samples by levels with NaN where the level is unknown."""
    known = is_known(column)
    distinct, codes = np.unique(column[known], return_inverse=True)
    found = [spelled(level) for level in distinct.tolist()]
    levels = sorted({*found, *fitted})
    require_memory(16.0 * len(column) * len(levels), where, "it has too many levels for --categorical")
    places = {level: at for at, level in enumerate(levels)}
    indicators = np.where(known[:, None], np.zeros(len(levels)), np.nan)
    indicators[known, np.array([places[level] for level in found], int)[codes]] = 1
    return levels, indicators
