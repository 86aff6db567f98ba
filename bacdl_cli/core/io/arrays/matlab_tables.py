"""MATLAB's tables, read by the rules for any table: IDs, labels, text columns and the join."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bacdl_cli.core.io.arrays.candidates import Found
from bacdl_cli.core.io.arrays.variables import Variables
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.builder import DatasetBuilder
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.options import NAMED_FLAGS, NONE, TABLE_FLAGS, Fitted, ReadOptions
from bacdl_cli.core.utils.errors import InputError


def has_names(views: Sequence[Found], file: Variables, options: ReadOptions) -> bool:
    """Whether a view is a table that says more than its matrix does. ``array2table`` only numbers the columns."""
    flagged = options.given().keys() & {*TABLE_FLAGS, *NAMED_FLAGS} or any(
        map(file.column, [options.labels, *options.groupings])
    )
    return any(
        flagged
        or view.table.index.dtype.kind != "i"
        or view.table.shape != view.values.shape
        or not all(re.fullmatch(r"Var\d+", name) for name in view.table.columns)
        for view in views
        if view.table is not None
    )


def join_tables(
    builder: DatasetBuilder, views: list[Found], file: Variables, options: ReadOptions, fitted: Fitted
) -> list[Found]:
    """The views, of which those that are tables have become parts with a row per sample.

    The builder gets their IDs, and their label column unless it has labels.
    """
    from bacdl_cli.core.io.tables.frames import frame_grid
    from bacdl_cli.core.io.tables.read import read_views

    tables = [view for view in views if view.table is not None]
    sides = [side for side, view in zip(options.samples_in * len(views), views, strict=False) if view in tables]
    column, *batches = (_column_of(tables, file, name) for name in (options.labels, *options.groupings))
    shared = replace(options, views=(), samples_in=tuple(sides), batch=tuple(filter(None, batches)))
    grids = [replace(frame_grid(view.table, view.name, view.where), options=shared) for view in tables]
    label_column = column or (NONE if options.labels else None)
    joined = read_views(grids, shared, label_column, builder.labels, fitted)
    if len(joined.parts) != len(tables):
        raise InputError(f"{builder.where} has a long table with several views; save it with writetable")
    if len(tables) < len(views):
        joined.require_order(next(view.where for view in views if view not in tables))
    builder.ids, builder.ordered = joined.ids, joined.ordered
    builder.labels = joined.labels if column else builder.labels or joined.labels
    builder.notices += joined.notices
    parts = dict(zip(tables, joined.parts, strict=True))
    return [
        replace(view, values=parts[view].values, in_columns=False, part=parts[view]) if view in parts else view
        for view in views
    ]


def _column_of(tables: Sequence[Found], file: Variables, name: str | None) -> str | None:
    """The column that a flag names, if a view has it."""
    place = file.column(name)
    return place[1] if place and any(place[1] in view.table.columns for view in tables) else None


def labels(file: Variables, table: str, column: str | None, options: ReadOptions | None) -> Labels:
    """The labels in a table, with its IDs."""
    from bacdl_cli.core.io.per_sample.labels import grid_labels
    from bacdl_cli.core.io.tables.frames import frame_grid

    return grid_labels(frame_grid(file.tables[table], table, file.where(table)), column, options)


def annotate(builder: DatasetBuilder, file: Variables, used: set[str], options: ReadOptions) -> None:
    """Take the tables that are no views as annotations, and a label column of theirs as the labels."""
    for table, frame in file.tables.items():
        passed_over = options.views and frame.shape == file.get(table).shape and not set(options.groupings) & set(frame)
        if passed_over or table.partition("{")[0] in used:
            continue
        from bacdl_cli.core.io.per_sample.annotations import grid_annotations
        from bacdl_cli.core.io.tables.frames import frame_grid

        grid = frame_grid(frame, table, file.where(table))
        try:
            columns, notices = grid_annotations(grid, None, builder.ids, builder.count(), options, builder.ordered)
        except InputError as error:
            builder.notices.append(f"did not use the table {table}: {error}")
            continue
        used.add(table)
        builder.notices += [*notices, f"{grid.where} describes the samples, and is no view; --views can name it"]
        named = [name for name in columns if names.is_label_column(name) and name not in options.groupings]
        if len(named) == 1 and not options.labels and not builder.labels and classes.plausible(columns[named[0]]):
            found = classes.encode(columns.pop(named[0]), f"{grid.where}:{named[0]}")
            builder.labels = replace(found, ids=builder.ids)
        builder.annotations |= columns
