"""Whether a table's values suggest that it lies on its side, where its names do not tell.

Features differ in level and in type far more than samples do. So a table whose columns differ has its samples in rows.
A block of like numbers may lie either way.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import is_date, is_empty, is_word
from bacdl_cli.core.io.tables.accessions import are_samples
from bacdl_cli.core.io.tables.edges import Edges, are_a_series, follow_pattern, stems
from bacdl_cli.core.io.tables.header import is_unnamed
from bacdl_cli.core.io.tables.records import Cells
from bacdl_cli.core.numeric.arrays import Array

PROBED_LINES, MOST_NAMES = 100, 2000
FEWEST_COLUMNS, FEWEST_ROWS = 4, 8
FAR_MORE = 5
"""The ratio of variances from which the rows differ far more than the columns, or the reverse."""


@dataclass(frozen=True)
class Spread:
    """The variances of a two-way model of the values: row effect + column effect + residual."""

    of_rows: float
    of_columns: float
    residual: float

    @classmethod
    def of(cls, x: Array) -> "Spread":
        """Amounts are compared on a logarithmic scale."""
        if not (x < 0).any() and (x > 0).any():
            x = np.log(x + np.quantile(x[x > 0], 0.05))
        x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
        row_means, column_means = x.mean(axis=1), x.mean(axis=0)
        residual = float((x - row_means[:, None] - column_means).var())
        of_rows = max(row_means.var() - residual / x.shape[1], 0)
        of_columns = max(column_means.var() - residual / x.shape[0], 0)
        return cls(float(of_rows), float(of_columns), residual)

    def rows_differ(self, least: float) -> bool:
        """Whether the rows differ far more than the columns, and by at least this multiple of the residual."""
        return self.of_rows > max(FAR_MORE * self.of_columns, least * self.residual)

    @property
    def columns_differ(self) -> bool:
        return self.of_columns > max(self.of_rows, 0.1 * self.residual)


def why_columns_may_be_samples(table: Edges) -> str | None:
    """The reason to ask whether this table has its samples in columns, or None if it can be read by rows."""
    block, columns, is_series = _block(table)
    if len(block) < FEWEST_COLUMNS or table.height < FEWEST_ROWS:
        return None
    if are_samples(block):
        return f"its columns are named like {block[0]!r}"
    # A bare "protein" may be a nutrient, but "Protein ID" names the rows.
    axes = [name for name in table.grid.top[:3] if names.is_feature_axis(name) and names.is_id(name)]
    if axes and table.is_tall:
        return f"its column {axes[0]!r} names features"
    has_named_rows = table.side or (table.is_tall and any(map(names.describes_features, table.grid.top[:PROBED_LINES])))
    if not has_named_rows or _mostly_repeat(table.side.names[:MOST_NAMES]):
        return None
    if row := _row_of_categories(table, columns):
        return f"its row {row!r} holds categories"
    if _names_say_rows(table, block):
        return None

    is_described = min(len(table.grid.top), MOST_NAMES) - len(block) > 3
    has_id_corner = names.is_id(table.corner) and not is_described
    side_is_series = table.side.is_one_series and not is_described
    if is_series and table.is_tall and not has_id_corner and (total := _common_sum(table, columns)):
        return f"each column sums to {total:.4g}"
    if side_is_series and (not is_series or not table.is_tall or _count_from_one(table.side.names)):
        return None
    if not is_series and not (table.side and is_unnamed(table.corner)):
        return None

    x = _probe(table, columns)
    if min(x.shape) < FEWEST_COLUMNS or (spread := Spread.of(x)).columns_differ:
        return None
    # The more the names suggest rows, the more plainly the rows must differ.
    suggests_rows = has_id_corner or side_is_series or not is_series or not table.side
    if spread.rows_differ(1 if suggests_rows else 0.1):
        return "its rows differ in level as features do"
    is_one_series = is_series and len(stems(block)) == 1 and not _count_from_one(block)
    if is_one_series and table.is_tall and table.side and not (has_id_corner and side_is_series):
        return f"its columns are one series of names, such as {block[0]!r}"
    return None


def has_unlike_columns(table: Edges) -> bool:
    """Whether the columns are plainly features: most hold text, or they differ in level far beyond their spread."""
    _, columns, _ = _block(table)
    x = _probe(table, columns)
    if 2 * x.shape[1] < min(len(columns), PROBED_LINES // 2):
        return True
    if min(x.shape) < FEWEST_COLUMNS:
        return False
    spread = Spread.of(x)
    return spread.of_columns > FAR_MORE * max(spread.of_rows, spread.residual)


def columns_differ_hugely(table: Edges) -> bool:
    """Whether columns with words for names differ by orders of magnitude, as the features of stocks or towns do."""
    if len(table.top) < FEWEST_COLUMNS or are_a_series(_middle(list(table.top.names))):
        return False
    x = _probe(table, list(table.columns))
    if min(x.shape) < FEWEST_COLUMNS or (x < 0).any():
        return False
    spread = Spread.of(x)
    return spread.of_columns > max(4, 2 * FAR_MORE * spread.of_rows)


def _block(table: Edges) -> tuple[list[str], list[int], bool]:
    """The names and places of the columns that could be samples, and whether they are a series among other columns."""
    places = list(range(min(len(table.top), MOST_NAMES)))
    is_series = len(table.top) >= FEWEST_COLUMNS and are_a_series(_middle(list(table.top.names)))
    if is_series:
        places = [at for at, follows in enumerate(follow_pattern(table.top.names, places)) if follows]
    return [table.top.names[at] for at in places], [table.columns[at] for at in places], is_series


def _mostly_repeat(line_names: Sequence[str]) -> bool:
    return 0 < 2 * len(set(line_names)) <= len(line_names)


def _middle(line_names: list[str]) -> list[str]:
    """Descriptors and statistics stand at the ends."""
    quarter = len(line_names) // 4 if len(line_names) >= 2 * FEWEST_COLUMNS else 0
    return line_names[quarter : len(line_names) - quarter]


def _names_say_rows(table: Edges, block: list[str]) -> bool:
    """Whether a column is named for the samples, or the block's names are made up, years or dates."""
    # A bare "sample" in the corner may stand for the row that it begins.
    if any(names.is_sample_axis(name) for name in table.grid.top[:PROBED_LINES] if name.lower() != "sample"):
        return True
    first, last = block[0], block[-1]
    if first == "0" or (names.is_counted_feature(first) and not first.isdecimal() and _count_from_one(block)):
        return True
    return all(is_date(name) or re.search(r"(?<!\d)(19|20)\d\d(?!\d)", name) for name in (first, last))


