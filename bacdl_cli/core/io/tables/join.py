"""One table per view, joined on their IDs or matched by position."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.io import classes, names
from bacdl_cli.core.io.builder import DatasetBuilder
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.io.options import NONE, ReadOptions, items
from bacdl_cli.core.io.tables.cells import is_whole, is_word
from bacdl_cli.core.io.tables.columns import PROBE, Table, read_table
from bacdl_cli.core.io.tables.orientation import in_columns
from bacdl_cli.core.io.tables.text import WORKBOOKS, Grid, read_grids
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

FEWEST_TELLING = 8
"""In fewer rows, any column of whole numbers may look like IDs."""


def read_tables(
    paths: Sequence[Path],
    options: ReadOptions,
    label_column: str | None,
    labels: Labels | None,
    widths: Sequence[int] | None,
) -> DatasetBuilder:
    """Read the views. ``labels``, from another file, only help to tell the samples."""
    grids = _grids(paths, options)
    grids = [_untrimmed(grid, widths or ()) for grid in grids]
    known = labels.ids if labels and labels.ids and not labels.numbered else ()
    sides = options.in_columns(len(grids)) or in_columns(grids, options.header, known, widths)
    tables = [
        read_table(_turned(grid, options) if side else grid, options, label_column)
        for grid, side in zip(grids, sides, strict=True)
    ]
    unknown = [name for name in items(options.ignore_columns) if not any(name in grid.cells.row(0) for grid in grids)]
    for name in unknown + ([label_column] if label_column and label_column != NONE else []):
        if all(table.find(name) is None for table in tables):
            raise InputError(f"{name} is neither a file nor a column of {listed(paths)}")

    builder = DatasetBuilder(paths[0].stem, listed(paths), roles={"views": listed((grid.where for grid in grids), 12)})
    if options.id_column is None:
        _look_for_numeric_ids(tables)
    by_id = _match(tables, labels)
    builder.parts = [table.part(options.decimal) for table in tables]
    own_ids = [part.ids for part in builder.parts]
    if by_id:
        builder.join()
        builder.roles["IDs"] = listed(dict.fromkeys(table.title(table.id_column or 0) for table in tables))
    if label_column is None and labels is None:
        _look_for_numeric_labels(tables, builder)
    found = [
        classes.align(replace(own, ids=ids), builder.count(), builder.ids, builder.where)
        for table, ids in zip(tables, own_ids, strict=True)
        if (own := table.labels())
    ]
    builder.labels = classes.merge(found, listed(own.where for own in found)) if found else None
    if builder.labels and builder.ids:
        builder.labels = replace(builder.labels, ids=builder.ids)
    builder.notices[:0] = [notice for grid in grids for notice in grid.notices]
    return builder


def _grids(paths: Sequence[Path], options: ReadOptions) -> list[Grid]:
    if options.sheet and not any(path.suffix.lower() in WORKBOOKS for path in paths):
        raise InputError("--sheet is for .xlsx files, and no input is one")
    read = [(path, grid) for path in paths for grid in read_grids(path, items(options.sheet), options.decimal)]
    grids = [grid for _, grid in read]
    if len({grid.name for grid in grids}) < len(grids):
        # Tables with one stem, as in rna/data.csv and protein/data.csv, go by their paths.
        root = os.path.commonpath([path.absolute().parent for path in paths])
        sheets = len(grids) > len(paths)
        grids = [
            replace(grid, name=path.absolute().relative_to(root).as_posix() + f":{grid.name}" * sheets)
            for path, grid in read
        ]
    named = {grid.name: grid for grid in grids}
    if unknown := [name for name in items(options.views) if name not in named]:
        raise InputError(f"--views: no table is called {unknown[0]}; they are {listed(named)}")
    return [named[name] for name in items(options.views)] or grids


def _untrimmed(grid: Grid, widths: Sequence[int]) -> Grid:
    """Keep the empty columns at the edge of bare numbers, where a fitted view shows that they are gaps."""
    cells = grid.cells
    if cells.shape[1] in widths or cells.size not in widths or any(map(is_word, cells.row(0))):
        return grid
    return replace(grid, cells=replace(cells, fields=np.arange(cells.size)), indented=False)


def _turned(grid: Grid, options: ReadOptions) -> Grid:
    """A table with samples in columns, transposed, without the columns that only describe its features."""
    turned, ignored = grid.transpose(), items(options.ignore_columns)
    top = turned.cells.column(0)
    leading = len(list(itertools.takewhile(names.describes_features, top[1:])))
    spare = [at for at in range(1, len(top)) if at <= leading or top[at] in ignored]
    if spare:
        grid.notices.append(f"{grid.where}: left out {listed(top[at] for at in spare)}, as no samples")
    return turned.rows(np.delete(np.arange(len(top)), spare))


def _match(tables: list[Table], labels: Labels | None) -> bool:
    """Decide between joining on IDs and matching by position, and drop the empty rows that are no samples."""
    keyed = [table for table in tables if table.id_column is not None and not table.numbered]
    bare = [table for table in tables if table.id_column is None]
    if keyed and bare:
        raise InputError(
            f"{keyed[0].grid.where} has IDs ({keyed[0].title(keyed[0].id_column or 0)}) but "
            f"{bare[0].grid.where} has none; add them, name them with --id-column, or drop them with "
            "--ignore-columns to match rows by position"
        )
    for table in tables:
        if table.id_column is not None:
            table.keep(table.filled)
    if keyed:
        return True

    for table in bare:
        if table.grid.cells.transposed and table.grid.indented:
            raise InputError(f"{table.grid.where} starts with an empty column; delete it, or write NA in it")
    # A row of empty cells is a missing sample or mere spacing. The other tables' lengths tell which.
    lengths = [{len(table.filled), int(table.filled.sum()), _last(table)} for table in tables]
    agreed = set.intersection(*lengths)
    if labels and len(labels.codes) in agreed:
        agreed = {len(labels.codes)}
    agreed = {n for n in agreed if n <= max(map(_last, tables))} or agreed
    if len(agreed) > 1 and len(tables) > 1:
        agreed = {n for n in agreed if n >= max(map(_last, tables)) and _all_seen(tables, n)} or agreed
    if len(agreed) > 1:
        table = next(table for table in tables if not table.filled.all())
        raise InputError(
            f"{table.grid.place(int(table.filled.argmin()))} is empty, which could be spacing or a missing "
            "sample; delete it, or write NA in it"
        )
    if not agreed:
        sizes = listed(f"{table.grid.where} has {table.filled.sum()}" for table in tables)
        cure = "add an ID column to each" if bare else "if the unnamed first column holds IDs, pass --id-column 1"
        cure += ", or pass --samples-in columns if that is where they are"
        raise InputError(f"the tables disagree on the number of samples ({sizes}); {cure}")
    n = agreed.pop()
    for table in tables:
        table.keep(table.filled if table.filled.sum() == n else np.arange(len(table.filled)) < n)
        if table.id_column is not None:
            table.grid.notices.append(f"{table.grid.where}: the unnamed first column only counts the rows")
            table.id_column = None
    return False


def _last(table: Table) -> int:
    return int(np.flatnonzero(table.filled)[-1]) + 1


def _all_seen(tables: list[Table], n: int) -> bool:
    return bool(np.any([table.filled[:n] for table in tables], axis=0).all())


def _look_for_numeric_ids(tables: list[Table]) -> None:
    """Speak up about a first or last column of distinct whole numbers, which nothing else marks as IDs."""
    suspects = []
    for table in tables:
        corner = table.header[0] if table.header and table.features[0] == 0 else None
        if corner is not None and (not corner or names.is_id(corner) or table.is_corner(corner)):
            raise _could_be_ids(table, 0)
        for at in dict.fromkeys((table.features[0], table.features[-1])):
            cells = table.column(at) if table.id_column is None or table.numbered else []
            if len(set(cells)) >= max(FEWEST_TELLING, 0.9 * len(cells)) and all(map(is_whole, cells)):
                suspects.append((table, at, cells))
    for table, at, cells in suspects:
        numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
        others = [set(other) for own, _, other in suspects if own is not table]
        shared = any(len(other.intersection(cells)) > 0.7 * min(len(cells), len(other)) for other in others)
        if shared or np.ptp(numbers) < len(cells) or (np.diff(numbers) > 0).all():
            raise _could_be_ids(table, at)
        if at == table.features[0]:
            table.grid.notices.append(
                f"{table.grid.where}: took {table.title(at)} as a feature; "
                f"if it holds IDs, pass --id-column {table.flag_name(at)}"
            )


def _could_be_ids(table: Table, at: int) -> InputError:
    return InputError(
        f"{table.grid.where}: {table.title(at)} ({listed(table.column(at)[:3])}, ...) could be IDs or a "
        f"feature; pass --id-column {table.flag_name(at)}, or --id-column none"
    )


def _look_for_numeric_labels(tables: list[Table], builder: DatasetBuilder) -> None:
    """Speak up about the one column of a few whole numbers in a table of measurements or counts."""
    for table, part in zip(tables, builder.parts, strict=True):
        rows = part.values[np.flatnonzero(~part.absent)[: max(PROBE, 10**6 // part.values.shape[1])]]
        if table.label_column is not None or min(rows.shape) < 2:
            continue
        whole = np.flatnonzero(((rows == np.round(rows)) & np.isfinite(rows) | np.isnan(rows)).all(0))
        spans = np.fmax.reduce(rows[:, whole]) - np.fmin.reduce(rows[:, whole])
        # Among counts, classes stand out by a far narrower range.
        few = whole[spans <= 5 * np.fmin.reduce(spans, initial=np.inf)]
        if len(few) == 1 and classes.look_like_classes(rows[:, few[0]]):
            column = table.features[few[0]]
            table.grid.notices.append(
                f"{table.grid.where}: took {table.title(column)} as a feature; "
                f"if it holds classes, pass --labels {table.flag_name(column)}"
            )
