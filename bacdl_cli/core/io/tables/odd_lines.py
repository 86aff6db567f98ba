"""Checks for rows and columns that are unlike a table's block of measurements, such as statistics and sums.

They look at structure, and know no program's names: the pattern of the names, and the size of the values. A *line* is a
row or a column of the file.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.options import NONE, ReadOptions
from bacdl_cli.core.io.tables.edges import PROBED_NAMES, are_a_series, follow_pattern, stems
from bacdl_cli.core.io.tables.selection import as_globs
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Finding
from bacdl_cli.core.utils.wording import listed

LONGEST_RUN = 20
"""The most lines in a row that may be something else than the block."""
WIDE = 25
"""Beside fewer features of one pattern, a few of another sort are usual."""
MANY = 10 * PROBED_NAMES
"""Of more names than this, only those at the ends are looked at."""

Run = list[int]
"""The places of some adjacent lines."""


@dataclass(frozen=True, eq=False)
class _Lines:
    """The rows of a file, or its columns."""

    names: Sequence[str]
    values: Array
    """Lines by cells."""

    def is_at_an_end(self, run: Run) -> bool:
        return 0 in run or len(self.names) - 1 in run

    def others(self, runs: Sequence[Run]) -> list[int]:
        """The places of the lines that are in none of these runs."""
        return sorted(set(range(len(self.names))).difference(*runs))

    def measures(self, places: Sequence[int]) -> Array:
        """For some of these lines: the level and the spread on a logarithmic scale, and whether all cells are whole."""
        x = self.values[:, :: self.values.shape[1] // PROBED_NAMES + 1][places[:: len(places) // PROBED_NAMES + 1]]
        x = np.nan_to_num(x, nan=0, posinf=0, neginf=0)
        return np.column_stack([np.arcsinh(np.abs(x).mean(1)), np.arcsinh(x.std(1)), (x % 1 == 0).all(1)])

    def is_unlike(self, run: Run, block: Sequence[int]) -> bool:
        """Whether a line of the run lies well outside the block's lines, by any measure."""
        low, high = np.quantile(self.measures(block), [0.02, 0.98], axis=0)
        found, margin = self.measures(run), (high - low) / 2 + 0.3
        return bool(((found < low - margin) | (found > high + margin)).any())


def check_block(spec: TableSpec, x: Array, options: ReadOptions) -> list[Finding]:
    """The findings about the values ``x``, samples by ``spec.features``. ``options`` are those of the file."""
    samples = _Lines(spec.ids() or (), x)
    features = _Lines([spec.name(at) for at in spec.features] if spec.header else (), x.T)
    columns, rows = (samples, features) if spec.is_transposed else (features, samples)
    where = spec.grid.where
    row_sums = _sums(rows)

    odd_columns: list[Run] = []
    if not options.columns:
        if spec.is_transposed and (globs := _quantities(columns)):
            doubt = f"{where} has several quantities for each sample ({listed(globs, 3)})"
            return [Finding(doubt, {"--columns": globs[0]}, {"all are samples": {"--columns": "*"}})]
        runs = _odd_runs(columns, spec.grid.lines if spec.is_transposed else np.array(spec.features))
        block = columns.others(runs)
        if spec.is_transposed:
            odd_columns = [run for run in runs if columns.is_unlike(run, block)]
        else:
            odd_columns = _bookkeeping(columns, runs, block)
        # A total among a few features is one more feature, unless the table has sums on both edges.
        if spec.is_transposed or row_sums:
            odd_columns.append(_sums(columns))

    odd_rows: list[Run] = []
    if NONE not in options.ignore_rows:
        runs = [run for run in _odd_runs(rows) if rows.is_at_an_end(run)]
        odd_rows = [*(run for run in runs if rows.is_unlike(run, rows.others([run]))), row_sums]
    findings = [
        _finding(where, "columns", columns, odd_columns, {"--columns": "*"}),
        _finding(where, "rows", rows, odd_rows, {"--ignore-rows": NONE}),
    ]
    return [finding for finding in findings if finding]


def _finding(where: str, axis: str, lines: _Lines, runs: list[Run], all_is_well: dict[str, str]) -> Finding | None:
    odd = list(dict.fromkeys(lines.names[at] for at in sorted(itertools.chain(*runs))))
    if not odd:
        return None
    doubt = f"{where} has {axis} that seem to be no measurements ({listed(odd, 4)})"
    return Finding(doubt, {f"--ignore-{axis}": as_globs(odd)}, {f"those {axis} are measurements": all_is_well})


def _odd_runs(lines: _Lines, file_places: Array | None = None) -> list[Run]:
    """The short runs of lines whose names do not belong with the others'."""
    count = len(lines.names)
    if count < 5:
        return []
    places = [at for at in range(count) if count <= MANY or at <= LONGEST_RUN or at >= count - LONGEST_RUN - 1]
    is_odd = _are_odd(lines.names, places, file_places)
    groups = itertools.groupby(zip(places, is_odd, strict=True), key=lambda pair: pair[1])
    runs = [[at for at, _ in group] for are_odd, group in groups if are_odd]
    runs = [run for run in runs if len(run) < LONGEST_RUN]
    return runs if count - sum(map(len, runs)) >= max(4, count / 3) else []


