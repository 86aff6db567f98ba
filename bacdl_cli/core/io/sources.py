"""Labels, masks, IDs and names: found among a file's variables, or where a flag points."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from bacdl_cli.core.io import classes, names
from bacdl_cli.core.io.arrays.variables import (
    Files,
    Variables,
    is_measurement,
    is_numeric,
    is_text,
    is_vector,
)
from bacdl_cli.core.io.builder import DatasetBuilder
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.io.formats import Kind, format_of
from bacdl_cli.core.io.ids import cut, require_distinct
from bacdl_cli.core.io.options import NONE, ReadOptions
from bacdl_cli.core.io.presence import Marks, apply_marks, folds, read_marks
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

_IDS = r"ids?|sample(ids?|names?)|obsnames"


def label_variable(file: Variables, used: set[str]) -> str | None:
    """The variable that has a label's name. Several must describe the same classes."""
    found = [
        name
        for name, value in file.with_families().items()
        if names.is_label(name) and value is not None and not used & file.members(name).keys()
        if isinstance(value, list) or max(value.shape, default=0)
    ]
    if len(found) < 2:
        return found[0] if found else None
    readable = {}
    for name in found:
        try:
            readable[name] = variable_labels(file, name).codes
        except InputError:
            continue
    # A shorter one, such as "classes", only lists the classes.
    longest = max(map(len, readable.values()), default=0)
    full = {name: codes for name, codes in readable.items() if len(codes) == longest}
    if len({_partition(codes) for codes in full.values()}) > 1:
        raise InputError(f"{file.path} has several labellings ({listed(full)}); pick one with --labels")
    return next(iter(full or found))


def _partition(codes: Array) -> bytes:
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first[inverse].tobytes()


def variable_labels(file: Variables, name: str) -> Labels:
    """The labels in a variable, under the class names that the file gives."""
    value = file.get(name)
    if (
        isinstance(value, list)
        and len(value) > 1
        and all(isinstance(own, np.ndarray) and own.size == 1 for own in value)
    ):
        # A cell holds a number per sample, or else one sample's class once per view.
        numbers = np.concatenate([own.reshape(1) for own in value])
        value = numbers if len(np.unique(numbers)) > 1 else numbers[:1]
    if value is None or (isinstance(value, list) and not all(hasattr(own, "shape") for own in value)):
        raise InputError(f"{file.where(name)} holds no labels; name them with --labels, or pass --labels none")
    labels = classes.from_variable(value, file.where(name))
    saved = file.text(r"(class|label|target)(meanings?|names?)", len(labels.names))
    if saved and len(set(saved)) == len(saved) and all(own.isdigit() for own in labels.names):
        labels = replace(labels, names=tuple(saved[at] for at in np.argsort(np.argsort([*map(int, labels.names)]))))
    return labels


def unnamed_labels(file: Variables, used: set[str], samples: int) -> Labels | None:
    """Labels under an unusual name: the one vector that sorts the samples into a few classes."""
    found = []
    for name, value in file.values.items():
        usable = (is_vector(value) and value.dtype != bool) or is_text(value)
        if usable and max(value.shape, default=0) == samples and name not in used and not names.is_no_label(name):
            with suppress(InputError):
                found.append(variable_labels(file, name))
    found = [labels for labels in found if 1 < len(labels.names) <= samples / 3]
    if len(found) != 1:
        return None
    return replace(found[0], notices=(f"took {found[0].where} as the true classes; if not, pass --labels none",))


def read_labels(source: str, files: Files, options: ReadOptions | None = None) -> Labels:
    """The labels that ``--labels`` or ``--truth`` points at. Of ``options``, only ``id_pattern`` counts."""
    path, variable = files.locate(source)
    if path is None:
        raise InputError(f"{source}: no such file")
    form, pattern = format_of(path), options.id_pattern if options else None
    if form.kind is Kind.TABLE:
        from bacdl_cli.core.io.tables.labels import table_labels

        return table_labels(path, variable, options)
    if form.kind is Kind.MODALITIES:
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
        classes.encode(saved[variable], file.where(variable)) if variable in saved else variable_labels(file, variable)
    )
    ids = stored_ids(file, pattern)
    return replace(labels, ids=ids) if ids and len(ids) == len(labels.codes) else labels


def restore(builder: DatasetBuilder, file: Variables, marks: Marks, options: ReadOptions) -> None:
    """Apply what bacdl recorded in a file of its own. ``--mask none`` uncovers the estimates of ``impute``."""
    if options.mask != NONE or any(sparse.issparse(part.values) for part in builder.parts):
        apply_marks(builder, marks, ReadOptions(index_lists="present", index_base=1))
        # As part of each view, this outlasts a further mask from --mask.
        builder.parts = [part.only(builder.observed(r)) for r, part in enumerate(builder.parts)]
    builder.annotations = saved_annotations(file)
    builder.normalized = (file.text("normalized", 1) or ("none",))[0]
    if builder.normalized not in ("none", "paper"):
        raise InputError(f"{file.where('normalized')} is {builder.normalized!r}, not none or paper")


