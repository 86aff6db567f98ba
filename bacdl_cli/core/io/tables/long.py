"""Long tables, with a row per measurement or event, as views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bacdl_cli.core.io import names
from bacdl_cli.core.io.builder import RawView
from bacdl_cli.core.io.ids import cut
from bacdl_cli.core.io.options import NONE, items
from bacdl_cli.core.io.tables.cells import is_word
from bacdl_cli.core.io.tables.doubts import long_form
from bacdl_cli.core.io.tables.grid import Source
from bacdl_cli.core.io.tables.header import PROBE, has_header_above_classes
from bacdl_cli.core.io.tables.kinds import annotation_columns
from bacdl_cli.core.io.tables.roles import Context, is_batch, take_labels
from bacdl_cli.core.io.tables.table import Table, split_header
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import MAX_VIEWS, require_memory
from bacdl_cli.core.utils.wording import counted, listed

HEADERS = ("sample", "feature", "value", "view")
DENSE_CELLS = 1_000_000
"""A larger table of counts is kept sparse, if under a quarter of it is filled."""


@dataclass(frozen=True)
class Layout:
    """The columns of a long table, by name or number; "" for one that it lacks."""

    sample: str
    feature: str
    value: str = ""
    view: str = ""


def long_layout(source: Source) -> Layout | None:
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
    if (
        not layout.sample
        or not layout.feature
        or source.options.id_column
        or layout.feature in items(source.options.categorical)
    ):
        return None
    body = source.grid.filled().cells.pick(slice(1, None))
    samples = body.column(top.index(layout.sample))
    others = [name for name in top if name.lower() not in HEADERS and not names.is_label_column(name) and name]
    if len(set(samples)) == len(samples) and (others or not any(map(is_word, body.column(top.index(layout.feature))))):
        return None
    if others and not layout.value:
        raise long_form(source.grid.where, [layout.sample, layout.feature, others[-1]])
    return layout


def require_long_columns(sources: Sequence[Source]) -> None:
    """Refuse a ``--long`` that fits no table. It leaves the other tables beside a long one alone."""
    for source in sources:
        asked = items(source.options.long)[:2]
        if not any(own.options.long == source.options.long and not _absent(asked, own) for own in sources):
            where, has = source.grid.where, listed(source.top)
            raise InputError(f"--long: {where} has no column {_absent(asked, source)[0]}; it has {has}")


def _absent(columns: Sequence[str], source: Source) -> list[str]:
    return [name for name in columns if name not in source.top and not name.isdecimal()]


def read_long(source: Source, layout: Layout, context: Context) -> tuple[list[RawView], Table]:
    """The views, and a table with a row per sample for the labels."""
    import pandas as pd

    grid, options = source.grid.filled(), source.options
    headed = has_header_above_classes(grid, layout.sample) if options.header is None else options.header
    table = split_header(grid, headed or (layout.sample in source.top[:PROBE] and not layout.sample.isdecimal()))
    sample, feature = table.require(layout.sample), table.require(layout.feature)
    value, view = (table.require(name) if name else None for name in (layout.value, layout.view))
    used = [at for at in (sample, feature, value, view) if at is not None]
    table.grid.columns(used).require_no_fault()
    table.id_column, table.features = sample, [] if value is None else [value]

    rows = pd.DataFrame({"feature": table.levels(feature, table.keys(feature), fold_case=False)})
    rows["view"] = grid.name if view is None else table.levels(view, table.column(view))
    rows["sample"], ids = pd.factorize(np.array(cut(table.ids() or (), options.id_pattern, grid.where), object))
    rows["value"] = 1.0 if value is None else table.numbers(options.decimal)[:, 0]
    # A row without a feature lists a sample that has no event.
    rows["named"] = ~rows["feature"].isin(["", "NA"])
    if (lost := (rows["view"] == "") | (~rows["named"] & rows["value"].notna() & (value is not None))).any():
        row = int(lost.argmax())
        raise InputError(f"{table.grid.place(row)} names no {'feature' if rows['view'][row] else 'view'}")
    if (count := rows["view"].nunique()) > MAX_VIEWS:
        raise InputError(f"{grid.where} has {count} views; the limit is {MAX_VIEWS}")

    per_sample = _per_sample(table, rows["sample"].to_numpy(), used, source, context)
    annotations = annotation_columns(per_sample, sorted(per_sample.annotations), options.decimal)
    parts = []
    for name, own in rows.groupby("view", sort=False):
        where = grid.where if view is None else f"{grid.where}:{name}"
        codes, samples = pd.factorize(own["sample"].to_numpy())
        named = own["named"].to_numpy()
        columns, features = pd.factorize(own["feature"].to_numpy()[named])
        if not len(features):
            raise InputError(f"{where} has no features")
        entries = _Entries(codes[named], columns, own["value"].to_numpy()[named], own.index.to_numpy()[named])
        if value is not None:
            entries = _without_repeats(entries, table, sample, feature)
        counts = value is None or _are_counts(entries, len(samples) * len(features))
        features = [*features, *(_lacking(name, features, context) if counts else ())]
        absent = len(samples) * len(features) - len(entries.values)
        if value is not None and counts and absent:
            grid.notices.append(
                f"{where}: took {counted(absent, 'pair')} with no row as 0, since these are counts without a zero; "
                "if they are gaps, add a row with NA"
            )
        values = _matrix(entries, (len(samples), len(features)), counts, where)
        part = RawView(name, where, values, tuple(features), tuple(ids[samples]), zero_rows=options.zero_rows)
        parts.append(replace(part, annotations={key: column[samples] for key, column in annotations.items()}))
    return parts, per_sample


@dataclass(frozen=True)
class _Entries:
    samples: Array
    features: Array
    values: Array
    rows: Array
    """In the table."""


def _per_sample(table: Table, samples: Array, used: list[int], source: Source, context: Context) -> Table:
    """Each sample's first row, with the labels and batches. These must be the same in all of its rows."""
    first = np.unique(samples, return_index=True)[1]
    own = Table(table.grid.rows(first), table.header, table.id_column)
    asked = [context.label_column if context.label_column != NONE else None, source.options.batch]
    label, batch = (own.find(name) if name else None for name in asked)
    ignored = items(source.options.ignore_columns)
    free = [at for at in range(len(source.top)) if at not in used and table.name(at) not in ignored]
    steady = []
    for at in free:
        if at in (label, batch) or names.is_label_column(table.name(at)) or names.may_be_batch(table.name(at)):
            cells = np.array(table.column(at), object)
            if (same := cells == cells[first][samples]).all():
                steady.append(at)
            elif at in (label, batch):
                raise InputError(f"{table.grid.place(int(same.argmin()))}: {table.title(at)} varies within a sample")
    own.grid.columns(steady).require_no_fault()
    own.label_column = label
    rest = take_labels(own, [at for at in steady if at != label], replace(context, unlabelled=False))
    own.annotations += [at for at in rest if at == batch or is_batch(own, at)]
    return own


