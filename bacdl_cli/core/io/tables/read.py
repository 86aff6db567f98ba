"""Read tables as views of the same samples.

    grids -> orientation -> a TableSpec each -> checks of the layout -> values -> checks of the values -> join

Each stage raises all its findings at once. ``io/question.py`` follows the answers through the later stages.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import DatasetBuilder, RawView, find_codes, without_codes
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.names import counts_rows, is_empty, is_number, is_word, mostly_words
from bacdl_cli.core.io.common.options import NONE, Fitted, ReadOptions, view_names
from bacdl_cli.core.io.tables.checks import check_block, check_layout, long_form, stray_columns
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, extra_header_rows, is_unnamed
from bacdl_cli.core.io.tables.long import long_layout, read_long, require_long_columns
from bacdl_cli.core.io.tables.orientation import orient
from bacdl_cli.core.io.tables.roles import Context, describe
from bacdl_cli.core.io.tables.selection import ignored, require_flags_fit, selected, without_ignored_rows
from bacdl_cli.core.io.tables.spec import Role, TableSpec, text_columns
from bacdl_cli.core.io.tables.text import is_corner
from bacdl_cli.core.io.tables.views import matched, sample_ids, wide_view, with_shared_ids
from bacdl_cli.core.utils.errors import Finding, InputError, require_none
from bacdl_cli.core.utils.messages import counted, listed

Views = dict[Grid, list[RawView]]
"""A long table may give several views. Any other gives one."""


def read_views(
    grids: Sequence[Grid],
    options: ReadOptions,
    label_column: str | None,
    labels: Labels | None,
    fitted: Fitted,
    known_ids: Sequence[str] = (),
) -> DatasetBuilder:
    """Read the views. ``labels`` and ``known_ids`` come from other files, and only help to tell the samples."""
    context = Context(label_column, options.labels == NONE, fitted.features or {}, fitted.widths or ())
    if not options.stack:
        require_flags_fit(grids)
    require_long_columns(grids)
    grids = [without_ignored_rows(_with_empty_margins(grid, context.widths)) for grid in grids]
    grids = [_with_one_header(_without_repeated_headers(grid)) for grid in grids]

    specs: dict[Grid, TableSpec] = {}
    views: Views = {}
    for grid in grids:
        if layout := long_layout(grid):
            long_views, specs[grid] = read_long(grid, layout, context)
            views[grid] = long_views if grid.options.views == options.views else _chosen(long_views, grid.options)
    owners = {view.name: grid for grid in grids for view in views.get(grid, [grid])}
    wanted = view_names(options.views, list(owners), "table")
    grids = list(dict.fromkeys(owners[name] for name in wanted))

    known = [known_ids, *(view.ids or () for long_views in views.values() for view in long_views)]
    if labels:
        known += [labelling.ids or () for labelling in (labels, *labels.alternatives) if not labelling.numbered]
    context = replace(context, needs_ids=len(grids) > 1 or any(known) or bool(options.groupings))
    specs |= _described(grids, views, options, known, context)
    tables = _checked_and_matched({grid: specs[grid] for grid in grids}, views, labels, label_column)

    findings = []
    for grid, spec in tables.items():
        if grid in views:
            views[grid] = [without_codes(view, grid.options.na) for view in views[grid]]
            findings += _check_codes(grid, views[grid])
            continue
        spec, view = _without_strays(spec, context)
        views[grid] = [view]
        # Codes for missing values are sought only in a clean block, since a line of sums looks like one.
        findings += _check_block(grid, spec, view, context) or _check_codes(grid, [view])
    require_none(findings)
    parts = [view for grid in grids for view in views[grid]]
    if options.views:
        by_name = {view.name: view for view in parts}
        parts = [by_name[name] for name in wanted]
    return _joined(list(tables.values()), parts, options.repeats)


def _chosen(views: list[RawView], options: ReadOptions) -> list[RawView]:
    by_name = {view.name: view for view in views}
    return [by_name[name] for name in view_names(options.views, list(by_name), "table")]


def _with_empty_margins(grid: Grid, widths: Sequence[int]) -> Grid:
    """Keep the empty columns at the edge of bare numbers, where a fitted view shows that they are gaps."""
    cells = grid.cells
    if cells.shape[1] in widths or cells.store.size not in widths or any(map(is_word, grid.top)):
        return grid
    return replace(grid, cells=cells.with_all_fields(), indented=False)


def _without_repeated_headers(grid: Grid) -> Grid:
    """Tables that were pasted below one another, or copied from the pages of a site, have their header again."""
    top = grid.top
    if grid.options.header is False or grid.headed or len(top) < 3 or not mostly_words(top[:PROBE]):
        return grid
    first_cells = grid.cells.column(0)
    if first_cells.count(top[0]) == 1 or not any(map(is_number, grid.head(PROBE).pick(columns=slice(PROBE)).flat())):
        return grid
    suspects = [row for row, cell in enumerate(first_cells) if cell == top[0]]
    beginnings = grid.cells.pick(suspects, slice(PROBE)).text().tolist()
    repeats = [row for row, cells in zip(suspects, beginnings, strict=True) if cells == top[:PROBE]][1:]
    if not repeats or any(map(is_number, top[:PROBE])):
        return grid
    grid.note(f"skipped {counted(len(repeats), 'repeat')} of the header")
    return grid.rows(~np.isin(np.arange(len(first_cells)), repeats))


def _with_one_header(grid: Grid) -> Grid:
    """The table without the rows of group titles or units beside its header."""
    if grid.options.header is False or grid.headed or not (extra := extra_header_rows(grid)):
        return grid
    grid.note(f"skipped line {listed(grid.lines[extra].tolist())} as titles or units beside the header")
    return grid.rows(~np.isin(np.arange(len(grid.lines)), extra))


def _described(
    grids: Sequence[Grid], long: Views, options: ReadOptions, known_ids: Sequence[Sequence[str]], context: Context
) -> dict[Grid, TableSpec]:
    """Settle the orientation of the tables that are not long, and then the roles of their columns."""
    asked = options.in_columns(len(grids))
    given = [asked[at] if asked else None for at in range(len(grids))]
    for at, grid in enumerate(grids):
        if grid in long:
            given[at] = False
        elif grid.options.samples_in != options.samples_in:
            given[at] = grid.options.samples_in == ("columns",)
    cornered = [grid if grid in long else with_corner(grid) for grid in grids]
    sides, findings = orient(cornered, given, known_ids, context)
    require_none(findings)
    return {
        grid: describe_transposed(grid, context) if in_columns else describe(grid, context)
        for grid, in_columns in zip(grids, sides, strict=True)
        if grid not in long
    }


def _checked_and_matched(
    tables: dict[Grid, TableSpec], long: Views, labels: Labels | None, label_column: str | None
) -> dict[Grid, TableSpec]:
    """Check the layout of the tables, and settle how their rows are matched."""
    if label_column not in (None, NONE) and all(spec.find(str(label_column)) is None for spec in tables.values()):
        raise InputError(f"{label_column} is neither a file nor a column of {listed(grid.where for grid in tables)}")
    tables = dict(tables)
    findings = []
    for grid, spec in tables.items():
        others = [other for other in tables.values() if other is not spec]
        tables[grid] = with_shared_ids(spec, others)
        if grid not in long:
            findings += check_layout(tables[grid], others)
    require_none(findings)
    return dict(zip(tables, matched(list(tables.values()), labels), strict=True))


def _without_strays(spec: TableSpec, context: Context) -> tuple[TableSpec, RawView]:
    """The view of a wide table, and its description with a role for any stray columns. A fitted run's features stay."""
    view = wide_view(spec, context)
    strays = [] if context.fitted else stray_columns(spec, view.values[:, : len(spec.features)])
    if strays:
        spec = spec.with_roles(dict.fromkeys(strays, Role.STRAY))
        view = wide_view(spec, context)
    return spec, without_codes(view, spec.grid.options.na)


