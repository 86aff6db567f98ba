"""The annotations in a file of any format, in the order of a run's samples."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from bacdl_cli.core.io.common.formats import Reading, format_of, split_source
from bacdl_cli.core.io.common.ids import cut_leniently, match
from bacdl_cli.core.io.common.options import NONE, ReadOptions
from bacdl_cli.core.io.load import load
from bacdl_cli.core.io.per_sample.annotations import read_annotations
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.notices import Notice
from bacdl_cli.core.utils.wording import counted, listed


def annotations_in(
    source: str, ids: Sequence[str] | None, samples: int, options: ReadOptions, features: Collection[str] = ()
) -> tuple[dict[str, Array], list[str]]:
    """The columns of ``FILE``, or the one of ``FILE:COLUMN``, and notices. Of a table, ``features`` are left out."""
    path, column = split_source(source)
    if path is None or not format_of(path).holds_data:
        return read_annotations(source, ids, samples, options, features=features)
    columns, own_ids, count = _of_data_file(path, options)
    if column is not None and column not in columns:
        raise InputError(f"{path} has no annotation {column}; it has {listed(columns) or 'none'}")
    if not columns:
        raise InputError(f"{path} has no annotations")
    columns = columns if column is None else {column: columns[column]}

    if ids and own_ids:
        rows, notices = match(own_ids, cut_leniently(ids, options.id_pattern), str(path), "the run")
        unknown = {name: np.nan if values.dtype.kind == "f" else "" for name, values in columns.items()}
        return {name: np.append(values, unknown[name])[rows] for name, values in columns.items()}, notices
    if count != samples:
        raise InputError(f"{path} has {counted(count, 'sample')} and the run {samples:,}, and no IDs match them")
    text = f"{path if ids else 'the run'} has no IDs, so annotations were matched by position"
    return columns, [Notice("by-position", text)] if ids or own_ids else []


def _of_data_file(path: Path, options: ReadOptions) -> tuple[dict[str, Array], Sequence[str] | None, int]:
    """The annotations, the IDs and the number of samples."""
    # Neither the matrices in obsm nor the choice of labels matter here, so nothing is asked about them.
    is_anndata = format_of(path).kind is Reading.MODALITIES
    flags = {"--obsm": NONE, "--labels": NONE} if is_anndata else {}
    try:
        dataset = load([path], options.with_flags(flags))
    except Ambiguous as error:
        raise InputError(f"{error.doubt}; convert it with bacdl preprocess, which takes flags for that") from None
    return dataset.annotations, dataset.ids, dataset.samples
