"""The one way from files to a dataset."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.kind_names import parse_kinds
from bacdl_cli.core.data.kinds import settle
from bacdl_cli.core.io import side_files
from bacdl_cli.core.io.arrays.layout import read_arrays
from bacdl_cli.core.io.arrays.variables import Files
from bacdl_cli.core.io.common.assemble import NOT_IN_LONG, DatasetBuilder, RawView, with_coverage_notices
from bacdl_cli.core.io.common.masks import apply_marks
from bacdl_cli.core.io.common.options import (
    MODALITY_FLAGS,
    NAMED_FLAGS,
    NONE,
    SOURCES,
    TABLE_FLAGS,
    Fitted,
    Input,
    Reading,
    ReadOptions,
    field_of,
    format_of,
    require_data,
    settled,
    split_source,
)
from bacdl_cli.core.io.named import read_named
from bacdl_cli.core.io.question import read_or_ask
from bacdl_cli.core.io.side_files import with_batches, with_guide
from bacdl_cli.core.io.stack import stacked
from bacdl_cli.core.utils.errors import Ambiguous, Flags, InputError
from bacdl_cli.core.utils.messages import counted, listed

_KINDS = {
    "counts": "counts",
    "sparse": "sparse values",
    "amounts": "amounts",
    "log": "log values",
    "signed": "signed values",
    "scaled": "scaled values",
}
NARROW = 12
"""All features of so narrow a table are named, since a stray one weighs much there."""
LONGEST_NAME = 30


def what_was_read(parts: Sequence[RawView], dataset: Dataset, with_kinds: bool) -> list[str]:
    """The lines for those of the dataset's views that come from tables. ``parts`` has each view as it was found."""
    lines = []
    for part, view in zip(parts, dataset.views, strict=True):
        if part.left_out is None:
            continue
        rows = np.arange(dataset.samples) if part.stored is None else np.flatnonzero(part.stored)
        samples = counted(len(rows), "sample")
        if part.samples_in == "columns":
            samples += " in columns"
        if dataset.ids:
            samples += _examples([dataset.ids[row] for row in rows[:3]], 2)
        features = counted(view.width, "feature")
        if view.features:
            features += _examples(view.features, NARROW if view.width <= NARROW else 4)
        line = f"{part.where}: {samples} x {features}"
        if with_kinds:
            line += f", {_KINDS[view.kind]}"
        if part.left_out:
            line += "; left out: " + ", ".join(
                f"{listed(map(_cut, names))} ({why})" for why, names in part.left_out.items()
            )
        lines.append(line)
    return lines


def _examples(names: Sequence[str], most: int) -> str:
    more = ", ..." if len(names) > most else ""
    return f" ({', '.join(map(_cut, names[:most]))}{more})"


def _cut(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}…"


def load(entries: Sequence[Input | Path], options: ReadOptions | None = None, fitted: Fitted | None = None) -> Dataset:
    """Read one file that holds all views, or a file per view.

    New samples are read as the ``fitted`` views suggest, and their model settles their kinds and rows of zeros.
    Whether the result can be clustered is for ``check_clusterable`` to say.
    """
    options = options or ReadOptions()
    inputs = [Input.of(entry) for entry in entries]
    files = Files([entry.path for entry in inputs])
    shared = settled(inputs, options)[1]

    def read(flags: Flags) -> Dataset:
        # As on a command line, a flag takes the place of what a config gives a single file.
        replaced = [field_of(flag) for flag in flags]
        trial = options.with_flags(shared.extended(flags))
        return _load([entry.without(replaced) for entry in inputs], trial, files, fitted)

    try:
        return read_or_ask(read)
    except Ambiguous as error:
        raise Ambiguous(error.doubt, shared.extended(error.flags)) from None


def _load(entries: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted | None) -> Dataset:
    inputs, options = settled(entries, options)
    read = _stack if options.stack else _read
    builder = read(inputs, options, files, fitted or Fitted())
    if options.fold is not None and "mask" not in builder.roles:
        raise InputError("--fold picks one of several masks; name them with --mask")
    if len(inputs) == 1:
        builder.name = inputs[0].name or builder.name
    builder.notices[:0] = [notice for file in files.opened.values() for notice in file.notices]
    dataset = replace(
        builder.finish(options.zero_rows),
        suffix=inputs[0].path.suffix.lower(),
        given_kinds=parse_kinds(options.kind),
        annotation_files=_annotation_files(inputs, builder),
    )
    if fitted is None:
        dataset = settle(dataset)
    lines = what_was_read(builder.parts, dataset, with_kinds=fitted is None)
    dataset = with_coverage_notices(replace(dataset, notices=(*lines, *dict.fromkeys(dataset.notices))))
    if options.guide:
        dataset = with_guide(dataset, options, files, builder)
    if options.batch:
        dataset = with_batches(dataset, options, files, builder)
    return dataset


def _annotation_files(inputs: Sequence[Input], builder: DatasetBuilder) -> tuple[str, ...]:
    """The inputs from which ``report --annotations`` can read a row of annotations for each sample."""
    annotated = [part for part in builder.parts if part.annotations and NOT_IN_LONG not in (part.left_out or {})]
    # --stack adds the column "file", which no input has.
    all_have_some = bool(builder.annotations.keys() - {"file"})
    paths = []
    for entry in inputs:
        has_own = any(f"{part.where}:".startswith(f"{entry}:") for part in annotated)
        if (all_have_some or has_own) and entry.path.exists():
            paths.append(str(entry.path.resolve()))
    return tuple(dict.fromkeys(paths))