def _count_from_one(line_names: Sequence[str]) -> bool:
    """Features are numbered from the start, while samples keep the numbers that they were given."""
    numbers = [int(found[-1]) for name in line_names[:MOST_NAMES] if (found := re.findall(r"\d{1,18}", name))]
    return min(numbers, default=0) <= 1


def _row_of_categories(table: Edges, columns: list[int]) -> str | None:
    """The name of a row of recurring words above the numbers, such as each sample's group. Units are none."""
    head = table.grid.head(FEWEST_ROWS).pick(slice(1, None), [0, *columns[:PROBED_LINES]]).text().tolist()
    if any(map(is_word, head[-1][1:])):
        return None
    for name, *cells in head:
        is_named = is_word(name) and not names.plain(name).startswith("unit")
        if is_named and all(map(is_word, cells)) and 1 < len(set(cells)) <= len(cells) / 3:
            return str(name)
    return None


def _common_sum(table: Edges, columns: list[int]) -> float | None:
    """The sum of each of the first columns, if they have the same one, as the shares of a sample have."""
    x = _numbers(table.grid.filled().cells.pick(slice(1, None), columns[:FEWEST_COLUMNS]))
    sums = np.nansum(x, axis=0)
    are_shares = not (x < 0).any() and not np.array_equal(x, np.rint(x)) and np.ptp(sums) < 1e-3 * sums.min()
    return float(sums[0]) if are_shares else None


def _probe(table: Edges, columns: list[int]) -> Array:
    """Evenly spaced values from these columns, without the columns and rows that hold no numbers."""
    body = table.grid.filled().cells.pick(slice(1, None, table.height // PROBED_LINES + 1))
    x = _numbers(body.pick(columns=columns[:: len(columns) // PROBED_LINES + 1]))
    x = np.where(np.isfinite(x), x, np.nan)
    x = x[:, ~np.isnan(x).all(axis=0)]
    return np.asarray(x[~np.isnan(x).all(axis=1)])


def _numbers(cells: Cells) -> Array:
    """The cells as floats, with NaN for text."""
    if (x := cells.store.numbers(cells.records, cells.fields, ".", ())) is not None:
        return x

    def number(cell: str) -> float:
        try:
            return np.nan if is_empty(cell) else float(cell.replace(",", "."))
        except ValueError:
            return np.nan

    return np.reshape([number(cell) for cell in cells.flat()], cells.shape)
