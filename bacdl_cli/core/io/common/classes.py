"""True classes: from numbers, text or one-hot rows to codes, and from their own order to the samples'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bacdl_cli.core.io.common.ids import match, merge_rows, numbered, rows_of
from bacdl_cli.core.io.common.names import UNKNOWN, counts_rows
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.messages import counted, sized

_FEWEST_TELLING = 8
"""So few whole numbers may be classes, whatever they are."""


@dataclass(frozen=True, eq=False)
class Labels:
    """A class for each sample."""

    codes: Array
    """Positions in ``names``; -1 for unknown."""
    names: tuple[str, ...]
    where: str
    ids: tuple[str, ...] | None = None
    numbered: bool = False
    """Whether ``ids`` have no name and only count the rows, so that they may be no IDs at all."""
    notices: tuple[str, ...] = ()
    by_position: str | None = None
    """A warning, where only one side had IDs."""
    alternatives: tuple["Labels", ...] = ()
    """The same labels under their table's other ID columns."""

    def named(self) -> Array:
        """Per sample, the name of its class; "" where unknown."""
        return np.asarray(np.array([*self.names, ""])[self.codes])


def encode(values: Array, where: str) -> Labels:
    """Labels from a vector of whole numbers or text. NaN, NA and empty text are unknown."""
    if values.dtype.kind in "biuf":
        return _encode_numbers(values, where)
    if values.dtype.kind == "c":
        raise InputError(f"{where} holds complex numbers, not classes")
    text = as_text(values, where)
    text = text.astype(text.dtype.newbyteorder("="), copy=False) if text.dtype.kind == "U" else text
    text = np.strings.replace(text.astype(np.dtypes.StringDType()), "\N{NO-BREAK SPACE}", " ")
    names, codes = np.unique(np.strings.strip(text), return_inverse=True)
    known = np.array([name.lower() not in UNKNOWN for name in names], bool)
    try:
        numbers = np.where(known, names, "nan").astype(np.float64)
    except ValueError:
        numbers = None
    if numbers is not None and not any("_" in name for name in names):
        return _encode_numbers(numbers[codes], where)
    return Labels(np.where(known, np.cumsum(known) - 1, -1)[codes], tuple(names[known].tolist()), where)


def as_text(values: Array, where: str) -> Array:
    """The values, decoded if they are bytes."""
    try:
        return np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values
    except UnicodeDecodeError as error:
        raise InputError(f"{where} holds text that is not UTF-8, such as {error.object[:40]!r}") from error


def annotation(text: Array) -> Array:
    """Text as an annotation, with "" for each word for a missing value."""
    words, codes = np.unique(text, return_inverse=True)
    return np.array(["" if word.strip().lower() in UNKNOWN else word for word in words.tolist()], str)[codes]


def _encode_numbers(values: Array, where: str) -> Labels:
    distinct, codes = np.unique(values, return_inverse=True)
    known = ~np.isnan(distinct)
    whole = distinct[known].astype(np.float64)
    if len(odd := whole[~np.isfinite(whole) | (whole != np.round(whole))]):
        raise InputError(f"{where} holds {odd[0]:g}, but classes are whole numbers or text")
    # -1 is a class in the usual +1/-1 coding, and otherwise the usual mark for "unknown".
    if len(whole) and whole[0] == -1 and whole.tolist() != [-1, 1]:
        known[0] = False
    names = tuple(str(int(value)) for value in distinct[known])
    return Labels(np.where(known, np.cumsum(known) - 1, -1)[codes], names, where)


def look_like_classes(column: Any) -> bool:
    """Whether a feature takes only a few consecutive whole numbers."""
    values = np.unique(column.toarray() if is_sparse(column) else column).astype(np.float64)
    values = values[np.isfinite(values)]
    return bool(1 < len(values) <= column.shape[0] / 3 and np.ptp(values) <= len(values) and not (values % 1).any())


