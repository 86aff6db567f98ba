"""Read tables as views of the same samples.

    grids -> orientation -> a TableSpec each -> checks of the layout -> values -> checks of the values -> join

Each stage raises all its findings at once. ``io/question.py`` follows the answers through the later stages.
"""

from collections.abc import Sequence
from dataclasses import replace

from bacdl_cli.core.io.common import classes
from bacdl_cli.core.io.common.builder import DatasetBuilder, RawView
from bacdl_cli.core.io.common.cells import is_word
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.missing_codes import find_codes, without_codes
from bacdl_cli.core.io.common.options import NONE, Fitted, ReadOptions, view_names
from bacdl_cli.core.io.tables.checks import check_layout
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.long import long_layout, read_long, require_long_columns
from bacdl_cli.core.io.tables.odd_lines import check_block
from bacdl_cli.core.io.tables.orientation import orient
from bacdl_cli.core.io.tables.roles import Context, describe
from bacdl_cli.core.io.tables.row_matching import matched, with_shared_ids
from bacdl_cli.core.io.tables.selection import require_flags_fit, without_ignored_rows
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.io.tables.transpose import describe_transposed, with_corner
from bacdl_cli.core.io.tables.views import sample_ids, wide_view
from bacdl_cli.core.utils.errors import Finding, InputError, require_none
from bacdl_cli.core.utils.wording import listed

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
        is_wide = grid not in views
        found = [wide_view(spec, context)] if is_wide else views[grid]
        views[grid] = [without_codes(view, grid.options.na) for view in found]
        findings += _check_values(grid, spec if is_wide and not context.fitted else None, views[grid])
    require_none(findings)
    by_name = {view.name: view for grid in grids for view in views[grid]}
    parts = [by_name[name] for name in wanted] if options.views else [view for grid in grids for view in views[grid]]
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
    tables, findings = dict(tables), []
    for grid, spec in tables.items():
        others = [other for other in tables.values() if other is not spec]
        tables[grid] = with_shared_ids(spec, others)
        if grid not in long:
            findings += check_layout(tables[grid], others)
    require_none(findings)
    return dict(zip(tables, matched(list(tables.values()), labels), strict=True))


def _check_values(grid: Grid, spec: TableSpec | None, views: list[RawView]) -> list[Finding]:
    """Codes for missing values are sought only in a clean block, since a line of sums looks like one."""
    if (
        spec
        and spec.features
        and (findings := check_block(spec, views[0].values[:, : len(spec.features)], grid.options))
    ):
        return findings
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
