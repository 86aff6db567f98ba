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
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import listed


def gather_views(
    inputs: Sequence[Input], options: ReadOptions, files: Files, widths: Sequence[int] | None
) -> list[Found]:
    """Find the views of all files. ``widths`` are those of the fitted views, where these are new samples."""
    wanted = _wanted(inputs, options, files)
    has_several_files = len(wanted) > 1
    views_by_file = [
        _views_of(entry, variable_names, options, files, widths, has_several_files)
        for entry, variable_names in wanted.items()
    ]
    are_named = any(entry.options.views for entry in inputs)
    if len(inputs) > 1 and not are_named:
        _require_one_data_set([files.open(entry.path) for entry in wanted], views_by_file)
    views = list(itertools.chain(*views_by_file))
    if has_several_files:
        views = [replace(view, slot=slot, slots=len(views)) for slot, view in enumerate(views)]
    return [_with_two_axes(view, widths or ()) for view in views]


def _with_two_axes(view: Found, widths: Sequence[int]) -> Found:
    """A bare vector is one feature, unless it is as long as a fitted view is wide. Then it is one sample."""
    if view.values.ndim != 1:
        return view
    is_one_sample = 1 not in widths and len(view.values) in widths
    shape = (1, -1) if is_one_sample else (-1, 1)
    return replace(view, values=view.values.reshape(shape))


def _require_one_data_set(files: Sequence[Variables], views_by_file: Sequence[list[Found]]) -> None:
    """Refuse to join files that are each a whole data set.

    A file with several views is one. So is a file with labels, if it lies beside such a file or beside one of its
    shape.
    """
    shapes = [views[0].values.shape for views in views_by_file]
    one_has_several_views = any(len(views) > 1 for views in views_by_file)
    data_sets = []
    for file, views, shape in zip(files, views_by_file, shapes, strict=True):
        has_labels = any(names.is_label(name) for name in file.values)
        has_twin = shapes.count(shape) > 1
        if len(views) > 1 or (has_labels and (one_has_several_views or has_twin)):
            data_sets.append(file.path)
    if len(data_sets) > 1:
        raise InputError(
            f"{listed(data_sets)} look like whole data sets, not views of the same samples; give one at a time, or "
            "compare them with sweep --each; if they are views, name them with --views FILE,... or FILE:VARIABLE,..."
        )


def _named_by_flags(path: Path, options: ReadOptions, files: Files) -> set[str]:
    """The variables of this file that ``--labels``, ``--mask`` and ``--batch`` name."""
    sources = [source for source in (options.labels, options.mask, *options.groupings) if source]
    places = [files.locate(source) for source in sources]
    return {variable for place, variable in places if variable and place and place.resolve() == path.resolve()}


def _wanted(inputs: Sequence[Input], options: ReadOptions, files: Files) -> dict[Input, list[str]]:
    """For each file, the variables that ``--views`` names in it."""
    if not options.views:
        return {entry: list(entry.options.views) for entry in inputs}
    inputs_by_path = {entry.path.resolve(): entry for entry in inputs}
    wanted: dict[Input, list[str]] = {}
    for source in options.views:
        path, variable = files.locate(source)
        if path is None or format_of(path).kind is not Reading.VARIABLES:
            raise InputError(f"--views {source}: write FILE:VARIABLE, with a .mat, .npz, .npy or .zarr file")
        entry = inputs_by_path.get(path.resolve(), Input(path, options))
        wanted.setdefault(entry, [])
        if variable:
            wanted[entry].append(variable)
    return wanted


def _views_of(
    entry: Input,
    wanted: list[str],
    options: ReadOptions,
    files: Files,
    widths: Sequence[int] | None,
    has_several_files: bool,
) -> list[Found]:
    """The views in one file, with their names and with what that file's own flags say of them."""
    file = files.open(entry.path)
    if has_several_files and file.is_ours:
        raise InputError(f"{entry} is a whole dataset; give it alone")
    taken = _named_by_flags(entry.path, options, files)
    wanted = wanted or _vectors_of_one_sample(file, taken, widths or ())
    views = pick_views(file, wanted, taken) if wanted else find_views(file, taken)

    file_name = entry.name or entry.path.stem
    is_named_after_file = has_several_files or entry.path.suffix.lower() == ".npy"
    if len(views) == 1 and (is_named_after_file or entry.name):
        views = [replace(views[0], name=file_name)]
    elif is_named_after_file:
        views = [replace(view, name=f"{file_name}:{view.name}") for view in views]

    if entry.options.samples_in != options.samples_in:
        sides = entry.options.in_columns(len(views)) or ()
        views = [replace(view, in_columns=side) for view, side in zip(views, sides, strict=True)]
    return [replace(view, zero_rows=entry.options.zero_rows) for view in views]


