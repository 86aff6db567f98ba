"""Labels, masks, batches and guides from where a flag points, in a file of any format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, crossed
from bacdl_cli.core.io.arrays.labels_and_masks import label_variable, mask_like, variable_labels, variable_marks
from bacdl_cli.core.io.arrays.variables import Files, saved_annotations, stored_ids
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import DatasetBuilder
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.masks import Marks
from bacdl_cli.core.io.common.options import Reading, ReadOptions, format_of, split_source
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import Notice, counted, listed


def read_labels(source: str, files: Files, options: ReadOptions | None = None) -> Labels:
    """The labels that ``--labels`` or ``--truth`` points at. Of ``options``, only ``id_pattern`` counts."""
    path, variable = files.locate(source)
    if path is None:
        raise InputError(f"{source}: no such file")
    form = format_of(path)
    pattern = options.id_pattern if options else None
    if form.kind is Reading.TABLE:
        from bacdl_cli.core.io.tables.sample_table import table_labels

        return table_labels(path, variable, options)
    if form.kind is Reading.MODALITIES:
        modalities = form.read(path, [])
        if not (column := variable or modalities.label_column(None, [])):
            raise InputError(f"found no labels in {path}; name a column of obs as {path}:COLUMN")
        found: Labels = modalities.labels(column, pattern)
        return found
    file = files.open(path)
    variable = variable or label_variable(file, set()) or (next(iter(file.values)) if len(file.values) == 1 else None)
    if variable is None:
        raise InputError(f"found no labels in {path}, which has {file.listing()}; name them as {path}:VARIABLE")
    saved = saved_annotations(file)
    labels = (
        classes.encode(saved[variable], file.where(variable))
        if variable in saved
        else variable_labels(file, variable, options)
    )
    ids = stored_ids(file, pattern)
    return replace(labels, ids=ids) if ids and not labels.ids and len(ids) == len(labels.codes) else labels


def read_mask(
    options: ReadOptions, files: Files, views: int, ids: Sequence[str] | None, view_names: Sequence[str]
) -> Marks:
    """The mask that ``--mask`` points at."""
    path, variable = files.locate(str(options.mask))
    if path is None:
        raise InputError(f"{options.mask}: no such file")
    if format_of(path).kind is Reading.MODALITIES:
        raise InputError(f"--mask takes a table, or a .mat, .npz or .npy file, not {path}")
    if format_of(path).kind is Reading.TABLE:
        from bacdl_cli.core.io.tables.sample_table import table_marks

        return table_marks(path, variable, views, options.fold, ids, view_names, options)
    file = files.open(path)
    if variable is None:
        found = list(mask_like(file, set(), views)) if len(file.values) != 1 else list(file.values)
        found = [name for name in found if names.is_mask(name)] or found
        if len(found) > 1:
            raise Ambiguous(f"{path} has several masks ({listed(found)})", {"--mask": file.where(found[0])})
        if not found:
            raise InputError(f"{path} has no mask for {views} views ({file.listing()})")
        variable = found[0]
    file.order_masks(ids, options.id_pattern, file.members(variable))
    return variable_marks(file, variable, views, options.fold)


def with_batches(dataset: Dataset, options: ReadOptions, files: Files, builder: DatasetBuilder) -> Dataset:
    """The dataset with its batches, which are among its annotations too. ``builder`` has made it."""
    groupings, notices = {}, []
    for source in dict.fromkeys(options.batch):
        name, levels, said = _grouping("--batch", source, dataset, options, files, builder)
        groupings[source if name in groupings else name] = levels
        unknown = int((levels == "").sum())
        notices += said + ([f"--batch {source} gives no batch for {counted(unknown, 'sample')}"] if unknown else [])
    return replace(
        dataset,
        batches=crossed(list(groupings.values())),
        annotations=dataset.annotations | groupings,
        notices=(*dataset.notices, *dict.fromkeys(notices)),
        roles=dataset.roles | {"batch": ",".join(options.batch)},
    )


def with_guide(dataset: Dataset, options: ReadOptions, files: Files, builder: DatasetBuilder) -> Dataset:
    """The dataset with the classes that ``--guide`` gives some of its samples."""
    _, known, said = _grouping("--guide", str(options.guide), dataset, options, files, builder)
    # As among labels, -1 means unknown, except in the coding -1 and +1 beside samples that have no value.
    if set(known.tolist()) != {"", "-1", "1"}:
        known = np.where(known == "-1", "", known)
    if (known == "").all():
        raise InputError(f"--guide {options.guide} gives no sample a class")
    # Most samples are expected to have no row.
    notices: list[str] = [notice for notice in said if isinstance(notice, Notice)]
    notices.append(
        f"the guide gives {counted(int((known != '').sum()), 'sample')} a class; scores and tests leave those out"
    )
    roles = dataset.roles | {"guide": str(options.guide)}
    return replace(dataset, guide=known, notices=(*dataset.notices, *notices), roles=roles)


def _grouping(
    flag: str, source: str, dataset: Dataset, options: ReadOptions, files: Files, builder: DatasetBuilder
) -> tuple[str, Array, list[str]]:
    """The name of one column, each sample's level in it, and notices."""
    notices: list[str] = []
    path, name = (None, source) if source in dataset.annotations else split_source(source)
    if path is None and files.main and (place := files.open(files.main).column(source)):
        name = place[1]
    if path is None:
        columns = dataset.annotations
        known = None if name in columns else dataset.named_labels()
        if known is not None and dataset.roles["labels"].endswith(f":{name}"):
            columns = {str(name): known}
    elif format_of(path).holds_data:
        if name is None:
            raise InputError(f"{flag} needs a column or variable; name it as {path}:NAME")
        found = read_labels(source, files, options)
        if found.ids is None:
            builder.require_order(found.where)
        found = classes.align(found, dataset.samples, dataset.ids, builder.where)
        columns = {name: found.named()}
        notices = list(filter(None, [found.by_position]))
    else:
        from bacdl_cli.core.io.tables.sample_table import read_annotations

        columns, notices = read_annotations(source, dataset.ids, dataset.samples, options, builder.ordered)
        if name not in columns and len(columns) == 1:
            name = next(iter(columns))
    if name is None or name not in columns:
        has = f"there are {listed(columns)}" if columns else "there are none, so write FILE:COLUMN"
        raise InputError(f"{flag} {source} names no column that describes the samples; {has}")
    return name, _as_names(columns[name], f"{flag} {source}"), notices


def _as_names(column: Array, source: str) -> Array:
    if column.dtype.kind == "f":
        numbers, codes = np.unique(column, return_inverse=True)
        if (numbers[np.isfinite(numbers)] % 1).any() and 2 * len(numbers) > len(column):
            raise InputError(f"{source} holds measurements such as {numbers[0]:g}, but it must hold groups")
        column = np.array(["" if np.isnan(number) else f"{number:.15g}" for number in numbers])[codes]
    if (column == "").all():
        raise InputError(f"{source} gives no sample a group")
    return np.array(column.tolist(), str)
