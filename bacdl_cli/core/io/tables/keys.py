"""The IDs of a table that describes samples. Unlike a view's, they may go beyond the study, or be its patients'."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bacdl_cli.core.io.common import ids, names
from bacdl_cli.core.io.common.cells import mostly_words
from bacdl_cli.core.io.tables.header import PROBE
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError


def cut_leniently(row_ids: Sequence[str], pattern: str | None) -> list[str]:
    """``--id-pattern`` on each name, leaving whole those that it does not match."""
    short = list(row_ids)
    for row, name in enumerate(row_ids) if pattern else ():
        with suppress(InputError):
            short[row] = ids.cut([name], pattern, "")[0]
    return short


def id_columns(table: Table, columns: Sequence[int], asked: str | None) -> list[int]:
    """The columns that may hold the IDs, the likeliest first."""
    if asked and table.header and asked in table.header and table.header.index(asked) in columns:
        return [table.header.index(asked)]
    named = [at for at in columns if names.is_id(table.name(at))]
    unnamed = [at for at in columns[:2] if at not in named and _tells_rows_apart(table.column(at))]
    if named:
        unnamed = [at for at in unnamed if at < named[0] and mostly_words(table.column(at)[:PROBE])]
    found = named + unnamed[:1]
    repeats = {at: len(set(cells := table.column(at))) < len(cells) for at in found}
    return sorted(found, key=repeats.__getitem__)


def _tells_rows_apart(cells: list[str]) -> bool:
    keys = mostly_words(cells[:PROBE]) or all(map(str.isdigit, cells))
    return keys and len(set(cells)) > max(0.9 * len(cells), min(2, len(cells) - 1))


def merge_rows(row_ids: Sequence[str], values: Array, known: Array) -> tuple[tuple[str, ...], Array, int]:
    """The distinct IDs, for each a row with its value or -1, and how many have rows that contradict each other."""
    places = {name: at for at, name in enumerate(dict.fromkeys(row_ids))}
    groups = np.array([places[name] for name in row_ids], int)
    rows = np.full(len(places), -1)
    rows[groups[known]] = np.flatnonzero(known)
    clashes = np.unique(groups[known & (values != values[rows[groups]])])
    rows[clashes] = -1
    return tuple(places), rows, len(clashes)
