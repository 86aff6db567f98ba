"""Which of a table's columns are IDs, labels, annotations, categories and features."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.cells import counts_rows, is_empty, is_number, is_whole, is_word, mostly_words
from bacdl_cli.core.io.common.formats import split_source
from bacdl_cli.core.io.common.options import NONE, ReadOptions, items
from bacdl_cli.core.io.tables.column_types import is_quantity, is_text, text_columns
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, TELLING_COLUMNS, has_header, is_unnamed
from bacdl_cli.core.io.tables.selection import ALL, as_globs, ignored, selected
from bacdl_cli.core.io.tables.table import Table, split_header
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed

FEWEST_TELLING = 8
"""In fewer rows, any column may look like IDs, and none like groups."""


@dataclass(frozen=True)
class Context:
    """What is known about a table's columns from outside it."""

    label_column: str | None = None
    """The column that ``--labels`` names, or ``none`` where the labels are not to come from the views."""
    unlabelled: bool = False
    """Whether ``--labels none`` says that no column of numbers holds classes."""
    views: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A fitted run's views, with the names of their features."""

    @cached_property
    def fitted(self) -> frozenset[str]:
        """The features of all fitted views."""
        return frozenset(itertools.chain(*self.views.values()))

    def levels(self, column: str) -> list[str]:
        """The levels of a category for which the fitted run has indicators."""
        return sorted(name.removeprefix(f"{column}=") for name in self.fitted if name.startswith(f"{column}="))


def read_table(grid: Grid, options: ReadOptions, context: Context) -> Table:
    """Give each column its role. Whatever is not a feature is said in ``grid.notices`` or shown as a role."""
    table = split_header(grid, has_header(grid, options.header))
    left_out = ignored(table.header or [""] * grid.cells.shape[1], options.ignore_columns)
    free = [at for at in range(grid.cells.shape[1]) if at not in left_out]
    if table.header:
        free = _without_empty(table, free)
    free = _take_asked(table, free, options, context)
    if options.id_column != NONE:
        free = _take_ids(table, free, context)
    if table.header and not grid.cells.transposed and (chosen := selected(table.header, options.columns)):
        table.unread = [at for at in free if at not in chosen]
        free, table.other_ids = [at for at in free if at in chosen], []
    asked = [at for at in (table.id_column, table.label_column) if at is not None]
    grid.columns(asked + table.categories + table.annotations + free).require_no_fault()
    _require_one_header(table, grid, free)

    measured = {*context.fitted, *items(options.columns)}
    free = take_labels(table, free, context)
    batches = [at for at in free if names.may_be_batch(table.name(at)) and table.name(at) not in measured]
    batches = [at for at in batches if is_batch(table, at)]
    described = [at for at in free if grid.gct and grid.cells.transposed and at <= grid.gct.rows]
    text = text_columns(table.grid.cells, free)
    if options.categorical == ALL:
        table.categories += [at for at in text if at not in batches and not _is_free_text(table.column(at))]
    aside = {*batches, *described, *text}
    table.features = [at for at in free if at not in aside]
    kept = sorted(aside - set(table.categories))
    table.annotations += kept
    if not table.features and not table.categories:
        doubt = f"{grid.where} has no features (a file of labels goes after --labels)"
        raise Ambiguous(doubt, {"--categorical": ALL}) if text and options.categorical != ALL else InputError(doubt)
    if kept:
        table.note(
            f"kept {listed(table.name(at) or table.title(at) for at in kept)} as annotations, not as features; "
            "--categorical makes features of categories"
        )
    return table


def _without_empty(table: Table, columns: list[int]) -> list[int]:
    """Leave out the columns with neither a name nor a value."""
    nameless = [at for at in columns if not table.name(at)]
    first = table.grid.head(1).pick(columns=nameless).flat()
    suspects = [at for at, cell in zip(nameless, first, strict=True) if is_empty(cell)]
    empty = {at for at in suspects if all(map(is_empty, table.column(at)))}
    return [at for at in columns if at not in empty]


