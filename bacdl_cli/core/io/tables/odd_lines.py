"""Rows and columns that are unlike a table's block of measurements, and tables that seem to lie on their side.

The rules look at structure alone: the pattern of the names, and the size of the values.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous
from bacdl_cli.core.utils.wording import listed

EDGE = 20
"""The most lines at either end that may be something else than the block."""
WIDE = 25
"""Beside fewer features of one pattern, a few of another sort are usual."""
PROBE = 300


def require_one_block(table: Table, part: RawView, options: ReadOptions, may_turn: bool) -> None:
    """Refuse a view with statistics, descriptors or sums among its samples or features.

    ``may_turn`` says that nothing but the table itself shows where its samples are.
    """
    x, features = np.asarray(part.values)[:, : len(table.features)], (part.features or ())[: len(table.features)]
    is_turned, ids = table.grid.cells.transposed, table.ids() or ()
    (top, columns), (side, rows) = ((ids, x), (features, x.T))[:: 1 if is_turned else -1]
    odd_rows = [] if options.ignore_rows else _sums(side, rows) or _at_edges(side, rows, 4)
    inside = _sums(top, columns) if is_turned else _between(top, columns)
    at_edges = _at_edges(top, columns, 4 if is_turned else WIDE)
    odd_columns = [] if options.columns else list(dict.fromkeys(inside + at_edges))
    turn = may_turn and not is_turned and _why_turn([name for name in top if name not in odd_columns], side, x)

    flags = {"--samples-in": "columns"} if turn else {}
    said = [f"seems to have its samples in columns, as {turn} (if not, pass --samples-in rows)"] * bool(turn)
    for found, axis, otherwise in (
        (odd_columns, "columns", " (if they are, pass --columns '*')"),
        (odd_rows, "rows", ""),
    ):
        if found:
            flags[f"--ignore-{axis}"] = ",".join(name.replace(",", "?") for name in found)
            otherwise = otherwise or " (if they are, pass --ignore-rows none)"
            said.append(f"has {axis} that seem to be no measurements, {listed(found, 4)}{otherwise}")
    if flags:
        raise Ambiguous(f"{part.where} {', and '.join(said)}", flags)


def _pattern(name: str) -> str:
    """``A-0`` for ``GSM-12``; "" for a name without a digit, which is a word and follows no pattern."""
    pattern = re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "A", name))
    return pattern if "0" in pattern else ""


def _patterned(line_names: Sequence[str], places: Sequence[int]) -> Array:
    """Per place, whether its name has a pattern that three or more have."""
    common = Counter(map(_pattern, line_names[:: len(line_names) // PROBE + 1]))
    return np.array([bool(pattern := _pattern(line_names[at])) and common[pattern] > 2 for at in places], bool)


def _at_edges(line_names: Sequence[str], lines: Array, least: int) -> list[str]:
    """The runs of names at either end that break the others' pattern, if a line of the run is unlike them too."""
    count = len(line_names)
    inner = np.arange(count)[:: count // PROBE + 1]
    ends = [np.arange(count)[:EDGE], np.arange(count)[::-1][:EDGE]]
    runs = [end[np.cumsum(_patterned(line_names, end.tolist())) == 0] for end in ends]
    if (
        not len(block := np.setdiff1d(inner, np.concatenate(runs)))
        or _patterned(line_names, block.tolist()).mean() < 0.9
    ):
        # Among names of any pattern, those of bookkeeping begin with an underscore.
        runs = [end[np.cumprod([line_names[at].startswith("_") for at in end]) > 0] for end in ends]
        block = np.setdiff1d(inner, np.concatenate(runs))
    if count - sum(map(len, runs)) < max(least, sum(map(len, runs))):
        return []
    return [
        line_names[at] for run in runs if 0 < len(run) < EDGE and _unlike(lines, run, block).any() for at in sorted(run)
    ]


def _unlike(lines: Array, some: Array, block: Array) -> Array:
    """Per line of ``some``, whether its level, its spread or its being whole sets it apart from the block's lines."""

    def measures(places: Array) -> Array:
        x = np.nan_to_num(lines[:, :: lines.shape[1] // PROBE + 1][places], nan=0, posinf=0, neginf=0)
        return np.column_stack([np.arcsinh(np.abs(x).mean(1)), np.arcsinh(x.std(1)), (x % 1 == 0).all(1)])

    usual = measures(block)
    low, high = np.quantile(usual, [0.02, 0.98], axis=0)
    found, margin = measures(some), (high - low) / 2 + 0.3
    return np.asarray(((found < low - margin) | (found > high + margin)).any(1))


def _sums(line_names: Sequence[str], lines: Array) -> list[str]:
    """The first or last line, if it is the sum or the mean of the others."""
    if len(line_names) < 4 or lines.shape[1] < 3 or len(lines) != len(line_names):
        return []
    x = np.nan_to_num(lines[:, :: lines.shape[1] // 20 + 1])
    total = x.sum(0)
    return [
        line_names[at]
        for at in (0, -1)
        if np.ptp(x[at]) and not _patterned(line_names, [at])[0]
        if any(np.allclose(x[at] * times, total - x[at], 1e-3, 0) for times in (1, len(x) - 1))
    ]


def _between(line_names: Sequence[str], lines: Array) -> list[str]:
    """Codes with one last word that each close a group of patterned columns, as a form's status does."""
    if len(line_names) > 10 * PROBE:
        return []
    patterned = _patterned(line_names, range(len(line_names)))
    odd = [at for at in np.flatnonzero(~patterned).tolist() if at and patterned[at - 1]]
    words = {re.split(r"[\W_]", line_names[at])[-1] for at in odd}
    are_codes = all(len(np.unique(lines[at])) <= 4 for at in odd)
    return [line_names[at] for at in odd] if len(odd) > 1 and len(words) == 1 and are_codes else []


def _why_turn(top: Sequence[str], side: Sequence[str], x: Array) -> str:
    """The evidence that the names along the top are the samples', if there is any."""
    if len(top) < 4 or len(x) < 8 or _patterned(top, range(min(len(top), PROBE))).mean() < 0.9:
        return ""
    sums = np.nansum(x[:, :PROBE], 0)
    if (
        np.nanmin(x[:PROBE], initial=0) >= 0
        and np.ptp(sums) < 1e-3 * sums.min()
        and np.ptp(np.nansum(x[:PROBE], 1)) > 0.01 * sums[0]
    ):
        return f"each column sums to {sums[0]:.4g}"
    # Features that are numbered are numbered from the start and without gaps; samples have the numbers they were given.
    numbers = [int(found[-1]) for name in top[:PROBE] if (found := re.findall(r"\d{1,18}", name))]
    stems = Counter(re.sub(r"\d+", "", name) for name in top[:PROBE])
    is_counted = min(numbers) <= 1 or any(map(names.is_counted_feature, top[:1]))
    side_stems = Counter(re.sub(r"\d+", "", name) for name in side[:PROBE])
    is_one_series = side and (len(side_stems) == 1 or len(set(map(len, side[:PROBE]))) == 1)
    if (
        len(stems) == 1
        and not is_counted
        and not is_one_series
        and len(x) > len(top)
        and x.shape[1] > len(top) - bool(side)
    ):
        return f"its columns are one series of names, such as {top[0]!r}, and its rows are not"
    return ""
