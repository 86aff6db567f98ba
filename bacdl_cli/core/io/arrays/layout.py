"""From the variables of MATLAB, NumPy and Zarr files to the views, labels and mask of a dataset."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import as_matrix
from bacdl_cli.core.io import side_files
from bacdl_cli.core.io.arrays import labels_and_masks, variables
from bacdl_cli.core.io.arrays.labels_and_masks import (
    gather_marks,
    is_measured,
    label_variable,
    labels_per_view,
    stored_marks,
    unnamed_labels,
    variable_labels,
    variable_marks,
)
from bacdl_cli.core.io.arrays.variables import Files, Variables, is_measurement, stored_ids
from bacdl_cli.core.io.arrays.views import (
    Convention,
    Found,
    compact_sides,
    find_views,
    from_triplets,
    orient,
    pick_views,
    row_numbers,
)
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import DatasetBuilder, RawView, without_codes
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.masks import (
    Marks,
    apply_marks,
    explains_zeros,
    is_numeric,
    is_vector,
    place_rows,
    require_one_order,
)
from bacdl_cli.core.io.common.options import NONE, Fitted, Input, Reading, ReadOptions, format_of
from bacdl_cli.core.numeric.arrays import is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import listed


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
    file = files.open(entry.path)
    others = taken(entry.path, options, files)
    if several and file.is_ours:
        raise InputError(f"{entry} is a whole dataset; give it alone")
    variables = variables or _one_sample(file, others, widths or ())
    found = pick_views(file, variables, others) if variables else find_views(file, others)
    if several or entry.path.suffix.lower() == ".npy" or (entry.name and len(found) == 1):
        found = [
            replace(view, name=(entry.name or entry.path.stem) + (f":{view.name}" if len(found) > 1 else ""))
            for view in found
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
    if options.mask is None:
        for file in files:
            if marked := [name for name in file.values if names.may_be_mask(name)]:
                raise Ambiguous(
                    f"{file.where(marked[0])} may say which samples are missing, but each file is read as whole "
                    "views; save the views in one file, unless it is not a mask",
                    {"--mask": "none"},
                )
    named = [(file, name) for file in files if not options.labels and (name := label_variable(file, set()))]
    copies = [classes.align(variable_labels(*entry), builder.count(), None, builder.where) for entry in named]
    if copies:
        builder.labels = classes.merge(copies, listed(copy.where for copy in copies))


def read_arrays(inputs: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted) -> DatasetBuilder:
    """Read one file that holds all views, or several that hold some each."""
    views = gather_views(inputs, options, files, fitted.widths)
    main = files.open(inputs[0].path)
    builder = DatasetBuilder(inputs[0].path.stem, listed(inputs))
    layout = _Layout(main, files, options, fitted, builder, views, alone=len(inputs) == 1)
    layout.find_labels()
    layout.read_tables()
    layout.find_marks()
    layout.make_parts()
    layout.use_the_rest()
    builder.parts = [without_codes(part, options.na) for part in builder.parts]
    places = (view.variable if layout.alone else view.where for view in views)
    builder.roles = {"views": listed(places, 12), **builder.roles}
    if not layout.alone:
        require_same_order(builder, [files.open(entry.path) for entry in inputs], options)
    return builder


@dataclass
class _Layout:
    """The steps that give the variables their roles, in order. Each adds to ``builder``."""

    main: Variables
    files: Files
    options: ReadOptions
    fitted: Fitted
    builder: DatasetBuilder
    views: list[Found]
    alone: bool
    used: set[str] = field(default_factory=set)
    """The variables that have a role."""
    label_source: str | None = None
    measured: list[str] = field(default_factory=list)
    """Vectors that are named like labels but do not look like classes."""
    per_view: list[Labels] = field(default_factory=list)
    ids: tuple[str, ...] | None = None
    marks: Marks | None = None
    others: list[Marks] = field(default_factory=list)
    """Variables that could be the mask, though their names do not say so."""

    @property
    def slots(self) -> list[int]:
        """The chosen views' places among those of the file."""
        return [view.slot for view in self.views]

    @property
    def count(self) -> int:
        """The number of views in the file."""
        return self.views[0].slots

    @property
    def samples(self) -> int | None:
        """Their number, where labels that are matched by position tell it."""
        labels = self.builder.labels
        return len(labels.codes) if labels and not (self.ids and labels.ids) else None

    def find_labels(self) -> None:
        """From where ``--labels`` points, or from the variable with a label's name."""
        main, options = self.main, self.options
        self.used = {view.variable.partition("{")[0] for view in self.views}
        self.ids = variables.stored_ids(main, options.id_pattern)
        if options.labels is None:
            batch = taken(main.path, options, self.files)
            self.label_source = label_variable(main, self.used | batch)
            self.per_view = labels_per_view(main, self.label_source, self.slots, self.count)
        elif options.labels != NONE:
            self.builder.labels = side_files.read_labels(options.labels, self.files, options)
        if self.label_source:
            self.used |= set(main.members(self.label_source))
            if not self.per_view:
                self.builder.labels = variable_labels(main, self.label_source, options)
        unused = (name for name in main.values if name not in self.used)
        self.measured = [name for name in unused if names.is_label(name) and is_measured(main, name)]

    def read_tables(self) -> None:
        """Join the views that are MATLAB tables. A bare vector of labels cannot follow where that reorders rows."""
        builder = self.builder
        if not labels_and_masks.has_names(self.views, self.main, self.options):
            return
        self.views = labels_and_masks.join_tables(builder, self.views, self.main, self.options, self.fitted)
        labels = builder.labels
        if labels and not labels.ids and self.ids and builder.ids and len(self.ids) == len(labels.codes):
            builder.labels = replace(labels, ids=self.ids)
        elif labels and not labels.ids and not builder.ordered:
            first = self.views[0]
            assert first.part and builder.ids
            rows = len(builder.ids) if first.part.stored is None else first.part.stored.sum()
            if self.options.labels and rows == len(labels.codes):
                builder.labels = replace(labels, ids=builder.ids[:rows])
                builder.notices.append(f"took {labels.where} to be in the order of {first.variable}")
            elif not self.options.labels:
                builder.labels, self.per_view = None, []
                builder.notices.append(
                    f"did not use {labels.where}, since it has no IDs and the tables list their samples in different "
                    f"orders; if it is in the order of {first.variable}, pass --labels {self.label_source}"
                )
        self.ids = builder.ids or self.ids

    def find_marks(self) -> None:
        """From where ``--mask`` points, or from the variable with a mask's name."""
        main, options, marks = self.main, self.options, None
        if len(self.views) == self.count:
            gather_marks(main, [view.variable for view in sorted(self.views, key=lambda view: view.slot)])
        if options.mask not in (None, NONE):
            marks = side_files.read_mask(options, self.files, self.count, self.ids, [view.name for view in self.views])
        elif options.mask is None and not main.is_ours and self.alone:
            marks, others = stored_marks(main, self.used, self.count, options.fold)
            self.others = [other.for_views(self.slots) for other in others]
        if marks and not marks.by_id:
            self.builder.require_order(marks.where)
        self.marks = marks.for_views(self.slots) if marks else None

    def make_parts(self) -> None:
        """Turn the views, and give them a row for every sample and the mask."""
        main, options, builder, n = self.main, self.options, self.builder, self.samples
        settled = any(view.in_columns is not None for view in self.views)
        if not (options.samples_in or settled or main.is_ours or self._in_our_layout()):
            self.views = from_triplets(self.views, n, builder.notices)
        given = [main.is_matlab] * len(self.views) if main.is_ours else options.in_columns(len(self.views))
        marks = self.marks = self.marks or row_numbers(self.views, self.others, n, given, options)
        compact = compact_sides(self.views, marks, n, given, options) if marks else None
        if not compact and self.alone and len(self.views) > 1:
            variables.require_same_ids(main, self.count)
        sides = compact or given or self._inferred_sides()
        builder.parts = [self._part(view, side) for view, side in zip(self.views, sides, strict=True)]
        if main.is_ours:
            saved = variable_marks(main, "index" if main.is_matlab else "mask", self.count, None)
            variables.restore(builder, main, saved.for_views(self.slots), options)
        if marks and compact:
            rows = place_rows(builder, marks, n, options)
            if self.per_view and [len(per_view.codes) for per_view in self.per_view] == [
                len(view_rows) for view_rows in rows
            ]:
                placed = [
                    classes.spread(per_view, at, builder.count())
                    for per_view, at in zip(self.per_view, rows, strict=True)
                ]
                builder.labels = classes.merge(placed, self.per_view[0].where)
        if self.per_view and not builder.labels:
            builder.labels = variable_labels(main, str(self.label_source))
        builder.ids = self.ids if self.ids and len(self.ids) == builder.count() else None
        if marks and not compact:
            if not options.mask:
                require_one_order(marks, builder.count())
            apply_marks(builder, marks, options)
        elif not marks:
            self._use_zero_fill_mask()

    def use_the_rest(self) -> None:
        """Look for labels and annotations under any name, and say what stays unused."""
        main, options, builder = self.main, self.options, self.builder
        if main.is_ours:
            return
        self.used |= set(main.members(self.marks.name)) if self.marks and not options.mask else set()
        self.used |= taken(main.path, options, self.files)
        labels_and_masks.annotate(builder, main, self.used, options)
        if not options.labels and not builder.labels:
            builder.notices += [
                f"{main.where(name)} does not look like classes; if it holds them, pass --labels {name}"
                for name in self.measured
            ]
            if builder.ordered:
                builder.labels = unnamed_labels(main, {*self.used, *self.measured}, builder.count())
            if not builder.labels and not options.views and not self.fitted.widths:
                self._mention_classes()
        if builder.ordered:
            as_labels = {name for name in main.values if builder.labels and main.where(name) == builder.labels.where}
            builder.annotations |= variables.vector_annotations(
                main, self.used | as_labels, builder.count(), options.groupings
            )
        if self.alone and not options.views:
            self._mention_unused({*self.used, *self.measured})

    def _in_our_layout(self) -> bool:
        return not self.main.is_matlab and all(re.fullmatch(r"X\d+", view.variable) for view in self.views)

    def _inferred_sides(self) -> list[bool]:
        mask_length = len(self.marks.vectors[0]) if self.marks and self.marks.flags else None
        known = [size for size in (self.samples, len(self.ids or ()), mask_length) if size]
        # A measurement per sample tells their number as well as labels would.
        known += [self.main.values[name].size for name in self.measured]
        convention: Convention = None
        if self._in_our_layout():
            convention = "always rows"
        elif not self.main.is_matlab:
            convention = "usually rows"
        sides = orient(self.views, known, self.fitted.widths, convention)
        if any(sides) and not (known or self.fitted.widths or any(view.in_columns is not None for view in self.views)):
            self.builder.notices.append(
                f"{self.builder.where}: took the columns as samples; if not, pass --samples-in rows"
            )
        return sides

    def _part(self, view: Found, in_columns: bool) -> RawView:
        if view.part:
            return view.part
        in_columns = in_columns if view.in_columns is None else view.in_columns
        values = as_matrix(view.values.T if in_columns else view.values, view.where)
        if self.main.is_matlab and not is_sparse(values):
            values = np.ascontiguousarray(values)
        features = variables.feature_names(self.main, view.slot, view.slots, values.shape[1])
        side = "columns" if in_columns else "rows"
        return RawView(view.name, view.where, values, features, samples_in=side, zero_rows=view.zero_rows)

    def _use_zero_fill_mask(self) -> None:
        """Use a variable of any name as the mask if it singles out the zero-filled samples."""
        self.builder.count()  # This refuses views that differ in their number of samples.
        self.marks = next((marks for marks in self.others if explains_zeros(self.builder, marks)), None)
        if self.marks:
            apply_marks(self.builder, self.marks, self.options)

    def _mention_classes(self) -> None:
        for view, part in zip(self.views, self.builder.parts, strict=True):
            if part.values.shape[1] == 1 and len(self.views) > 1 and classes.look_like_classes(part.values):
                hint = f"if it holds classes, pass --labels '{view.variable}'"
                self.builder.notices.append(f"took {view.where} as a view; {hint}")

    def _mention_unused(self, used: set[str]) -> None:
        builder = self.builder
        n = self.builder.count()

        def fits(value: Any) -> bool:
            if isinstance(value, list):
                return bool(value) and all(map(fits, value))
            return is_numeric(value) and n in value.shape and (not is_vector(value) or is_measurement(value))

        masks = [marks.name for marks in self.others if len(marks.vectors) > 1]
        unused = [name for name, value in self.main.values.items() if name not in used and fits(value)]
        if "mask" in builder.roles or any(part.absent.any() for part in builder.parts):
            unused = [name for name in unused if not names.may_be_mask(name) and name not in masks]
        else:
            unused += [name for name in masks if name not in unused]
        if unused:
            builder.notices.append(f"{self.main.path}: did not use {listed(unused)}; --views or --mask can name them")
