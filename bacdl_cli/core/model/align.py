"""Align new data with the training views and features."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kind_names import Kind
from bacdl_cli.core.io.common.ids import unify
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted, listed

At = tuple[Array, ...]
"""Indexes a table of groups by features, to give an entry for each cell of a block."""
CellMap = Callable[[Array, At], Array]

_NUMBERED = re.compile(r"(?:x|v|view|data|fea)[_{(]?(\d+)[})]?", re.IGNORECASE)
"""A name that says nothing but a view's position."""


@dataclass(frozen=True, eq=False)
class DerivedRows:
    """Stands in for a matrix of which only whole rows are read."""

    compute: Callable[[Array], Matrix]
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    is_sparse: bool
    row_cost: int

    def __getitem__(self, rows: Array | slice) -> Matrix:
        return self.compute(np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows)


class DerivedView(View):
    """A view of ``DerivedRows``, or of a copy of some of them."""

    @property
    def is_sparse(self) -> bool:
        return self.values.is_sparse if isinstance(self.values, DerivedRows) else super().is_sparse

    @cached_property
    def row_cost(self) -> int:
        return self.values.row_cost if isinstance(self.values, DerivedRows) else super().row_cost


def float_type(view: View) -> np.dtype[Any]:
    """The type of the view's ``raw`` rows."""
    return np.result_type(view.values.dtype, np.float32)


def derived(view: View, compute: Callable[[Array], Matrix], width: int, row_cost: int) -> View:
    """A view of the same samples, whose rows ``compute`` gives."""
    values = DerivedRows(compute, (len(view.observed), width), float_type(view), view.is_sparse, row_cost)
    kept: dict[str, Any] = {field.name: getattr(view, field.name) for field in fields(view)}
    kept.update(values=values, order=None)
    return DerivedView(**kept)


def map_cells(block: Matrix, groups: Array, change: CellMap) -> Matrix:
    """Change each stored cell by its row's group and its feature. A sparse block is changed in place."""
    # Rows that are not observed may hold anything.
    with np.errstate(all="ignore"):
        if not is_sparse(block):
            return change(block, (groups,)).astype(block.dtype, copy=False)
        block.data[:] = change(block.data, (np.repeat(groups, np.diff(block.indptr)), block.indices))
    return block


def mapped(view: View, groups: Array, change: CellMap) -> View:
    """The view under ``map_cells``."""
    return derived(view, lambda rows: map_cells(view.raw(rows), groups[rows], change), view.width, view.row_cost)


@dataclass(frozen=True, eq=False)
class FittedView:
    """What a model remembers of a view."""

    name: str
    features: tuple[str, ...] | None
    fill: Array
    """Per feature, what an empty cell becomes; never the new samples' own mean, which depends on the batch."""
    zero_rows: str
    kind: Kind

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.fill)


@dataclass(frozen=True, eq=False)
class Match:
    """The view of the input that stands for a fitted one."""

    position: int
    name: str
    columns: Array
    """Per fitted feature, its column in the input, or -1."""
    unknown: tuple[str, ...] = ()
    """The input's features that the run did not have."""


def match_views(
    fitted: Sequence[FittedView], dataset: Dataset, same_format: bool, named: bool = False
) -> list[Match | None]:
    """Per fitted view, its match; None if the input lacks it.

    X1 is the first view of a .mat and the second of an .npz, so across formats a numbered name is no match. Nor is
    it where views were left out and the rest numbered anew, unless they were ``named`` on purpose.
    """
    names = [view.name for view in fitted]
    new_names = [view.name for view in dataset.views]
    by_number = named or not _numbered_anew(fitted, dataset)
    numbers_match = same_format and by_number
    trusted = all(name in names and (numbers_match or not _number(name)) for name in new_names)
    found: dict[int, Match] = {}
    for position, view in enumerate(dataset.views):
        r = names.index(view.name) if trusted else _counterpart(fitted, view, position, new_names, by_number)
        if r in found:
            raise InputError(f"views {found[r].name} and {view.name} both match the run's view {names[r]}")
        found[r] = _match_features(fitted[r], view, position)
    return [found.get(r) for r in range(len(fitted))]


def match_notices(fitted: Sequence[FittedView], matches: Sequence[Match | None]) -> list[str]:
    """What the user should know of the matches."""
    said = []
    for old, match in zip(fitted, matches, strict=True):
        if match is None:
            continue
        if match.name != old.name:
            said.append(f"read {match.name} as the run's view {old.name}")
        absent = [name for name, column in zip(old.features or (), match.columns, strict=False) if column < 0]
        if absent:
            said.append(
                f"view {match.name} has {old.width - len(absent)} of the run's {old.width} features "
                f"({1 - len(absent) / old.width:.0%}); the others count as empty cells: {listed(absent)}"
            )
        if match.unknown:
            extra = counted(len(match.unknown), "feature")
            said.append(f"left out {extra} of view {match.name} that the run did not have: {listed(match.unknown)}")
    return said


def aligned(fitted: Sequence[FittedView], matches: Sequence[Match | None], dataset: Dataset) -> Dataset:
    """The dataset with the fitted views and features, in their order; those that it lacks are missing."""
    nobody = np.zeros(dataset.samples, bool)
    views = [
        _aligned(old, dataset.views[match.position], match.columns)
        if match
        else View(old.name, sparse.csr_array((len(nobody), old.width), dtype=np.float32), nobody, nobody, old.features)
        for old, match in zip(fitted, matches, strict=True)
    ]
    return replace(dataset, views=tuple(views))


def _number(name: str) -> str:
    """The digits of a numbered name; else nothing."""
    found = _NUMBERED.fullmatch(name)
    return found[1] if found else ""


