"""The true classes, the masks and MATLAB's tables among a file's variables."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bacdl_cli.core.io.arrays.variables import Variables, is_text
from bacdl_cli.core.io.arrays.views import Found
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import DatasetBuilder
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.masks import Marks, folds, is_numeric, is_vector, read_marks
from bacdl_cli.core.io.common.options import NAMED_FLAGS, NONE, TABLE_FLAGS, Fitted, ReadOptions
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import listed


def has_telling_table(views: Sequence[Found], file: Variables, options: ReadOptions) -> bool:
    """Whether a view is a MATLAB table that says more than its matrix does, or that a flag treats as a table."""
    tabular = [view for view in views if view.table is not None]
    has_table_flag = options.given().keys() & {*TABLE_FLAGS, *NAMED_FLAGS}
    names_a_column = any(file.column(name) for name in (options.labels, *options.groupings))
    if tabular and (has_table_flag or names_a_column):
        return True
    return not all(_is_bare_matrix(view) for view in tabular)


def _is_bare_matrix(view: Found) -> bool:
    """Whether a table is what ``array2table`` makes: numbers only, in columns named Var1, Var2 and so on."""
    has_row_names = view.table.index.dtype.kind != "i"
    has_only_numbers = view.table.shape == view.values.shape
    has_default_names = all(re.fullmatch(r"Var\d+", name) for name in view.table.columns)
    return has_only_numbers and has_default_names and not has_row_names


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


def table_labels(file: Variables, table: str, column: str | None, options: ReadOptions | None) -> Labels:
    """The labels in a table, with its IDs."""
    from bacdl_cli.core.io.tables.frames import frame_grid
    from bacdl_cli.core.io.tables.sample_table import grid_labels

    return grid_labels(frame_grid(file.tables[table], table, file.where(table)), column, options)


def annotate(builder: DatasetBuilder, file: Variables, used: set[str], options: ReadOptions) -> None:
    """Take the tables that are no views as annotations, and a label column of theirs as the labels."""
    for table, frame in file.tables.items():
        has_only_numbers = frame.shape == file.get(table).shape
        has_a_batch = set(options.groupings) & set(frame)
        is_unchosen_view = options.views and has_only_numbers and not has_a_batch
        # ``gather_marks`` gives the masks of single views names such as *_mask{1}.
        is_mask_of_a_view = "*" in table
        if is_unchosen_view or is_mask_of_a_view or table.partition("{")[0] in used:
            continue
        from bacdl_cli.core.io.tables.frames import frame_grid
        from bacdl_cli.core.io.tables.sample_table import grid_annotations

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


def label_variable(file: Variables, used: set[str]) -> str | None:
    """The variable that has a label's name. Several must describe the same classes."""
    found = []
    for name, value in file.with_families().items():
        if not names.is_label(name) or value is None or used & file.members(name).keys():
            continue
        has_entries = isinstance(value, list) or max(value.shape, default=0) > 0
        if has_entries and not is_measured(file, name):
            found.append(name)
    if len(found) < 2:
        return found[0] if found else None
    readable = {}
    for name in found:
        try:
            readable[name] = variable_labels(file, name).codes
        except InputError:
            continue
    # A shorter one, such as "classes", only lists the classes.
    longest = max(map(len, readable.values()), default=0)
    full = {name: codes for name, codes in readable.items() if len(codes) == longest}
    if len({_partition(codes) for codes in full.values()}) > 1:
        raise Ambiguous(
            f"{file.path} has several labellings ({listed(full)})", {"--labels": file.where(next(iter(full)))}
        )
    return next(iter(full or found))


def is_measured(file: Variables, name: str) -> bool:
    """Whether a variable is a vector of numbers that do not look like classes, whatever its name."""
    value = file.values.get(name)
    if file.is_ours or not (isinstance(value, np.ndarray) and is_vector(value) and value.size):
        return False
    return not classes.plausible(value.reshape(-1))


def _partition(codes: Array) -> bytes:
    """A key that is equal for two labellings if they differ only in the names of their classes."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first[inverse].tobytes()


def variable_labels(file: Variables, name: str, options: ReadOptions | None = None) -> Labels:
    """The labels in a variable, under the class names that the file gives, or in a table's column."""
    if name in file.tables:
        return table_labels(file, name, None, options)
    if place := file.column(name):
        return table_labels(file, *place, options)
    value = file.get(name)
    if _is_cell_of_numbers(value):
        # A cell holds a number per sample, or else one sample's class once per view.
        numbers = np.concatenate([item.reshape(1) for item in value])
        value = numbers if len(np.unique(numbers)) > 1 else numbers[:1]
    if value is None or (isinstance(value, list) and not all(hasattr(item, "shape") for item in value)):
        raise Ambiguous(f"{file.where(name)} holds no labels; name the labels with --labels", {"--labels": "none"})
    labels = classes.from_variable(value, file.where(name))
    return _with_class_names(labels, file)


def _is_cell_of_numbers(value: Any) -> bool:
    if not isinstance(value, list) or len(value) < 2:
        return False
    return all(isinstance(item, np.ndarray) and item.size == 1 for item in value)


