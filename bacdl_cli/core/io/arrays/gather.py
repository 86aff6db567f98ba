"""The views of one or several files, as the flags choose them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.io.arrays.candidates import Found, find_views, pick_views
from bacdl_cli.core.io.arrays.label_variables import label_variable, variable_labels
from bacdl_cli.core.io.arrays.members import stored_ids
from bacdl_cli.core.io.arrays.variables import Files, Variables
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.builder import DatasetBuilder
from bacdl_cli.core.io.common.formats import Reading, format_of
from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.io.common.shapes import is_numeric, is_vector
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed


def gather_views(
    inputs: Sequence[Input], options: ReadOptions, files: Files, widths: Sequence[int] | None
) -> list[Found]:
    """Each view with its name, and with what the flags for its file alone say."""
    wanted = _wanted(inputs, options, files)
    groups = [
        _views_of(entries, variables, options, files, widths, len(wanted) > 1) for entries, variables in wanted.items()
    ]
    if not any(entry.options.views for entry in inputs) and len(inputs) > 1:
        _require_one_data_set([files.open(entry.path) for entry in wanted], groups)
    views = list(itertools.chain(*groups))
    if len(wanted) > 1:
        views = [replace(view, slot=slot, slots=len(views)) for slot, view in enumerate(views)]
    # A bare vector is one feature, unless it is as long as a fitted view is wide: then it is one sample.
    for at, view in enumerate(views):
        if view.values.ndim == 1:
            one_sample = widths and 1 not in widths and len(view.values) in widths
            views[at] = replace(view, values=view.values.reshape((1, -1) if one_sample else (-1, 1)))
    return views


def _require_one_data_set(files: Sequence[Variables], groups: Sequence[list[Found]]) -> None:
    """A file with several views is a data set, and so is one with labels beside such a file or beside its like."""
    shapes = [group[0].values.shape for group in groups]
    several = any(len(group) > 1 for group in groups)
    whole = [
        file.path
        for file, group, shape in zip(files, groups, shapes, strict=True)
        if len(group) > 1 or ((several or shapes.count(shape) > 1) and any(map(names.is_label, file.values)))
    ]
    if len(whole) > 1:
        raise InputError(
            f"{listed(whole)} look like whole data sets, not views of the same samples; give one at a time, or "
            "compare them with sweep --each; if they are views, name them with --views FILE,... or FILE:VARIABLE,..."
        )


def taken(path: Path, options: ReadOptions, files: Files) -> set[str]:
    """The variables of this file that ``--labels``, ``--mask`` and ``--batch`` name."""
    places = [files.locate(source) for source in (options.labels, options.mask, *options.groupings) if source]
    return {variable for place, variable in places if variable and place and place.resolve() == path.resolve()}


def _wanted(inputs: Sequence[Input], options: ReadOptions, files: Files) -> dict[Input, list[str]]:
    """Per file, the variables that ``--views`` names in it."""
    if not options.views:
        return {entry: list(entry.options.views) for entry in inputs}
    given = {entry.path.resolve(): entry for entry in inputs}
    wanted: dict[Input, list[str]] = {}
    for source in options.views:
        path, variable = files.locate(source)
        if path is None or format_of(path).kind is not Reading.VARIABLES:
            raise InputError(f"--views {source}: write FILE:VARIABLE, with a .mat, .npz, .npy or .zarr file")
        wanted.setdefault(given.get(path.resolve(), Input(path, options)), []).extend([variable] if variable else [])
    return wanted


def _views_of(
    entry: Input, variables: list[str], options: ReadOptions, files: Files, widths: Sequence[int] | None, several: bool
) -> list[Found]:
    file, others = files.open(entry.path), taken(entry.path, options, files)
    if several and file.is_ours:
        raise InputError(f"{entry} is a whole dataset; give it alone")
    variables = variables or _one_sample(file, others, widths or ())
    found = pick_views(file, variables, others) if variables else find_views(file, others)
    if several or entry.path.suffix.lower() == ".npy" or (entry.name and len(found) == 1):
        found = [
            replace(view, name=(entry.name or entry.path.stem) + f":{view.name}" * (len(found) > 1)) for view in found
        ]
    if entry.options.samples_in != options.samples_in:
        sides = entry.options.in_columns(len(found)) or ()
        found = [replace(view, in_columns=side) for view, side in zip(found, sides, strict=True)]
    return [replace(view, zero_rows=entry.options.zero_rows) for view in found]


def _one_sample(file: Variables, others: set[str], widths: Sequence[int]) -> list[str]:
    """In a file with no matrix, the vectors that are as long as a fitted view is wide."""
    numeric = {name: value for name, value in file.values.items() if is_numeric(value) or isinstance(value, list)}
    if file.is_ours or not all(map(is_vector, numeric.values())) or any(map(names.is_view, file.families())):
        return []
    usable = [
        name for name in numeric if name not in others and not names.is_label(name) and not names.may_be_mask(name)
    ]
    return [name for name in usable if max(numeric[name].shape, default=0) in widths]


def require_same_order(builder: DatasetBuilder, files: Sequence[Variables], options: ReadOptions) -> None:
    """Array files are matched row by row, so nothing in them may say that their rows differ."""
    if len({stored_ids(file, options.id_pattern) for file in files} - {None}) > 1:
        raise InputError(f"{builder.where} have different IDs, but only tables are joined on IDs")
    for file in files if options.mask is None else ():
        if marked := [name for name in file.values if names.may_be_mask(name)]:
            raise Ambiguous(
                f"{file.where(marked[0])} may say which samples are missing, but each file is read as whole "
                "views; save the views in one file, unless it is no mask",
                {"--mask": "none"},
            )
    named = [(file, name) for file in files if not options.labels and (name := label_variable(file, set()))]
    copies = [classes.align(variable_labels(*entry), builder.count(), None, builder.where) for entry in named]
    if copies:
        builder.labels = classes.merge(copies, listed(copy.where for copy in copies))
