"""Inputs whose samples can have names, as tables and AnnData have, joined into one builder."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from bacdl_cli.core.io.arrays.modalities import Modalities, only_count
from bacdl_cli.core.io.arrays.variables import Files
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import DatasetBuilder, RawView, without_codes
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.options import NONE, Fitted, Input, Reading, ReadOptions, by_name, format_of
from bacdl_cli.core.utils.errors import ADDING_FLAGS, Ambiguous, InputError
from bacdl_cli.core.utils.messages import listed


def read_named(
    inputs: Sequence[Input],
    options: ReadOptions,
    label_column: str | None,
    labels: Labels | None,
    fitted: Fitted,
    read_already: Files,
) -> DatasetBuilder:
    """Read the views. ``labels``, from another file, only help to tell a table's samples."""
    tables = [entry for entry in inputs if format_of(entry.path).kind is Reading.TABLE]
    if len(tables) == len(inputs):
        return _read_tables(tables, options, label_column, labels, fitted, (), read_already)
    builder = DatasetBuilder(inputs[0].path.stem, listed(inputs))
    files = {entry: format_of(entry.path).read(entry.path, builder.notices) for entry in inputs if entry not in tables}
    files = {entry: file.as_asked(entry.options) for entry, file in files.items()}
    for key in options.obsm:
        if key != NONE and not any(key in file.members for file in files.values()):
            raise InputError(f"--obsm: {listed(files)} has no {key} in obsm")
    if len(inputs) == 1 and options.views:
        [(entry, file)] = files.items()
        options = replace(options, views=tuple(by_name(name, list(file.members)) for name in options.views))
        inputs = [replace(entry, options=options)]
        files = {inputs[0]: file}
    parts = _modality_parts(files, options, bool(tables), builder.notices)
    in_obs = _first_labels(files, label_column)
    modality_names = {part.name for part in parts}
    wanted = [name for name in options.views if name not in modality_names]
    beside = None
    if tables and (wanted or not options.views):
        shared = replace(options, views=tuple(wanted))
        tables = [_with_views(entry, options.views, shared.views) for entry in tables]
        id_lists = [part.ids for part in parts if part.ids and not only_count(part.ids)]
        known_ids = [sample for ids in id_lists for sample in ids]
        column_in_tables = NONE if in_obs else label_column
        beside = _read_tables(tables, shared, column_in_tables, labels or in_obs, fitted, known_ids, read_already)
        parts += [replace(part, ids=beside.ids) for part in beside.parts]
        builder.notices += beside.notices
    builder.parts = sorted(parts, key=lambda part: _place(part, inputs, options.views))
    _join(builder, inputs, files)
    builder.roles = {"views": listed((part.name for part in builder.parts), 12)}
    if builder.ids:
        builder.roles["IDs"] = "obs_names"
    if beside and (beside.labels or (label_column and not in_obs)):
        builder.labels = beside.labels
    elif label_column != NONE:
        builder.labels = _obs_labels(builder, files, label_column, options.groupings)
    return builder


def _read_tables(
    inputs: Sequence[Input],
    options: ReadOptions,
    label_column: str | None,
    labels: Labels | None,
    fitted: Fitted,
    known_ids: Sequence[str],
    read_already: Files,
) -> DatasetBuilder:
    from bacdl_cli.core.io.tables.files import input_grids, stem
    from bacdl_cli.core.io.tables.read import read_views

    grids = input_grids(inputs, read_already.grids)
    try:
        builder = read_views(grids, options, label_column, labels, fitted, known_ids)
    except InputError as error:
        if len(inputs) > 1 or len(grids) == 1 or options.views or options.sheet:
            raise
        # Nobody has said that the tables of this one file are views of the same samples.
        largest = max(grids, key=lambda grid: sorted(grid.cells.shape)).name
        alone = {"--views": largest}
        if not isinstance(error, Ambiguous):
            raise Ambiguous(str(error), alone) from None
        if error.flags.keys() <= {*ADDING_FLAGS, "--id-pattern"}:
            raise Ambiguous(error.doubt, error.flags, {**error.otherwise, f"only {largest} is wanted": alone}) from None
        raise Ambiguous(error.doubt, alone, {"all its tables are wanted": error.flags}) from None
    builder.name = stem(inputs[0].path)
    return builder


def _with_views(entry: Input, shared: Sequence[str], views: tuple[str, ...]) -> Input:
    return replace(entry, options=replace(entry.options, views=views)) if entry.options.views == shared else entry


def _first_labels(files: dict[Input, Modalities], label_column: str | None) -> Labels | None:
    """The labels in the first file whose ``obs`` has this column."""
    for entry, file in files.items():
        if label_column and label_column in file.columns():
            return file.labels(label_column, entry.options.id_pattern)
    return None


def _view_names(entry: Input, file: Modalities, stems: list[str]) -> dict[str, str]:
    """The file's modalities, each under the name of its view. ``stems`` are those of all files without a given name."""
    own_name = entry.name
    if not own_name and stems.count(entry.path.stem) > 1:
        # Files with one stem, as rna/data.h5ad and atac/data.h5ad, go by their folders.
        own_name = f"{entry.path.absolute().parent.name}/{entry.path.name}"
    modalities = {}
    for modality in file.members:
        stands_for_file = modality == entry.path.stem or len(file.members) == 1
        view_name = own_name if own_name and stands_for_file else modality
        modalities[view_name] = modality
    return modalities