def plausible(values: Array) -> bool:
    """Whether a column that is named like labels also looks like them, and not like counts or measurements.

    Text does. Numbers are whole, and either count up from 0 or 1 with hardly a gap or nearly all recur.
    """
    try:
        labels = encode(values, "")
    except InputError:
        return False
    sizes = np.bincount(labels.codes[labels.codes >= 0])
    if sizes.sum() < _FEWEST_TELLING or not all(name.lstrip("-").isdecimal() for name in labels.names):
        return True
    first = int(labels.names[0])
    last = int(labels.names[-1])
    if first in (0, 1) and last - first <= 1.1 * len(sizes):
        return bool(2 * len(sizes) <= sizes.sum())
    return bool(3 * len(sizes) <= sizes.sum() and (sizes == 1).sum() <= 1 + len(sizes) // 20)


def from_variable(value: Any, where: str) -> Labels:
    """Labels from a vector, a one-hot matrix, or the same vector once per view."""
    if isinstance(value, list):
        copies = [from_variable(item, where) for item in value]
        if not copies or len({len(copy.codes) for copy in copies}) > 1:
            raise Ambiguous(
                f"{where} holds label vectors of different lengths; name one with --labels",
                {"--labels": "none"},
            )
        return merge(copies, where)
    if is_sparse(value):
        require_memory(8.0 * value.shape[0] * value.shape[1], where)
        value = value.toarray()
    if value.size and value.size == max(value.shape, default=1):
        return encode(value.reshape(-1), where)
    if value.ndim == 2 and value.size and value.dtype.kind in "biuf":
        tall = value if value.shape[0] >= value.shape[1] else value.T
        if (tall == tall[:, :1]).all():
            return encode(tall[:, 0], where)
        if np.isin(value, (-1, 0, 1)).all():
            for hot in (tall == 1, tall.T == 1):
                if (hot.sum(1) == 1).all():
                    return encode(hot.argmax(1), where)
            if ((tall == 1).sum(1) <= 1).all():
                return encode(np.where((tall == 1).any(1), tall.argmax(1), np.nan), where)
    raise Ambiguous(
        f"{where} ({sized(value.shape)}) is neither a label per sample nor one-hot "
        "(--labels can name the labels, and --views a view)",
        {"--labels": "none"},
    )


def merge(copies: Sequence[Labels], where: str) -> Labels:
    """One labelling from several of the same samples, which must agree wherever two know the class."""
    names = list(dict.fromkeys(name for copy in copies for name in copy.names))
    place = {name: at for at, name in enumerate(names)}
    codes = np.full(len(copies[0].codes), -1)
    for copy in copies:
        renumbered = np.array([*(place[name] for name in copy.names), -1])[copy.codes]
        if len(clash := np.flatnonzero((codes >= 0) & (renumbered >= 0) & (codes != renumbered))):
            raise Ambiguous(
                f"the labels in {where} disagree at sample {clash[0] + 1} (counting from 1), so the views "
                "may be in different orders (--labels can name one of them)",
                {"--labels": "none"},
            )
        codes = np.maximum(codes, renumbered)
    return Labels(codes, tuple(names), where)


def by_id(labels: Labels, row_ids: Sequence[str]) -> Labels:
    """The labels with one entry per ID, though an ID may have several rows. If those disagree, it has no class."""
    ids, groups = numbered(row_ids)
    rows, clashes = merge_rows(groups, labels.codes, labels.codes >= 0, len(ids))
    notices = labels.notices
    if clashes:
        notices += (f"{labels.where}: {counted(clashes, 'ID')} with rows of different classes count as unknown",)
    return replace(labels, codes=np.append(labels.codes, -1)[rows], ids=ids, notices=notices)


def spread(labels: Labels, rows: Array, samples: int) -> Labels:
    """Labels of the samples ``rows`` as labels of all samples."""
    codes = np.full(samples, -1)
    codes[rows] = labels.codes
    return replace(labels, codes=codes, ids=None)


def align(labels: Labels, samples: int, ids: Sequence[str] | None, other: str) -> Labels:
    """The labels in the order of the samples of ``other``: by ID where both have IDs, else by position."""
    if ids and labels.alternatives:
        labels = max(
            (labels, *labels.alternatives), key=lambda candidate: int((rows_of(candidate.ids or (), ids)[0] >= 0).sum())
        )
    codes = labels.codes
    notices = list(labels.notices)
    warning = None
    if ids and labels.ids and (not labels.numbered or (rows_of(labels.ids, ids)[0] >= 0).all()):
        rows, respelled = match(labels.ids, ids, labels.where, other)
        notices += respelled
        codes = np.where(rows >= 0, codes[rows], -1)
        if extra := len(labels.ids) - int((rows >= 0).sum()):
            notices.append(f"{labels.where} has {counted(extra, 'ID')} not in {other}")
    elif len(codes) != samples:
        raise InputError(f"{labels.where} has {len(codes)} labels, but {other} has {samples} samples")
    elif labels.ids and not counts_rows(labels.ids):
        warning = f"{other} has no IDs, so the rows of {labels.where} were matched by position"
    used = np.bincount(codes + 1, minlength=len(labels.names) + 1)[1:] > 0
    if unknown := int((codes < 0).sum()):
        notices.append(f"{labels.where} gives no class for {counted(unknown, 'sample')}")
    return Labels(
        np.append(np.cumsum(used) - 1, -1)[codes],
        tuple(name for name, kept in zip(labels.names, used, strict=True) if kept),
        labels.where,
        tuple(ids) if ids else None,
        notices=tuple(notices),
        by_position=warning,
    )
