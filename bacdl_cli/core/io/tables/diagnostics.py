"""Columns that may be something else than they were taken for."""

import itertools
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.cells import is_total, is_whole
from bacdl_cli.core.io.common.options import NONE, ReadOptions, items
from bacdl_cli.core.io.tables.column_types import is_text
from bacdl_cli.core.io.tables.roles import FEWEST_TELLING
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed

_FEW = 3
"""A long table has no more columns of measurements, and its keys are among twice as many first columns of text."""
_DESCRIBED = 12
"""Nor more columns of numbers, with those that only describe a sample or a feature."""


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
    cells = table.column(at)
    return Ambiguous(
        f"{table.grid.where}: {table.title(at)} ({listed(cells[:3])}, ...) could be IDs or {other}",
        {"--id-column": table.flag_name(at)} | ({"--repeats": "mean"} if len(set(cells)) < len(cells) else {}),
        {"it is no ID": {"--id-column": NONE}},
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


def require_no_total(table: Table, options: ReadOptions) -> None:
    """Refuse a last sample that is named like a sum."""
    if (ids := table.ids()) and is_total(ids[-1]) and NONE not in items(options.ignore_rows):
        flag = "--ignore-columns" if table.grid.cells.transposed else "--ignore-rows"
        raise Ambiguous(f"{table.grid.place(-1)} holds totals ({ids[-1]!r}), and is no sample", {flag: ids[-1]})


def look_for_text_ids(table: Table) -> None:
    """Refuse to match rows by position while a column of text tells them all apart."""
    if table.id_column is None or table.numbered:
        for at in table.annotations + table.unread[:_FEW] + table.unread[-_FEW:]:
            cells = table.column(at)
            # A first column of many names that recur a few times is a subject's, with a row per visit.
            recurs = at == 0 and len(set(cells)) > max(2 * FEWEST_TELLING, len(cells) / 8) and _are_numbered(cells)
            if (recurs or len(set(cells)) > max(2, 0.9 * len(cells))) and is_text(cells):
                raise _could_be_ids(table, at, "an annotation")


def _are_numbered(cells: list[str]) -> bool:
    return all(any(map(str.isdigit, cell)) for cell in cells[:100])


def look_for_long_form(table: Table) -> None:
    """Refuse a table that has a row per measurement, with the flag that reads it."""
    if not table.header or table.grid.cells.transposed or not table.annotations or len(table.features) > _DESCRIBED:
        return
    texts = sorted(table.annotations)[: 2 * _FEW]
    has_ids = table.id_column is not None and not table.numbered
    for sample, feature in itertools.product([table.id_column] if has_ids else texts, texts):
        samples, features = table.column(sample or 0), table.column(feature)
        pairs = list(zip(samples, features, strict=True))
        if not FEWEST_TELLING <= len(distinct := set(pairs)) >= 2 * len(set(samples)):
            continue
        values = table.features
        if len(values) > _FEW:
            values = [at for at in values if all(_varies(table.column(at), keys) for keys in (samples, features))]
            if not 0 < len(values) <= _FEW:
                continue
        # A value may be listed again for each of the feature's parts.
        is_grid = len(distinct) >= 2 * len(set(features)) >= 2 * FEWEST_TELLING
        for value in (*sorted(values, key=lambda at: names.names_a_quantity(table.name(at)))[::-1], None):
            cells = [""] * len(pairs) if value is None else table.column(value)
            is_measured = len(set(zip(pairs, cells, strict=True))) == len(distinct)
            is_measured = is_measured and len(set(cells)) > max(len(set(samples)), len(set(features)))
            if len(distinct) == len(pairs) or (is_grid and is_measured):
                columns = [table.flag_name(at) for at in (sample, feature, value) if at is not None]
                if names.is_specimen(columns[1]) and not names.is_specimen(columns[0]):
                    columns[:2] = columns[1::-1]
                raise long_form(table.grid.where, columns, not has_ids)


def _varies(cells: list[str], keys: list[str]) -> bool:
    return len(set(zip(keys, cells, strict=True))) > len(set(keys))


def long_form(where: str, columns: Sequence[str], may_be_wide: bool = False) -> InputError:
    """The refusal of a long table."""
    otherwise = {f"{columns[1]} names the samples": {"--long": ",".join([*columns[1::-1], *columns[2:]])}}
    otherwise |= {"it has a row per sample": {"--id-column": NONE}} if may_be_wide else {}
    return Ambiguous(f"{where} seems to have a row per measurement", {"--long": ",".join(columns)}, otherwise)
