"""The groupings that ``--batch`` and ``--guide`` name, as text per sample."""

from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, crossed
from bacdl_cli.core.io import side_files
from bacdl_cli.core.io.arrays.variables import Files
from bacdl_cli.core.io.common import classes
from bacdl_cli.core.io.common.builder import DatasetBuilder
from bacdl_cli.core.io.common.formats import format_of, split_source
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.notices import Notice
from bacdl_cli.core.utils.wording import counted, listed


def with_batches(dataset: Dataset, options: ReadOptions, files: Files, builder: DatasetBuilder) -> Dataset:
    """The dataset with its batches, which are among its annotations too. ``builder`` has made it."""
    groupings, notices = {}, []
    for source in dict.fromkeys(options.batch):
        name, levels, said = _grouping("--batch", source, dataset, options, files, builder)
        groupings[source if name in groupings else name] = levels
        unknown = int((levels == "").sum())
        notices += said + [f"--batch {source} gives no batch for {counted(unknown, 'sample')}"] * bool(unknown)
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
        found = side_files.read_labels(source, files, options)
        if found.ids is None:
            builder.require_order(found.where)
        found = classes.align(found, dataset.samples, dataset.ids, builder.where)
        columns, notices = {name: found.named()}, list(filter(None, [found.by_position]))
    else:
        from bacdl_cli.core.io.per_sample.annotations import read_annotations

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
