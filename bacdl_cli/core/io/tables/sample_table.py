"""Tables that describe the samples and are no views: labels, masks and annotations.

Unlike a view's, their IDs may go beyond the study, or be those of its patients.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import cut_leniently, match, merge_rows, numbered, require_distinct, rows_of
from bacdl_cli.core.io.common.masks import Marks, read_marks
from bacdl_cli.core.io.common.names import counts_rows, is_empty, is_number, is_word, mostly_words
from bacdl_cli.core.io.common.options import NONE, ReadOptions, format_of, split_source
from bacdl_cli.core.io.tables.files import is_workbook, read_grids, stem
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, has_header_above_classes, is_unnamed
from bacdl_cli.core.io.tables.roles import Context, describe
from bacdl_cli.core.io.tables.spec import Role, TableSpec, annotation_columns
from bacdl_cli.core.io.tables.text import is_corner
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Notice, counted, listed

RUN_COLUMNS = ["sample", "label", "confidence"]

_SAMPLES = "the data"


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
    if part:
        having = [grid for grid in grids if part in grid.top]
    else:
        having = [grid for grid in grids if min(grid.cells.shape) > 1]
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


def table_labels(path: Path, column: str | None, options: ReadOptions | None = None) -> Labels:
    """The labels in a table. In a workbook, ``column`` may name a sheet instead."""
    return grid_labels(*read_part(path, column), options)


def grid_labels(grid: Grid, column: str | None, options: ReadOptions | None = None) -> Labels:
    """Labels from one column, from an ID and a label column, from a named column, or from one-hot rows."""
    options = options or ReadOptions()
    table = sample_table(grid if grid.cells.shape[1] == 1 else grid.filled(), column, options)
    grid = table.grid
    width = table.grid.cells.shape[1]
    header = table.header or []
    label: int | None = 0
    if column:
        label = table.require(column)
    elif width > 1:
        label = _named_like_labels(header)
    rest = [at for at in range(width) if at != label]
    keys = id_columns(table, rest, options)
    index = [0] if header and is_unnamed(header[0]) else []
    rest = [at for at in rest if at not in keys[:1] + index]
    if len(rest) > 1:
        rest = [at for at in rest if at not in keys]
    if label is None and len(rest) == 1:
        label = rest[0]
    keys = [at for at in keys if at != label]
    grid.columns(keys[:1] + (rest if label is None else [label])).require_no_fault()

    told = len(grid.notices)
    labels = table.with_roles({} if label is None else {label: Role.LABEL}).labels() or _one_hot(table, rest)
    is_run = header[:3] == RUN_COLUMNS
    respellings = tuple(grid.notices[told:])
    labels = replace(labels, where=labels.where if width > 2 and not is_run else grid.where, notices=respellings)
    if not keys:
        return labels
    ids = table.with_roles({keys[0]: Role.ID}).ids() or ()
    require_distinct(ids, grid.where)
    if counts_rows(ids) if is_run else only_counts(table, keys[0]):
        return replace(labels, ids=ids, numbered=True)
    others = tuple(classes.by_id(labels, cut_leniently(table.keys(at), options.id_pattern)) for at in keys[1:])
    if options.id_pattern:
        return replace(classes.by_id(labels, cut_leniently(ids, options.id_pattern)), alternatives=others)
    return replace(labels, ids=ids, alternatives=others)


def _named_like_labels(header: list[str]) -> int | None:
    named = [at for at, name in enumerate(header) if names.is_label(name)]
    named = named or [at for at, name in enumerate(header) if names.is_label_column(name)]
    return named[0] if len(named) == 1 else None


def _one_hot(table: TableSpec, columns: list[int]) -> Labels:
    where = table.grid.where
    probe = table.grid.cells.pick(slice(PROBE), columns).flat()
    if columns and all(is_number(cell) and not is_empty(cell) for cell in probe):
        values = table.numbers(columns)
        if np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            named = np.array([table.header[at] for at in columns]) if table.header else np.arange(len(columns))
            return classes.encode(named[values.argmax(1)], where)
    has = f" ({listed(table.header[at] for at in columns)})" if table.header else ""
    raise InputError(f"cannot tell which column of {where}{has} holds the labels; name it as {where}:COLUMN")


def table_marks(
    path: Path,
    sheet: str | None,
    views: int,
    fold: int | None,
    ids: Sequence[str] | None,
    view_names: Sequence[str],
    options: ReadOptions | None = None,
) -> Marks:
    """A table of zeros and ones. Rows go by ID and columns by view name, where both sides have them."""
    grid = read_part(path, sheet)[0].filled()
    grid.require_no_fault()
    first = grid.cells.row(0)
    headed = any(map(is_word, first[1:] or first)) or is_unnamed(first[0]) or any(map(names.is_id, first))
    headed = headed or (views > 2 and counts_rows(first[-views:]))
    context = Context(NONE, views={"mask": view_names}, widths=[views])
    table = describe(replace(grid, options=ReadOptions(header=headed)), context)
    if len(table.features) == views + 1 and table.id_column is None:
        table = table.with_roles({table.features[0]: Role.ID})
    header = table.header or []
    named = [header.index(name) for name in view_names if name in header]
    values = table.numbers(named if len(named) == views else table.features)
    row_ids = cut_leniently(table.ids() or (), options.id_pattern if options and table.has_real_ids else None)
    require_distinct(row_ids, grid.where)
    by_id = False
    if ids and row_ids:
        rows, _ = rows_of(row_ids, ids)
        by_id = rows.min() >= 0
        if not by_id and table.has_real_ids:
            raise InputError(f"{grid.where} has no row for sample {ids[int(rows.argmin())]!r}")
        values = values[rows] if by_id else values
    return replace(read_marks(values, stem(path), grid.where, views, fold, 0), name="", by_id=bool(by_id))


def read_annotations(
    source: str,
    ids: Sequence[str] | None,
    samples: int,
    options: ReadOptions | None = None,
    ordered: bool = True,
    features: Collection[str] = (),
) -> tuple[dict[str, Array], list[str]]:
    """The columns of ``FILE``, or the one of ``FILE:COLUMN``, in the samples' order, and notices.

    A column holds floats with NaN, or text with "", where a value is unknown. Rows go by ID, or else by position,
    which needs samples that are ``ordered``. Columns that are named in ``features`` are left out.
    """
    options = options or ReadOptions()
    path, part = split_source(source)
    if path is None:
        raise InputError(f"{source}: no such file")
    if format_of(path).holds_data:
        raise InputError(f"{path} is not a table; save the annotations as .csv, .tsv, .xlsx or .parquet")
    return grid_annotations(*read_part(path, part, options.decimal), ids, samples, options, ordered, features)


def grid_annotations(
    grid: Grid,
    column: str | None,
    ids: Sequence[str] | None,
    samples: int,
    options: ReadOptions,
    ordered: bool = True,
    features: Collection[str] = (),
) -> tuple[dict[str, Array], list[str]]:
    """``read_annotations`` for a table that is read already."""
    ids = cut_leniently(ids or (), options.id_pattern)
    table = sample_table(grid, column, options, ids, samples)
    asked = [table.require(column)] if column else []
    rest = [at for at in range(table.grid.cells.shape[1]) if at not in asked]
    keys = id_columns(table, rest, options, ids)
    named_ids = [at for at in rest if is_named_id(table, at) and (at in keys or at == 0)]
    columns = asked
    if not asked:
        filled = [at for at in rest if table.name(at) or any(table.column(at))]
        columns = [at for at in filled if at not in keys[:1] + named_ids and table.name(at) not in features]
    if not columns:
        raise InputError(f"{grid.where} holds nothing but IDs{' and features' if features else ''}")
    if keys and table.header and not names.is_id(table.name(keys[0])) and is_corner(table.column(keys[0])[0]):
        raise InputError(f"{table.grid.place(0)} looks like a second header; keep one row of names")
    table.grid.columns(keys[:1] + columns).require_no_fault()

    counts = bool(keys) and only_counts(table, keys[0])
    # A column that counts the rows serves as IDs only if it has every sample.
    if ids and keys and (not counts or matches(table.keys(keys[0]), ids, ReadOptions()) >= len(set(ids))):
        return _by_id(table, keys, columns, ids, options), grid.notices
    if len(table.grid.occupied) != samples:
        table = table.with_rows(table.grid.occupied)
    if len(table.grid.occupied) != samples:
        cure = "add an ID column" if ids else "without IDs in both, rows are matched by position"
        raise InputError(
            f"{grid.where} has {counted(len(table.grid.occupied), 'row')} for {counted(samples, 'sample')}; {cure}"
        )
    if not ordered:
        raise InputError(f"{grid.where} has no IDs, and the views list their samples in different orders; add them")
    if ids or (keys and not counts):
        text = f"{grid.where if ids else _SAMPLES} has no IDs, so annotations were matched by position"
        grid.notices.append(Notice("by-position", text))
    return annotation_columns(table, columns), grid.notices


def _by_id(
    table: TableSpec, keys: list[int], columns: list[int], ids: Sequence[str], options: ReadOptions
) -> dict[str, Array]:
    """Several samples may share a patient's row, and a patient may have a row for each of several samples."""
    where = table.grid.where
    table = table.with_rows(table.grid.occupied)
    if all(len(set(cells)) < len(cells) for cells in (list(filter(None, table.column(at))) for at in keys)):
        require_distinct(list(filter(None, table.column(keys[0]))), where)
    table = table.with_rows(np.array(table.column(keys[0]), object) != "")
    distinct, groups = numbered(cut_leniently(table.keys(keys[0]), options.id_pattern))
    wanted, samples = numbered(ids)
    if not distinct:
        raise InputError(f"{where}: {table.title(keys[0])} holds no IDs")
    rows, notices = match(distinct, wanted, where, _SAMPLES)
    table.grid.notices.extend(notices)
    table = table.with_rows(in_study := np.isin(groups, rows))
    groups = groups[in_study]
    order = rows[samples]
    if lacking := int((order < 0).sum()):
        table.grid.note(f"no row for {counted(lacking, 'sample')}, first {ids[int(order.argmin())]!r}")

    found, doubtful = {}, []
    for name, values in annotation_columns(table, columns).items():
        chosen, clashes = merge_rows(groups, values, is_known(values), len(distinct))
        found[name] = np.append(values, np.nan if values.dtype.kind == "f" else "")[np.append(chosen, -1)[order]]
        if clashes:
            doubtful.append(name)
    if doubtful:
        table.grid.note(f"rows with one ID differ in {listed(doubtful)}; those values count as unknown")
    return found