def _modality_parts(
    files: dict[Input, Modalities], options: ReadOptions, beside_tables: bool, notices: list[str]
) -> list[RawView]:
    """The chosen modalities. ``files`` keep only what concerns those."""
    stems = [entry.path.stem for entry in files if not entry.name]
    parts: list[RawView] = []
    layers: list[str] = []
    known: list[str] = []
    for entry, file in files.items():
        called = _view_names(entry, file, stems)
        known += called
        wanted = [name for name in entry.options.views or called if name in called]
        chosen = [called[name] for name in wanted]
        file = files[entry] = file.only(chosen)
        if entry.options.layer != options.layer:
            _require_layer(entry.options.layer, file.layers(chosen), str(entry))
        layers += file.layers(chosen)
        found = file.parts(chosen, entry.options.layer, entry.options.id_pattern, notices, bool(options.repeats))
        parts += [
            without_codes(replace(part, name=name, zero_rows=entry.options.zero_rows), entry.options.na)
            for part, name in zip(found, wanted, strict=True)
        ]
    if not beside_tables and (unknown := [name for name in options.views if name not in known]):
        raise InputError(f"{listed(files)} has no modality {unknown[0]}; it has {listed(known)}")
    _require_layer(options.layer, layers, listed(files))
    return parts


def _require_layer(layer: str | None, layers: Sequence[str], where: str) -> None:
    if layer and layer not in layers:
        raise InputError(f"there is no layer {layer} in {where}, but {listed(dict.fromkeys(layers)) or 'only X'}")


def _place(part: RawView, inputs: Sequence[Input], wanted: Sequence[str]) -> int:
    """Views keep the order of ``--views``, or else of their files."""
    if part.name in wanted:
        return wanted.index(part.name)
    return next((at for at, entry in enumerate(inputs) if f"{part.where}:".startswith(f"{entry}:")), len(inputs))


def _join(builder: DatasetBuilder, inputs: Sequence[Input], files: dict[Input, Modalities]) -> None:
    """Join on IDs. Row numbers are none: they match only one another, and only in equal counts."""
    parts = builder.parts
    unnamed = [part for part in parts if part.ids is None or only_count(part.ids)]
    named = [part for part in parts if part not in unnamed]
    if len({part.values.shape[0] for part in unnamed}) > 1:
        sizes = listed(f"{part.where} has {part.values.shape[0]}" for part in unnamed)
        raise InputError(f"the samples have only row numbers, in different counts ({sizes}); set each one's obs_names")
    # What is left of row numbers once samples were dropped still says which those were.
    kept_numbers = unnamed and all(set(part.ids or ()) <= set(unnamed[0].ids or ()) for part in named)
    if unnamed and named and not kept_numbers:
        raise InputError(
            f"{named[0].where} names its samples, but {unnamed[0].where} does not; give it IDs or obs_names"
        )
    if len(files) > 1:
        _require_one_study(parts)
    if any(part.ids is None for part in parts):
        builder.count()
        return
    first = inputs[0]
    order = files[first].ids(first.options.id_pattern, may_merge=True)[0] if len(inputs) == 1 else ()
    builder.join(order, any(entry.options.id_pattern for entry in inputs), first.options.repeats)


def _require_one_study(parts: Sequence[RawView]) -> None:
    """Files of the same features are views only where their IDs show that they have the same samples."""
    for one, other in itertools.combinations(parts, 2):
        if one.features and one.features == other.features and not all(map(names.is_counted_feature, one.features)):
            ids = set(one.ids or ())
            others = set(other.ids or ())
            if only_count(one.ids or ()) or 2 * len(ids & others) < min(len(ids), len(others)):
                raise Ambiguous(
                    f"{one.where} and {other.where} have the same features and mostly other samples, as batches do "
                    "(if they are views, give them the same obs_names)",
                    {"--stack": ""},
                )


def _obs_labels(
    builder: DatasetBuilder, files: dict[Input, Modalities], column: str | None, batches: list[str]
) -> Labels | None:
    """The labels in ``obs``. Files that have the same column must agree on it."""
    column = column or next(
        filter(None, (file.label_column(batches, builder.notices) for file in files.values())), None
    )
    if column is None:
        return None
    having = {entry: file for entry, file in files.items() if column in file.columns()} or files
    found = [file.labels(column, entry.options.id_pattern) for entry, file in having.items()]
    if column not in batches:
        builder.parts = [
            replace(part, annotations={name: values for name, values in part.annotations.items() if name != column})
            for part in builder.parts
        ]
    if len(found) == 1:
        return replace(found[0], numbered=False)
    copies = [classes.align(labelling, builder.count(), builder.ids, builder.where) for labelling in found]
    return replace(classes.merge(copies, listed(labelling.where for labelling in found)), ids=builder.ids)
