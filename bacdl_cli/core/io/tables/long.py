"""Long tables, with a row per measurement or event, as views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.cells import is_word
from bacdl_cli.core.io.common.options import NONE, items
from bacdl_cli.core.io.tables.column_types import annotation_columns
from bacdl_cli.core.io.tables.diagnostics import long_form
from bacdl_cli.core.io.tables.grid import TableFile
from bacdl_cli.core.io.tables.header import PROBE, has_header_above_classes
from bacdl_cli.core.io.tables.roles import Context, is_batch, take_labels
from bacdl_cli.core.io.tables.selection import ignored
from bacdl_cli.core.io.tables.table import Table, split_header
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

HEADERS = ("sample", "feature", "value", "view")


@dataclass(frozen=True)
class Layout:
    """The columns of a long table, by name or number; "" for one that it lacks."""

    sample: str
    feature: str
    value: str = ""
    view: str = ""


def long_layout(source: TableFile) -> Layout | None:
    """The columns that ``--long`` or the usual headers name, if this table has them."""
    top = source.top
    if source.options.long:
        asked = [name.strip() for name in source.options.long.split(",")]
        if not 2 <= len(asked) <= len(HEADERS) or not all(asked[:2]) or len(set(asked)) < len(asked):
            raise InputError(f"--long takes the columns SAMPLE,FEATURE[,VALUE[,VIEW]], not {source.options.long!r}")
        if not _absent(asked[:2], source):
            return Layout(*asked)
    spelled = {name.lower(): name for name in top[:PROBE]}
    layout = Layout(*(spelled.get(name, "") for name in HEADERS))
    said_wide = source.options.id_column or layout.feature in items(source.options.categorical)
    if said_wide or not layout.sample or not layout.feature:
        return None
    body = source.grid.filled().cells.pick(slice(1, None))
    samples = body.column(top.index(layout.sample))
    others = [name for name in top if name.lower() not in HEADERS and not names.is_label_column(name) and name]
    if len(set(samples)) == len(samples) and (others or not any(map(is_word, body.column(top.index(layout.feature))))):
        return None
    if others and not layout.value:
        raise long_form(source.grid.where, [layout.sample, layout.feature, others[-1]])
    return layout


def require_long_columns(sources: Sequence[TableFile]) -> None:
    """Refuse a ``--long`` that fits no table. It leaves the other tables beside a long one alone."""
    for source in sources:
        asked = items(source.options.long)[:2]
        if all(_absent(asked, other) for other in sources if other.options.long == source.options.long):
            where, has = source.grid.where, listed(source.top)
            raise InputError(f"--long: {where} has no column {_absent(asked, source)[0]}; it has {has}")


def _absent(columns: Sequence[str], source: TableFile) -> list[str]:
    return [name for name in columns if name not in source.top and not name.isdecimal()]


def read_long(source: TableFile, layout: Layout, context: Context) -> tuple[list[RawView], Table]:
    """The views, and a table with a row per sample for the labels."""
    from bacdl_cli.core.io.tables.pivot import long_rows, pivot

    grid, options = source.grid.filled(), source.options
    headed = options.header
    if headed is None or not layout.sample.isdecimal():
        headed = has_header_above_classes(grid, layout.sample)
    table = split_header(grid, headed)
    sample, feature = table.require(layout.sample), table.require(layout.feature)
    value, view = (table.require(name) if name else None for name in (layout.value, layout.view))
    used = [at for at in (sample, feature, value, view) if at is not None]
    table.grid.columns(used).require_no_fault()
    table.id_column, table.features = sample, [] if value is None else [value]

    rows = long_rows(table, feature, view, options)
    per_sample = _per_sample(table, rows["sample"].to_numpy(), used, source, context)
    annotations = annotation_columns(per_sample, sorted(per_sample.annotations), options.decimal)
    parts = []
    for name, view_rows in rows.groupby("view", sort=False):
        where = grid.where if view is None else f"{grid.where}:{name}"
        part = pivot(view_rows, name, where, table, context.views, options.repeats)
        columns = {key: column[view_rows["sample"].unique()] for key, column in annotations.items()}
        parts.append(replace(part, annotations=columns, zero_rows=options.zero_rows))
    return parts, per_sample


def _per_sample(table: Table, samples: Array, used: list[int], source: TableFile, context: Context) -> Table:
    """Each sample's first row, with the labels and batches. These must be the same in all of its rows."""
    first = np.unique(samples, return_index=True)[1]
    per_sample = Table(table.grid.rows(first), table.header, table.id_column)
    asked = [context.label_column if context.label_column != NONE else None, *source.options.groupings]
    label, *batches = (per_sample.find(name) if name else None for name in asked)
    left_out = ignored(source.top, source.options.ignore_columns)
    free = [at for at in range(len(source.top)) if at not in used and at not in left_out]
    steady = []
    for at in free:
        if at in (label, *batches) or names.is_label_column(table.name(at)) or names.may_be_batch(table.name(at)):
            cells = np.array(table.column(at), object)
            if (same := cells == cells[first][samples]).all():
                steady.append(at)
            elif at in (label, *batches):
                raise InputError(f"{table.grid.place(int(same.argmin()))}: {table.title(at)} varies within a sample")
    per_sample.grid.columns(steady).require_no_fault()
    per_sample.label_column = label
    rest = take_labels(per_sample, [at for at in steady if at != label], replace(context, unlabelled=False))
    per_sample.annotations += [at for at in rest if at in batches or is_batch(per_sample, at)]
    return per_sample
