"""Rows and columns that are unlike a table's block of measurements, and tables that seem to lie on their side.

The rules look at structure: the pattern of the names, and the size of the values. ``lines`` has a row per name.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.options import NONE, ReadOptions, items
from bacdl_cli.core.io.tables.accessions import are_samples
from bacdl_cli.core.io.tables.selection import as_globs, selected
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, Flags
from bacdl_cli.core.utils.wording import listed

RUN = 20
"""The most lines in a row that may be something else than the block."""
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
    places = table.grid.lines if is_turned else np.array(table.features)
    globs = _quantities(top, columns) if (is_turned or may_turn) and not options.columns else []
    runs = [] if options.columns else _odd_runs(top, columns, places)
    usual = sorted(set(range(len(top))).difference(*runs))
    block = sorted(selected(top, globs[0])) if globs else usual
    named, first = [top[at] for at in block[:PROBE]], block[:PROBE]
    odd_count = len(top) - len(usual)
    turn = may_turn and not is_turned and _why_turn(table, named, len(block), odd_count, side, columns[first])

    said, flags = [], {}
    otherwise: dict[str, Flags] = {}
    if is_turned and may_turn and not _are_a_series(named) and _levels_differ(columns[first, :PROBE].T, 4):
        doubt = f"{part.where} seems to have its samples in rows, as its columns differ in level as features do"
        raise Ambiguous(doubt, {"--samples-in": "rows"}, {"the columns are the samples": {"--samples-in": "columns"}})
    if turn:
        if table.id_column is None and runs and runs[0][0] == places[0] == 0:
            flags["--id-column"] = top[runs[0].pop(0)]
        said.append(f"seems to have its samples in columns, as {turn}")
        flags["--samples-in"], otherwise["the rows are the samples"] = "columns", {"--samples-in": "rows"}
    if globs and (is_turned or turn):
        said.append(f"has several quantities for each sample ({listed(globs, 3)})")
        flags["--columns"], otherwise["all are samples"] = globs[0], {"--columns": "*"}
        runs = []
    elif is_turned or turn:
        runs = [run for run in runs if run and _unlike(columns, run, block)]
        runs += [] if options.columns else [_sums(top, columns)]
    elif not options.columns:
        runs = _bookkeeping(top, columns, runs, usual)
    ends = [run for run in _odd_runs(side, rows) if {0, len(side) - 1} & set(run)]
    ends = [run for run in ends if _unlike(rows, run, np.delete(np.arange(len(side)), run))]
    if sums := _sums(side, rows):
        ends, runs = [*ends, sums], [*runs, [] if options.columns else _sums(top, columns)]
    for axis, line_names, found, way in (
        ("columns", top, runs, {"--columns": "*"}),
        ("rows", side, [] if NONE in items(options.ignore_rows) else ends, {"--ignore-rows": NONE}),
    ):
        if odd := list(dict.fromkeys(line_names[at] for at in sorted(itertools.chain(*found)))):
            said.append(f"has {axis} that seem to be no measurements, {listed(odd, 4)}")
            flags[f"--ignore-{axis}"], otherwise[f"those {axis} are measurements"] = as_globs(odd), way
    if flags:
        raise Ambiguous(f"{part.where} {', and '.join(said)}", flags, otherwise)


def _pattern(name: str) -> str:
    """``A-0`` for ``GSM-12``; "" for a name without a digit, which is a word and follows no pattern."""
    pattern = re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "A", name))
    return pattern if "0" in pattern else ""


def _patterned(line_names: Sequence[str], places: Sequence[int]) -> Array:
    """Per place, whether its name has a pattern that three or more have."""
    common = Counter(map(_pattern, line_names[:: len(line_names) // PROBE + 1]))
    return np.array([bool(pattern := _pattern(line_names[at])) and common[pattern] > 2 for at in places], bool)


def _are_a_series(line_names: Sequence[str]) -> bool:
    """Whether nearly all follow a pattern, or most do with few stems. Most gene symbols have digits too."""
    patterned = list(itertools.compress(line_names, _patterned(line_names, range(len(line_names)))))
    is_numbered = 3 * len(_stems(patterned)) <= len(patterned)
    return len(patterned) >= (0.7 if is_numbered else 0.9) * len(line_names)


def _stems(line_names: Sequence[str]) -> set[str]:
    return {re.sub(r"\d+", "", name) for name in line_names[:PROBE]}


def _odd_runs(line_names: Sequence[str], lines: Array, places: Array | None = None) -> list[list[int]]:
    """The short runs of names that break the others' pattern; of very many names, only those at the ends.

    Where names have no pattern, the odd ones begin with an underscore, or text cuts their ``places`` off from the rest.
    A name that follows every sample's is odd too.
    """
    count = len(line_names)
    seen = [at for at in range(count) if count <= 10 * PROBE or at <= RUN or at >= count - RUN - 1]
    if count != len(lines) or count < 5:
        return []
    if places is not None and 2 * (commonest := Counter(line_names).most_common(1)[0])[1] > max(count - RUN, 6):
        odd = np.array([line_names[at] == commonest[0] for at in seen])
    elif _are_a_series(line_names[count // 4 : count - count // 4 : count // PROBE + 1]):
        odd = ~_patterned(line_names, seen)
    else:
        odd = np.array([line_names[at].startswith("_") for at in seen])
        if places is not None:
            _, stretch, sizes = np.unique(places - np.arange(count), return_inverse=True, return_counts=True)
            odd |= (sizes[stretch[seen]] < RUN) & (sizes.max() >= max(WIDE, 0.8 * count))
    groups = itertools.groupby(zip(seen, odd, strict=True), lambda pair: pair[1])
    runs = [run for is_odd, group in groups if is_odd and len(run := [at for at, _ in group]) < RUN]
    return runs if count - sum(map(len, runs)) >= max(4, count / 3) else []


def _measures(lines: Array, places: Sequence[int] | Array) -> Array:
    """Of up to ``PROBE`` of these lines: the level and the spread, on a logarithmic scale, and whether all is whole."""
    x = lines[:, :: lines.shape[1] // PROBE + 1][places[:: len(places) // PROBE + 1]]
    x = np.nan_to_num(x, nan=0, posinf=0, neginf=0)
    return np.column_stack([np.arcsinh(np.abs(x).mean(1)), np.arcsinh(x.std(1)), (x % 1 == 0).all(1)])


def _unlike(lines: Array, some: Sequence[int], block: Sequence[int] | Array) -> bool:
    """Whether one of these lines lies well outside the block's, by any measure."""
    low, high = np.quantile(_measures(lines, block), [0.02, 0.98], axis=0)
    found, margin = _measures(lines, some), (high - low) / 2 + 0.3
    return bool(((found < low - margin) | (found > high + margin)).any())


