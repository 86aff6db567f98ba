"""From the variables of .mat, .npz and .npy files to a builder: which is what, and which way up."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.scan import as_matrix
from bacdl_cli.core.io import classes, names, sources
from bacdl_cli.core.io.arrays.candidates import Found, find_views, from_triplets, pick_views
from bacdl_cli.core.io.arrays.orientation import orient
from bacdl_cli.core.io.arrays.variables import Files, Variables, is_measurement, is_numeric, is_vector
from bacdl_cli.core.io.builder import DatasetBuilder, RawView
from bacdl_cli.core.io.formats import Kind, format_of
from bacdl_cli.core.io.options import NONE, Fitted, Input, ReadOptions, items
from bacdl_cli.core.io.presence import (
    Marks,
    apply_marks,
    explains_zeros,
    place_rows,
    present_counts,
    require_one_order,
)
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed


def read_arrays(inputs: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted) -> DatasetBuilder:
    """Read one file that holds all views, or several that hold some each."""
    paths, widths = [own.path for own in inputs], fitted.widths
    views = _views(paths, options, files, widths)
    main = files.open(paths[0])
    builder = DatasetBuilder(paths[0].stem, listed(paths))
    used = {view.variable.partition("{")[0] for view in views}
    slots, count = [view.slot for view in views], views[0].slots

    label_source = None if options.labels else sources.label_variable(main, used)
    used |= set(main.members(label_source)) if label_source else set()
    per_view = _labels_per_view(main, label_source, slots, count)
    if options.labels not in (None, NONE):
        builder.labels = sources.read_labels(str(options.labels), files, options)
    elif label_source and not per_view:
        builder.labels = sources.variable_labels(main, label_source)
    ids = sources.stored_ids(main, options.id_pattern)
    n = len(builder.labels.codes) if builder.labels and not (ids and builder.labels.ids) else None

    marks: Marks | None = None
    others: list[Marks] = []
    if len(views) == count:
        sources.gather_marks(main, [view.variable for view in sorted(views, key=lambda view: view.slot)])
    if options.mask not in (None, NONE):
        marks = sources.read_mask(options, files, count, ids, [view.name for view in views])
    elif options.mask is None and not main.is_ours and len(paths) == 1:
        marks, others = sources.stored_marks(main, used, count, options.fold)
    marks = marks.for_views(slots) if marks else None

    if not options.samples_in and not main.is_ours and not _is_our_layout(main, views):
        views = from_triplets(views, n, builder.notices)
    given = [main.is_matlab] * len(views) if main.is_ours else options.in_columns(len(views))
    marks = marks or _row_numbers(views, [other.for_views(slots) for other in others], n, given, options)
    compact = _compact_sides(views, marks, n, given, options) if marks else None
    if not compact and len(paths) == 1 and len(views) > 1:
        sources.require_same_ids(main, count)
    known = [size for size in (n, len(ids or ()), marks and marks.flags and len(marks.vectors[0])) if size]
    custom = "ours" if _is_our_layout(main, views) else None if main.is_matlab else "rows"
    sides = compact or given or orient(views, known, widths, custom)
    if any(sides) and not (compact or given or known or widths):
        builder.notices.append(f"{builder.where}: took the columns as samples; if not, pass --samples-in rows")
    builder.parts = [_part(main, view, side) for view, side in zip(views, sides, strict=True)]
    if main.is_ours:
        saved = sources.variable_marks(main, "index" if main.is_matlab else "mask", count, None)
        sources.restore(builder, main, saved.for_views(slots), options)

    if marks and compact:
        rows = place_rows(builder, marks, n, options)
        if per_view and [len(own.codes) for own in per_view] == [len(own) for own in rows]:
            placed = [classes.spread(own, at, builder.count()) for own, at in zip(per_view, rows, strict=True)]
            builder.labels = classes.merge(placed, per_view[0].where)
    if per_view and not builder.labels:
        builder.labels = sources.variable_labels(main, str(label_source))
    builder.ids = ids if ids and len(ids) == builder.count() else None
    if marks and not compact:
        if not options.mask:
            require_one_order(marks, builder.count())
        apply_marks(builder, marks, options)
    elif not marks:
        marks = _zero_fill_mask(builder, [other.for_views(slots) for other in others], options)
    used |= set(main.members(marks.name)) if marks and not options.mask else set()
    if not options.labels and not builder.labels and not main.is_ours:
        builder.labels = sources.unnamed_labels(main, used, builder.count())
    if not options.labels and not builder.labels and not options.views and not widths:
        _mention_classes(builder, views)
    builder.roles = {"views": listed((view.variable for view in views), 12), **builder.roles}
    if len(paths) > 1:
        builder.roles["views"] = listed((view.where for view in views), 12)
        _require_same_order(builder, [files.open(path) for path in paths], options)
    elif not options.views and not main.is_ours:
        _mention_unused(builder, main, used | _taken(paths[0], options, files), others)
    return builder


def _taken(path: Path, options: ReadOptions, files: Files) -> set[str]:
    """The variables of this file that ``--labels`` and ``--mask`` name."""
    places = [files.locate(source) for source in (options.labels, options.mask) if source]
    return {variable for own, variable in places if variable and own and own.resolve() == path.resolve()}


def _views(paths: Sequence[Path], options: ReadOptions, files: Files, widths: Sequence[int] | None) -> list[Found]:
    wanted: dict[Path, list[str]] = {} if options.views else {path: [] for path in paths}
    for source in items(options.views):
        path, variable = files.locate(source)
        if path is None or format_of(path).kind is not Kind.VARIABLES:
            raise InputError(f"--views {source}: write FILE:VARIABLE, with a .mat, .npz or .npy file")
        wanted.setdefault(path, []).extend([variable] if variable else [])
    views = []
    for path, variables in wanted.items():
        file = files.open(path)
        taken = _taken(path, options, files)
        variables = variables or _one_sample(file, taken, widths or ())
        found = pick_views(file, variables, taken) if variables else find_views(file, taken)
        if len(wanted) > 1 or path.suffix.lower() == ".npy":
            if file.is_ours:
                raise InputError(f"{path} is a whole dataset; give it alone")
            many = len(found) > 1
            found = [replace(view, name=path.stem + f":{view.name}" * many) for view in found]
        views += found
    if len(wanted) > 1:
        views = [replace(view, slot=slot, slots=len(views)) for slot, view in enumerate(views)]
    # A bare vector is one feature, unless it is as long as a fitted view is wide: then it is one sample.
    for at, view in enumerate(views):
        if view.values.ndim == 1:
            one_sample = widths and 1 not in widths and len(view.values) in widths
            views[at] = replace(view, values=view.values.reshape((1, -1) if one_sample else (-1, 1)))
    return views


def _one_sample(file: Variables, taken: set[str], widths: Sequence[int]) -> list[str]:
    """In a file with no matrix, the vectors that are as long as a fitted view is wide."""
    numeric = {name: value for name, value in file.values.items() if is_numeric(value) or isinstance(value, list)}
    if file.is_ours or not all(map(is_vector, numeric.values())) or any(map(names.is_view, file.families())):
        return []
    usable = [
        name for name in numeric if name not in taken and not names.is_label(name) and not names.may_be_mask(name)
    ]
    return [name for name in usable if max(numeric[name].shape, default=0) in widths]


def _require_same_order(builder: DatasetBuilder, files: Sequence[Variables], options: ReadOptions) -> None:
    """Array files are matched row by row, so nothing in them may say that their rows differ."""
    if len({sources.stored_ids(file) for file in files} - {None}) > 1:
        raise InputError(f"{builder.where} have different IDs, but only tables are joined on IDs")
    for file in files if options.mask is None else ():
        if marked := [name for name in file.values if names.may_be_mask(name)]:
            raise InputError(
                f"{file.where(marked[0])} may say which samples are missing, but each file is read as whole "
                "views; save the views in one file, or pass --mask"
            )
    named = [(file, name) for file in files if not options.labels and (name := sources.label_variable(file, set()))]
    copies = [classes.align(sources.variable_labels(*own), builder.count(), None, builder.where) for own in named]
    if copies:
        builder.labels = classes.merge(copies, listed(copy.where for copy in copies))


def _is_our_layout(main: Variables, views: Sequence[Found]) -> bool:
    return not main.is_matlab and all(re.fullmatch(r"X\d+", view.variable) for view in views)


def _labels_per_view(file: Variables, name: str | None, slots: list[int], count: int) -> list[classes.Labels]:
    """The label vectors of a cell in which they differ, as they do when each is for the present rows only."""
    value = file.get(name) if name else None
    if not isinstance(value, list) or len(value) != count or not all(map(is_vector, value)):
        return []
    if any(map(sparse.issparse, value)) or all(np.array_equal(own, value[0]) for own in value):
        return []
    return [classes.from_variable(value[slot], file.where(str(name))) for slot in slots]


def _compact_sides(
    views: Sequence[Found], marks: Marks, n: int | None, given: list[bool] | None, options: ReadOptions
) -> list[bool] | None:
    """The orientation, if each view holds only as many samples as the marks call present."""
    shapes = [view.values.shape for view in views]
    total = len(marks.vectors[0]) if marks.flags else n
    if not marks.flags and all(np.array_equal(np.sort(own), np.sort(marks.vectors[0])) for own in marks.vectors):
        total = total or len(marks.vectors[0])
    if all(total in shape for shape in shapes):
        same_side = any(all(shape[side] == total for shape in shapes) for side in (0, 1))
        if same_side or total in present_counts(marks, n, False):
            return None
    meanings = [options.index_lists == "missing"] if options.index_lists else [False, True]
    fits = {
        (missing, tuple(sides))
        for missing in meanings
        for sides in ([given] if given else [[False] * len(views), [True] * len(views)])
        if present_counts(marks, n, missing) == [shape[side] for shape, side in zip(shapes, sides, strict=True)]
    }
    if len(fits) > 1:
        raise InputError(f"the views fit {marks.where} in several ways; pass --samples-in and --index-lists")
    if fits:
        return list(fits.pop()[1])
    # Some views one way up and some the other.
    pairs = list(zip(shapes, present_counts(marks, n, meanings[0]), strict=True))
    mixed = not given and all(shape.count(count) == 1 for shape, count in pairs)
    return [shape[1] == count for shape, count in pairs] if mixed else None


def _row_numbers(
    views: Sequence[Found], others: list[Marks], n: int | None, given: list[bool] | None, options: ReadOptions
) -> Marks | None:
    """The one variable of any name that accounts for views of different lengths."""
    if set.intersection(*(set(view.values.shape) for view in views)):
        return None
    fitting = [marks for marks in others if _compact_sides(views, marks, n, given, options)]
    if len(fitting) != 1:
        return None
    # Numbers that leave samples out, where no labels tell how many there are, are IDs rather than positions.
    numbers = np.unique(np.concatenate(fitting[0].vectors))
    return fitting[0] if fitting[0].flags or numbers.max(initial=0) <= (n or len(numbers)) else None


def _part(file: Variables, view: Found, in_columns: bool) -> RawView:
    values = as_matrix(view.values.T if in_columns else view.values, view.where)
    if file.is_matlab and not sparse.issparse(values):
        values = np.ascontiguousarray(values)
    features = sources.feature_names(file, view.slot, view.slots, values.shape[1])
    return RawView(view.name, view.where, values, features, samples_in="columns" if in_columns else "rows")


def _zero_fill_mask(builder: DatasetBuilder, others: list[Marks], options: ReadOptions) -> Marks | None:
    """Use a variable of any name as the mask if it singles out the zero-filled samples."""
    builder.count()
    for marks in others:
        if explains_zeros(builder, marks):
            apply_marks(builder, marks, options)
            return marks
    return None


def _mention_classes(builder: DatasetBuilder, views: Sequence[Found]) -> None:
    for view, part in zip(views, builder.parts, strict=True):
        if part.values.shape[1] == 1 and len(views) > 1 and classes.look_like_classes(part.values):
            builder.notices.append(f"took {view.where} as a view; if it holds classes, pass --labels '{view.variable}'")


def _mention_unused(builder: DatasetBuilder, file: Variables, used: set[str], others: list[Marks]) -> None:
    n = builder.count()

    def fits(value: Any) -> bool:
        if isinstance(value, list):
            return bool(value) and all(map(fits, value))
        return is_numeric(value) and n in value.shape and (not is_vector(value) or is_measurement(value))

    masks = [marks.name for marks in others if len(marks.vectors) > 1]
    unused = [name for name, value in file.values.items() if name not in used and fits(value)]
    if "mask" in builder.roles or any(part.absent.any() for part in builder.parts):
        unused = [name for name in unused if not names.may_be_mask(name) and name not in masks]
    else:
        unused += [name for name in masks if name not in unused]
    if unused:
        builder.notices.append(f"{file.path}: did not use {listed(unused)}; --views or --mask can name them")
