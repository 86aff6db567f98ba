"""A table with a row per sample. Unlike a view's, its IDs may go beyond the study, or be its patients'."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, is_number, is_word, mostly_words
from bacdl_cli.core.io.common.ids import cut_leniently, rows_of
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.tables.files import is_workbook, read_grids
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, has_header_above_classes, is_unnamed
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed


def read_part(path: Path, part: str | None, decimal: str | None = None) -> tuple[Grid, str | None]:
    """The table that ``FILE:PART`` points at, and its column. The part may name a sheet or an object of R's instead."""
    if part and is_workbook(path):
        from bacdl_cli.core.io.tables.workbook import NoSuchSheet

        with suppress(NoSuchSheet):
            return read_grids(path, [part])[0], None
    grids = read_grids(path, (), decimal)
    if len(grids) == 1 and (part != grids[0].name or part in grids[0].top):
        return grids[0], part
    for grid in grids:
        if part in (grid.name, grid.name.partition(".")[2]):
            return grid, None
    having = (
        [grid for grid in grids if part in grid.top] if part else [grid for grid in grids if min(grid.cells.shape) > 1]
    )
    if len(having) != 1:
        raise InputError(f"{path} has several tables ({listed(grid.name for grid in grids)}); name one as {path}:NAME")
    return having[0], part


def sample_table(
    grid: Grid, column: str | None, options: ReadOptions, ids: Sequence[str] = (), samples: int = 0
) -> TableSpec:
    """The grid with samples in rows, below its header if it has one. ``column`` is the one that is asked for.

    The samples' ``ids`` and their number help, where they are known already.
    """
    first = grid.cells.row(0)
    named = matches([name for name in first if not is_number(name)], ids, options) > max(2, len(first) // 4)
    if named or (not samples and _lies_flat(grid.filled())):
        grid = replace(grid.transpose(), headed=False)
        first = grid.cells.row(0)
    headed = has_header_above_classes(grid.filled(), column)
    if not headed and samples and all(map(is_word, first)):
        headed = not matches(first, ids, options) if ids and len(first) > 1 else len(grid.occupied) == samples + 1
    return TableSpec.of(replace(grid, options=ReadOptions(decimal=options.decimal)), headed)


def _lies_flat(grid: Grid) -> bool:
    """Whether this is one row of labels, perhaps below a row of IDs."""
    height, width = grid.cells.shape
    if grid.headed or height > 2 or width <= 2 * height:
        return False
    return height == 1 or len(set(grid.cells.row(0))) == width > len(set(grid.cells.row(1)))


def matches(cells: Sequence[str], ids: Sequence[str], options: ReadOptions) -> int:
    """How many of the samples these cells name."""
    if not ids or not cells:
        return 0
    distinct = (list(dict.fromkeys(each)) for each in (cut_leniently(cells, options.id_pattern), ids))
    return int((rows_of(*distinct)[0] >= 0).sum())


def is_named_id(table: TableSpec, at: int) -> bool:
    """Whether a column's name, or its lack of one, says that it holds IDs."""
    return bool(table.header) and (names.is_id(table.name(at)) or is_unnamed(table.name(at)))


def only_counts(table: TableSpec, at: int) -> bool:
    """Whether a column has no name and only counts the rows, so that it may be no IDs at all."""
    return is_unnamed(table.name(at)) and counts_rows(table.column(at))


def id_columns(
    table: TableSpec, columns: Sequence[int], options: ReadOptions, ids: Sequence[str] | None = None
) -> list[int]:
    """The columns that may hold the IDs, the likeliest first. Given the samples' ``ids``, that which names most."""
    asked = table.header.index(options.id_column) if table.header and options.id_column in table.header else None
    named = [at for at in columns if names.is_id(table.name(at))]
    unnamed = [at for at in columns[:2] if at not in named and _tells_rows_apart(table.column(at))]
    if named:
        unnamed = [at for at in unnamed if at < named[0] and mostly_words(table.column(at)[:PROBE])]
    found = [at for at in columns if at == asked] or named + unnamed[:1]
    if len(found) > 1:
        found.sort(key=lambda at: len(set(cells := table.column(at))) < len(cells))
    if ids is None:
        return found
    counts = Counter({at: matches(table.keys(at), ids, options) for at in found})
    for at in (at for at in found if not is_named_id(table, at)):
        # Ages tell rows apart too, and so do the words in two rows.
        cells = table.column(at)
        if 2 * counts[at] <= min(len(cells), len(ids)) and (len(cells) < 3 or not mostly_words(cells[:PROBE])):
            del counts[at]
    if ids and not counts.total():
        probe = table.grid.head(PROBE).text()
        text = [at for at in columns if mostly_words(probe[:, at])]
        counts.update({at: count for at in text if (count := matches(table.keys(at), ids, options))})
    return [at for at, _ in counts.most_common()]


def _tells_rows_apart(cells: list[str]) -> bool:
    keys = mostly_words(cells[:PROBE]) or all(map(str.isdigit, cells))
    return keys and len(set(cells)) > max(0.9 * len(cells), min(2, len(cells) - 1))