def _check_block(grid: Grid, spec: TableSpec, view: RawView, context: Context) -> list[Finding]:
    if context.fitted or not spec.features:
        return []
    return check_block(spec, view.values[:, : len(spec.features)], grid.options)


def _check_codes(grid: Grid, views: list[RawView]) -> list[Finding]:
    if NONE in grid.options.na:
        return []
    return [finding for view in views if (finding := find_codes(view))]


def _joined(specs: list[TableSpec], parts: list[RawView], repeats: str | None) -> DatasetBuilder:
    wheres = [spec.grid.where for spec in specs]
    builder = DatasetBuilder(parts[0].name, listed(wheres), parts, roles={"views": listed(wheres, 12)})
    if specs[0].id_column is not None:
        builder.join(patterned=any(spec.grid.options.id_pattern for spec in specs), repeats=repeats)
        builder.roles["IDs"] = listed(dict.fromkeys(spec.title(spec.id_column or 0) for spec in specs))
    labellings = []
    for spec in specs:
        if labels := spec.labels():
            labels = classes.by_id(labels, ids) if (ids := sample_ids(spec)) else labels
            labellings.append(classes.align(labels, builder.count(), builder.ids, builder.where))
    if labellings:
        merged = classes.merge(labellings, listed(labels.where for labels in labellings))
        builder.labels = replace(merged, ids=builder.ids)
    builder.notices[:0] = [notice for spec in specs for notice in spec.grid.notices]
    return builder


def with_corner(grid: Grid) -> Grid:
    """Bring a column such as ``gene`` to the front, if it stands behind row numbers or behind the samples."""
    top = grid.top
    last = len(grid.top) - 1
    at = 1 if is_unnamed(top[0]) else last
    if last < 2 or not names.is_feature_axis(top[at]) or any(map(is_corner, top[:at][:PROBE])):
        return grid
    probe = grid.head(PROBE).pick(slice(1, None))
    first = probe.column(0)
    side = probe.column(at)
    if not mostly_words(side) or len(set(side)) < 0.9 * len(side) or mostly_words(first):
        return grid
    if at == 1 and not counts_rows(first):
        return grid
    return grid.columns(slice(1, None) if at == 1 else [last, *range(last)])