def _without_repeats(entries: _Entries, table: Table, sample: int, feature: int) -> _Entries:
    """A measurement may be listed again, but not with another value."""
    pairs = entries.samples * (entries.features.max() + 1) + entries.features
    _, first, twin = np.unique(pairs, return_index=True, return_inverse=True)
    earlier = entries.values[first[twin]]
    if len(odd := np.flatnonzero((entries.values != earlier) & ~(np.isnan(entries.values) & np.isnan(earlier)))):
        row, before = entries.rows[odd[0]], entries.rows[first[twin[odd[0]]]]
        cells = table.grid.cells.row(row)
        raise InputError(
            f"{table.grid.place(row)} gives {cells[sample]!r} another value of {cells[feature]!r} than line "
            f"{table.grid.lines[before]}; keep one, or name a column that tells them apart as the VIEW of --long"
        )
    if repeats := len(pairs) - len(first):
        table.note(f"skipped {counted(repeats, 'repeated row')}")
    return _Entries(entries.samples[first], entries.features[first], entries.values[first], entries.rows[first])


def _are_counts(entries: _Entries, cells: int) -> bool:
    """Whether these are counts that leave their zeros out, and not scores from 1 with gaps."""
    values = entries.values
    whole = np.isfinite(values).all() and values.min() == 1 and not (values % 1).any()
    absent, ones = cells - len(values), (values == 1).sum()
    # Counts thin out towards their largest value, and are 0 about as often as 1.
    tails_off = 4 * (values == values.max()).sum() < ones
    return bool(whole and (absent > len(values) or (tails_off and ones / 10 <= absent <= 10 * ones)))


def _lacking(name: str, features: Sequence[str], context: Context) -> list[str]:
    """The features of the fitted view that no new sample has. They count as 0, and are no gaps."""
    own = set(features)

    def likeness(view: str) -> tuple[bool, float]:
        shared = len(own.intersection(context.views[view]))
        return bool(shared) and names.plain(name).endswith(names.plain(view)), shared / len(context.views[view])

    best = max(context.views, key=likeness, default=None)
    return [] if best is None or not likeness(best)[1] else [other for other in context.views[best] if other not in own]


def _matrix(entries: _Entries, shape: tuple[int, int], counts: bool, where: str) -> Matrix:
    cells = shape[0] * shape[1]
    if counts:
        matrix = sparse.csr_array((entries.values, (entries.samples, entries.features)), shape)
        return matrix if cells > max(DENSE_CELLS, 4 * matrix.nnz) else matrix.toarray()
    require_memory(8.0 * cells, where, "a pair with no row is a gap, and gaps are stored")
    values = np.full(shape, np.nan)
    values[entries.samples, entries.features] = entries.values
    return values
