"""Whether each of several tables has its samples in rows or in columns.

Features differ in level and in type far more than samples do. So a table whose columns differ has its samples in rows.
A block of like numbers may lie either way.

The first evidence that tells decides: a flag or the format; names that are known from labels or a fitted run; what
the table's own names say; the names that it shares with other tables. Without any, its values decide whether to ask.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.ids import suggest_pattern
from bacdl_cli.core.io.common.names import is_date, is_empty, is_word, mostly_words
from bacdl_cli.core.io.common.options import samples_in
from bacdl_cli.core.io.tables.grid import Cells, Grid
from bacdl_cli.core.io.tables.header import (
    PROBED_NAMES,
    Edge,
    Edges,
    are_a_series,
    are_features,
    are_samples,
    follow_pattern,
    is_unnamed,
    stems,
)
from bacdl_cli.core.io.tables.roles import Context
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Finding

PROBED_LINES, MOST_NAMES = 100, 2000
FEWEST_COLUMNS, FEWEST_ROWS = 4, 8
FAR_MORE = 5
"""The ratio of variances from which the rows differ far more than the columns, or the reverse."""

Sides = dict[Edges, bool]
"""For the tables where it is settled, whether the samples are in columns."""
Guess = tuple[bool, str | None]
"""Whether a table's samples are in columns, and the doubt about that, if there is any."""


@dataclass(frozen=True)
class Spread:
    """The variances of a two-way model of the values: row effect + column effect + residual."""

    of_rows: float
    of_columns: float
    residual: float

    @classmethod
    def of(cls, x: Array) -> "Spread":
        """Amounts are compared on a logarithmic scale. A few wild values are clipped, or they would decide alone."""
        if not (x < 0).any() and (x > 0).any():
            x = np.log(x + np.quantile(x[x > 0], 0.05))
        else:
            x = np.clip(x, *np.nanquantile(x, [0.005, 0.995]))
        x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
        row_means = x.mean(axis=1)
        column_means = x.mean(axis=0)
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
    if names.is_spectral_axis(table.grid.top[0]):
        return f"its column {table.grid.top[0]!r} names features"
    if table.is_tall and (axis := _column_of_features(table)):
        return f"its column {axis!r} names features"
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
    has_few_stems = 3 * len(stems(block)) <= min(len(block), PROBED_NAMES)
    is_one_series = is_series and has_few_stems and not _count_from_one(block)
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


def _only_columns_differ(table: Edges) -> bool:
    """Whether columns with words for names differ in level while the rows hardly do, as the traits of species do."""
    if len(table.top) < FEWEST_COLUMNS or are_a_series(_middle(list(table.top.names))):
        return False
    x = _probe(table, list(table.columns))
    if min(x.shape) < FEWEST_COLUMNS or (x < 0).any():
        return False
    spread = Spread.of(x)
    # Taxa are the samples about as often as the features. Against any other sign, it takes orders of magnitude.
    least = spread.residual / 2 if names.plain(table.corner).startswith("tax") else 4
    return spread.of_columns > max(least, 2 * FAR_MORE * spread.of_rows)


def _column_of_features(table: Edges) -> str | None:
    """The name of a column such as ``Protein ID``, if it tells the rows apart. A bare ``protein`` may be a nutrient."""
    top = table.grid.top
    for at, name in enumerate(top[:MOST_NAMES]):
        if at < 3 and names.is_feature_axis(name) and names.is_id(name):
            return name
        if names.is_feature_axis(name):
            cells = table.grid.head(PROBED_LINES).column(at)[1:]
            if mostly_words(cells) and not _mostly_repeat(cells) and not has_unlike_columns(table):
                return name
    return None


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
    first = block[0]
    last = block[-1]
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