def _with_class_names(labels: Labels, file: Variables) -> Labels:
    """Give numbered classes the names that the file lists for them, the lowest number first."""
    saved = file.text(r"(class|label|target)(meanings?|names?)", len(labels.names))
    are_numbered = all(name.isdigit() for name in labels.names)
    if not saved or len(set(saved)) < len(saved) or not are_numbered:
        return labels
    numbers = [int(name) for name in labels.names]
    ranks = np.argsort(np.argsort(numbers))
    return replace(labels, names=tuple(saved[rank] for rank in ranks))


def labels_per_view(file: Variables, name: str | None, slots: list[int], count: int) -> list[Labels]:
    """The label vectors of a cell in which they differ, as they do when each is for the present rows only."""
    value = file.get(name) if name else None
    if not isinstance(value, list) or len(value) != count or not all(map(is_vector, value)):
        return []
    if any(map(is_sparse, value)) or all(np.array_equal(item, value[0]) for item in value):
        return []
    return [classes.from_variable(value[slot], file.where(str(name))) for slot in slots]


def unnamed_labels(file: Variables, used: set[str], samples: int) -> Labels | None:
    """Labels under an unusual name: the one vector that sorts the samples into a few classes."""
    found = []
    for name, value in file.values.items():
        if name in used or name in file.tables or names.is_no_label(name):
            continue
        is_usable = is_text(value) or (is_vector(value) and value.dtype != bool)
        if is_usable and max(value.shape, default=0) == samples:
            with suppress(InputError):
                found.append(variable_labels(file, name))
    found = [labels for labels in found if 1 < len(labels.names) <= samples / 3]
    if len(found) != 1:
        return None
    return replace(found[0], notices=(f"took {found[0].where} as the true classes; if not, pass --labels none",))


def gather_marks(file: Variables, variables: Sequence[str]) -> None:
    """Replace vectors that are named after the views, as ``rna_mask`` and ``protein_mask``, by ``*_mask``."""
    share_a_prefix = len({name.partition("_")[0] for name in variables}) == 1
    stems = [name.split("_", 1)[-1] if share_a_prefix else name for name in variables]
    patterns = [name.replace(stems[0], "*", 1) for name in file.values if stems[0] in name]
    for pattern in patterns:
        members = [pattern.replace("*", stem) for stem in stems]
        is_complete = len(set(members)) > 1 and set(members) <= file.values.keys()
        if not is_complete or not names.may_be_mask(pattern):
            continue
        is_numbered = any(members[0] in family for family in file.families().values())
        if not is_numbered:
            file.values[pattern] = [file.values.pop(name) for name in members]
            for at, name in enumerate(members, 1):
                if name in file.tables:
                    file.tables[f"{pattern}{{{at}}}"] = file.tables.pop(name)


def variable_marks(file: Variables, name: str, views: int, fold: int | None) -> Marks:
    """The mask or index lists in a variable."""
    return read_marks(file.get(name), name, file.where(name), views, fold, int(file.is_matlab))


def mask_like(file: Variables, used: set[str], views: int) -> dict[str, int]:
    """The variables that could be masks, each with its number of folds."""
    found = {}
    for name, value in file.with_families().items():
        if used & {name, *file.members(name)} or names.is_label(name):
            continue
        try:
            variable_marks(file, name, views, 1)
        except InputError:
            continue
        found[name] = len(folds(value, views))
    return found


def stored_marks(file: Variables, used: set[str], views: int, fold: int | None) -> tuple[Marks | None, list[Marks]]:
    """The mask that an input declares by its name, and other variables that could be one.

    Sets of several masks are experiments on complete data, and apply only when ``--fold`` asks for one.
    """
    found = mask_like(file, used, views)
    if fold is not None:
        sets = [name for name, count in found.items() if count > 1]
        if len(sets) != 1:
            has = f"several sets of masks ({listed(sets)})" if sets else "no set of masks"
            raise InputError(f"--fold needs --mask here: {file.path} has {has}")
        return variable_marks(file, sets[0], views, fold), []
    _refuse_broken_masks(file, used, found.keys(), views)
    single = [variable_marks(file, name, views, None) for name, count in found.items() if count == 1]
    declared = [marks for marks in single if names.is_mask(marks.name)]
    if not declared:
        declared = [marks for marks in single if _has_short_index_name(marks) and (views > 1 or marks.flags)]
    if len(declared) > 1:
        doubt = f"{file.path} has several masks ({listed(marks.name for marks in declared)})"
        raise Ambiguous(doubt, {"--mask": declared[0].name})
    return (declared[0], []) if declared else (None, single)


def _has_short_index_name(marks: Marks) -> bool:
    return bool(re.fullmatch(r"idxs?|inds?|indx|sn", names.leaf(marks.name)))


def _refuse_broken_masks(file: Variables, used: set[str], sound: Collection[str], views: int) -> None:
    """Refuse a cell or a matrix that is named like a mask but is none, since ignoring it would unhide samples."""
    for name, value in file.with_families().items():
        if name in sound or not names.is_mask(name) or used & {name, *file.members(name)}:
            continue
        if isinstance(value, list) or (is_numeric(value) and not is_vector(value)):
            try:
                variable_marks(file, name, views, 1)
            except InputError as error:
                raise Ambiguous(f"{error}; correct it, unless it is to be ignored", {"--mask": "none"}) from error
