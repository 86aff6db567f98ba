"""Masks and index lists: what a file declares about which samples each view has."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.assemble import DatasetBuilder
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.numeric.arrays import Array, cells_of, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import require_memory, require_shape
from bacdl_cli.core.utils.messages import listed, sized


def is_numeric(value: Any) -> bool:
    """Whether this is an array of numbers, dense or sparse."""
    return (isinstance(value, np.ndarray) or is_sparse(value)) and value.dtype.kind in "biufc"


def is_vector(value: Any) -> bool:
    """Whether this is a row, a column or nothing, of numbers."""
    return is_numeric(value) and (0 in value.shape or sum(side > 1 for side in value.shape) <= 1)


def is_binary(value: Any) -> bool:
    """Whether this is an array of zeros and ones."""
    if not is_numeric(value):
        return False
    cells = cells_of(value)
    # The first rows settle nearly every case without reading a large array.
    return all(((part == 0) | (part == 1)).all() for part in (np.atleast_1d(cells)[:4], cells))


@dataclass(frozen=True, eq=False)
class Marks:
    """A vector per view, whose meaning is still open."""

    name: str
    where: str
    vectors: Sequence[Array]
    flags: bool
    """A 0 or 1 per sample, rather than sample numbers."""
    usual_base: int = 1
    by_id: bool = False
    """Whether the vectors were put in the samples' order by their IDs."""

    def for_views(self, slots: Sequence[int]) -> "Marks":
        """The vectors of these views only."""
        return replace(self, vectors=[self.vectors[slot] for slot in slots])


def folds(value: Any, views: int) -> list[Any]:
    """The masks in a variable that may hold several."""
    if isinstance(value, list) and value and not (len(value) == views and all(map(is_vector, value))):
        return [value] if all(map(is_vector, value)) else value
    if is_numeric(value) and value.ndim == 3:
        return list(np.moveaxis(value, 2 if value.shape[1] == views else 0, 0))
    return [value]


def read_marks(value: Any, name: str, where: str, views: int, fold: int | None, usual_base: int) -> Marks:
    """Check that a variable is a mask or index lists for this many views."""
    several = folds(value, views)
    if fold is None and len(several) > 1:
        raise Ambiguous(f"{where} holds {len(several)} masks, for --fold 1 to {len(several)}", {"--fold": "1"})
    if (fold or 1) > len(several):
        raise InputError(f"--fold {fold} is out of range: {where} holds {len(several)}")
    value = several[(fold or 1) - 1]
    where += f" (fold {fold})" if len(several) > 1 else ""
    if views == 1 and is_vector(value):
        value = [value]
    elif names.may_be_mask(name) and _stacks_lists(value, views):
        value = list(value.T if value.shape[1] == views else value)
    if isinstance(value, list):
        if not all(map(is_vector, value)):
            raise InputError(f"{where} holds further sets of masks; name one, as in {name}{{1}}")
        if len(value) != views:
            raise InputError(f"{where} has {len(value)} index lists for {views} views")
        vectors = [_dense(item, where).reshape(-1) for item in value]
        flags = len({len(vector) for vector in vectors}) == 1 and all(map(is_binary, vectors))
        flags = flags and (len(vectors[0]) > 2 or vectors[0].dtype == bool)
        if not flags:
            vectors = [_sample_numbers(vector, f"{where}, view {r}") for r, vector in enumerate(vectors, 1)]
        return Marks(name, where, vectors, flags, usual_base)
    if not is_numeric(value) or value.ndim != 2 or views not in value.shape:
        size = f" is {sized(value.shape)}, and" if is_numeric(value) else ""
        raise InputError(f"{where}{size} is not a mask of samples by {views} views, nor an index list per view")
    value = _dense(value, where)
    if not is_binary(value):
        raise InputError(f"{where} is not a mask: it holds values other than 0 and 1")
    return Marks(name, where, list(value.T if value.shape[1] == views else value), True, usual_base)


def _stacks_lists(value: Any, views: int) -> bool:
    """Whether a matrix could be index lists of one length. If it is square, nothing tells which way they run."""
    matrix = isinstance(value, np.ndarray) and is_numeric(value) and value.ndim == 2
    return matrix and value.shape.count(views) == 1 and not is_binary(value)


def _dense(value: Any, where: str) -> Array:
    if is_sparse(value):
        require_memory(8.0 * value.shape[0] * value.shape[1], where)
        value = value.toarray()
    return np.asarray(value)


