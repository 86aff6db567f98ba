"""Long tables, with a row per measurement or event, as views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.assemble import NOT_IN_LONG, RawView
from bacdl_cli.core.io.common.names import is_number, is_whole, is_word
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.io.tables.checks import long_form
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, has_header_above_classes
from bacdl_cli.core.io.tables.roles import Context, is_batch, label_roles
from bacdl_cli.core.io.tables.selection import ignored
from bacdl_cli.core.io.tables.spec import ANNOTATIONS, Role, TableSpec, annotation_columns
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError, require_none
from bacdl_cli.core.utils.messages import listed

HEADERS = ("sample", "feature", "value", "view")
MOST_NUMBERED_VIEWS = 20


@dataclass(frozen=True)
class Layout:
    """The columns of a long table, by name or number; "" for one that it lacks."""

    sample: str
    feature: str
    value: str = ""
    view: str = ""


def long_layout(grid: Grid) -> Layout | None:
    """The columns that ``--long`` or the usual headers name, if this table has them."""
    top = grid.top
    if grid.options.long:
        asked = list(grid.options.long)
        if not 2 <= len(asked) <= len(HEADERS) or not all(asked[:2]) or len(set(asked)) < len(asked):
            raise InputError(f"--long takes the columns SAMPLE,FEATURE[,VALUE[,VIEW]], not {','.join(asked)!r}")
        if not _absent(asked[:2], grid):
            return Layout(*asked)
    spelled = {name.lower(): name for name in top[:PROBE]}
    layout = Layout(*(spelled.get(name, "") for name in HEADERS))
    said_wide = grid.options.id_column or layout.feature in grid.options.categorical
    if said_wide or not layout.sample or not layout.feature:
        return None
    body = grid.filled().cells.pick(slice(1, None))
    samples = body.column(top.index(layout.sample))
    others = [name for name in top if name.lower() not in HEADERS and not names.is_label_column(name) and name]
    if len(set(samples)) == len(samples) and (others or not any(map(is_word, body.column(top.index(layout.feature))))):
        return None
    if others and not layout.value:
        require_none([long_form(grid.where, [layout.sample, layout.feature, others[-1]])])
    return layout


def require_long_columns(grids: Sequence[Grid]) -> None:
    """Refuse a ``--long`` that fits no table. It leaves the other tables beside a long one alone."""
    for grid in grids:
        asked = grid.options.long[:2]
        if all(_absent(asked, other) for other in grids if other.options.long == grid.options.long):
            where = grid.where
            has = listed(grid.top)
            raise InputError(f"--long: {where} has no column {_absent(asked, grid)[0]}; it has {has}")


def _absent(columns: Sequence[str], grid: Grid) -> list[str]:
    return [name for name in columns if name not in grid.top and not name.isdecimal()]


def read_long(grid: Grid, layout: Layout, context: Context) -> tuple[list[RawView], TableSpec]:
    """The views, and a table with a row per sample for the labels."""
    from bacdl_cli.core.io.tables.pivot import long_rows, pivot

    grid, options = grid.filled(), grid.options
    has_header = options.header
    if has_header is None or not layout.sample.isdecimal():
        has_header = has_header_above_classes(grid, layout.sample)
    spec = TableSpec.of(grid, has_header)
    sample = spec.require(layout.sample)
    feature = spec.require(layout.feature)
    value, view = (spec.require(name) if name else None for name in (layout.value, layout.view))
    used = [at for at in (sample, feature, value, view) if at is not None]
    spec.grid.columns(used).require_no_fault()
    if view is not None and _holds_measurements(spec.column(view)):
        doubt = f"--long takes one column of values and then one that names the views, but {layout.view} holds values"
        raise Ambiguous(doubt, {"--long": f"{layout.sample},{layout.feature},{layout.value or layout.view}"})
    spec = spec.with_roles({sample: Role.ID})

    rows = long_rows(spec, feature, value, view)
    per_sample = _per_sample(spec, rows["sample"].to_numpy(), used, context)
    annotations = annotation_columns(per_sample, per_sample.having(*ANNOTATIONS))
    others = [spec.name(at) for at in range(len(grid.top)) if at not in used and spec.name(at)]
    parts = []
    for name, view_rows in rows.groupby("view", sort=False):
        where = grid.where if view is None else f"{grid.where}:{name}"
        part = pivot(view_rows, name, where, spec, context.views, are_events=value is None)
        columns = {key: column[view_rows["sample"].unique()] for key, column in annotations.items()}
        left_out = {NOT_IN_LONG: others} if others else {}
        parts.append(replace(part, annotations=columns, zero_rows=options.zero_rows, left_out=left_out))
    return parts, per_sample


def _holds_measurements(cells: list[str]) -> bool:
    values = set(filter(None, cells))
    return all(map(is_number, values)) and (
        len(values) > MOST_NUMBERED_VIEWS or sum(map(is_whole, values)) < len(values) - 3
    )


def _per_sample(spec: TableSpec, samples: Array, used: list[int], context: Context) -> TableSpec:
    """Each sample's first row, with the labels and batches. These must be the same in all of its rows."""
    options = spec.grid.options
    top = spec.header or [""] * spec.grid.cells.shape[1]
    first_rows = np.unique(samples, return_index=True)[1]
    label = spec.find(context.label_column) if context.label_column and context.label_column != NONE else None
    batches = [spec.find(name) for name in options.groupings]
    taken = {*used, *ignored(top, options.ignore_columns)}
    steady = []
    for at, name in enumerate(top):
        is_asked = at == label or at in batches
        if at not in taken and (is_asked or names.is_label_column(name) or names.may_be_batch(name)):
            cells = np.array(spec.column(at), object)
            is_same = cells == cells[first_rows][samples]
            if is_same.all():
                steady.append(at)
            elif is_asked:
                raise InputError(f"{spec.grid.place(int(is_same.argmin()))}: {spec.title(at)} varies within a sample")

    unread = {at: Role.NOT_CHOSEN for at in range(len(top)) if at not in steady and at != spec.id_column}
    per_sample = spec.with_rows(first_rows).with_roles(unread | ({} if label is None else {label: Role.LABEL}))
    per_sample.grid.columns(steady).require_no_fault()
    per_sample = per_sample.with_roles(label_roles(per_sample, replace(context, unlabelled=False)))
    return per_sample.with_roles(
        {at: Role.BATCH for at in per_sample.features if at in batches or is_batch(per_sample, at)}
    )