def _read(inputs: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted) -> DatasetBuilder:
    _require_compatible(inputs)
    _require_use_for_flags(inputs, options, files)
    read = read_arrays if format_of(inputs[0].path).kind is Reading.VARIABLES else _read_named
    return read(inputs, options, files, fitted)


def _stack(inputs: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted) -> DatasetBuilder:
    """Read each input as a dataset of its own. A file of labels is for them all."""
    _require_inputs(inputs)
    if _names_a_file(options.mask):
        raise InputError("--stack takes no file for --mask; hide the views in each input")
    has_label_file = _names_a_file(options.labels)
    if all(format_of(entry.path).kind is Reading.TABLE for entry in inputs):
        from bacdl_cli.core.io.tables.files import input_grids
        from bacdl_cli.core.io.tables.selection import require_flags_fit

        require_flags_fit(input_grids(inputs, files.grids))
    builders = []
    for entry in inputs:
        own_options = replace(entry.options, labels=None) if has_label_file else entry.options
        alone = replace(entry, options=own_options, name=None)
        own_files = Files([entry.path])
        own_files.grids = files.grids
        builders.append(_read([alone], alone.options, own_files, fitted))
    batches = [builder.finish(options.zero_rows) for builder in builders]
    lines = [what_was_read(builder.parts, batch, False) for builder, batch in zip(builders, batches, strict=True)]
    names = [entry.name or batch.name for entry, batch in zip(inputs, batches, strict=True)]
    if len(set(names)) < len(names):
        names = [str(entry) for entry in inputs]
    builder = stacked(batches, names)
    builder.notices[:0] = itertools.chain(*lines)
    if has_label_file:
        builder.labels = side_files.read_labels(str(options.labels), files, options)
    return builder


def _names_a_file(source: str | None) -> bool:
    """Whether the value of a flag such as ``--labels`` is a file, rather than a variable or a column of the input."""
    return bool(source and source != NONE and split_source(source)[0])


def source_files(entries: Sequence[Input | Path], options: ReadOptions) -> list[Path]:
    """Every file that ``load`` reads: the inputs, and those that the options point at."""
    inputs = [Input.of(entry) for entry in entries]
    paths = [entry.path for entry in inputs]
    for given, flag in itertools.product([options, *(entry.options for entry in inputs)], SOURCES):
        for source in given.sources(flag):
            if source and (path := split_source(source)[0]):
                paths.append(path)
    return paths


def _require_inputs(inputs: Sequence[Input]) -> None:
    if not inputs:
        raise InputError("no input file was given")
    for entry in inputs:
        require_data(entry.path)
    # A config may take several views from one file, each by flags of its own.
    readings = [(entry.path.resolve(), entry.options) for entry in inputs]
    if twice := [entry for entry, reading in zip(inputs, readings, strict=True) if readings.count(reading) > 1]:
        raise InputError(f"{twice[0]} is given twice")


def _require_compatible(inputs: Sequence[Input]) -> None:
    _require_inputs(inputs)
    formats = [format_of(entry.path) for entry in inputs]
    by_position = {form.kind is Reading.VARIABLES for form in formats}
    if len(by_position) > 1 or (len(inputs) > 1 and any(form.alone for form in formats)):
        raise InputError(
            "give one .mat, .npz, .zarr or .h5mu file, or one table or .h5ad per view; "
            "a file of labels goes after --labels, and a mask after --mask"
        )


def _require_use_for_flags(inputs: Sequence[Input], options: ReadOptions, files: Files) -> None:
    """Refuse a flag for all files that none has a use for, or a file's own flag that it has none for."""

    def is_for(flag: str, path: Path) -> bool:
        kind = format_of(path).kind
        if flag in MODALITY_FLAGS or kind is Reading.MODALITIES:
            return kind is Reading.MODALITIES and flag not in TABLE_FLAGS
        return kind is Reading.TABLE or (kind is Reading.VARIABLES and bool(files.open(path).tables))

    for flag in (*TABLE_FLAGS, *MODALITY_FLAGS, *NAMED_FLAGS):
        shared = getattr(options, flag)
        groups = [inputs] if flag in options.given() else []
        groups += [[entry] for entry in inputs if getattr(entry.options, flag) != shared]
        for group in groups:
            if not any(is_for(flag, entry.path) for entry in group):
                meant = ".h5ad and .h5mu files" if flag in MODALITY_FLAGS else "tables"
                raise InputError(f"--{flag.replace('_', '-')} is for {meant}, not for {listed(group)}")


def _read_named(inputs: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted) -> DatasetBuilder:
    """Read the formats whose samples can have names, with labels and a mask from other files."""
    labels = None
    label_column = options.labels
    if _names_a_file(options.labels):
        labels = side_files.read_labels(str(options.labels), files, options)
        label_column = NONE
    builder = read_named(inputs, options, label_column, labels, fitted, files)
    builder.labels = labels or builder.labels
    if options.mask not in (None, NONE):
        view_names = [part.name for part in builder.parts]
        marks = side_files.read_mask(options, files, len(view_names), builder.ids, view_names)
        if not marks.by_id:
            builder.require_order(marks.where)
        apply_marks(builder, marks, options)
    return builder