def saved_annotations(file: Variables) -> dict[str, Array]:
    """The annotations that ``preprocess`` wrote."""
    saved = file.text("annotationnames") if file.is_ours else None
    return {name: as_annotation(file, file.get(f"annotation_{at}")) for at, name in enumerate(saved or ())}


def as_annotation(file: Variables, vector: Array) -> Array:
    """A vector as floats or as text."""
    return np.array(file.strings(vector), str) if is_text(vector) else vector.reshape(-1).astype(np.float64)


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
        if listing and not all(np.array_equal(own, value[0]) for own in value):
            raise InputError(
                f"{file.where(name)} gives each view other IDs, but only tables are joined on IDs; "
                "save a table per view, or give the views the same rows, with NaN for a missing sample"
            )


def gather_marks(file: Variables, variables: Sequence[str]) -> None:
    """Replace vectors that are named after the views, as ``rna_mask`` and ``protein_mask``, by ``*_mask``."""
    prefixed = len({name.partition("_")[0] for name in variables}) == 1
    stems = [name.split("_", 1)[-1] if prefixed else name for name in variables]
    for pattern in [name.replace(stems[0], "*", 1) for name in file.values if stems[0] in name]:
        members = [pattern.replace("*", stem) for stem in stems]
        complete = len(set(members)) > 1 and set(members) <= file.values.keys()
        if complete and names.may_be_mask(pattern) and members[0] not in itertools.chain(*file.families().values()):
            file.values[pattern] = [file.values.pop(name) for name in members]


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


def variable_marks(file: Variables, name: str, views: int, fold: int | None) -> Marks:
    """The mask or index lists in a variable."""
    return read_marks(file.get(name), name, file.where(name), views, fold, int(file.is_matlab))


def _mask_like(file: Variables, used: set[str], views: int) -> dict[str, int]:
    """The variables that could be masks, each with its number of folds."""
    found = {}
    for name, value in file.with_families().items():
        if used & {name, *file.members(name)} or names.is_label(name):
            continue
        try:
            variable_marks(file, name, views, 1)
        except InputError:
            continue
        found[name] = len(folds(value, views))
    return found


def stored_marks(file: Variables, used: set[str], views: int, fold: int | None) -> tuple[Marks | None, list[Marks]]:
    """The mask that an input declares by its name, and other variables that could be one.

    Sets of several masks are experiments on complete data, and apply only when ``--fold`` asks for one.
    """
    found = _mask_like(file, used, views)
    if fold is not None:
        sets = [name for name, count in found.items() if count > 1]
        if len(sets) != 1:
            has = f"several sets of masks ({listed(sets)})" if sets else "no set of masks"
            raise InputError(f"--fold needs --mask here: {file.path} has {has}")
        return variable_marks(file, sets[0], views, fold), []
    for name, value in file.with_families().items():
        doubtful = name not in found and names.is_mask(name) and not used & {name, *file.members(name)}
        if doubtful and (isinstance(value, list) or (is_numeric(value) and not is_vector(value))):
            try:
                variable_marks(file, name, views, 1)
            except InputError as error:
                raise InputError(f"{error}; to ignore it, pass --mask none") from error
    single = [variable_marks(file, name, views, None) for name, count in found.items() if count == 1]
    declared = [marks for marks in single if names.is_mask(marks.name)] or [
        marks
        for marks in single
        if re.fullmatch(r"idxs?|inds?|indx|sn", names.leaf(marks.name)) and (views > 1 or marks.flags)
    ]
    if len(declared) > 1:
        raise InputError(
            f"{file.path} has several masks ({listed(marks.name for marks in declared)}); pick with --mask"
        )
    return (declared[0], []) if declared else (None, single)


def read_mask(
    options: ReadOptions, files: Files, views: int, ids: Sequence[str] | None, view_names: Sequence[str]
) -> Marks:
    """The mask that ``--mask`` points at."""
    path, variable = files.locate(str(options.mask))
    if path is None:
        raise InputError(f"{options.mask}: no such file")
    if format_of(path).kind is Kind.MODALITIES:
        raise InputError(f"--mask takes a table, or a .mat, .npz or .npy file, not {path}")
    if format_of(path).kind is Kind.TABLE:
        from bacdl_cli.core.io.tables.masks import table_marks

        return table_marks(path, variable, views, options.fold, ids, view_names, options)
    file = files.open(path)
    if variable is None:
        found = list(_mask_like(file, set(), views)) if len(file.values) != 1 else list(file.values)
        found = [name for name in found if names.is_mask(name)] or found
        if len(found) != 1:
            has = f"several masks ({listed(found)})" if found else f"no mask for {views} views ({file.listing()})"
            raise InputError(f"{path} has {has}; name one as --mask {path}:VARIABLE")
        variable = found[0]
    return variable_marks(file, variable, views, options.fold)