def _sample_numbers(vector: Array, where: str) -> Array:
    if vector.dtype.kind == "c":
        raise InputError(f"{where} holds complex numbers, not sample numbers")
    if len(odd := vector[~((vector >= 0) & (vector < 2**53) & (vector == np.round(vector)))]):
        raise InputError(f"{where}: the index {odd[0]:g} is out of range or not a whole number")
    numbers = vector.astype(np.int64)
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) < len(numbers):
        raise InputError(f"{where} lists sample {distinct[counts > 1][0]} more than once")
    return numbers


def _bases(marks: Marks, n: int | None, given: int | None) -> list[int]:
    """The numbers of the first sample that keep every index in range, the format's usual one first."""
    numbers = np.concatenate(marks.vectors)
    low = int(numbers.min(initial=1))
    high = int(numbers.max(initial=0))
    tried = [marks.usual_base, 1 - marks.usual_base] if given is None else [given]
    bases = [base for base in tried if low >= base and (n is None or high < n + base)]
    if not bases:
        index = low if low < min(tried) else high
        r = next(r for r, vector in enumerate(marks.vectors, 1) if index in vector)
        start = " counted from 0" if low == 0 else ""
        if given is not None:
            start = f" counted from {given}"
        raise InputError(f"{marks.where}: the index {index} of view {r} is out of range for {n} samples{start}")
    return bases


def place_rows(builder: DatasetBuilder, marks: Marks, n: int | None, options: ReadOptions) -> list[Array]:
    """Spread views that hold only their present rows over all samples, and return each one's samples."""
    counts = [part.values.shape[0] for part in builder.parts]
    missing = options.index_lists == "missing" or present_counts(marks, n, False) != counts
    meaning = "missing" if missing else "present"
    if marks.flags:
        n = len(marks.vectors[0])
        rows = [np.flatnonzero((vector == 0) == missing) for vector in marks.vectors]
        builder.roles["mask"] = f"{marks.where}, 1 = {meaning}"
    else:
        bases = _bases(marks, n, options.index_base)
        # Some view has the first sample, so lists of present samples that count from 0 hold a 0.
        base = bases[0] if missing else max(bases)
        rows = [vector - base for vector in marks.vectors]
        n = n or max(int(view_rows.max(initial=0)) for view_rows in rows) + 1
        require_shape([n], marks.where)
        rows = [np.setdiff1d(np.arange(n), view_rows) for view_rows in rows] if missing else rows
        builder.roles["mask"] = f"{marks.where}, {meaning} samples from {base}"
        if missing and len(bases) > 1:
            builder.notices.append(f"took {marks.where} to count from {base}; if not, pass --index-base")
    for r, part in enumerate(builder.parts):
        if part.rows.blank.any():
            raise _contradiction(builder, marks, rows[r][part.rows.blank][0], r, "present", "no values")
    builder.parts = [part.spread(view_rows, n) for part, view_rows in zip(builder.parts, rows, strict=True)]
    return rows


def present_counts(marks: Marks, n: int | None, missing: bool) -> list[int]:
    """How many samples each view has, if the marks are of present or of missing samples."""
    marked = [int(np.count_nonzero(vector)) if marks.flags else len(vector) for vector in marks.vectors]
    total = len(marks.vectors[0]) if marks.flags else n or 0
    return [total - count for count in marked] if missing else marked


def require_one_order(marks: Marks, n: int) -> None:
    """Refuse lists that name every sample, each in an order of its own: they may be the order of the rows."""
    if marks.flags or any(len(vector) != n for vector in marks.vectors):
        return
    if any((vector != marks.vectors[0]).any() for vector in marks.vectors):
        raise Ambiguous(
            f"{marks.where} lists all {n} samples in another order for each view; sort the views' rows by it, "
            "unless they are aligned already",
            {"--mask": "none"},
        )


@dataclass(frozen=True, eq=False)
class _Reading:
    missing: bool
    base: int
    mask: Array


def _readings(marks: Marks, n: int, options: ReadOptions) -> list[_Reading]:
    if marks.flags and len(marks.vectors[0]) != n:
        raise InputError(f"{marks.where} is for {len(marks.vectors[0])} samples, but the views have {n}")
    meanings = [options.index_lists == "missing"] if options.index_lists else [False, True]
    readings = []
    for missing, base in itertools.product(meanings, [0] if marks.flags else _bases(marks, n, options.index_base)):
        marked = np.zeros((n, len(marks.vectors)), bool)
        for r, vector in enumerate(marks.vectors):
            marked[vector != 0 if marks.flags else vector - base, r] = True
        readings.append(_Reading(missing, base, marked != missing))
    return readings