def _vectors_of_one_sample(file: Variables, taken: set[str], widths: Sequence[int]) -> list[str]:
    """In a file with no matrix, the vectors that are as long as a fitted view is wide."""
    numeric = {name: value for name, value in file.values.items() if is_numeric(value) or isinstance(value, list)}
    has_only_vectors = all(is_vector(value) for value in numeric.values())
    has_numbered_views = any(names.is_view(stem) for stem in file.families())
    if file.is_ours or has_numbered_views or not has_only_vectors:
        return []
    vectors = []
    for name, value in numeric.items():
        has_other_role = name in taken or names.is_label(name) or names.may_be_mask(name)
        if not has_other_role and max(value.shape, default=0) in widths:
            vectors.append(name)
    return vectors


def _require_same_order(builder: DatasetBuilder, files: Sequence[Variables], options: ReadOptions) -> None:
    """Array files are matched row by row, so their IDs, masks and labels must not say that their rows differ."""
    id_lists = {stored_ids(file, options.id_pattern) for file in files} - {None}
    if len(id_lists) > 1:
        raise InputError(f"{builder.where} have different IDs, but only tables are joined on IDs")
    for file in files:
        masks = [name for name in file.values if names.may_be_mask(name)]
        if masks and options.mask is None:
            raise Ambiguous(
                f"{file.where(masks[0])} may say which samples are missing, but each file is read as whole "
                "views; save the views in one file, unless it is not a mask",
                {"--mask": "none"},
            )
    if options.labels:
        return
    copies = []
    for file in files:
        if name := label_variable(file, set()):
            copies.append(classes.align(variable_labels(file, name), builder.count(), None, builder.where))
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
        _require_same_order(builder, [files.open(entry.path) for entry in inputs], options)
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
    """Whether ``main`` is the only input."""
    used: set[str] = field(default_factory=set)
    """The variables that have a role."""
    label_source: str | None = None
    """The variable that holds the labels."""
    measured: list[str] = field(default_factory=list)
    """Vectors that are named like labels but do not look like classes."""
    per_view: list[Labels] = field(default_factory=list)
    """The labels, where each view has a vector of its own."""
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
        """The number of samples, where labels that are matched by position tell it."""
        labels = self.builder.labels
        if not labels or (self.ids and labels.ids):
            return None
        return len(labels.codes)

    def find_labels(self) -> None:
        """Take the labels from where ``--labels`` points, or from the variable with a label's name."""
        main, options = self.main, self.options
        self.used = {view.variable.partition("{")[0] for view in self.views}
        self.ids = variables.stored_ids(main, options.id_pattern)
        if options.labels is None:
            taken = _named_by_flags(main.path, options, self.files)
            self.label_source = label_variable(main, self.used | taken)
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
        """Join the views that are MATLAB tables by their IDs."""
        builder = self.builder
        if not labels_and_masks.has_telling_table(self.views, self.main, self.options):
            return
        self.views = labels_and_masks.join_tables(builder, self.views, self.main, self.options, self.fitted)
        if builder.labels and not builder.labels.ids:
            self._give_ids_to(builder.labels)
        self.ids = builder.ids or self.ids

    def _give_ids_to(self, labels: Labels) -> None:
        """A bare vector of labels needs IDs, to follow its samples where the join has reordered them."""
        builder = self.builder
        if self.ids and builder.ids and len(self.ids) == len(labels.codes):
            builder.labels = replace(labels, ids=self.ids)
            return
        if builder.ordered:
            return
        first = self.views[0]
        assert first.part and builder.ids
        rows_in_first = len(builder.ids) if first.part.stored is None else first.part.stored.sum()
        if not self.options.labels:
            builder.labels = None
            self.per_view = []
            builder.notices.append(
                f"did not use {labels.where}, since it has no IDs and the tables list their samples in different "
                f"orders; if it is in the order of {first.variable}, pass --labels {self.label_source}"
            )
        elif rows_in_first == len(labels.codes):
            builder.labels = replace(labels, ids=builder.ids[:rows_in_first])
            builder.notices.append(f"took {labels.where} to be in the order of {first.variable}")

    def find_marks(self) -> None:
        """Take the mask from where ``--mask`` points, or from the variable with a mask's name."""
        main, options = self.main, self.options
        every_view = sorted(self.views, key=lambda view: view.slot)
        if len(every_view) < self.count:
            every_view = find_views(replace(main, notices=[]), _named_by_flags(main.path, options, self.files))
        gather_marks(main, [view.variable for view in every_view])
        own_masks = [name for name in main.values if names.is_mask(name) and options.mask is None]
        main.order_masks(self.ids, options.id_pattern, required=own_masks, views=self.used)
        marks = None
        if options.mask not in (None, NONE):
            view_names = [view.name for view in self.views]
            marks = side_files.read_mask(options, self.files, self.count, self.ids, view_names)
        elif options.mask is None and not main.is_ours and self.alone:
            marks, others = stored_marks(main, self.used, self.count, options.fold)
            self.others = [other.for_views(self.slots) for other in others]
        if marks and not marks.by_id:
            self.builder.require_order(marks.where)
        self.marks = marks.for_views(self.slots) if marks else None

    def make_parts(self) -> None:
        """Give each view a row for every sample, and apply the mask.

        A view is stored either in full, or *compact*: with only the rows of the samples that it has.
        """
        main, options, builder = self.main, self.options, self.builder
        samples = self.samples
        is_side_known = options.samples_in or self._has_settled_side() or main.is_ours or self._in_our_layout()
        if not is_side_known:
            self.views = from_triplets(self.views, samples, builder.notices)
        given_sides = options.in_columns(len(self.views)) if not main.is_ours else [main.is_matlab] * len(self.views)
        marks = self.marks = self.marks or row_numbers(self.views, self.others, samples, given_sides, options)
        compact = compact_sides(self.views, marks, samples, given_sides, options) if marks else None
        if not compact and self.alone and len(self.views) > 1:
            variables.require_same_ids(main, self.count)

        sides = compact or given_sides or self._inferred_sides()
        builder.parts = [self._part(view, side) for view, side in zip(self.views, sides, strict=True)]
        if main.is_ours:
            saved = variable_marks(main, "index" if main.is_matlab else "mask", self.count, None)
            variables.restore(builder, main, saved.for_views(self.slots), options)
        if marks and compact:
            self._spread_labels(place_rows(builder, marks, samples, options))
        if self.per_view and not builder.labels:
            builder.labels = variable_labels(main, str(self.label_source))
        builder.ids = self.ids if self.ids and len(self.ids) == builder.count() else None

        if not marks:
            self._use_zero_fill_mask()
        elif not compact:
            if not options.mask:
                require_one_order(marks, builder.count())
            apply_marks(builder, marks, options)

    def _spread_labels(self, rows_by_view: Sequence[Array]) -> None:
        """Join the label vectors of compact views, whose samples lie at ``rows_by_view``."""
        label_counts = [len(labels.codes) for labels in self.per_view]
        if label_counts != [len(rows) for rows in rows_by_view]:
            return
        samples = self.builder.count()
        spread = [
            classes.spread(labels, rows, samples) for labels, rows in zip(self.per_view, rows_by_view, strict=True)
        ]
        self.builder.labels = classes.merge(spread, self.per_view[0].where)

    def use_the_rest(self) -> None:
        """Look for labels and annotations under any name, and say what stays unused."""
        main, options, builder = self.main, self.options, self.builder
        if main.is_ours:
            return
        if self.marks and not options.mask:
            self.used |= set(main.members(self.marks.name))
        self.used |= _named_by_flags(main.path, options, self.files)
        labels_and_masks.annotate(builder, main, self.used, options)
        if not options.labels and not builder.labels:
            self._look_for_unnamed_labels()
        if builder.ordered:
            labels_where = builder.labels.where if builder.labels else None
            used = self.used | {name for name in main.values if main.where(name) == labels_where}
            builder.annotations |= variables.vector_annotations(main, used, builder.count(), options.groupings)
        if self.alone and not options.views:
            self._mention_unused({*self.used, *self.measured})

    def _look_for_unnamed_labels(self) -> None:
        main, builder = self.main, self.builder
        for name in self.measured:
            builder.notices.append(
                f"{main.where(name)} does not look like classes; if it holds them, pass --labels {name}"
            )
        if builder.ordered:
            builder.labels = unnamed_labels(main, {*self.used, *self.measured}, builder.count())
        if not builder.labels and not self.options.views and not self.fitted.widths:
            self._mention_classes()

    def _has_settled_side(self) -> bool:
        return any(view.in_columns is not None for view in self.views)

    def _in_our_layout(self) -> bool:
        """Whether the views are NumPy's ``X0``, ``X1`` and so on, which the manual gives a row for each sample."""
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
        has_evidence = known or self.fitted.widths or self._has_settled_side()
        if any(sides) and not has_evidence:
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
        samples = builder.count()
        unused = [
            name for name, value in self.main.values.items() if name not in used and _could_be_view(value, samples)
        ]
        masks = [marks.name for marks in self.others if len(marks.vectors) > 1]
        is_incomplete = "mask" in builder.roles or any(part.absent.any() for part in builder.parts)
        if is_incomplete:
            unused = [name for name in unused if not names.may_be_mask(name) and name not in masks]
        else:
            unused += [name for name in masks if name not in unused]
        if unused:
            builder.notices.append(f"{self.main.path}: did not use {listed(unused)}; --views or --mask can name them")


def _could_be_view(value: Any, samples: int) -> bool:
    if isinstance(value, list):
        return bool(value) and all(_could_be_view(item, samples) for item in value)
    if not is_numeric(value) or samples not in value.shape:
        return False
    return not is_vector(value) or is_measurement(value)
