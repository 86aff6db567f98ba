"""The one way from files to a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.settle import settle
from bacdl_cli.core.io import sources
from bacdl_cli.core.io.arrays.layout import read_arrays
from bacdl_cli.core.io.arrays.variables import Files
from bacdl_cli.core.io.batches import with_batches
from bacdl_cli.core.io.builder import DatasetBuilder, with_coverage_notices
from bacdl_cli.core.io.formats import Reading, format_of, require_data, split_source
from bacdl_cli.core.io.named import read_named
from bacdl_cli.core.io.options import NONE, SOURCES, TABLE_FLAGS, Fitted, Input, ReadOptions, items, settled
from bacdl_cli.core.io.presence import apply_marks
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed


def load(entries: Sequence[Input | Path], options: ReadOptions | None = None, fitted: Fitted | None = None) -> Dataset:
    """Read one file that holds all views, or a file per view.

    New samples are read as the ``fitted`` views suggest, and their model settles their kinds and rows of zeros.
    Whether the result can be clustered is for ``check_clusterable`` to say.
    """
    inputs, options = settled(entries, options or ReadOptions())
    files, is_new, fitted = Files([own.path for own in inputs]), fitted is not None, fitted or Fitted()
    _require_compatible(inputs)
    _require_use_for_flags(inputs, options, files)
    if format_of(inputs[0].path).kind is Reading.VARIABLES:
        builder = read_arrays(inputs, options, files, fitted)
    else:
        builder = _read_named(inputs, options, files, fitted)
    if options.fold is not None and "mask" not in builder.roles:
        raise InputError("--fold picks one of several masks; name them with --mask")
    if len(inputs) == 1:
        builder.name = inputs[0].name or builder.name
    builder.notices[:0] = [notice for file in files.opened.values() for notice in file.notices]
    dataset = replace(builder.finish(options.zero_rows), suffix=inputs[0].path.suffix.lower())
    dataset = with_coverage_notices(dataset if is_new else settle(dataset))
    return with_batches(dataset, options, files, builder) if options.batch else dataset


def source_files(entries: Sequence[Input | Path], options: ReadOptions) -> list[Path]:
    """Every file that ``load`` reads: the inputs, and those that the options point at."""
    inputs = [Input.of(entry) for entry in entries]
    named = [
        split_source(source)[0]
        for own in (options, *(entry.options for entry in inputs))
        for flag in SOURCES
        for source in (items(own.views) if flag == "views" else [getattr(own, flag)])
        if source
    ]
    return [*(own.path for own in inputs), *(path for path in named if path)]


def _require_compatible(inputs: Sequence[Input]) -> None:
    if not inputs:
        raise InputError("no input file was given")
    for own in inputs:
        require_data(own.path)
    # A config may take several views from one file, each by flags of its own.
    readings = [(own.path.resolve(), own.options) for own in inputs]
    if twice := [own for own, reading in zip(inputs, readings, strict=True) if readings.count(reading) > 1]:
        raise InputError(f"{twice[0]} is given twice")
    formats = [format_of(own.path) for own in inputs]
    by_position = {own.kind is Reading.VARIABLES for own in formats}
    if len(by_position) > 1 or (len(inputs) > 1 and any(own.alone for own in formats)):
        raise InputError(
            "give one .mat, .npz, .zarr or .h5mu file, or one table or .h5ad per view; "
            "a file of labels goes after --labels, and a mask after --mask"
        )


def _require_use_for_flags(inputs: Sequence[Input], options: ReadOptions, files: Files) -> None:
    """Refuse a flag for all files that none has a use for, or a file's own flag that it has none for."""

    def is_for(flag: str, path: Path) -> bool:
        kind = format_of(path).kind
        if flag == "layer":
            return kind is Reading.MODALITIES
        return kind is Reading.TABLE or (kind is Reading.VARIABLES and bool(files.open(path).tables))

    for flag in (*TABLE_FLAGS, "layer"):
        shared = getattr(options, flag)
        groups = [inputs] * (shared is not None) + [[own] for own in inputs if getattr(own.options, flag) != shared]
        for group in groups:
            if not any(is_for(flag, own.path) for own in group):
                meant = ".h5ad and .h5mu files" if flag == "layer" else "tables"
                raise InputError(f"--{flag.replace('_', '-')} is for {meant}, not for {listed(group)}")


def _read_named(inputs: Sequence[Input], options: ReadOptions, files: Files, fitted: Fitted) -> DatasetBuilder:
    """Read the formats whose samples can have names, with labels and a mask from other files."""
    outside = options.labels and options.labels != NONE and split_source(options.labels)[0]
    labels = sources.read_labels(str(options.labels), files, options) if outside else None
    builder = read_named(inputs, options, NONE if outside else options.labels, labels, fitted)
    builder.labels = labels or builder.labels
    if options.mask not in (None, NONE):
        view_names = [part.name for part in builder.parts]
        marks = sources.read_mask(options, files, len(view_names), builder.ids, view_names)
        if not marks.by_id:
            builder.require_order(marks.where)
        apply_marks(builder, marks, options)
    return builder