def describe_transposed(grid: Grid, context: Context) -> TableSpec:
    """The description of the transposed table. The flags that choose columns act here, on the file as it lies."""
    grid = with_corner(_without_ignored(grid.filled()))
    options, top = grid.options, grid.top
    chosen = selected(top, options.columns)
    naming = top.index(options.id_column) if options.id_column in top else _naming_column(grid)
    columns = [at for at in range(len(top)) if at != naming and (not chosen or at in chosen)]
    descriptors = _descriptors(grid, columns, naming)
    samples = [at for at in columns if at not in descriptors]
    if keys := [top[at] for at in sorted(descriptors) if names.is_sample_axis(top[at])]:
        # The corner names the features, but another column names the samples.
        values = [top[samples[0]]] if len(samples) == 1 else []
        require_none([long_form(grid.where, [keys[0], top[naming], *values])])
    if descriptors and not samples:
        raise InputError(f"{grid.where} has no column of numbers for a sample; see --samples-in and --long")

    id_column, header = options.id_column, options.header
    if id_column in top or naming > 0:
        # The column that names the features becomes the header, whatever it holds.
        header = True if header is None else header
    elif id_column not in (None, NONE) and not (str(id_column).isdecimal() or id_column in grid.cells.column(0)):
        id_column = None
    is_unchosen_sample = chosen and naming not in chosen and options.id_column not in top and _is_sample(grid, naming)
    transposed = grid.columns(samples if is_unchosen_sample else [naming, *samples]).transpose()
    options = replace(options, id_column=id_column, header=header, columns=(), ignore_columns=())
    spec = describe(replace(transposed, options=options), context)
    spec = replace(spec, descriptors=[top[at] or f"column {at + 1}" for at in sorted(descriptors)])
    return _with_spare_names(spec, grid, min(descriptors)) if descriptors else spec


def _without_ignored(grid: Grid) -> Grid:
    """The column that names the features goes only by its own name or number, and not by a glob meant for samples."""
    globs = grid.options.ignore_columns
    left_out = ignored(grid.top, globs)
    if is_corner(grid.top[0]) and not {grid.top[0], "1"} & set(globs):
        left_out -= {0}
    kept = [at for at in range(len(grid.top)) if at not in left_out]
    if not kept:
        raise InputError(f"--ignore-columns leaves no column of {grid.where}")
    return grid.columns(kept) if left_out else grid


def _naming_column(grid: Grid) -> int:
    """The column that names the features: the first, unless that holds plain numbers and a later one is named so."""
    named = [at for at, name in enumerate(grid.top[:PROBE]) if names.is_feature_axis(name) or name.lower() == "name"]
    return named[0] if named and _is_sample(grid, 0) else 0


def _is_sample(grid: Grid, at: int) -> bool:
    """Whether the first column is a sample like the others, in a table without names down its side."""
    name = grid.top[at]
    has_words = any(map(is_word, grid.head(PROBE).column(at)[1:]))
    return not (has_words or names.is_feature_axis(name) or names.is_id(name) or is_unnamed(name))


def _descriptors(grid: Grid, columns: list[int], naming: int) -> set[int]:
    """The columns of text, and those with a descriptor's name before the first sample or after the last."""
    top = grid.top
    body = grid.cells.pick(slice(1 + (grid.gct.rows if grid.gct else 0), None))
    found = set(text_columns(body, columns))
    if len(found) == len(columns) and (grid.options.categorical or len(found) > 3):
        # The values are words, as genotypes are.
        found = set()
    # Numbers before the features' names are their codes, unless the names stand behind the samples.
    numbers = [at for at in columns if at not in found]
    if 0 in numbers and numbers[len(numbers) // 2] > naming:
        found.add(0)
    if grid.gct:
        found |= {at for at in columns if at <= grid.gct.columns}
    # At the end of a time course, "end" is a sample.
    for from_edge, sample_names in ((columns, ()), (columns[::-1], ("start", "end", "stop"))):
        for at in from_edge:
            is_descriptor = names.describes_features(top[at]) and not top[at].lower().startswith(sample_names)
            if at not in found and not is_descriptor:
                break
            found.add(at)
    return found


def _with_spare_names(spec: TableSpec, grid: Grid, descriptor: int) -> TableSpec:
    """A feature without a name goes by its first descriptor. cBioPortal knows some genes only by their Entrez ID."""
    unnamed = [at for at in spec.features if spec.header and is_empty(spec.name(at))]
    if not unnamed:
        return spec
    header = list(spec.header or ())
    spare = grid.cells.column(descriptor)
    for at in unnamed:
        header[at] = spare[at] or header[at]
    return replace(spec, header=header)