def orient(
    grids: Sequence[Grid], given: Sequence[bool | None], known_ids: Sequence[Sequence[str]], context: Context
) -> tuple[list[bool], list[Finding]]:
    """For each table, whether its samples are in columns; and the findings that stand in the way."""
    if None not in given:
        return [bool(side) for side in given], []
    tables = [Edges.of(grid) for grid in grids]
    known = [Edge(ids) for ids in known_ids if ids]
    settled: Sides = {}
    guesses: dict[Edges, Guess] = {}
    reasons: dict[Edges, str] = {}
    for table, side in zip(tables, given, strict=True):
        side = _by_outside_names(table, known, context) if side is None else side
        signs = _signs(table) if side is None else {}
        if len(signs) == 2:
            doubt = f"{table.grid.where} has its samples in columns by {signs[True]}, but in rows by {signs[False]}"
            guesses[table] = table.is_tall, doubt
        elif signs:
            [(settled[table], reasons[table])] = signs.items()
        elif (side := _by_shape(table, context.widths) if side is None else side) is not None:
            settled[table] = side

    findings = [] if guesses else [_disagreement(table, reasons[table], tables, settled) for table in reasons]
    for table in tables:
        if table not in settled and table not in guesses:
            others = [other for other in tables if other is not table]
            findings.append(_shared_but_no_samples(table, [other for other in others if other not in settled]))
            guesses[table] = _by_sharing(table, others, settled) or _by_values(table, context)
    if len(tables) == 1 and tables[0] in reasons and settled[tables[0]] and _only_columns_differ(tables[0]):
        doubt = f"{grids[0].where} seems to have its samples in rows, as its columns differ in level as features do"
        guesses[tables[0]] = False, doubt

    ordered = [guesses[table] if table in guesses else (settled[table], None) for table in tables]
    return [side for side, _ in ordered], [*filter(None, findings)][:1] or _doubts(ordered)


def _doubts(guesses: Sequence[Guess]) -> list[Finding]:
    doubts = [doubt for _, doubt in guesses if doubt]
    if not doubts:
        return []
    likelier = [side for side, _ in guesses]
    flipped = [not side if doubt else side for side, doubt in guesses]
    side = "rows" if next(side for side, doubt in guesses if doubt) else "columns"
    otherwise = {f"its {side} are the samples": {"--samples-in": samples_in(flipped)}}
    return [Finding(doubts[0], {"--samples-in": samples_in(likelier)}, otherwise)]


def _top_has(table: Edges, others: Sequence[Edge]) -> bool | None:
    """Whether it is the top that has these names, if just one edge has."""
    if not any(map(len, others)):
        return None
    top_meets = table.top.meets(others)
    return top_meets if top_meets != table.side.meets(others) else None


def _by_outside_names(table: Edges, known: list[Edge], context: Context) -> bool | None:
    """By the format, by known sample IDs, or by the features of a fitted run."""
    if table.grid.gct:
        return True
    if (side := _top_has(table, known)) is not None:
        return side
    fitted = Edge(list(context.fitted))
    top_has_features = None if fitted.is_made_up and fitted.is_numbers else _top_has(table, [fitted])
    return None if top_has_features is None else not top_has_features


def _signs(table: Edges) -> dict[bool, str]:
    """What a table's own names say: the first sign for samples in columns (True), and for samples in rows (False)."""
    if not table.top or not table.side:
        return {}
    first_top = table.top.names[0]
    first_side = table.side.names[0]
    corner = f"its corner cell {table.corner!r}"
    peak_column = next(filter(names.is_mass_to_charge, table.grid.top[:PROBED_LINES]), None)
    for_columns = {
        corner: names.is_feature_axis(table.corner),
        f"features down its side, such as {first_side!r}": are_features(table.side.names),
        f"samples along its top, such as {first_top!r}": are_samples(table.top.names),
        f"its row {first_side!r}": names.is_label(first_side) and len(first_side) > 3,
        f"its column {peak_column!r}": bool(peak_column) and table.is_tall,
        "--id-pattern": table.top.fits_pattern and not table.side.fits_pattern,
    }
    may_be_transposed = any(for_columns.values())
    # UCSC Xena's matrices have "sample" in the corner, for the row that it begins.
    corner_names_samples = names.is_sample_axis(table.corner) and table.corner.lower() != "sample"
    label = _label_column(table)
    for_rows = {
        f"its column {label!r}": may_be_transposed and bool(label) and not names.is_feature_axis(table.corner),
        corner: corner_names_samples,
        f"features along its top, such as {first_top!r}": are_features(table.top.names),
        f"samples down its side, such as {first_side!r}": are_samples(table.side.names),
    }
    signs = {}
    for side, evidence in ((True, for_columns), (False, for_rows)):
        if holding := [reason for reason, holds in evidence.items() if holds]:
            signs[side] = holding[0]
    return signs


def _label_column(table: Edges) -> str | None:
    return next(filter(names.is_label, table.top.names), None) if len(table.top) > 1 and table.side else None


def _by_shape(table: Edges, widths: Sequence[int]) -> bool | None:
    """By the width of a fitted view, or by a column of labels."""
    if (table.height in widths) != (len(table.columns) in widths):
        # ID and label columns widen a table, so only a table that cannot be read by rows is transposed.
        has_spare_columns = any(names.is_label_column(name) or names.is_id(name) for name in table.top.names)
        return table.height in widths and not has_spare_columns
    return False if _label_column(table) else None


