"""Columns that may be something else than they were taken for."""

import itertools
import shlex
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.cells import is_whole
from bacdl_cli.core.io.tables.column_types import is_text
from bacdl_cli.core.io.tables.roles import FEWEST_TELLING
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

_FEW = 3
"""A long table has no more columns of numbers, and its keys are among so many of its first columns of text."""


def look_for_numeric_ids(tables: list[Table]) -> None:
    """Speak up about a first or last column of distinct whole numbers, which nothing else marks as IDs."""
    suspects = []
    for table in (table for table in tables if table.features):
        corner = table.header[0] if table.header and table.features[0] == 0 else None
        if corner is not None and (not corner or names.is_id(corner) or table.is_corner(corner)):
            raise _could_be_ids(table, 0)
        for at in dict.fromkeys((*table.unread[:1], table.features[0], table.features[-1])):
            cells = table.column(at) if table.id_column is None or table.numbered else []
            if len(set(cells)) >= max(FEWEST_TELLING, 0.9 * len(cells)) and all(map(is_whole, cells)):
                suspects.append((table, at, cells))
    for table, at, cells in suspects:
        numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
        others = [set(other) for suspect, _, other in suspects if suspect is not table]
        shared = any(len(other.intersection(cells)) > 0.7 * min(len(cells), len(other)) for other in others)
        if shared or np.ptp(numbers) < len(cells) or (np.diff(numbers) > 0).all():
            raise _could_be_ids(table, at)
        if at == table.features[0]:
            table.note(f"took {table.title(at)} as a feature; if it holds IDs, pass --id-column {table.flag_name(at)}")


def _could_be_ids(table: Table, at: int, other: str = "a feature") -> InputError:
    return InputError(
        f"{table.grid.where}: {table.title(at)} ({listed(table.column(at)[:3])}, ...) could be IDs or "
        f"{other}; pass --id-column {table.flag_name(at)}, or --id-column none"
    )


def look_for_numeric_labels(table: Table, part: RawView) -> None:
    """Speak up about the one column of a few whole numbers in a table of measurements or counts."""
    depth = max(FEWEST_TELLING * 2, 10**6 // part.values.shape[1])
    rows = part.values[np.flatnonzero(~part.absent)[:depth], : len(table.features)]
    if table.label_column is not None or min(rows.shape) < 2:
        return
    whole = np.flatnonzero(((rows == np.round(rows)) & np.isfinite(rows) | np.isnan(rows)).all(0))
    spans = np.fmax.reduce(rows[:, whole]) - np.fmin.reduce(rows[:, whole])
    # Among counts, classes stand out by a far narrower range.
    few = whole[spans <= 5 * np.fmin.reduce(spans, initial=np.inf)]
    if len(few) == 1 and classes.look_like_classes(rows[:, few[0]]):
        at = table.features[few[0]]
        table.note(f"took {table.title(at)} as a feature; if it holds classes, pass --labels {table.flag_name(at)}")


def look_for_text_ids(table: Table) -> None:
    """Refuse to match rows by position while a column of text tells them all apart."""
    if table.id_column is None or table.numbered:
        for at in table.annotations + table.unread[:_FEW] + table.unread[-_FEW:]:
            cells = table.column(at)
            if len(set(cells)) > max(2, 0.9 * len(cells)) and is_text(cells):
                raise _could_be_ids(table, at, "an annotation")


def look_for_long_form(table: Table) -> None:
    """Refuse a table that has a row per measurement, with the flag that reads it."""
    if not table.header or table.grid.cells.transposed or not table.annotations or len(table.features) > _FEW:
        return
    keys = table.annotations[:_FEW] if table.id_column is None or table.numbered else [table.id_column]
    for sample, feature in itertools.product(keys, table.annotations[:_FEW]):
        samples, features = table.column(sample), table.column(feature)
        repeated = FEWEST_TELLING <= len(samples) >= 2 * len(set(samples))
        if repeated and len(set(zip(samples, features, strict=True))) == len(samples):
            columns = [table.flag_name(at) for at in (sample, feature, *table.features[-1:])]
            raise long_form(table.grid.where, columns, "; if not, --id-column none" * (sample != table.id_column))


def long_form(where: str, columns: Sequence[str], otherwise: str = "") -> InputError:
    """The refusal of a long table."""
    flag = f"--long {shlex.quote(','.join(columns))}"
    return InputError(f"{where} seems to have a row per measurement; if so, pass {flag}{otherwise}")