def _empty(builder: DatasetBuilder) -> Array:
    return np.column_stack([part.absent | part.rows.zero for part in builder.parts])


def explains_zeros(builder: DatasetBuilder, marks: Marks) -> bool:
    """Whether the marks hide only empty samples, and most of them, which makes them the mask."""
    if not any(part.rows.zero.any() for part in builder.parts):
        return False
    empty = _empty(builder)
    try:
        hidden = [~reading.mask for reading in _readings(marks, len(empty), ReadOptions())]
    except InputError:
        return False
    return any(empty[cells].all() and 2 * cells.sum() > empty.sum() for cells in hidden)


def apply_marks(builder: DatasetBuilder, marks: Marks, options: ReadOptions) -> None:
    """Settle what the marks mean, from the flags, the values and the name, and set the builder's mask."""
    readings = _readings(marks, builder.count(), options)
    absent = np.column_stack([part.absent for part in builder.parts])
    empty = _empty(builder)
    possible = [reading for reading in readings if not (reading.mask & absent).any()]
    proven = [reading for reading in possible if (reading.mask | empty).all() and reading.mask.any()]
    if not proven and absent.any() and not options.index_lists and not names.says_missing(marks.name):
        # Short of an exact match, NaNs do not turn the meaning of an index around.
        possible = [reading for reading in possible if not reading.missing]
    if not possible:
        clashing = [reading for reading in readings if (reading.mask & absent).any()]
        closest = min(clashing, key=lambda reading: int((reading.mask == absent).sum()))
        row, r = np.argwhere(closest.mask & absent)[0]
        raise _contradiction(builder, marks, row, r, "present", "no values")
    chosen = proven[0] if proven else _likeliest(marks, possible, builder)
    meaning = "missing" if chosen.missing else "present"
    told = f"1 = {meaning}" if marks.flags else f"{meaning} samples from {chosen.base}"
    builder.mask = chosen.mask
    builder.roles["mask"] = f"{marks.where}, {told}"
    if not proven and not options.index_lists:
        if not marks.flags and not options.mask:
            _require_no_values(builder, marks, ~chosen.mask & ~empty & absent.any(0))
        hidden = listed((~chosen.mask).sum(0), 12)
        builder.notices.append(f"read {marks.where} as {told}; samples hidden per view: {hidden}")


def _require_no_values(builder: DatasetBuilder, marks: Marks, hidden: Array) -> None:
    """Where NaN marks the missing samples, the file's own index may hide filler but not measurements."""
    for row, r in np.argwhere(hidden):
        values = _dense(builder.parts[r].values[[row]], marks.where)
        if np.isfinite(values).all() and values.min() < values.max():
            raise _contradiction(builder, marks, row, r, "missing", "values")


def _contradiction(builder: DatasetBuilder, marks: Marks, row: int, r: int, state: str, has: str) -> InputError:
    return Ambiguous(
        f"{marks.where} contradicts the NaNs: it has {builder.sample(row)} {state} in "
        f"{builder.parts[r].where}, which has {has} for it; check --index-lists and --index-base, or go by the NaNs",
        {"--mask": "none"},
    )


def _likeliest(marks: Marks, readings: list[_Reading], builder: DatasetBuilder) -> _Reading:
    """Choose where the values prove nothing. Masks are made so that every sample keeps a view."""
    if len({reading.missing for reading in readings}) > 1:
        sound = {reading.missing for reading in readings if reading.mask.any(1).all()}
        if names.says_missing(marks.name):
            # Masks with names like miss30 often have 1 for present.
            missing = sound == {True} or (True in sound and not marks.flags)
            settled = missing or (sound == {False} and marks.flags)
        else:
            missing = False
            settled = sound == {False} or (sound != {True} and (marks.flags or names.says_present(marks.name)))
        if not settled:
            raise Ambiguous(
                f"{marks.where} could mark the present samples or the missing ones",
                {"--index-lists": "present"},
                {"it marks the missing": {"--index-lists": "missing"}, "it is no mask": {"--mask": "none"}},
            )
        readings = [reading for reading in readings if reading.missing == missing]
    readings = [reading for reading in readings if reading.mask.any(1).all()] or readings
    if len(readings) > 1:
        builder.notices.append(f"took {marks.where} to count from {readings[0].base}; if not, pass --index-base")
    return readings[0]