def _by_sharing(table: Edges, others: list[Edges], settled: Sides) -> Guess | None:
    """The samples are the names that the tables share."""
    if (side := _top_has(table, [other.samples(side) for other, side in settled.items()])) is not None:
        return side, None
    if not table.side:
        return None
    features = [other.samples(not side) for other, side in settled.items()]
    if (top_has_features := _top_has(table, [edge for edge in features if not edge.is_made_up])) is not None:
        return not top_has_features, None

    others = [other for other in others if other not in settled]
    shares_side = table.side.meets(other.side for other in others)
    shares_top = table.top.meets(other.top for other in others if other.side) and not table.top.is_made_up
    if shares_side and shares_top:
        if names.is_id(table.corner) or table.side.is_numbers:
            return False, None
        if all(map(names.is_counted_feature, table.side.names)):
            return True, None
        if table.side.is_one_series and not are_a_series(table.top.names):
            return False, None
        return table.is_tall, f"{table.grid.where} and the other tables share their row names and their column names"
    if shares_side or shares_top:
        return shares_top and not has_unlike_columns(table), None
    return _by_crossing(table, others)


def _by_crossing(table: Edges, others: list[Edges]) -> Guess | None:
    """One table's top may be another's side. Then a corner must say which of them has the samples."""
    transposed = [other for other in others if table.top.meets([other.side]) and not table.top.is_made_up]
    if table.side.meets(other.top for other in others if not other.top.is_made_up):
        return False, None
    if not transposed or names.is_id(table.corner):
        return None
    if len(transposed) == 1 and not names.is_id(transposed[0].corner):
        return True, f"the names along the top of {table.grid.where} run down the side of another table"
    return True, None


def _by_values(table: Edges, context: Context) -> Guess:
    reason = None if context.widths or table.grid.expects_samples_in_rows else why_columns_may_be_samples(table)
    if reason is None:
        return False, None
    return True, f"{table.grid.where} seems to have its samples in columns, as {reason}"


def _shared_but_no_samples(table: Edges, others: list[Edges]) -> Finding | None:
    """Shared names that are features: those of batches, or those of views whose IDs are spelled differently."""
    others = [other for other in others if other.side]
    if not table.side or not others or table.top.is_made_up:
        return None
    tops = [other.top for other in others]
    where = table.grid.where
    if table.side.meets(other.side for other in others):
        if not table.corner and not table.top.meets(tops) and (pattern := _joining_pattern(table.top, tops)):
            doubt = f"{where} shares its row names with the other tables, and the beginnings of its column names"
            return Finding(doubt, {"--id-pattern": pattern}, {"its rows are the samples": {"--samples-in": "rows"}})
        return None
    # Batches have just the same features, while views seldom have just the same samples.
    if not all(table.top.keys == top.keys for top in tops) or all(map(names.is_counted_feature, table.side.names)):
        return None
    if any(why_columns_may_be_samples(each) for each in (table, *others)):
        return None
    otherwise = {"the samples run along the top": {"--samples-in": "columns"}}
    return Finding(
        f"{where} and the other tables share their column names but hardly an ID", {"--stack": ""}, otherwise
    )


def _disagreement(table: Edges, reason: str, tables: list[Edges], settled: Sides) -> Finding | None:
    """A table that shares no sample with the others, but shares what would be its features."""
    others = [other for other in tables if other is not table]
    in_columns = settled[table]
    samples = table.samples(in_columns)
    features = table.samples(not in_columns)
    theirs = [other.samples(side) for other in others for side in (False, True) if settled.get(other, side) == side]
    if not others or samples.touches(theirs):
        return None
    all_edges = [edge for other in others for edge in (other.top, other.side)]
    if not any(edge.meets(all_edges) and not edge.is_made_up for edge in (features, samples)):
        return None
    side, other_side = ("columns", "rows") if in_columns else ("rows", "columns")
    doubt = (
        f"{table.grid.where} has its samples in {side} by {reason}, but shares the names of its {other_side} with the "
        f"other tables, and hardly an ID such as {samples.names[0]!r}"
    )
    pattern = _joining_pattern(samples, theirs)
    flags = {"--id-pattern": pattern} if pattern else {"--stack": "", "--samples-in": side}
    return Finding(doubt, flags, {f"its {other_side} are the samples": {"--samples-in": other_side}})


def _joining_pattern(samples: Edge, others: Sequence[Edge]) -> str | None:
    """An ``--id-pattern`` under which these samples are among the others, unless one is given."""
    ours = list(dict.fromkeys(samples.names))
    for other in others:
        if other and not samples.pattern and (pattern := suggest_pattern(ours, list(dict.fromkeys(other.names)))):
            return pattern
    return None