def _are_odd(line_names: Sequence[str], places: list[int], file_places: Array | None) -> list[bool]:
    """Whether each name follows every sample's, breaks the others' pattern, or is cut off from them by text."""
    count = len(line_names)
    if file_places is not None:
        [(commonest, frequency)] = Counter(line_names).most_common(1)
        if 2 * frequency > max(count - LONGEST_RUN, 6):
            return [line_names[at] == commonest for at in places]
    if are_a_series(line_names[count // 4 : count - count // 4]):
        return [not follows for follows in follow_pattern(line_names, places)]
    is_odd = np.array([line_names[at].startswith("_") for at in places])
    if file_places is not None:
        _, stretches, lengths = np.unique(file_places - np.arange(count), return_inverse=True, return_counts=True)
        if lengths.max() >= max(WIDE, 0.8 * count):
            is_odd |= lengths[stretches[places]] < LONGEST_RUN
    return list(is_odd)


def _sums(lines: _Lines) -> Run:
    """The first or last line, if it is the sum or the mean of the others."""
    count = len(lines.names)
    if count < 4 or lines.values.shape[1] < 3:
        return []
    x = np.nan_to_num(lines.values[:, :: lines.values.shape[1] // 20 + 1])
    found = []
    for at in (0, count - 1):
        of_others = x.sum(axis=0) - x[at]
        is_sum_or_mean = any(np.allclose(x[at] * factor, of_others, 1e-3, 0) for factor in (1, count - 1))
        if is_sum_or_mean and np.ptp(x[at]) and not follow_pattern(lines.names, [at])[0]:
            found.append(at)
    return found


def _bookkeeping(features: _Lines, runs: list[Run], block: list[int]) -> list[Run]:
    """Of the odd runs among features: those at an end that describe the rows, and codes that close each group."""
    at_ends = [run for run in runs if features.is_at_an_end(run) and features.is_unlike(run, block)]
    found = [run for run in at_ends if any(_is_clerical(features.values[at]) for at in run)]
    if found or len(block) >= WIDE:
        found += [run for run in at_ends if not any(names.is_covariate(features.names[at]) for at in run)]
    closing = [run[0] for run in runs if run[0] > 0]
    last_words = {re.split(r"[\W_]", features.names[at])[-1] for at in closing}
    if len(closing) > 1 and len(last_words) == 1 and all(len(np.unique(features.values[at])) <= 4 for at in closing):
        found.append(closing)
    return found


def _is_clerical(line: Array) -> bool:
    """Whether a line is the same throughout, or counts up from 1, perhaps again and again."""
    steps_up_or_restarts = np.isin(np.diff(line), (0, 1)) | (line[1:] == 1)
    counts_up = line[0] == 1 and line.max() > 4 and steps_up_or_restarts.all()
    return len(line) >= LONGEST_RUN and bool(counts_up or np.ptp(line) == 0)


def _quantities(columns: _Lines) -> list[str]:
    """Globs for several quantities of the same samples, such as ``*_count`` and ``*_TPM``. The likeliest is first."""
    members: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(columns.names if len(columns.names) <= MANY else ()):
        for mark in re.finditer(r"[ ._:]", name):
            members[f"{name[: mark.end()]}*"][name[mark.end() :]] = at
            members[f"*{name[mark.start() :]}"][name[: mark.start()]] = at
    globs_by_samples = defaultdict(list)
    for glob, places in members.items():
        if len(places) > 1 and any(map(str.isalpha, glob)):
            globs_by_samples[frozenset(places)].append(glob)

    for samples, globs in sorted(globs_by_samples.items(), key=lambda entry: -len(entry[0])):
        if len(stems(globs)) < 2 or 3 * len(samples) * len(globs) <= len(columns.names):
            continue
        measures = {glob: columns.measures(list(members[glob].values())) for glob in globs[:LONGEST_RUN]}
        levels = {glob: float(np.median(measured[:, 0])) for glob, measured in measures.items()}
        amounts = {glob: level for glob, level in levels.items() if not names.names_a_statistic(glob)}
        if amounts and _are_different_quantities(samples, levels, has_statistics=len(amounts) < len(levels)):
            # Programs write the raw amounts first, and then those that they have normalised.
            best = [glob for glob, level in amounts.items() if level > max(amounts.values()) - 1][-1]
            return [as_globs([glob]) for glob in dict.fromkeys([best, *globs])]
    return []


def _are_different_quantities(samples: frozenset[str], levels: dict[str, float], has_statistics: bool) -> bool:
    """Otherwise they are groups of samples. Replicates are numbered within each, and groups do not differ tenfold."""
    are_replicates = all(map(str.isdigit, samples))
    if len(samples) > 3 and np.ptp(list(levels.values())) > np.log(100 if are_replicates else 10):
        return True
    named = [glob for glob in levels if names.names_a_quantity(glob)]
    outermost_words = {re.split(r"[ ._:]", glob)[-1 if glob.startswith("*") else 0] for glob in named}
    return not are_replicates and (len(outermost_words) > 1 or has_statistics)
