"""Tables as views of the same samples, joined on their IDs or matched by position."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bacdl_cli.core.io.common import classes
from bacdl_cli.core.io.common.builder import DatasetBuilder, RawView
from bacdl_cli.core.io.common.cells import is_word
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import cut
from bacdl_cli.core.io.common.missing_codes import require_no_code, without_codes
from bacdl_cli.core.io.common.options import NONE, Fitted, Input, ReadOptions, items
from bacdl_cli.core.io.tables import diagnostics
from bacdl_cli.core.io.tables.files import is_workbook, read_grids
from bacdl_cli.core.io.tables.grid import TableFile
from bacdl_cli.core.io.tables.long import long_layout, read_long, require_long_columns
from bacdl_cli.core.io.tables.odd_lines import require_one_block
from bacdl_cli.core.io.tables.orientation import in_columns
from bacdl_cli.core.io.tables.roles import Context, read_table
from bacdl_cli.core.io.tables.row_matching import match_rows, prefer_shared_ids
from bacdl_cli.core.io.tables.selection import require_named_columns, without_rows
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.io.tables.transpose import read_turned, with_corner
from bacdl_cli.core.io.tables.views import wide_view
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

T = TypeVar("T")


def read_views(
    sources: Sequence[TableFile],
    options: ReadOptions,
    label_column: str | None,
    labels: Labels | None,
    fitted: Fitted,
    known_ids: Sequence[str] = (),
) -> DatasetBuilder:
    """Read the views. ``labels`` and ``known_ids``, from other files, only help to tell the samples."""
    context = Context(label_column, options.labels == NONE, fitted.features or {})
    sources = without_rows([_untrimmed(source, fitted.widths or ()) for source in sources])
    tables: dict[TableFile, Table] = {}
    parts: dict[TableFile, list[RawView]] = {}
    for source in sources:
        if layout := long_layout(source):
            parts[source], tables[source] = read_long(source, layout, context)
    require_long_columns(sources)
    sources = _chosen(sources, parts, options)

    known = [known_ids, *(part.ids or () for long_views in parts.values() for part in long_views)]
    labellings = (labels, *labels.alternatives) if labels else ()
    known += [labelling.ids or () for labelling in labellings if not labelling.numbered]
    wide = [source for source in sources if source not in parts]
    given = dict(zip(sources, options.in_columns(len(sources)) or (), strict=False))
    apart = [source for source in wide if source.options.samples_in != options.samples_in]
    given |= {source: source.options.samples_in == "columns" for source in apart}
    cornered = [source if source in parts else with_corner(source) for source in sources]
    asked = [False if source in parts else given.get(source) for source in sources]
    sides = in_columns(cornered, asked, known, fitted.widths, context.fitted)
    for source, with_its_corner, side in zip(sources, cornered, sides, strict=True):
        if source not in parts:
            read = read_turned(with_its_corner, context) if side else read_table(source.grid, source.options, context)
            tables[source] = read
    tables = {source: tables[source] for source in sources}
    require_named_columns(tables, label_column)

    _look_again({source: tables[source] for source in wide})
    prefer_shared_ids(list(tables.values()))
    by_id = match_rows(list(tables.values()), labels)
    for source in wide:
        parts[source] = [wide_view(tables[source], source.options, context)]
    for source in sources:
        parts[source] = [without_codes(part, source.options.na) for part in parts[source]]
    for source in wide:
        if tables[source].features and not context.fitted:
            is_alone = len(sources) == 1 and not any(known) and not fitted.widths and given.get(source) is None
            require_one_block(tables[source], parts[source][0], source.options, is_alone)
        if label_column is None and labels is None:
            diagnostics.look_for_numeric_labels(tables[source], parts[source][0])
    for source in sources:
        diagnostics.require_no_total(tables[source], source.options)
        for part in parts[source] if NONE not in items(source.options.na) else ():
            require_no_code(part)
    views = [part for source in sources for part in parts[source]]
    return _builder(tables, _in_order(views, options), by_id, options.repeats)


def table_files(files: Sequence[Input]) -> list[TableFile]:
    """A source per file or sheet, each under a name of its own."""
    for sheet in {file.options.sheet for file in files} - {None}:
        if not any(is_workbook(file.path) for file in files if file.options.sheet == sheet):
            raise InputError("--sheet is for .xlsx files, and no input is one")
    read = []
    for file in files:
        grids = read_grids(file.path, items(file.options.sheet), file.options.decimal)
        for grid in grids:
            name = grid.name if not file.name else file.name if len(grids) == 1 else f"{file.name}:{grid.name}"
            read.append((file, replace(grid, name=name)))
    if max(Counter(grid.name for _, grid in read).values()) > 1:
        # Tables with one stem, as in rna/data.csv and protein/data.csv, go by their paths.
        root = os.path.commonpath([file.path.absolute().parent for file in files])
        for at, (file, grid) in enumerate(read):
            name = file.path.absolute().relative_to(root).as_posix() + f":{grid.name}" * (len(read) > len(files))
            read[at] = file, grid if file.name else replace(grid, name=name)
    return [TableFile(grid, file.options) for file, grid in read]


def _chosen(
    sources: Sequence[TableFile], parts: dict[TableFile, list[RawView]], options: ReadOptions
) -> list[TableFile]:
    """The sources of the views that ``--views`` names, in its order."""
    for source, long_views in parts.items():
        if source.options.views != options.views:
            parts[source] = _in_order(long_views, source.options)
    owners = {part.name: source for source in sources for part in parts.get(source, [source.grid])}
    return list(dict.fromkeys(_asked(owners, options))) or list(sources)


def _in_order(parts: list[RawView], options: ReadOptions) -> list[RawView]:
    return _asked({part.name: part for part in parts}, options) or parts


def _asked(named: Mapping[str, T], options: ReadOptions) -> list[T]:
    if unknown := [name for name in items(options.views) if name not in named]:
        raise InputError(f"--views: no table is called {unknown[0]}; they are {listed(named)}")
    return [named[name] for name in items(options.views)]


def _untrimmed(source: TableFile, widths: Sequence[int]) -> TableFile:
    """Keep the empty columns at the edge of bare numbers, where a fitted view shows that they are gaps."""
    cells = source.grid.cells
    if cells.shape[1] in widths or cells.store.size not in widths or any(map(is_word, source.top)):
        return source
    cells = replace(cells, fields=np.arange(cells.store.size))
    return replace(source, grid=replace(source.grid, cells=cells, indented=False))


def _look_again(tables: Mapping[TableFile, Table]) -> None:
    """Refuse tables whose IDs may have been missed."""
    inferred = [table for source, table in tables.items() if source.options.id_column is None]
    for source, table in tables.items():
        if source.options.id_column != NONE:
            diagnostics.look_for_long_form(table)
    for table in inferred:
        diagnostics.look_for_text_ids(table)
    diagnostics.look_for_numeric_ids(inferred)


def _builder(
    tables: Mapping[TableFile, Table], parts: list[RawView], by_id: bool, repeats: str | None
) -> DatasetBuilder:
    wheres = [source.grid.where for source in tables]
    builder = DatasetBuilder(parts[0].name, listed(wheres), parts, roles={"views": listed(wheres, 12)})
    if by_id:
        builder.join(patterned=any(source.options.id_pattern for source in tables), repeats=repeats)
        builder.roles["IDs"] = listed(dict.fromkeys(table.title(table.id_column or 0) for table in tables.values()))
    found = []
    for source, table in tables.items():
        if in_table := table.labels():
            ids = cut(table.ids() or (), source.options.id_pattern, in_table.where)
            found.append(classes.align(replace(in_table, ids=ids or None), builder.count(), builder.ids, builder.where))
    if found:
        builder.labels = replace(classes.merge(found, listed(labelling.where for labelling in found)), ids=builder.ids)
    builder.notices[:0] = [notice for source in tables for notice in source.grid.notices]
    return builder
