"""The one way from files to a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io import sources
from bacdl_cli.core.io.arrays.layout import read_arrays
from bacdl_cli.core.io.arrays.variables import SUFFIXES, Files, require_data, split_source
from bacdl_cli.core.io.builder import DatasetBuilder
from bacdl_cli.core.io.options import NONE, ReadOptions, items
from bacdl_cli.core.io.presence import apply_marks
from bacdl_cli.core.utils.errors import InputError

_TABLE_OPTIONS = ("id_column", "ignore_columns", "header", "decimal", "sheet")


def load(paths: Sequence[Path], options: ReadOptions | None = None, widths: Sequence[int] | None = None) -> Dataset:
    """Read one .mat, .npz or .h5mu file, or one table or array file per view.

    ``widths`` are the feature counts of a fitted run's views; they settle which way up new samples are.
    Whether the result can be clustered is for ``check_clusterable`` to say.
    """
    paths, options = [Path(path) for path in paths], options or ReadOptions()
    if not paths:
        raise InputError("no input file was given")
    for path in paths:
        require_data(path)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is given twice")
    kinds = {_kind(path) for path in paths}
    if len(kinds) > 1 or (kinds == {"h5mu"} and len(paths) > 1):
        raise InputError(
            "give one .mat, .npz or .h5mu file, or one table per view; "
            "a file of labels goes after --labels, and a mask after --mask"
        )
    for name in () if kinds == {"table"} else _TABLE_OPTIONS:
        if getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for tables, and {paths[0]} is not one")
    files = Files(paths)
    if kinds == {"arrays"}:
        builder = read_arrays(paths, options, files, widths)
    else:
        builder = _read_named(paths, options, files, widths)
    if options.fold is not None and "mask" not in builder.roles:
        raise InputError("--fold picks one of several masks; name them with --mask")
    builder.notices[:0] = [notice for file in files.opened.values() for notice in file.notices]
    return replace(builder.finish(options.zero_rows), suffix=paths[0].suffix.lower())


def source_files(paths: Sequence[Path], options: ReadOptions) -> list[Path]:
    """Every file that ``load`` reads: the inputs, and those that the options point at."""
    named = [split_source(source)[0] for source in (*items(options.views), options.labels, options.mask) if source]
    return [*paths, *(path for path in named if path)]


def _kind(path: Path) -> str:
    suffix = path.suffix.lower()
    return "arrays" if suffix in SUFFIXES else "h5mu" if suffix == ".h5mu" else "table"


def _read_named(paths: list[Path], options: ReadOptions, files: Files, widths: Sequence[int] | None) -> DatasetBuilder:
    """Read the formats whose samples can have names, with labels and a mask from other files."""
    outside = options.labels and options.labels != NONE and split_source(options.labels)[0]
    labels = sources.read_labels(str(options.labels), files) if outside else None
    column = NONE if outside else options.labels
    if _kind(paths[0]) == "h5mu":
        from bacdl_cli.core.io.arrays.h5mu import read_h5mu

        builder = read_h5mu(paths[0], items(options.views), column)
    else:
        from bacdl_cli.core.io.tables.join import read_tables

        builder = read_tables(paths, options, column, labels, widths)
    builder.labels = labels or builder.labels
    if options.mask not in (None, NONE):
        view_names = [part.name for part in builder.parts]
        marks = sources.read_mask(options, files, len(view_names), builder.ids, view_names)
        if not marks.by_id:
            builder.require_order(marks.where)
        apply_marks(builder, marks, options)
    return builder