def _take_asked(table: Table, free: list[int], options: ReadOptions, context: Context) -> list[int]:
    """Give their roles to the columns that flags name, and return the others."""
    if context.label_column not in (None, NONE):
        table.label_column = table.find(str(context.label_column))
    if options.id_column not in (None, NONE):
        table.id_column = table.require(str(options.id_column))
    elif table.grid.indexed and not table.grid.cells.transposed and options.id_column is None and 0 in free:
        table.id_column = 0
    asked = {table.find(name) for name in items(options.categorical)}
    fitted = {name[:at] for name in context.fitted if "=" in name for at, mark in enumerate(name) if mark == "="}
    table.categories = [at for at in free if at in asked or table.name(at) in fitted]
    if twice := [at for at in table.categories if at in (table.id_column, table.label_column)]:
        raise InputError(f"{table.grid.where}: {table.title(twice[0])} cannot be a feature, as it holds IDs or labels")
    pointed = {*options.groupings, *(_own_column(source, table) for source in (*options.groupings, options.labels))}
    pointed |= {options.labels} - {context.label_column}
    table.annotations = [at for at, name in enumerate(table.header or ()) if name in pointed]
    taken = {table.label_column, table.id_column, *table.categories, *table.annotations}
    return [at for at in free if at not in taken]


def _own_column(source: str | None, table: Table) -> str | None:
    """The column in ``FILE:COLUMN``, if that is this table's file."""
    path, column = split_source(source) if source else (None, None)
    return column if path and path.resolve() == Path(table.grid.where).resolve() else None


def _require_one_header(table: Table, whole: Grid, columns: list[int]) -> None:
    """Refuse further rows of words above the numbers. Of all those, the one with most distinct names is the header."""
    probe = whole.head(FEWEST_TELLING).pick(columns=columns[:TELLING_COLUMNS]).text()
    numeric = probe[:, list(map(is_number, probe[-1]))]
    wordy = [2 * sum(map(is_word, row)) > max(len(row), 2) and not any(map(is_number, row)) for row in numeric[:-1]]
    if table.header and any(wordy[1:]):
        above = probe[: np.flatnonzero(wordy)[-1] + 1].tolist()
        header = int(np.argmax([len(set(filter(is_word, row))) for row in above]))
        grid, extra = whole.filled(), np.delete(np.arange(len(above)), header)
        doubt = f"{grid.place(extra[0])} looks like a second header or a row of units"
        if grid.cells.transposed:
            raise Ambiguous(doubt, {"--ignore-columns": as_globs(grid.cells.pick(extra).column(0))})
        raise Ambiguous(doubt, {"--ignore-rows": as_globs(f"{grid.name}:{line}" for line in grid.lines[extra])})


def _take_ids(table: Table, free: list[int], context: Context) -> list[int]:
    """Find the ID column and any spare ones, and return the others."""
    first = next((at for at in free if not names.is_label_column(table.name(at))), None)
    # Down the side of a table, a name such as "ID1" or none at all is a gene's.
    named = [] if table.grid.cells.transposed or not table.header else free
    named = [at for at in named if names.is_id(table.name(at)) or is_unnamed(table.name(at))]
    found = [at for at in dict.fromkeys((first, *named)) if at is not None and table.name(at) not in context.fitted]
    found = [at for at in found if _is_id(table, at, at == first) and not is_batch(table, at)]
    shares = {at: len(set(cells := table.column(at))) / len(cells) for at in found}
    if table.id_column is None and found:
        best = min(
            found, key=lambda at: (shares[at] < 0.9, is_unnamed(table.name(at)), not names.is_id(table.name(at)))
        )
        # A patient may recur, with a sample each time.
        finer = [at for at in found if shares[at] == 1 > shares[best] and names.is_specimen(table.name(at))]
        table.id_column = [*finer, best][0]
        table.numbered = is_unnamed(table.name(table.id_column)) and counts_rows(table.column(table.id_column))
    table.other_ids = [at for at in found if at != table.id_column and shares[at] > 0.5]
    taken = {table.id_column, *table.other_ids}
    return [at for at in free if at not in taken]


