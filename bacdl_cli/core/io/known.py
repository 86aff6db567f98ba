"""Read what is known of a run's samples after the fit: labels to score, true classes and annotations."""

import json
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.io import side_files
from bacdl_cli.core.io.arrays.variables import Files
from bacdl_cli.core.io.common.classes import Labels, align
from bacdl_cli.core.io.common.ids import cut_leniently, match, numbered
from bacdl_cli.core.io.common.options import NONE, Reading, ReadOptions, format_of, split_source
from bacdl_cli.core.io.load import load
from bacdl_cli.core.io.tables.sample_table import grid_labels, read_annotations
from bacdl_cli.core.io.tables.text import parse_text
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import Notice, counted, listed
from bacdl_cli.core.utils.scratch import require_whole


@dataclass(frozen=True, eq=False)
class Predicted:
    """A clustering."""

    labels: Array
    """From 0, with -1 for a sample that has none."""
    ids: tuple[str, ...] | None
    where: str
    guided: Array | None = None
    """Per sample of a guided run, whether the guide gave its class."""


def read_predicted(source: str | Path) -> Predicted:
    """Labels from a run folder, a label file, or standard input (``-``)."""
    path = Path(source)
    if str(source) == "-":
        found = grid_labels(parse_text(sys.stdin.buffer, "standard input"), None)
    elif path.is_dir() and not format_of(path).is_folder:
        require_whole(path)
        if not (path / "labels.csv").is_file():
            raise InputError(f"{path} is not a run folder: it has no labels.csv")
        path /= "labels.csv"
        found = side_files.read_labels(str(path), Files())
    else:
        found = side_files.read_labels(str(source), Files())
    has_ids = _run_has_ids(path.with_name("run.json")) if path.name == "labels.csv" else None
    has_ids = not found.numbered if has_ids is None else has_ids
    # Keep the clusters' own numbers. Here -1 is never a class, not even beside 1 alone.
    if all(name == "-1" or (name.isdecimal() and len(name) < 19) for name in found.names):
        labels = np.array([*map(int, found.names), -1])[found.codes]
    else:
        labels = found.codes
    return Predicted(labels, found.ids if has_ids else None, found.where, _guided(path))


def _guided(path: Path) -> Array | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if not file.readline(100).rstrip().endswith(b",name,guided"):
            return None
    return np.asarray(side_files.read_labels(f"{path}:guided", Files()).named() == "1")


def _run_has_ids(record: Path) -> bool | None:
    try:
        return bool(json.loads(record.read_bytes())["ids"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def without_guided(truth: Labels, guided: Array | None) -> Labels:
    """The true classes of the samples that a guide did not give, which alone can be scored."""
    if guided is None or not guided.any():
        return truth
    codes = np.where(guided, -1, truth.codes)
    if (codes < 0).all():
        raise InputError(f"{truth.where} gives a class only to samples of the guide, so nothing is left to score")
    return replace(truth, codes=codes, notices=(*truth.notices, f"left out the {guided.sum():,} samples of the guide"))


def read_truth(
    source: str | Path,
    samples: int,
    ids: Sequence[str] | None,
    other: str = "the run",
    options: ReadOptions | None = None,
) -> Labels:
    """True classes from a data file, a label file or ``FILE:VARIABLE``, in the order of ``other``'s samples.

    They are joined by ID where both sides have IDs. Show the result's ``notices`` and ``by_position``.
    """
    path, variable = split_source(str(source))
    holds_data = path is not None and format_of(path).holds_data
    try:
        truth = side_files.read_labels(str(source), Files(), options)
    except InputError as error:
        if isinstance(error, Ambiguous) and (named := error.flags.get("--labels", NONE)) != NONE:
            raise Ambiguous(error.doubt, {"--truth": named}) from error
        if path is None or variable or not holds_data:
            raise
        # Labels under an unusual name, or kept per view for its present samples, take the whole layout.
        try:
            dataset = load([path], options)
        except InputError:
            raise error from None
        if dataset.labels is None:
            raise
        where = dataset.roles["labels"]
        notice = f"took {where} as the true classes"
        truth = Labels(dataset.labels, dataset.class_names or (), where, dataset.ids, notices=(notice,))
    if holds_data and not ids:
        truth = replace(truth, ids=None)
    if ids and truth.ids and not truth.numbered and options and options.id_pattern:
        # Several samples may be one patient's.
        patients, places = numbered(cut_leniently(ids, options.id_pattern))
        aligned = align(truth, len(patients), patients, other)
        return replace(aligned, codes=aligned.codes[places], ids=tuple(ids))
    aligned = align(truth, samples, ids, other)
    if ids and not truth.ids:
        return replace(aligned, by_position=f"{truth.where} has no IDs, so it was matched to {other} by position")
    return aligned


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