def _numbered_anew(fitted: Sequence[FittedView], dataset: Dataset) -> bool:
    """Whether there are fewer views than the run's, numbered from the start, and widths do not confirm the numbers."""
    given = dataset.views
    left_out = fitted[len(dataset.views) :]
    numbers = [_number(view.name) for view in given]
    from_the_start = numbers in (list(map(str, range(len(given)))), [_number(old.name) for old in fitted[: len(given)]])
    if not (left_out and all(numbers) and from_the_start):
        return False
    confirmed = all(view.width == old.width for view, old in zip(given, fitted, strict=False))
    return not confirmed or any(old.width == view.width for old in left_out for view in given)


def _counterpart(fitted: Sequence[FittedView], view: View, position: int, new_names: list[str], by_number: bool) -> int:
    """The fitted view that one with another name stands for: the first kind of clue that singles one out."""
    given_names = set(_feature_names(view.features))
    numbered = [bool(_number(view.name) or _number(old.name)) for old in fitted]
    clues = (
        # The same name, unless that is only a number.
        [old.name == view.name and not _number(old.name) for old in fitted],
        # The same name, once it is cut as a saved name is.
        [old.name == _as_cut(view.name) != view.name for old in fitted],
        # At least half of the fitted features, by name.
        [2 * len(given_names.intersection(old.features or ())) >= old.width for old in fitted],
        # The fitted name as a word, as in validation_rna.
        [_has_word(view.name, old.name) and not _number(old.name) for old in fitted],
        # The same place among as many numbered views.
        [is_numbered and len(new_names) == len(fitted) and r == position for r, is_numbered in enumerate(numbered)],
        # The number in a name such as X2.
        [by_number and "X0" in new_names and view.name == f"X{r}" for r in range(len(fitted))],
        # The same number of features, in a numbered view.
        [is_numbered and old.width == view.width for old, is_numbered in zip(fitted, numbered, strict=True)],
    )
    for clue in clues:
        if sum(clue) == 1:
            return clue.index(True)
    known = listed(f"{old.name} ({counted(old.width, 'feature')})" for old in fitted)
    cure = "give it the name of the view that it stands for"
    if not by_number:
        cure = "give all of the run's views, with rows of NaN for those that are missing"
    raise InputError(
        f"view {view.name} ({counted(view.width, 'feature')}) does not clearly match a view of the run, which has "
        f"{known}; {cure}"
    )


def _as_cut(name: str) -> str:
    """A name as bacdl 0.1 read it from SciPy's .mat files, where it took as many bytes as there were letters."""
    return name if name.isascii() else name.encode(errors="replace")[: len(name)].decode(errors="replace").rstrip(" ")


def _has_word(name: str, word: str) -> bool:
    """Whether ``word`` stands in ``name`` with no letter beside it, and no digit beside a digit of its own."""
    before, after = (r"\d" if edge.isdigit() else r"[^\W\d_]" for edge in (word[:1], word[-1:]))
    return bool(re.search(f"(?<!{before}){re.escape(word)}(?!{after})", name))


def _feature_names(features: tuple[str, ...] | None) -> tuple[str, ...]:
    """The names, unless they only count the columns, as a data frame's do by default."""
    return () if not features or all(name == str(j) for j, name in enumerate(features)) else features


def _match_features(old: FittedView, view: View, position: int) -> Match:
    wanted = old.features or ()
    given = view.features or ()
    numbers_only = not _feature_names(given) and not _feature_names(wanted)
    if wanted in (given, tuple(map(_as_cut, given))) or not wanted or not given or numbers_only:
        if view.width != old.width:
            raise InputError(
                f"view {view.name} has {counted(view.width, 'feature')}, but the run's {old.name} has {old.width}"
            )
        return Match(position, view.name, np.arange(old.width))
    if not set(wanted) <= set(given) and all(len(set(side)) == len(side) for side in (wanted, given)):
        given = unify([wanted, given])[0][1]
    column = {key: j for j, key in enumerate(_with_repeats(given))}
    columns = np.array([column.pop(key, -1) for key in _with_repeats(wanted)])
    if 2 * (shared := np.count_nonzero(columns >= 0)) < old.width:
        lacking = listed(name for name, j in zip(wanted, columns, strict=True) if j < 0)
        raise InputError(
            f"view {view.name} has only {shared} of the {old.width} features of the run's {old.name}, and half are "
            f"needed; it lacks {lacking}"
        )
    return Match(position, view.name, columns, tuple(name for name, _ in column))


def _with_repeats(names: Sequence[str]) -> list[tuple[str, int]]:
    """Each name, and how often it has occurred so far: features of one name are matched in their order."""
    so_far: Counter[str] = Counter()
    keys = []
    for name in names:
        keys.append((name, so_far[name]))
        so_far[name] += 1
    return keys


def _aligned(old: FittedView, view: View, columns: Array) -> View:
    view = replace(view.with_zero_rows(old.zero_rows), kind=old.kind)
    absent = np.flatnonzero(columns < 0)
    fill = None if view.fill is None and not len(absent) else old.fill
    if np.array_equal(columns, np.arange(view.width)):
        return replace(view, features=old.features or view.features, fill=fill)

    def picked(rows: Array) -> Matrix:
        block = view.raw(rows)[:, np.maximum(columns, 0)]
        if not is_sparse(block):
            block[:, absent] = np.nan
            return np.ascontiguousarray(block)
        gaps = np.full(len(rows) * len(absent), np.nan, block.dtype)
        edges = len(absent) * np.arange(len(rows) + 1)
        block.sort_indices()
        return block + sparse.csr_array((gaps, np.tile(absent, len(rows)), edges), block.shape)

    cost = view.row_cost + len(absent) if view.is_sparse else max(view.width, old.width)
    return replace(derived(view, picked, old.width, cost), features=old.features, fill=fill)