def _is_id(table: Table, at: int, is_first: bool) -> bool:
    name = table.name(at)
    named = bool(table.header) and (names.is_id(name) or is_unnamed(name) or table.is_corner(name))
    cells = table.grid.head(PROBE).column(at)
    distinct = len(set(cells)) > len(cells) / 2
    if mostly_words(cells):
        return (named and (is_first or name != "")) or (distinct and not all(map(is_quantity, cells)))
    ends_in_id = named and is_first and names.plain(name).endswith("id")
    if not all(map(is_whole, filter(None, cells))) or not any(cells):
        return ends_in_id
    if named:
        return distinct or ends_in_id
    return any(re.fullmatch(r"0\d+", cell) for cell in cells)


def take_labels(table: Table, free: list[int], context: Context) -> list[int]:
    """Set aside the columns that are named like labels and look like them, and return the others."""
    if not table.header:
        return free
    named = [at for at in free if names.is_label_column(table.name(at)) and table.name(at) not in context.fitted]
    found = [at for at in named if _holds_classes(table, at)]
    for at in named if context.label_column is None else ():
        if at not in found and all(map(is_whole, table.column(at))):
            table.note(f"took {table.title(at)} as a feature; if it holds classes, pass --labels {table.name(at)}")
    if context.unlabelled:
        if numeric := [at for at in found if not is_text(table.column(at)) and any(table.column(at))]:
            table.note(f"took {listed(map(table.title, numeric))} as a feature; if not, see --ignore-columns")
        found = [at for at in found if at not in numeric]
    elif context.label_column is None and found:
        best = [at for at in found if names.is_label(table.name(at))] or found
        if len(best) > 1:
            raise Ambiguous(
                f"{table.grid.where} has several label columns ({listed(map(table.name, best))})",
                {"--labels": table.name(best[0])},
            )
        table.label_column = best[0]
        cure = "" if is_text(table.column(best[0])) else "; if it is one, pass --labels none"
        table.note(f"{table.title(best[0])} holds true classes, and is not a feature{cure}")
    if spare := [at for at in found if at != table.label_column]:
        table.annotations += spare
        table.note(f"kept {listed(map(table.name, spare))} as annotations, not as features")
    return [at for at in free if at not in found]


def _holds_classes(table: Table, at: int) -> bool:
    cells, name = table.column(at), table.name(at)
    if is_text(cells):
        return not _is_free_text(cells) or len(cells) < 3 * FEWEST_TELLING
    if name.lower() == "y" and "x" in map(str.lower, table.header or ()):
        return False
    if table.is_corner(table.name(0)) and len(name) <= 3:
        return False
    sizes = Counter(cell for cell in cells if not is_empty(cell))
    if len(name) <= 3 and len(sizes) > 5 and 8 * min(sizes.values()) <= max(sizes.values()):
        # Low counts thin out towards their ends, and so short a name may be a gene's.
        return False
    whole = all(is_whole(cell) or cell.isalpha() or is_empty(cell) for cell in set(cells))
    return whole and classes.plausible(np.array([cell for cell in cells if not is_empty(cell)] or [""], object))


def is_batch(table: Table, at: int) -> bool:
    """Whether a column is named like a batch and sorts the samples into groups."""
    name = table.name(at)
    if not names.may_be_batch(name):
        return False
    cells = [cell for cell in table.column(at) if not is_empty(cell)]
    sure, numbers = names.is_batch(name), list(filter(is_number, set(cells)))
    # Counts of the word "run" or "site" have zeros.
    coded = all(map(is_whole, numbers)) and (sure or "0" not in numbers)
    return coded and (2 * len(set(cells)) <= len(cells) or (sure and len(cells) < FEWEST_TELLING))


def _is_free_text(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_empty(cell)]
    return len(filled) >= FEWEST_TELLING and len(set(filled)) > 0.8 * len(filled)
