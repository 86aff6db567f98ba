"""IDs, names and annotations among a file's variables."""

import re
from dataclasses import replace

import numpy as np

from bacdl_cli.core.io.arrays.variables import Variables, is_measurement, is_text
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.builder import DatasetBuilder
from bacdl_cli.core.io.common.ids import cut, require_distinct
from bacdl_cli.core.io.common.options import NONE, ReadOptions
from bacdl_cli.core.io.common.presence import Marks, apply_marks
from bacdl_cli.core.io.common.shapes import is_vector
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import InputError

_IDS = r"ids?|sample(ids?|names?)|obsnames"


def stored_ids(file: Variables, pattern: str | None = None, one_too: bool = False) -> tuple[str, ...] | None:
    """The samples' IDs, where the file has them. A single one is taken for the file's own, unless ``one_too``."""
    ids = file.text(_IDS)
    for name, value in file.values.items():
        if not ids and re.fullmatch(_IDS, names.leaf(name)) and is_vector(value) and isinstance(value, np.ndarray):
            numbers = np.sort(value, axis=None)
            whole = value.dtype.kind in "iuf" and np.isfinite(numbers).all() and not is_measurement(value)
            # Numbers from 0 or 1 may only count the rows.
            if whole and len(numbers) and numbers[0] > 1 and np.diff(numbers).all():
                ids = tuple(str(int(number)) for number in value.flat)
    if ids and len(ids) == 1 and not file.is_ours and not one_too:
        return None
    require_distinct(ids or (), str(file.path))
    return cut(ids, pattern, str(file.path)) if ids else None


def require_same_ids(file: Variables, views: int) -> None:
    """Refuse IDs that are given per view and differ, since matching the rows by position would mix up samples."""
    for name, value in file.with_families().items():
        named = re.fullmatch(rf"(x|v|view)?({_IDS})", names.leaf(name))
        listing = named and isinstance(value, list) and len(value) == views
        if listing and not all(np.array_equal(item, value[0]) for item in value):
            raise InputError(
                f"{file.where(name)} gives each view other IDs, but only tables are joined on IDs; "
                "save a table per view, or give the views the same rows, with NaN for a missing sample"
            )


def feature_names(file: Variables, slot: int, slots: int, width: int) -> tuple[str, ...] | None:
    """A view's feature names, from ``feature_names_0`` and so on, or from a cell with an entry per view."""
    value = file.values.get(f"feature_names_{slot}")
    cell = file.values.get("feature_names")
    if isinstance(cell, list) and len(cell) == slots:
        value = cell[slot]
    elif cell is not None and is_text(cell):
        # A cell of one name a view reads as plain text, as do the names of a lone view.
        value = cell if slots == 1 else cell[slot : slot + 1] if cell.size == slots else value
    return file.strings(value) if value is not None and is_text(value) and value.size == width else None


def vector_annotations(file: Variables, used: set[str], samples: int, batches: list[str]) -> dict[str, Array]:
    """The unused variables with a value per sample, but for IDs and what splits or indexes the samples."""
    found = {}
    for name, value in file.values.items():
        usable = is_text(value) or (isinstance(value, np.ndarray) and is_vector(value) and value.dtype.kind != "c")
        if not usable or value.size != samples or name in file.tables:
            continue
        word = names.leaf(name)
        bookkeeping = re.fullmatch(_IDS, word) or re.search(r"names?|meanings?", word) or names.is_no_label(name)
        if name in batches or (name not in used and ("batch" in word or not bookkeeping) and samples > 1):
            found[name] = as_annotation(file, value)
    return found


def saved_annotations(file: Variables) -> dict[str, Array]:
    """The annotations that ``preprocess`` wrote."""
    saved = file.text("annotationnames") if file.is_ours else None
    return {name: as_annotation(file, file.get(f"annotation_{at}")) for at, name in enumerate(saved or ())}


def as_annotation(file: Variables, vector: Array) -> Array:
    """A vector as floats or as text."""
    return (
        classes.annotation(np.array(file.strings(vector), str))
        if is_text(vector)
        else vector.reshape(-1).astype(np.float64)
    )


def restore(builder: DatasetBuilder, file: Variables, marks: Marks, options: ReadOptions) -> None:
    """Apply what bacdl recorded in a file of its own. ``--mask none`` uncovers the estimates of ``impute``."""
    if options.mask != NONE or any(is_sparse(part.values) for part in builder.parts):
        apply_marks(builder, marks, ReadOptions(index_lists="present", index_base=1))
        # As part of each view, this outlasts a further mask from --mask.
        builder.parts = [part.only(builder.observed(r)) for r, part in enumerate(builder.parts)]
    if file.text("zerorows", 1) == ("observed",) and not options.zero_rows:
        builder.parts = [replace(part, zero_rows="observed") if part.has_zero_rows else part for part in builder.parts]
    builder.annotations = saved_annotations(file)
    builder.normalized = (file.text("normalized", 1) or ("none",))[0]
    if builder.normalized not in ("none", "paper"):
        raise InputError(f"{file.where('normalized')} is {builder.normalized!r}, not none or paper")