def _sums(line_names: Sequence[str], lines: Array) -> list[int]:
    """The first or last line, if it is the sum or the mean of the others."""
    if len(line_names) < 4 or lines.shape[1] < 3 or len(lines) != len(line_names):
        return []
    x = np.nan_to_num(lines[:, :: lines.shape[1] // 20 + 1])
    return [
        at
        for at in (0, len(x) - 1)
        if np.ptp(x[at]) and not _patterned(line_names, [at])[0]
        if any(np.allclose(x[at] * times, x.sum(0) - x[at], 1e-3, 0) for times in (1, len(x) - 1))
    ]


def _bookkeeping(line_names: Sequence[str], lines: Array, runs: list[list[int]], block: list[int]) -> list[list[int]]:
    """Of the odd runs among features: those at an edge that describe the rows, or codes that close each group."""

    def is_clerical(at: int) -> bool:
        """The same throughout, or counting up from 1, perhaps again and again."""
        line = lines[at]
        counts = line[0] == 1 and line.max() > 4 and (np.isin(np.diff(line), (0, 1)) | (line[1:] == 1)).all()
        return len(line) >= RUN and bool(counts or not np.ptp(line))

    edges = [run for run in runs if {0, len(line_names) - 1} & set(run)]
    unasked = [run for run in edges if not any(names.is_covariate(line_names[at]) for at in run)]
    found = [run for run in edges if any(map(is_clerical, run)) and _unlike(lines, run, block)]
    found += [run for run in unasked if (found or len(block) >= WIDE) and _unlike(lines, run, block)]
    closing = [run[0] for run in runs if run[0]]
    words = {re.split(r"[\W_]", line_names[at])[-1] for at in closing}
    are_codes = len(closing) > 1 and len(words) == 1 and all(len(np.unique(lines[at])) <= 4 for at in closing)
    return found + [closing] * are_codes


def _quantities(line_names: Sequence[str], lines: Array) -> list[str]:
    """Globs for sets of names that differ at one end, and in what they measure. The likeliest is first."""
    rests: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(line_names if len(line_names) <= 10 * PROBE else ()):
        for cut in (mark.start() for mark in re.finditer(r"[ ._:]", name)):
            rests[f"{name[: cut + 1]}*"][name[cut + 1 :]] = rests[f"*{name[cut:]}"][name[:cut]] = at
    families = defaultdict(list)
    for glob, found in rests.items():
        if len(found) > 1 and any(map(str.isalpha, glob)):
            families[frozenset(found)].append(glob)
    for samples, globs in sorted(families.items(), key=lambda family: -len(family[0])):
        levels = [np.median(_measures(lines, list(rests[glob].values()))[:, 0]) for glob in globs[:RUN] if globs[1:]]
        # Replicates are numbered within each group, and groups do not differ tenfold.
        are_numbers = all(map(str.isdigit, samples))
        differ = levels and len(samples) > 3 and np.ptp(levels) > np.log(100 if are_numbers else 10)
        outermost = {re.split(r"[ ._:]", glob)[-(glob[0] == "*")] for glob in globs if names.names_a_quantity(glob)}
        amounts = [pair for pair in zip(levels, globs, strict=False) if not names.names_a_statistic(pair[1])]
        named = (len(outermost) > 1 or len(amounts) < len(levels)) and not are_numbers
        if amounts and len(_stems(globs)) > 1 and (differ or named) and 3 * len(samples) * len(globs) > len(lines):
            # Programs write the raw amounts first, and then those that they have normalised.
            best = [glob for level, glob in amounts if level > max(amounts)[0] - 1][-1]
            return [as_globs([glob]) for glob in dict.fromkeys([best, *globs])]
    return []


def _why_turn(table: Table, top: Sequence[str], width: int, odd: int, side: Sequence[str], columns: Array) -> str:
    """The evidence that the names along the top are the samples': the first of ``width``, beside ``odd`` others."""
    if len(top) < 4 or columns.shape[1] < 8 or not _are_a_series(top):
        return ""
    sums, x = np.nansum(columns, 1), columns[:, :: columns.shape[1] // PROBE + 1].T
    if np.nanmin(x, initial=0) >= 0 and np.ptp(sums) < 1e-3 * sums.min() and np.ptp(np.nansum(x, 1)) > 0.01 * sums[0]:
        return f"each column sums to {sums[0]:.4g}"
    if are_samples(top):
        return f"its columns are named like {top[0]!r}"
    others = [table.name(at) for at in (table.id_column, *table.annotations) if at is not None]
    # A bare "sample" in the corner may stand for the row that it begins.
    if any(names.is_sample_axis(name) for name in others if name != "sample") or names.is_counted_feature(top[0]):
        return ""
    # Features that are numbered are numbered from the start and without gaps; samples have the numbers they were given.
    is_counted = min(int(found[-1]) for name in top if (found := re.findall(r"\d{1,18}", name))) <= 1
    is_one_series = side and (len(_stems(side)) == 1 or len(set(map(len, side[:PROBE]))) == 1)
    is_tall, is_described = columns.shape[1] > width, odd + len(others) > 3
    if is_tall and len(_stems(top)) == 1 and not is_counted and (is_described or not is_one_series):
        return f"its columns are one series of names, such as {top[0]!r}"
    is_open = is_described or (is_tall and others and others[0].lower() not in ("id", "sample"))
    return "its rows differ in level as features do" if is_open and _levels_differ(x.T, 0.4) else ""


def _levels_differ(x: Array, least: float) -> bool:
    """Whether the columns' log-means have this variance, and ten times the rows'. Genes differ so, and samples not."""
    x = np.nan_to_num(x, nan=0, posinf=0, neginf=0)
    if (x < 0).any() or not x.any():
        return False
    x = x[x.any(1)][:, x.any(0)]
    return bool(np.log(x.mean(0)).var() > max(least, 10 * np.log((x / x.mean(0)).mean(1)).var()))
